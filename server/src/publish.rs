//! Publishing and co-signing: the steps that use an authority's key.

use std::path::PathBuf;
use std::time::Duration;

use mockingbird_client::{Bundle, LoadError};
use mockingbird_plumbing::Access;
use mockingbird_schema::{
    BundleError, Certificate, Grant, History, PublicKey, Signed, Signer, Trust, UnixTime, Validity,
    cosign,
};
use mockingbird_traces::Visit;

use crate::compose::{Ledger, compose};
use crate::home::{LEDGER, LIVE_BUNDLE, PENDING_BUNDLE, SIGNED, TRUST};
use crate::keys::SIGNING_KEY_LIFE;
use crate::release::rehearse;
use crate::{Config, Home, HomeError, Progress, Selection};

/// A time service may set a clock back by this much.
const CLOCK_STEP: Duration = Duration::from_mins(5);

/// What [`Home::publish`] made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Published {
    /// The bundle.
    pub bundle: Bundle,
    /// Where it was written.
    pub path: PathBuf,
    /// Whether it waits for more signatures before it can be [released](Home::release).
    pub pending: bool,
    /// Which visits it was made from.
    pub selection: Selection,
    /// Whether the detector and the paces are new.
    pub retrained: bool,
}

impl Home {
    /// Makes the next epoch's bundle from `visits`, signs it and, if one signature meets the
    /// trust file's threshold, releases it.
    pub fn publish(
        &self,
        visits: &[Visit],
        config: &Config,
        now: UnixTime,
        progress: Progress<'_>,
    ) -> Result<Published, HomeError> {
        let locked = self.lock()?;
        let (signer, trust) = (self.signer()?, self.trust()?);
        let expires = signer.certificate.grant.expires;
        if expires < now + config.validity {
            return Err(HomeError::SigningKeyExpires(expires));
        }
        let any_one = self.any_one_of(&trust)?;
        let own = signer.certificate;
        if !trust.authorities().contains(&own.identity) {
            return Err(self.invalid(TRUST, "it does not list this directory's identity key"));
        }
        let grants = self.published_grants(own.identity)?;
        if grants.iter().any(|grant| grant.revoked_below > own.grant.revoked_below) {
            return Err(HomeError::StaleSigningKey);
        }
        let previous = self.previous(&any_one, &signer)?;

        let mut ledger: Ledger = self.read_state(LEDGER)?;
        previous.iter().for_each(|previous| ledger.catch_up(previous));
        if let Some(last) = ledger.last_published().filter(|last| last.since(now) > CLOCK_STEP) {
            // No bundle was dated wrongly, if the clock is behind the making of its key too.
            let is_before_key = expires.since(now) > SIGNING_KEY_LIFE + Validity::CLOCK_SKEW;
            if is_before_key || !config.force {
                return Err(HomeError::ClockBehind { now, last, is_before_key });
            }
        }
        let composed = compose(visits, config, &mut ledger, previous.as_ref(), now, progress)?;
        let bytes = composed.draft.sign(&signer).map_err(LoadError::from)?;
        let signed = self.read_state(SIGNED)?;
        let caught_up =
            |previous: &Bundle| Bundle::reload(&signed, previous.bytes(), &any_one).ok();
        let caught_up = previous.as_ref().and_then(caught_up);
        let history = caught_up.as_ref().map_or(&signed, |bundle| bundle.history());
        let bundle = rehearse(Bundle::load_after(history, &bytes, &any_one, now)?, now)?;

        // The epoch is spent before any byte signed for it reaches the disk.
        locked.write_state(LEDGER, &ledger)?;
        locked.write_state(SIGNED, bundle.history())?;
        let pending = trust.threshold() > 1;
        if pending {
            locked.write(PENDING_BUNDLE, &bytes, Access::Public)?;
        } else {
            locked.go_live(&bundle, config.keep)?;
        }
        let path = self.path(if pending { PENDING_BUNDLE } else { LIVE_BUNDLE });
        Ok(Published {
            bundle,
            path,
            pending,
            selection: composed.selection,
            retrained: composed.retrained,
        })
    }

    /// Checks a bundle that another of `trust`'s authorities has signed, as a client would and
    /// against what this authority signed before, and gives it back with one more signature.
    pub fn cosign(&self, bytes: &[u8], trust: &Trust, now: UnixTime) -> Result<Vec<u8>, HomeError> {
        let locked = self.lock()?;
        let (signer, any_one) = (self.signer()?, self.any_one_of(trust)?);
        let own = signer.certificate;
        let signed = Signed::verify(bytes, &any_one).map_err(|cause| match cause {
            BundleError::Untrusted { .. } => {
                HomeError::NotACosigner("the bundle's signer is not in the trust file")
            }
            _ => LoadError::from(cause).into(),
        })?;
        if !trust.authorities().contains(&own.identity) {
            return Err(HomeError::NotACosigner("this authority is not in the trust file"));
        }
        let valid_until = signed.manifest().validity.valid_until;
        if own.grant.expires < valid_until {
            return Err(HomeError::SigningKeyExpires(own.grant.expires));
        }
        // The history counts this authority among the signers. So it binds until this one revokes
        // its key too, and no other can free itself alone to roll back.
        let cosigned = cosign(bytes, &signer).map_err(LoadError::from)?;
        let bundle = Bundle::load_after(&self.read_state(SIGNED)?, &cosigned, &any_one, now)?;
        if bundle.certificates().len() < 2 || !bundle.certificates().contains(&own) {
            return Err(HomeError::NotACosigner(
                "it lacks another's signature, or one of the two keys is revoked",
            ));
        }
        locked.write_state(SIGNED, rehearse(bundle, now)?.history())?;
        Ok(cosigned)
    }

    /// Whether no bundle here is both within its period and signed with the present key.
    pub(crate) fn is_due(&self, now: UnixTime) -> Result<bool, HomeError> {
        let (certificate, any_one) = (self.signer()?.certificate, self.any_one_of(&self.trust()?)?);
        let bundles = self.latest_bytes()?;
        let mut signed = bundles.iter().flat_map(|(_, bytes)| Signed::verify(bytes, &any_one));
        Ok(!signed.any(|signed| {
            let validity = signed.manifest().validity;
            now < validity.fresh_until
                && validity.check(now, Duration::ZERO).is_ok()
                && signed.certificates().contains(&certificate)
        }))
    }

    /// What `identity` granted to the keys that signed the pending and the live bundle.
    pub(crate) fn published_grants(&self, identity: PublicKey) -> Result<Vec<Grant>, HomeError> {
        let own = Trust::new(1, vec![identity]).map_err(|cause| self.invalid(TRUST, cause))?;
        let bundles = self.latest_bytes()?;
        let signed = bundles.iter().flat_map(|(_, bytes)| Signed::verify(bytes, &own));
        Ok(signed.map(|signed| signed.certificates()[0].grant).collect())
    }

    /// The later of the pending and the live bundle, unless a thief may have made it.
    fn previous(&self, any_one: &Trust, signer: &Signer) -> Result<Option<Bundle>, HomeError> {
        let mut bundles = Vec::new();
        for (name, bytes) in self.latest_bytes()? {
            match Bundle::reload(&History::default(), &bytes, any_one) {
                Ok(bundle) if !is_revoked(bundle.certificates(), signer) => bundles.push(bundle),
                // Without the ledger, nothing else knows the epoch.
                Err(cause) if !self.path(LEDGER).exists() => {
                    return Err(HomeError::NoRecord(self.path(name), cause));
                }
                _ => {}
            }
        }
        Ok(bundles.into_iter().max_by_key(|bundle| bundle.manifest().epoch))
    }

    fn latest_bytes(&self) -> Result<Vec<(&'static str, Vec<u8>)>, HomeError> {
        let read = |name| self.read(name).map(|bytes| bytes.map(|bytes| (name, bytes))).transpose();
        [PENDING_BUNDLE, LIVE_BUNDLE].into_iter().filter_map(read).collect()
    }
}

fn is_revoked(certificates: &[Certificate], signer: &Signer) -> bool {
    let own = signer.certificate;
    certificates
        .iter()
        .any(|other| other.identity == own.identity && other.grant.serial < own.grant.revoked_below)
}
