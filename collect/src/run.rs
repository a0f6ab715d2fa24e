//! A run: hands turns to stations, and writes what they bring back.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mockingbird_schema::{Site, Trace, UnixTime};
use tokio::task::JoinSet;

use crate::folder::Folder;
use crate::roster::Roster;
use crate::station::Station;
use crate::{CollectError, Failure, SiteList};

/// How to collect.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many good visits each site should have in the folder.
    pub visits: usize,
    /// Visits that were written before this do not count towards that.
    pub since: UnixTime,
    /// How long a page may take to load.
    pub timeout: Duration,
    /// How many visits run at once, each with a tor and a browser of its own.
    pub stations: NonZeroUsize,
    /// The tor program.
    pub tor: PathBuf,
    /// Its configuration, such as bridges or a private network. The system's is never read.
    pub torrc: Option<PathBuf>,
    /// Chromium, or a browser made from it.
    pub browser: PathBuf,
    /// Whether the browser runs pages in its sandbox. As root it cannot, so the run is refused.
    pub sandbox: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            visits: 10,
            since: UnixTime(0),
            timeout: Duration::from_secs(90),
            stations: NonZeroUsize::MIN,
            tor: "tor".into(),
            torrc: None,
            browser: "chromium".into(),
            sandbox: true,
        }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// Good visits that count, those of earlier runs included.
    pub done: usize,
    /// How many there should be.
    pub wanted: usize,
    /// The name and outcome of the visit that was just written. `None` means that tor is starting.
    pub visit: Option<(&'a str, Result<&'a Trace, &'a Failure>)>,
}

/// What a run did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Good visits that it wrote.
    pub recorded: usize,
    /// Visits that it marked as failed.
    pub failed: usize,
    /// Sites that it left short of visits, after three failures in a row.
    pub abandoned: Vec<Site>,
}

/// Visits `sites` until each has enough visits in `folder`, as files named `SITE-N`. A failed
/// visit is named `SITE-N.failed`.
///
/// Dropping the future stops the run and its programs, and loses only the visits under way. Cells
/// are timed on the caller's runtime, which should have more than one thread.
pub async fn collect(
    sites: SiteList,
    folder: &Path,
    options: Options,
    mut report: impl FnMut(Progress<'_>),
) -> Result<Summary, CollectError> {
    let (folder, options) = (Folder::open(folder)?, Arc::new(options));
    let mut roster = Roster::new(sites, &folder.stock(options.since)?, options.visits);
    let mut starting = JoinSet::new();
    for station in 0..options.stations.get().min(roster.waiting()) {
        starting.spawn(Station::start(options.clone(), folder.state_of(station)?));
    }
    if !starting.is_empty() {
        report(Progress { done: roster.done, wanted: roster.wanted, visit: None });
    }
    let mut idle = starting.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (mut visiting, mut summary) = (JoinSet::new(), Summary::default());
    loop {
        while let Some(mut station) = idle.pop() {
            let Some(turn) = roster.take() else {
                // The turns that are out have stations of their own.
                station.close().await;
                continue;
            };
            visiting.spawn(async move { (station.visit(turn.page()).await, station, turn) });
        }
        let Some(joined) = visiting.join_next().await else {
            return Ok(Summary { abandoned: roster.abandoned, ..summary });
        };
        let (visit, station, turn) = joined.map_err(std::io::Error::from)?;
        let (trace, outcome) = visit?;
        let name = folder.write(&turn.site, turn.number, &trace, outcome.is_err())?;
        summary.recorded += usize::from(outcome.is_ok());
        summary.failed += usize::from(outcome.is_err());
        roster.give_back(turn, outcome.is_err());
        let visit = Some((&*name, outcome.as_ref().map(|()| &trace)));
        report(Progress { done: roster.done, wanted: roster.wanted, visit });
        idle.push(station);
    }
}
