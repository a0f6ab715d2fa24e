//! Making a signed bundle live, as static files under `public/`.

use std::cmp::Reverse;
use std::fs;

use mockingbird_client::{Bundle, PlanOptions, Profile, Subject};
use mockingbird_plumbing::Access;
use mockingbird_schema::{Digest, Epoch, History, Signed, Trust, UnixTime};

use crate::catalog::{self, ARCHIVE, DELTAS};
use crate::home::{LIVE_BUNDLE, Locked, PENDING_BUNDLE, SIGNED, TRUST};
use crate::{Home, HomeError};

impl Home {
    /// Makes a bundle live, once it has passed a client's checks under this folder's trust file
    /// and as the successor of the live one.
    pub fn release(&self, bytes: &[u8], now: UnixTime) -> Result<Bundle, HomeError> {
        let locked = self.lock()?;
        let trust = self.trust()?;
        // Under any one signature, since the threshold may have been raised since.
        let any_one = self.any_one_of(&trust)?;
        let reload = |live: Vec<u8>| Bundle::reload(&History::default(), &live, &any_one);
        let history = match self.read(LIVE_BUNDLE)?.map(reload) {
            None => History::default(),
            Some(Ok(live)) => live.history().clone(),
            // Damage to the live bundle must not open the way to a rollback.
            Some(Err(_)) => self.read_state(SIGNED)?,
        };
        let bundle = rehearse(Bundle::load_after(&history, bytes, &trust, now)?, now)?;
        locked.go_live(&bundle, self.config()?.keep)?;
        Ok(bundle)
    }

    /// The bundle under `public/`, verified but for its time.
    pub(crate) fn live(&self) -> Result<Option<Bundle>, HomeError> {
        let Some(bytes) = self.read(LIVE_BUNDLE)? else { return Ok(None) };
        let bundle = Bundle::reload(&History::default(), &bytes, &self.trust()?)?;
        let valid_after = bundle.manifest().validity.valid_after;
        rehearse(bundle, valid_after).map(Some)
    }

    /// The epoch of the bundle that waits for more signatures, if there is one.
    pub(crate) fn pending_epoch(&self) -> Result<Option<Epoch>, HomeError> {
        let Some(bytes) = self.read(PENDING_BUNDLE)? else { return Ok(None) };
        let any_one = self.any_one_of(&self.trust()?)?;
        Ok(Signed::verify(&bytes, &any_one).ok().map(|signed| signed.manifest().epoch))
    }

    pub(crate) fn any_one_of(&self, trust: &Trust) -> Result<Trust, HomeError> {
        Trust::new(1, trust.authorities().to_vec()).map_err(|cause| self.invalid(TRUST, cause))
    }

    /// The `keep` newest archived bundles other than `latest`.
    pub(crate) fn earlier(&self, latest: &Bundle, keep: usize) -> Result<Vec<Vec<u8>>, HomeError> {
        let (trust, mut earlier) = (self.trust()?, Vec::new());
        for name in self.published_in(ARCHIVE) {
            let bytes = self.read(&format!("public/{name}"))?.unwrap_or_default();
            let epoch = Signed::verify(&bytes, &trust).map(|signed| signed.manifest().epoch);
            let digest = Digest::of(&bytes);
            if let (Ok(epoch), true) =
                (epoch, digest != latest.digest() && name.ends_with(&digest.to_string()))
            {
                earlier.push((epoch, bytes));
            }
        }
        earlier.sort_by_key(|&(epoch, _)| Reverse(epoch));
        Ok(earlier.into_iter().take(keep).map(|(_, bytes)| bytes).collect())
    }

    /// The files in a folder below `public/` that are named by a digest.
    fn published_in(&self, folder: &str) -> Vec<String> {
        let entries =
            fs::read_dir(self.path("public").join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let is_digest = |name: &String| hex::decode(name).is_ok_and(|bytes| bytes.len() == 32);
        names.filter(is_digest).map(|name| format!("{folder}{name}")).collect()
    }
}

impl Locked<'_> {
    /// Each file is whole at every moment, and `v1/bundle` changes last.
    pub(crate) fn go_live(&self, bundle: &Bundle, keep: usize) -> Result<(), HomeError> {
        let home = self.home;
        let files = catalog::files(bundle, home.earlier(bundle, keep)?)
            .map_err(|cause| HomeError::Io(home.path("public"), cause))?;
        for file in &files {
            let name = format!("public/{}", file.path);
            if home.read(&name)?.as_deref() != Some(&file.bytes) {
                self.write(&name, &file.bytes, Access::Public)?;
            }
        }
        let mut old = [ARCHIVE, DELTAS].map(|folder| home.published_in(folder)).concat();
        old.retain(|name| files.iter().all(|file| file.path != *name));
        old.iter().try_for_each(|name| self.remove(&format!("public/{name}")))?;
        // A later bundle may have been published while this one was being co-signed.
        if home.pending_epoch()?.is_some_and(|pending| pending > bundle.manifest().epoch) {
            return Ok(());
        }
        self.remove(PENDING_BUNDLE)
    }
}

/// Plans as a client would.
pub(crate) fn rehearse(bundle: Bundle, now: UnixTime) -> Result<Bundle, HomeError> {
    let profile = if bundle.manifest().paces.is_empty() { Profile::Paper } else { Profile::Flock };
    let options = PlanOptions::default().with_profile(profile);
    let subject = Subject::Site(&bundle.references().listings[0].site);
    bundle.plan(subject, options, now, &mut rand::rng())?;
    Ok(bundle)
}
