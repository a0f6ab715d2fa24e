//! Where a running server's new bundles come from.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_client::{Directory, Fetcher, RefreshError};
use mockingbird_schema::Epoch;
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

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
    /// From running `PROGRAM publish DIR` once a period. In a process of its own, training cannot
    /// stall the server, crash it, or leave its memory behind.
    Publish(PathBuf),
    /// From another directory.
    Mirror(Mirror),
}

impl Upkeep {
    pub(super) async fn run(self, state: &Arc<State>) -> Infallible {
        let recheck = RECHECK.min(state.config.period);
        loop {
            let pause = match &self {
                Self::None => std::future::pending().await,
                Self::Publish(program) => {
                    let outcome = publish_if_due(program, &state.home).await;
                    let pause = if outcome.is_ok() { WATCH_PERIOD } else { recheck };
                    state.report("publishing", outcome);
                    pause
                }
                Self::Mirror(mirror) => {
                    state.report("mirroring", mirror.sync().await.map(drop));
                    recheck.mul_f64(rand::random_range(0.5..1.0))
                }
            };
            sleep(pause).await;
        }
    }
}

async fn publish_if_due(program: &PathBuf, home: &Home) -> Result<(), Failure> {
    let checking = home.clone();
    if !spawn_blocking(move || checking.is_due(now())).await?? {
        return Ok(());
    }
    tracing::info!("publishing");
    let mut command = Command::new(program);
    command
        .args(["publish", "--quiet", "--unattended", "--"])
        .arg(home.root())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = command.output().await;
    let output = output.map_err(|cause| format!("cannot run {}: {cause}", program.display()))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        "" => Err(output.status.to_string().into()),
        message => Err(message.trim_start_matches("error: ").into()),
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
