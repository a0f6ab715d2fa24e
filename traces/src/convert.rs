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
    #[error("{0} is not empty; name a new folder")]
    NotEmpty(PathBuf),
    /// The file exists, and its name is not that of an earlier conversion.
    #[error("{0} exists, and is not named as an npz; name a new file")]
    Exists(PathBuf),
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
pub fn write_npz(path: &Path, visits: &[Visit]) -> Result<(), WriteError> {
    let holds_bytes = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if holds_bytes && path.extension().is_none_or(|extension| extension != "npz") {
        return Err(WriteError::Exists(path.to_owned()));
    }
    File::create(path)
        .and_then(|file| npz::write(BufWriter::new(file), visits))
        .map_err(|cause| WriteError::Io(path.to_owned(), cause))
}

fn write_visit(path: &Path, visit: &Visit) -> io::Result<()> {
    let mut out = BufWriter::new(File::create_new(path)?);
    write_text(&mut out, &visit.trace)?;
    out.flush()
}
