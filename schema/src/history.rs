//! What a client remembers from one bundle to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BundleError, Certificate, Digest, Epoch, PublicKey, Signed};

/// The revocations that a client has seen, and the last bundle that it accepted.
///
/// It outlives that bundle's validity, and depends on no visit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    revoked_below: BTreeMap<PublicKey, u32>,
    last: Option<Last>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Last {
    /// As text, since TOML's integers stop short of the highest epoch.
    #[serde(with = "as_text")]
    epoch: Epoch,
    manifest: Digest,
    /// The serial of the key that each authority signed with.
    signers: BTreeMap<PublicKey, u32>,
}

impl History {
    /// Whether this comes later than `other` in one client's life. A revocation can lower the
    /// epoch, so revocations are compared first.
    pub fn is_ahead_of(&self, other: &Self) -> bool {
        let position = |history: &Self| {
            let revoked: u64 = history.revoked_below.values().map(|&floor| u64::from(floor)).sum();
            (revoked, history.last.as_ref().map(|last| last.epoch))
        };
        position(self) > position(other)
    }

    /// Judges `signed` by revocations and epoch, and gives the history that still binds it.
    pub(crate) fn admit<'a>(&self, signed: Signed<'a>) -> Result<(Signed<'a>, Self), BundleError> {
        let mut history = self.clone();
        for Certificate { identity, grant, .. } in &signed.certificates {
            let floor = history.revoked_below.entry(*identity).or_default();
            *floor = grant.revoked_below.max(*floor);
        }
        let revoked = |identity: &PublicKey, serial: u32| {
            history.revoked_below.get(identity).is_some_and(|&floor| serial < floor)
        };
        let signed = signed.without(|Certificate { identity, grant, .. }| {
            revoked(identity, grant.serial).then_some(BundleError::Revoked(*identity, grant.serial))
        })?;

        // A stolen key can sign any epoch. Once it is revoked, the bundle that
        // needed it binds no longer, which is how a client recovers.
        history.last.take_if(|last| {
            let standing = last.signers.iter().filter(|&(identity, &serial)| {
                signed.trust.authorities().contains(identity) && !revoked(identity, serial)
            });
            standing.count() < signed.trust.threshold()
        });

        let offered = signed.manifest.epoch;
        match &history.last {
            Some(last) if offered < last.epoch => {
                Err(BundleError::Rollback { offered, seen: last.epoch })
            }
            Some(last) if offered == last.epoch && signed.manifest_digest != last.manifest => {
                Err(BundleError::Equivocation(offered))
            }
            _ => Ok((signed, history)),
        }
    }

    /// Records the bundle.
    pub(crate) fn advance(mut self, signed: &Signed<'_>) -> Self {
        let signers = signed.certificates.iter().map(|c| (c.identity, c.grant.serial)).collect();
        let (epoch, manifest) = (signed.manifest.epoch, signed.manifest_digest);
        self.last = Some(Last { epoch, manifest, signers });
        self
    }
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::Epoch;

    pub(super) fn serialize<S: Serializer>(
        epoch: &Epoch,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(epoch)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Epoch, D::Error> {
        String::deserialize(deserializer)?.parse().map(Epoch).map_err(de::Error::custom)
    }
}
