//! The folder of visits, which is also all that a run needs in order to resume.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use mockingbird_plumbing::{Access, replace_file};
use mockingbird_schema::{Site, Trace, UnixTime};
use mockingbird_traces::write_dated;

use crate::CollectError;

/// Readers of traces pass over names that start with a dot, or end in this mark.
const STATE: &str = ".collector";
const FAILED: &str = ".failed";

/// A folder that no other run can write to while this lives.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

/// What the folder holds of one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stock {
    /// Good visits that are recent enough to count.
    pub(crate) visits: usize,
    /// Higher than the number of any visit, good or not.
    pub(crate) next_number: u64,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self, CollectError> {
        let failed = |cause| CollectError::File(path.to_owned(), cause);
        let absolute = std::path::absolute(path).map_err(failed)?;
        fs::create_dir_all(path)
            .and_then(|()| private_folder(&path.join(STATE)))
            .map_err(failed)?;
        let lock = File::create(path.join(STATE).join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: absolute, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(CollectError::Busy(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// Where a station keeps its logs, and its tor keeps its guard and directory between runs.
    pub(crate) fn state_of(&self, station: usize) -> Result<PathBuf, CollectError> {
        let path = self.path.join(STATE).join(station.to_string());
        private_folder(&path).map_err(|cause| CollectError::File(path.clone(), cause))?;
        Ok(path)
    }

    pub(crate) fn stock(&self, since: UnixTime) -> Result<BTreeMap<Site, Stock>, CollectError> {
        let count = || {
            let mut stocks = BTreeMap::<_, Stock>::new();
            for entry in fs::read_dir(&self.path)? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let Some((site, number, extension)) = label(&name) else { continue };
                let stock = stocks.entry(site).or_default();
                stock.next_number = stock.next_number.max(number.saturating_add(1));
                if extension.is_empty() && UnixTime::from(entry.metadata()?.modified()?) >= since {
                    stock.visits += 1;
                }
            }
            Ok(stocks)
        };
        count().map_err(|cause| CollectError::File(self.path.clone(), cause))
    }

    /// Writes a visit whole or not at all, and gives its name.
    pub(crate) fn write(
        &self,
        site: &Site,
        number: u64,
        trace: &Trace,
        failed: bool,
    ) -> Result<String, CollectError> {
        let name = format!("{site}-{number}{}", if failed { FAILED } else { "" });
        let path = self.path.join(&name);
        let write = || {
            // Someone else has put it there since the run began.
            if path.try_exists()? {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let mut text = Vec::new();
            #[expect(clippy::disallowed_methods, reason = "a visit is dated as it ends")]
            let end = UnixTime::from(std::time::SystemTime::now());
            let start = UnixTime(end.0.saturating_sub(trace.duration().0 / 1_000_000));
            write_dated(&mut text, trace, start)?;
            replace_file(&path, &text, Access::Public)
        };
        write().map_err(|cause| CollectError::File(path.clone(), cause))?;
        Ok(name)
    }
}

fn private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn label(name: &str) -> Option<(Site, u64, &str)> {
    let (site, rest) = name.rsplit_once('-')?;
    let (number, extension) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    Some((site.parse().ok()?, number.parse().ok()?, extension))
}

#[cfg(test)]
mod tests {
    use mockingbird_schema::{Cell, Direction, Micros};

    use super::*;

    #[test]
    fn only_good_recent_visits_count_and_no_number_is_used_twice() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open(scratch.path()).unwrap();
        let site: Site = "my-site-2.example".parse().unwrap();
        let trace = Trace::new(vec![Cell::new(Micros::ZERO, Direction::Outgoing)]);
        for (number, failed) in [(0, false), (1, false), (7, true)] {
            folder.write(&site, number, &trace, failed).unwrap();
        }
        let old = File::open(scratch.path().join("my-site-2.example-0")).unwrap();
        old.set_modified(std::time::UNIX_EPOCH).unwrap();

        let stock = |since| folder.stock(UnixTime(since)).unwrap()[&site];
        assert_eq!(stock(0), Stock { visits: 2, next_number: 8 });
        assert_eq!(stock(1), Stock { visits: 1, next_number: 8 });
        assert!(folder.write(&site, 1, &Trace::default(), false).is_err());
        let read = mockingbird_traces::read(scratch.path()).unwrap();
        let written = scratch.path().join("my-site-2.example-1").metadata().unwrap().modified();
        let written = UnixTime::from(written.unwrap()).0;
        assert!(read.iter().all(|visit| visit.recorded.unwrap().0.abs_diff(written) < 60));
        assert_eq!(read.iter().map(|visit| &visit.trace).collect::<Vec<_>>(), [&trace, &trace]);
    }

    #[test]
    fn one_run_holds_a_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let first = Folder::open(scratch.path()).unwrap();
        std::assert_matches!(Folder::open(scratch.path()).err(), Some(CollectError::Busy(_)));
        drop(first);
        Folder::open(scratch.path()).unwrap();
    }
}
