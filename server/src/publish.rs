//! Publishing and co-signing: the steps that use an authority's key.

use std::path::PathBuf;

use mockingbird_client::{Access, Bundle, LoadError};
use mockingbird_schema::{History, Signed, Signer, Trust, UnixTime, cosign};
use mockingbird_traces::Visit;

use crate::home::{LIVE_BUNDLE, TRUST};
use crate::release::rehearse;
use crate::{Config, Home, HomeError, Progress, Selection, compose};

const LEDGER: &str = "state/ledger.json";
const COSIGNED: &str = "state/cosigned.json";
pub(crate) const PENDING_BUNDLE: &str = "pending.bundle";

/// What [`Home::publish`] made.
#[derive(Debug)]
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
        if !trust.authorities().contains(&signer.certificate.identity) {
            return Err(self.invalid(TRUST, "it does not list this directory's identity key"));
        }
        let any_one = self.any_one_of(&trust)?;
        let previous = self
            .latest_bytes()?
            .and_then(|bytes| Bundle::reload(&History::default(), &bytes, &any_one).ok());
        let previous = previous.filter(|bundle| !is_revoked(bundle, &signer));

        let mut ledger = self.read_state(LEDGER)?;
        let composed = compose(visits, config, &mut ledger, previous.as_ref(), now, progress)?;
        let bytes = composed.draft.sign(&signer).map_err(LoadError::from)?;
        let history = previous.as_ref().map(|bundle| bundle.history().clone()).unwrap_or_default();
        let bundle = rehearse(Bundle::load_after(&history, &bytes, &any_one, now)?, now)?;

        // The epoch is spent before any byte signed for it reaches the disk.
        locked.write_state(LEDGER, &ledger)?;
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
    /// against what this authority co-signed before, and gives it back with one more signature.
    pub fn cosign(&self, bytes: &[u8], trust: &Trust, now: UnixTime) -> Result<Vec<u8>, HomeError> {
        let locked = self.lock()?;
        let signer = self.signer()?;
        let bundle =
            Bundle::load_after(&self.read_state(COSIGNED)?, bytes, &self.any_one_of(trust)?, now)?;
        let bundle = rehearse(bundle, now)?;
        let expires = signer.certificate.grant.expires;
        if expires < bundle.manifest().validity.valid_until {
            return Err(HomeError::SigningKeyExpires(expires));
        }
        locked.write_state(COSIGNED, bundle.history())?;
        Ok(cosign(bytes, &signer).map_err(LoadError::from)?)
    }

    /// Whether the latest bundle is past its period, or was signed with an earlier key.
    pub(crate) fn is_due(&self, now: UnixTime) -> Result<bool, HomeError> {
        let (certificate, any_one) = (self.signer()?.certificate, self.any_one_of(&self.trust()?)?);
        let bytes = self.latest_bytes()?.unwrap_or_default();
        Ok(Signed::verify(&bytes, &any_one).ok().is_none_or(|signed| {
            now >= signed.manifest().validity.fresh_until
                || !signed.certificates().contains(&certificate)
        }))
    }

    fn latest_bytes(&self) -> Result<Option<Vec<u8>>, HomeError> {
        self.read(PENDING_BUNDLE)?.map_or_else(|| self.read(LIVE_BUNDLE), |bytes| Ok(Some(bytes)))
    }

    fn any_one_of(&self, trust: &Trust) -> Result<Trust, HomeError> {
        Trust::new(1, trust.authorities().to_vec()).map_err(|cause| self.invalid(TRUST, cause))
    }
}

/// Nothing is carried over from a bundle that a thief may have made.
fn is_revoked(bundle: &Bundle, signer: &Signer) -> bool {
    let own = signer.certificate;
    let mut certificates = bundle.certificates().iter();
    certificates
        .any(|other| other.identity == own.identity && other.grant.serial < own.grant.revoked_below)
}
