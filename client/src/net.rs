//! Refreshing a [`Directory`] from mirrors.

mod fetcher;
mod route;

use std::error::Error;
use std::fmt;
use std::time::Duration;

pub use fetcher::{FetchError, Fetcher};
use mockingbird_schema::{Epoch, Validity, delta};
use rand::seq::SliceRandom;
pub use route::{Dialer, Route};
use url::Url;

use crate::{Bundle, Directory, Installed, RefreshPolicy, fresh_rng};

/// Timers stand still while a machine sleeps, so the wall clock is read again this often.
const LONGEST_NAP: Duration = Duration::from_secs(60);

/// What a refresh got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refreshed {
    /// Whether the bundle is new.
    pub installed: Installed,
    /// Its epoch.
    pub epoch: Epoch,
    /// The size of the bundle or delta that brought it.
    pub downloaded: usize,
}

/// No mirror gave an acceptable bundle. The directory goes on with the one that it had.
#[derive(Debug)]
#[non_exhaustive]
pub struct RefreshError {
    /// Each mirror that was tried, with what went wrong.
    pub failures: Vec<(String, FetchError)>,
}

impl fmt::Display for RefreshError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failures = self.failures.iter().map(|(mirror, cause)| format!("{mirror}: {cause}"));
        f.write_str(&failures.collect::<Vec<_>>().join("; "))
    }
}

impl Error for RefreshError {
    /// What went wrong at the first mirror.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.failures.first()?.1)
    }
}

impl Directory {
    /// Asks the mirrors, in random order, until one has a newer bundle.
    ///
    /// Call it at start-up or leave it to [`keep_fresh`](Self::keep_fresh). Never call it because
    /// of a visit: a mirror would learn when visits happen.
    pub async fn refresh(&self, fetcher: &Fetcher) -> Result<Refreshed, RefreshError> {
        let mut mirrors: Vec<_> = fetcher.mirrors().iter().collect();
        mirrors.shuffle(&mut fresh_rng());
        let (mut best, mut failures) = (None, Vec::new());
        for mirror in mirrors {
            match self.refresh_from(fetcher, mirror).await {
                Ok(refreshed) if refreshed.installed == Installed::Unchanged => {
                    best.get_or_insert(refreshed);
                }
                // One mirror that lags, or holds back, must not keep the client stale.
                Ok(refreshed) if self.is_stale() => best = Some(refreshed),
                Ok(refreshed) => return Ok(refreshed),
                Err(cause) => failures.push((mirror.to_string(), cause)),
            }
        }
        best.ok_or(RefreshError { failures })
    }

    /// Refreshes for ever, at the times that [`RefreshPolicy`] chooses, and gives each outcome to
    /// `report`. Spawn it as a task.
    pub async fn keep_fresh(
        self,
        fetcher: Fetcher,
        mut report: impl FnMut(Result<Refreshed, RefreshError>),
    ) -> ! {
        let mut policy = RefreshPolicy::default();
        loop {
            let held = self.bundle().map(|bundle| bundle.manifest().validity);
            let chosen_at = self.now();
            let due = policy.next_try(held, chosen_at, &mut fresh_rng());
            // A clock that is set back ends the wait too, or it could last for years.
            while (chosen_at..due).contains(&self.now()) {
                tokio::time::sleep(due.since(self.now()).min(LONGEST_NAP)).await;
            }
            report(self.refresh(&fetcher).await);
        }
    }

    fn is_stale(&self) -> bool {
        self.bundle().is_none_or(|held| held.manifest().validity.fresh_until < self.now())
    }

    /// Whether half of the time from the bundle's going stale to its end has passed.
    fn is_running_out(&self) -> bool {
        self.bundle().is_none_or(|held| {
            let Validity { fresh_until, valid_until, .. } = held.manifest().validity;
            self.now().since(fresh_until) > valid_until.since(self.now())
        })
    }

    async fn refresh_from(&self, fetcher: &Fetcher, mirror: &Url) -> Result<Refreshed, FetchError> {
        if let Some(held) = self.bundle().filter(|held| held.is_canonical()) {
            let path = format!("v1/delta/{}", held.digest());
            match fetcher.get(mirror, &path, self.trust()).await {
                // Whatever is wrong with a delta, the whole bundle may be right. It may also be
                // newer, if a cache has kept the delta, whose name stays while its content changes.
                Ok(delta) => {
                    if let Ok(refreshed) = self.take(delta, Some(held)).await
                        && !self.is_running_out()
                    {
                        return Ok(refreshed);
                    }
                }
                Err(FetchError::Status(_) | FetchError::Redirect(_) | FetchError::TooLarge) => {}
                Err(unreachable) => return Err(unreachable),
            }
        }
        self.take(fetcher.get(mirror, "v1/bundle", self.trust()).await?, None).await
    }

    /// Installs a download, which is a delta if `base` is given.
    async fn take(&self, download: Vec<u8>, base: Option<Bundle>) -> Result<Refreshed, FetchError> {
        let (directory, downloaded) = (self.clone(), download.len());
        let install = move || {
            let bytes = match base {
                Some(base) => delta::apply(base.bytes(), &download)?,
                None => download,
            };
            let installed = directory.install(&bytes)?;
            let epoch =
                directory.bundle().map(|bundle| bundle.manifest().epoch).unwrap_or_default();
            Ok(Refreshed { installed, epoch, downloaded })
        };
        tokio::task::spawn_blocking(install).await.map_err(std::io::Error::from)?
    }
}
