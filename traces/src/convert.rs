//! Writes a set in the forms that attack tools take.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::finding::{FileNames, Label};
use crate::{Visit, npz, write_text};

/// Why a set could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// A file or folder could not be written.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// The folder has files already, which would mix with the set.
    #[error("{0} is not empty")]
    NotEmpty(PathBuf),
    /// The file exists, and is no earlier conversion.
    #[error("{0} exists, and is not a file named as an npz")]
    Exists(PathBuf),
}

impl WriteError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Io(..) => "Check the path, its permissions and the free space, and try again.",
            Self::NotEmpty(_) => "Name a new folder.",
            Self::Exists(_) => "Name a new file.",
        }
    }
}

/// Writes each visit in the text format to a new or empty `folder`, as `SITE-N` or as `N`.
///
/// Further visits with the same site and number are named `SITE-N.copy2` and so on.
pub fn write_folder(folder: &Path, visits: &[Visit]) -> Result<(), WriteError> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    if entries.map_err(|cause| WriteError::Io(folder.to_owned(), cause))?.next().is_some() {
        return Err(WriteError::NotEmpty(folder.to_owned()));
    }
    let mut names = FileNames::default();
    let paths: Vec<_> = (visits.iter())
        .map(|visit| {
            folder.join(names.next(&Label { site: visit.site.clone(), number: visit.number }))
        })
        .collect();
    (paths.into_par_iter().zip(visits)).try_for_each(|(path, visit)| {
        write_visit(&path, visit).map_err(|cause| WriteError::Io(path, cause))
    })
}

/// Writes an npz with `X` and `y` as WFlib lays sets out, a row a visit and no cell dropped.
///
/// `X` has signed seconds, or ±1 if no visit has timing. `y` numbers the sites from zero, with the
/// open world last. The arrays `site_names` and `visit_numbers` keep the original labels.
/// A failure leaves an earlier file as it was.
pub fn write_npz(path: &Path, visits: &[Visit]) -> Result<(), WriteError> {
    let is_npz = path.extension().is_some_and(|extension| extension == "npz");
    if path.metadata().is_ok_and(|file| !file.is_file() || (file.len() > 0 && !is_npz)) {
        return Err(WriteError::Exists(path.to_owned()));
    }
    let replace = || {
        // A link stays, and the file that it leads to is replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut file = tempfile::Builder::new()
            .make_in(path.with_file_name("."), |new| File::create_new(new))?;
        npz::write(BufWriter::new(&mut file), visits)?;
        io::Result::Ok(file.persist(path).map(drop)?)
    };
    replace().map_err(|cause| WriteError::Io(path.to_owned(), cause))
}

fn write_visit(path: &Path, visit: &Visit) -> io::Result<()> {
    let mut out = BufWriter::new(File::create_new(path)?);
    write_text(&mut out, &visit.trace)?;
    out.flush()
}
