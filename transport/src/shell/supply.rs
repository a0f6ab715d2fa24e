//! Getting the client a usable bundle, and planning from it.
//!
//! Refreshes go through Tor, and Tor's link needs a bundle. So the first one, and one that replaces
//! an expired one, come from a file or, if the user allows it, straight from a mirror.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mockingbird_client::{
    Directory, Fetcher, Installed, PlanError, PlanOptions, Refreshed, Schedule, Site, Subject,
    read_bounded,
};
use mockingbird_schema::Epoch;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::Parent;
use crate::Severity;

#[derive(Clone)]
pub(super) struct Supply {
    pub(super) directory: Directory,
    /// The cache's own bundle, which another process may have replaced.
    pub(super) cached: PathBuf,
    pub(super) file: Option<PathBuf>,
    pub(super) direct: Option<Fetcher>,
    pub(super) seed: Option<u64>,
    pub(super) parent: Parent,
    /// Held while a bundle is being got, so that many connections make one request.
    pub(super) getting: Arc<Mutex<()>>,
}

impl Supply {
    /// Plans on another thread, where the time that it takes holds up no frame.
    pub(super) async fn plan(&self, site: Option<Site>) -> io::Result<Schedule> {
        let (directory, seed) = (self.directory.clone(), self.seed);
        let planned = spawn_blocking(move || plan(&directory, site.as_ref(), seed)).await?;
        planned.map_err(|cause| io::Error::other(format!("no usable bundle: {cause}")))
    }

    pub(super) fn epoch(&self) -> Option<Epoch> {
        self.directory.bundle().map(|bundle| bundle.manifest().epoch)
    }

    /// Waits for a bundle that is being got already. It asks for none, since a visit must not.
    pub(super) async fn settle(&self) {
        drop(self.getting.lock().await);
    }

    /// Tries the ways that need no Tor link, unless the bundle in hand is usable.
    pub(super) async fn ensure_bundle(&self) -> io::Result<()> {
        let _getting = self.getting.lock().await;
        if self.plan(None).await.is_ok() {
            return Ok(());
        }
        // If this is the bundle in hand, planning says below what is wrong with it.
        let _ = self.install(&self.cached).await;
        if let Some(path) = &self.file
            && self.plan(None).await.is_err()
            && let Err(cause) = self.install(path).await
        {
            self.parent.log(Severity::Warning, format_args!("{}: {cause}", path.display()));
        }
        if let Some(fetcher) = &self.direct
            && self.plan(None).await.is_err()
        {
            self.report("without Tor", self.directory.refresh(fetcher).await);
        }
        let advice = "Check the clock, then give a current bundle with --bundle FILE, or allow \
                      --fetch-directly";
        let usable = self.plan(None).await;
        usable.map(drop).map_err(|cause| io::Error::other(format!("{cause}. {advice}")))
    }

    pub(super) async fn keep_fresh(self, through_tor: Fetcher) -> Infallible {
        let report = |outcome| self.report("through Tor", outcome);
        self.directory.clone().keep_fresh(through_tor, report).await
    }

    async fn install(&self, path: &Path) -> io::Result<()> {
        let (directory, file) = (self.directory.clone(), path.to_owned());
        let install = move || directory.install(&read_bounded(&file)?).map_err(io::Error::other);
        spawn_blocking(install).await??;
        self.log_arrival(&format!("from {}", path.display()));
        Ok(())
    }

    fn report(&self, way: &str, outcome: Result<Refreshed, impl std::fmt::Display>) {
        match outcome {
            Ok(refreshed) if refreshed.installed == Installed::New => self.log_arrival(way),
            Ok(_) => {}
            Err(cause) => {
                self.parent.log(Severity::Warning, format_args!("Got no bundle {way}: {cause}"));
            }
        }
    }

    fn log_arrival(&self, way: &str) {
        let epoch = self.epoch().unwrap_or_default();
        self.parent.log(Severity::Notice, format_args!("Got the bundle of epoch {epoch} {way}"));
    }
}

fn plan(
    directory: &Directory,
    site: Option<&Site>,
    seed: Option<u64>,
) -> Result<Schedule, PlanError> {
    let options = PlanOptions::default();
    let Some(seed) = seed else { return directory.plan_with(site, options) };
    let (bundle, secret) = directory.current()?;
    let subject = site.map_or(Subject::Unnamed, |site| Subject::Site(site, &secret));
    bundle.plan(subject, options, directory.now(), &mut StdRng::seed_from_u64(seed))
}
