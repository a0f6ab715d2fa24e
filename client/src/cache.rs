//! The cache folder: the latest bundle and the history.
//!
//! Each file is replaced by a rename, so readers need no lock. Writers hold one.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use mockingbird_plumbing::{Access, lock_file, read_bounded, replace_file};
use mockingbird_schema::{Digest, History, MAGIC};

const BUNDLE: &str = "bundle";
const HISTORY: &str = "history";
const LOCK: &str = "lock";
/// How `history` starts.
const HEADING: &str = "# version 1, sha256 ";

/// A file in the cache could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("cache file {path}: {cause}")]
pub struct CacheError {
    path: PathBuf,
    #[source]
    cause: io::Error,
}

#[derive(Debug)]
pub(crate) struct Cache {
    folder: PathBuf,
}

/// The right to write, which ends when this is dropped or the process dies.
pub(crate) struct Locked<'a> {
    cache: &'a Cache,
    _lock: File,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The stored bundle, unverified.
    pub(crate) fn bundle(&self) -> Result<Option<Vec<u8>>, CacheError> {
        self.read(BUNDLE)
    }

    /// The stored history, or none if it is damaged.
    pub(crate) fn history(&self) -> Result<History, CacheError> {
        let stored = self.read_checked(HISTORY)?;
        Ok(stored.and_then(|bytes| toml::from_slice(&bytes).ok()).unwrap_or_default())
    }

    pub(crate) fn lock(&self) -> Result<Locked<'_>, CacheError> {
        let path = self.folder.join(LOCK);
        if !path.metadata().is_ok_and(|lock| lock.len() == 0) {
            self.spare_other_files()?;
        }
        let lock = lock_file(&path);
        Ok(Locked { cache: self, _lock: lock.map_err(|cause| CacheError { path, cause })? })
    }

    /// Damaged files are replaced, but only in a folder that an empty lock marks as a cache.
    fn spare_other_files(&self) -> Result<(), CacheError> {
        for (name, start) in [(BUNDLE, &MAGIC[..]), (HISTORY, HEADING.as_bytes())] {
            if self.read(name)?.is_some_and(|bytes| !bytes.starts_with(start)) {
                let cause = "it is not Mockingbird's, and a cache needs a folder of its own";
                let (path, cause) = (self.folder.join(name), io::Error::other(cause));
                return Err(CacheError { path, cause });
            }
        }
        Ok(())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, CacheError> {
        let path = self.folder.join(name);
        match read_bounded(&path) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(CacheError { path, cause }),
        }
    }

    /// A flipped digit in an epoch would still parse, and could refuse every bundle for ever.
    fn read_checked(&self, name: &str) -> Result<Option<Vec<u8>>, CacheError> {
        Ok(self.read(name)?.and_then(|stored| {
            let (first_line, body) = stored.split_at_checked(checksum(b"").len())?;
            (first_line == checksum(body).as_bytes()).then(|| body.to_vec())
        }))
    }
}

impl Locked<'_> {
    /// The bundle goes first: if the history is then lost, the bundle gives it back.
    pub(crate) fn store(&self, bundle: &[u8], history: &History) -> Result<(), CacheError> {
        self.write(BUNDLE, bundle)?;
        let text = toml::to_string(history).map_err(|cause| CacheError {
            path: self.cache.folder.join(HISTORY),
            cause: io::Error::other(cause),
        })?;
        self.write(HISTORY, (checksum(text.as_bytes()) + &text).as_bytes())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<(), CacheError> {
        let path = self.cache.folder.join(name);
        replace_file(&path, bytes, Access::Owner).map_err(|cause| CacheError { path, cause })
    }
}

fn checksum(body: &[u8]) -> String {
    format!("{HEADING}{}\n", Digest::of(body))
}
