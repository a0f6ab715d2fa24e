//! A browser and a tor, which make one visit at a time.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_schema::{FEWEST_CELLS, Trace};
use tempfile::TempDir;
use tokio::time::timeout;
use url::Url;

use crate::browser::Browser;
use crate::gate::Gate;
use crate::tap::{MOST_CELLS, Tap};
use crate::tor::Tor;
use crate::{CollectError, Failure, Options};

/// What tor sent before a visit is over once the link has been silent for this long.
const SILENCE_BEFORE: Duration = Duration::from_millis(200);
/// A loaded page is over once the link has been silent for this long.
const SILENCE_AFTER: Duration = Duration::from_millis(1_500);
/// Some pages never fall silent.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How often a visit is made while tor's own traffic gets into it.
const MOST_TRIES: u32 = 4;
/// Bounds what a browser can pile up.
const VISITS_A_BROWSER: u32 = 100;

pub(crate) struct Station {
    options: Arc<Options>,
    state: PathBuf,
    /// With the number of visits that it has made.
    browser: Option<(Browser, u32)>,
    tor: Tor,
    tap: Tap,
    user: u32,
    /// Holds tor's sockets, whose paths must be short, and the browser's files.
    scratch: TempDir,
}

impl Station {
    pub(crate) async fn start(options: Arc<Options>, state: PathBuf) -> Result<Self, CollectError> {
        let private = std::fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("collect").permissions(private).tempdir();
        let scratch = scratch.map_err(|cause| CollectError::File(std::env::temp_dir(), cause))?;
        let (user, tap) = (scratch.path().metadata()?.uid(), Tap::open().await?);
        if user == 0 && options.sandbox {
            return Err(CollectError::Root);
        }
        let tor = Tor::start(&options, &state, scratch.path(), &tap).await?;
        let mut station = Self { options, state, browser: None, tor, tap, user, scratch };
        // Before tor has to find its way, so that a missing browser is told at once.
        station.browser = Some((station.start_browser().await?, 0));
        station.tor.go_online().await?;
        Ok(station)
    }

    pub(crate) async fn visit(
        &mut self,
        page: &Url,
    ) -> Result<(Trace, Result<(), Failure>), CollectError> {
        for _ in 1..MOST_TRIES {
            match self.try_visit(page).await? {
                (_, Err(Failure::Disturbed)) => {}
                visit => return Ok(visit),
            }
        }
        self.try_visit(page).await
    }

    pub(crate) async fn close(self) {
        if let Some((browser, _)) = self.browser {
            browser.close().await;
        }
        self.tor.close().await;
    }

    async fn try_visit(
        &mut self,
        page: &Url,
    ) -> Result<(Trace, Result<(), Failure>), CollectError> {
        let (mut browser, visits) = match self.browser.take() {
            Some(running) => running,
            None => (self.start_browser().await?, 0),
        };
        let gate = Gate::open(self.tor.socks(), self.user).await?;
        let (tab, circuit) = tokio::join!(browser.new_tab(gate.port()), self.tor.fresh_circuit());
        circuit?;
        let mut tab = match tab {
            Ok(tab) => tab,
            Err(failure) => return Ok((Trace::default(), Err(failure))),
        };
        self.tap.silence(SILENCE_BEFORE, LONGEST_WAIT).await;

        self.tap.start_recording();
        let limit = self.options.timeout;
        let mut outcome =
            timeout(limit, tab.load(page)).await.unwrap_or(Err(Failure::TimedOut(limit)));
        if outcome.is_ok() {
            tokio::select! {
                failure = tab.watch() => outcome = Err(failure),
                () = self.tap.silence(SILENCE_AFTER, LONGEST_WAIT) => {}
            }
        }
        let recording = self.tap.stop_recording();
        drop(gate);

        let (seen, cells) = (self.tor.seen().await?, recording.cells.len());
        let checks = [
            (seen.directory_download || recording.handshake, Failure::Disturbed),
            (seen.broken_circuit, Failure::CircuitBroke),
            (cells < FEWEST_CELLS, Failure::TooFewCells(cells)),
            (cells > MOST_CELLS, Failure::TooManyCells(MOST_CELLS)),
        ];
        let fault = checks.into_iter().find_map(|(found, failure)| found.then_some(failure));
        if tab.close().await.is_ok() && visits + 1 < VISITS_A_BROWSER {
            self.browser = Some((browser, visits + 1));
        } else {
            browser.close().await;
        }
        Ok((Trace::new(recording.cells), outcome.and(fault.map_or(Ok(()), Err))))
    }

    async fn start_browser(&self) -> Result<Browser, CollectError> {
        let log = self.state.join("browser.log");
        Browser::start(&self.options.browser, self.scratch.path(), log, self.options.sandbox).await
    }
}
