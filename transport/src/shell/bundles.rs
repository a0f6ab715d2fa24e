//! Where an end's bundle comes from: its cache, a file, a mirror, or the bridge.
//!
//! Whatever the way, a bundle gets the same checks.

use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use mockingbird_client::{
    Bundle, Directory, Fetcher, Installed, Level, PlanOptions, Refreshed, Schedule, Subject, Trust,
    read_bounded,
};
use mockingbird_schema::Digest;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::task::spawn_blocking;

use super::{Parent, StateFolder, launch_error};
use crate::{BundleStatus, SetupError, Severity};

pub(super) const CACHE_FOLDER: &str = "mockingbird-cache";

/// The bundles of one set of authorities. Checks run on other threads, where they hold up no frame.
#[derive(Clone)]
pub(super) struct Bundles {
    directory: Directory,
    cache: PathBuf,
    parent: Parent,
}

/// How a client plans.
#[derive(Clone, Copy)]
pub(super) struct Planning {
    pub(super) level: Option<Level>,
    pub(super) seed: Option<u64>,
}

impl Bundles {
    pub(super) async fn open(trust: Trust, cache: PathBuf, parent: &Parent) -> io::Result<Self> {
        let folder = cache.clone();
        let opened = spawn_blocking(move || Directory::open(trust, folder)).await?;
        Ok(Self { directory: opened.map_err(io::Error::other)?, cache, parent: parent.clone() })
    }

    /// Those of the authorities that the options name, if they do.
    pub(super) async fn open_own(
        trust: Option<Trust>,
        state: &StateFolder,
        parent: &Parent,
    ) -> Result<Option<Self>, SetupError> {
        let Some(trust) = trust else { return Ok(None) };
        let opened = Self::open(trust, state.path.join(CACHE_FOLDER), parent).await;
        opened.map(Some).map_err(launch_error("the cache"))
    }

    /// The latest bundle, whatever its age.
    pub(super) fn held(&self) -> Option<Bundle> {
        self.directory.bundle()
    }

    /// A schedule, and the bundle that it is from.
    pub(super) async fn plan(
        &self,
        Planning { level, seed }: Planning,
    ) -> io::Result<(Schedule, Bundle)> {
        let directory = self.directory.clone();
        let planned = spawn_blocking(move || {
            let (bundle, options) =
                (directory.current()?, PlanOptions { level, ..Default::default() });
            let mut rng =
                seed.map_or_else(|| StdRng::from_rng(&mut rand::rng()), StdRng::seed_from_u64);
            bundle
                .plan(Subject::Unnamed, options, directory.now(), &mut rng)
                .map(|plan| (plan, bundle))
        });
        planned.await?.map_err(|cause| io::Error::other(format!("no usable bundle: {cause}")))
    }

    pub(super) fn has_expired(&self, bundle: &Bundle) -> bool {
        bundle.manifest().validity.valid_until < self.directory.now()
    }

    /// `way` ends the sentence that the log gets if the bundle is new.
    pub(super) async fn install(&self, bytes: Vec<u8>, way: &str) -> io::Result<()> {
        let directory = self.directory.clone();
        let installed = spawn_blocking(move || {
            if directory.bundle().is_some_and(|held| held.digest() == Digest::of(&bytes)) {
                return Ok(Installed::Unchanged);
            }
            directory.install(&bytes)
        });
        self.note(installed.await?.map_err(io::Error::other)?, way);
        Ok(())
    }

    pub(super) async fn install_file(&self, path: &Path) -> io::Result<()> {
        let (file, name) = (path.to_owned(), path.display());
        let install = async {
            let bytes = spawn_blocking(move || read_bounded(&file)).await??;
            self.install(bytes, &format!("from {name}")).await
        };
        install.await.map_err(|cause| io::Error::other(format!("{name}: {cause}")))
    }

    /// Takes what another process may have put in the cache.
    pub(super) async fn reread_cache(&self) {
        // If it is missing or unusable, planning says so.
        let _ = self.install_file(&self.cache.join("bundle")).await;
    }

    pub(super) async fn refresh(&self, mirrors: &Fetcher, way: &str) {
        self.report(self.directory.refresh(mirrors).await, way);
    }

    pub(super) async fn keep_fresh(&self, mirrors: Fetcher, way: &str) -> Infallible {
        self.directory.clone().keep_fresh(mirrors, |outcome| self.report(outcome, way)).await
    }

    fn report(&self, outcome: Result<Refreshed, impl Display>, way: &str) {
        match outcome {
            Ok(refreshed) => self.note(refreshed.installed, way),
            Err(cause) => {
                self.parent.log(Severity::Warning, format_args!("Got no bundle {way}: {cause}"));
            }
        }
    }

    fn note(&self, installed: Installed, way: &str) {
        if let Some(bundle) = self.held().filter(|_| installed == Installed::New) {
            let epoch = bundle.manifest().epoch;
            self.parent
                .log(Severity::Notice, format_args!("Got the bundle of epoch {epoch} {way}"));
        }
    }
}

pub(super) fn summary(bundle: &Bundle) -> BundleStatus {
    BundleStatus { epoch: bundle.manifest().epoch, expires: bundle.manifest().validity.valid_until }
}
