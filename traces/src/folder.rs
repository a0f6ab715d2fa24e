//! A folder of `SITE-VISIT` files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use crate::text::{self, LineError};
use crate::visit::Visit;

/// Why traces could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A file or folder could not be read.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// A file holds something other than cells.
    #[error("{0}: {1}")]
    Line(PathBuf, LineError),
    /// The folder holds no traces.
    #[error("{0} has no files named SITE-VISIT, such as example.org-0")]
    Empty(PathBuf),
}

/// Reads every visit in `folder`, ordered by site and number, with the open world first.
pub fn read(folder: &Path) -> Result<Vec<Visit>, ReadError> {
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.collect::<io::Result<Vec<_>>>())
        .map_err(|cause| ReadError::Io(folder.to_owned(), cause))?;
    let mut visits = entries
        .par_iter()
        .filter_map(|entry| read_visit(&entry.path()).transpose())
        .collect::<Result<Vec<_>, _>>()?;
    if visits.is_empty() {
        return Err(ReadError::Empty(folder.to_owned()));
    }
    visits.sort_by(|a, b| (&a.site, a.number).cmp(&(&b.site, b.number)));
    Ok(visits)
}

fn read_visit(path: &Path) -> Result<Option<Visit>, ReadError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (site, number) = match name.rsplit_once('-') {
        Some((site, number)) => (site.parse().map(Some), number.parse()),
        None => (Ok(None), name.parse()),
    };
    let (Ok(site), Ok(number)) = (site, number) else { return Ok(None) };
    let unreadable = |cause| ReadError::Io(path.to_owned(), cause);
    let recorded = fs::metadata(path).and_then(|file| file.modified()).map_err(unreadable)?.into();
    let trace = text::parse(&fs::read_to_string(path).map_err(unreadable)?)
        .map_err(|cause| ReadError::Line(path.to_owned(), cause))?;
    Ok(Some(Visit { name, site, number, recorded, trace }))
}
