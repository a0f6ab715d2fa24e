//! Where a running server's new bundles come from.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_client::{Directory, Fetcher, RefreshError};
use mockingbird_schema::Epoch;
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::now;
use super::state::{State, WATCH_PERIOD};
use crate::{Home, HomeError};

/// How soon a failure is tried again, and how often a mirror asks, unless the period is shorter.
const RECHECK: Duration = Duration::from_secs(300);

type Failure = Box<dyn Error + Send + Sync>;

/// Where a running server's new bundles come from.
#[derive(Debug)]
#[non_exhaustive]
pub enum Upkeep {
    /// From whoever writes to its folder.
    None,
    /// From running `PROGRAM publish --json DIR` once a period. In a process of its own, training
    /// cannot stall the server, crash it, or leave its memory behind. If the program fails, it
    /// prints a [`PublishFailure`].
    Publish(PathBuf),
    /// From another directory.
    Mirror(Mirror),
}

/// Why a publishing in another process failed. It crosses that one's stdout as JSON.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{error}. {advice}")]
pub struct PublishFailure {
    /// The cause.
    pub error: String,
    /// What to do next, or nothing.
    pub advice: String,
}

impl Upkeep {
    pub(super) async fn run(self, state: &Arc<State>) -> ! {
        let recheck = RECHECK.min(state.config.period);
        match self {
            Self::None => std::future::pending().await,
            Self::Publish(program) => keep_publishing(&program, state, recheck).await,
            Self::Mirror(mirror) => loop {
                state.report("mirroring", mirror.sync().await.map(drop));
                sleep(recheck.mul_f64(rand::random_range(0.5..1.0))).await;
            },
        }
    }
}

/// A failure stands until the next try, or until no bundle is due, as after a `publish` by hand.
async fn keep_publishing(program: &Path, state: &State, recheck: Duration) -> ! {
    let mut next_try = Instant::now();
    loop {
        let home = state.home.clone();
        let is_due = async { Ok::<_, Failure>(spawn_blocking(move || home.is_due(now())).await??) };
        let outcome = match is_due.await {
            Ok(false) => Some(Ok(())),
            _ if Instant::now() < next_try => None,
            Ok(true) => Some(publish(program, state).await),
            Err(cause) => Some(Err(cause)),
        };
        if let Some(outcome) = outcome {
            next_try = Instant::now() + if outcome.is_ok() { Duration::ZERO } else { recheck };
            state.report("publishing", outcome);
        }
        sleep(WATCH_PERIOD).await;
    }
}

async fn publish(program: &Path, state: &State) -> Result<(), Failure> {
    let (home, limit) = (&state.home, state.config.publish_timeout);
    tracing::info!("publishing");
    let mut command = Command::new(program);
    command
        .args(["publish", "--json", "--quiet", "--"])
        .arg(home.root())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let output = timeout(limit, async { command.spawn()?.wait_with_output().await }).await;
    let output =
        output.map_err(|_| format!("it was stopped after {limit:?}, the publish_timeout"))?;
    let output = output.map_err(|cause| format!("cannot run {}: {cause}", program.display()))?;
    match serde_json::from_slice::<PublishFailure>(&output.stdout) {
        _ if output.status.success() => Ok(()),
        Ok(failure) => Err(failure.into()),
        Err(_) => Err(output.status.to_string().into()),
    }
}

/// Copies another directory's bundles into a [`Home`], after a client's checks.
#[derive(Clone, Debug)]
pub struct Mirror {
    home: Home,
    directory: Directory,
    upstream: Fetcher,
}

/// Why a mirror was not brought up to date. It keeps what it had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MirrorError {
    /// No source gave an acceptable bundle.
    #[error(transparent)]
    Refresh(#[from] RefreshError),
    /// The bundle could not be made live.
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl Mirror {
    /// Mirrors `upstream`, under the trust file in `home`.
    pub fn new(home: Home, upstream: Fetcher) -> Result<Self, HomeError> {
        let directory = Directory::open(home.trust()?, home.path("state/cache"))
            .map_err(|cause| home.invalid("state/cache", cause))?;
        Ok(Self { home, directory, upstream })
    }

    /// Fetches the latest bundle and makes it live. Gives its epoch.
    pub async fn sync(&self) -> Result<Epoch, MirrorError> {
        self.directory.refresh(&self.upstream).await?;
        let (bundle, home) =
            (self.directory.current().map_err(HomeError::from)?, self.home.clone());
        // The cache has judged it against all that came before, revocations included.
        let go_live = move || -> Result<_, HomeError> {
            home.lock()?
                .go_live(&crate::release::rehearse(bundle.clone(), now())?, home.config()?.keep)?;
            Ok(bundle.manifest().epoch)
        };
        let interrupted = |cause| HomeError::Io(self.home.path("public"), io::Error::from(cause));
        Ok(spawn_blocking(go_live).await.map_err(interrupted)??)
    }
}
