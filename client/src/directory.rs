//! The client's view of a directory: the latest verified bundle, kept in a cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use mockingbird_schema::{Epoch, History, Site, Trust, UnixTime};

use crate::cache::{Cache, CacheError};
use crate::{Bundle, LoadError, PlanError, PlanOptions, Schedule, Subject};

/// Tells the time. Tor clients that learn of a skewed clock can correct for it here.
pub type Clock = Arc<dyn Fn() -> UnixTime + Send + Sync>;

/// The latest verified bundle, and the cache that keeps it. Clones share both.
///
/// Any number of processes may use one cache folder. Planning never touches the disk or the
/// network, so neither can tell when a visit happens.
#[derive(Clone)]
pub struct Directory {
    shared: Arc<Shared>,
    clock: Clock,
}

struct Shared {
    trust: Trust,
    cache: Cache,
    current: ArcSwapOption<Bundle>,
    /// Why the cached bundle was passed over when the directory was opened.
    damage: Option<LoadError>,
}

/// What [`Directory::install`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Installed {
    /// The bundle replaced an older one, or none.
    New,
    /// The directory had this epoch already.
    Unchanged,
}

/// Why a bundle was not installed. The directory goes on with the one that it had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// The fault is the bundle's, or the clock's. Another mirror may have a good one.
    #[error(transparent)]
    Refused(#[from] LoadError),
    /// It has no pace to mold with, while the one in hand has and can still be used.
    #[error("epoch {0} has no pace, so the bundle in hand is kept")]
    NoPace(Epoch),
    /// The fault is this machine's.
    #[error(transparent)]
    Cache(#[from] CacheError),
}

impl Directory {
    /// Opens the cache in `folder`, which need not exist yet, and verifies the bundle there.
    /// One that fails is passed over, and the next refresh replaces it.
    pub fn open(trust: Trust, folder: impl Into<PathBuf>) -> Result<Self, CacheError> {
        let cache = Cache::new(folder.into());
        let (current, damage) = match Self::read(&cache, &trust)?.1.transpose() {
            Ok(Some(bundle)) => (Some(Arc::new(bundle)), None),
            Ok(None) => (None, None),
            Err(damage) => (None, Some(damage)),
        };
        let shared = Arc::new(Shared { trust, cache, current: current.into(), damage });
        #[expect(
            clippy::disallowed_methods,
            reason = "the one place where the client reads a clock"
        )]
        Ok(Self { shared, clock: Arc::new(|| SystemTime::now().into()) })
    }

    /// Uses `clock` in place of the system's.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Plans a schedule with the default options. It is the same whatever the site or URL.
    pub fn plan(&self, site: &str) -> Result<Schedule, PlanError> {
        self.plan_with(Some(&site.parse()?), PlanOptions::default())
    }

    /// Plans a schedule. Only the `paper` profile needs a `site`.
    pub fn plan_with(
        &self,
        site: Option<&Site>,
        options: PlanOptions,
    ) -> Result<Schedule, PlanError> {
        let subject = site.map_or(Subject::Unnamed, Subject::Site);
        self.current()?.plan_afresh(subject, options, self.now())
    }

    /// The latest bundle, whatever its age, or why there is none.
    pub fn current(&self) -> Result<Bundle, PlanError> {
        match (self.shared.current.load().as_deref(), &self.shared.damage) {
            (Some(current), _) => Ok(current.clone()),
            (None, Some(damage)) => Err(PlanError::BadCache(damage.clone())),
            (None, None) => Err(PlanError::NoBundle),
        }
    }

    /// The latest bundle, whatever its age.
    pub fn bundle(&self) -> Option<Bundle> {
        self.current().ok()
    }

    /// Verifies `bytes`, however they were fetched, and makes them the latest bundle.
    /// It blocks on the disk. A refused bundle changes nothing.
    pub fn install(&self, bytes: &[u8]) -> Result<Installed, InstallError> {
        let Shared { trust, cache, current, .. } = &*self.shared;
        let load = || -> Result<_, InstallError> {
            let (mut history, cached) = Self::read(cache, trust)?;
            // What this process has seen binds it, even if the cache was wiped or put back.
            if let Some(held) = self.bundle().filter(|held| held.history().is_ahead_of(&history)) {
                history = held.history().clone();
            }
            let offered = Bundle::load_after(&history, bytes, trust, self.now())?;
            let mut held = cached.into_iter().flatten().chain(self.bundle());
            if held.any(|held| is_preferable(&held, &offered, self.now())) {
                return Err(InstallError::NoPace(offered.manifest().epoch));
            }
            Ok(offered)
        };
        // Once before the lock, so that a refusal creates no file, and once under it, since
        // another process may have moved on.
        load()?;
        let locked = cache.lock()?;
        let bundle = load()?;
        locked.store(bytes, bundle.history())?;
        let unchanged = self.bundle().is_some_and(|held| held.manifest() == bundle.manifest());
        current.store(Some(Arc::new(bundle)));
        Ok(if unchanged { Installed::Unchanged } else { Installed::New })
    }

    /// Takes a newer bundle that another process has put in the cache. It blocks on the disk.
    pub fn reload(&self) -> Result<Installed, InstallError> {
        match self.shared.cache.bundle()? {
            Some(bytes) if self.bundle().is_none_or(|held| held.bytes() != bytes) => {
                self.install(&bytes)
            }
            _ => Ok(Installed::Unchanged),
        }
    }

    /// Whose bundles it accepts.
    pub fn trust(&self) -> &Trust {
        &self.shared.trust
    }

    /// The time by its clock.
    pub fn now(&self) -> UnixTime {
        (self.clock)()
    }

    /// The history, and the stored bundle if there is one. A crash can leave the history one
    /// bundle behind, so the bundle's own is taken where it loads.
    fn read(
        cache: &Cache,
        trust: &Trust,
    ) -> Result<(History, Option<Result<Bundle, LoadError>>), CacheError> {
        // In the opposite order to a writer's, so that the history is never the newer of the two.
        let history = cache.history()?;
        let bundle = cache.bundle()?.map(|bytes| Bundle::reload(&history, &bytes, trust));
        Ok(match &bundle {
            Some(Ok(loaded)) => (loaded.history().clone(), bundle),
            _ => (history, bundle),
        })
    }
}

/// Whether only `held` can be molded with. A revocation outweighs that, since a thief may have
/// made it.
fn is_preferable(held: &Bundle, offered: &Bundle, now: UnixTime) -> bool {
    let is_revoked = held.certificates().iter().any(|own| {
        let mut certificates = offered.certificates().iter();
        certificates
            .any(|new| new.identity == own.identity && own.grant.serial < new.grant.revoked_below)
    });
    offered.manifest().paces.is_empty()
        && !held.manifest().paces.is_empty()
        && held.manifest().validity.check(now, Bundle::GRACE).is_ok()
        && !is_revoked
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Directory").field("cache", &self.shared.cache).finish_non_exhaustive()
    }
}
