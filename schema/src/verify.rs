//! The checks, in order: signatures, time, history, sections.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::envelope::{Envelope, Section};
use crate::format_1::FirstManifest;
use crate::{
    BundleError, Certificate, Digest, History, Manifest, References, Trust, UnixTime, bounds, codec,
};

/// A bundle that enough trusted authorities have signed.
#[derive(Clone, Debug)]
pub struct Signed<'a> {
    pub(crate) trust: &'a Trust,
    pub(crate) manifest: Manifest,
    pub(crate) manifest_digest: Digest,
    /// Those that count toward the threshold.
    pub(crate) certificates: Vec<Certificate>,
    /// How many signatures it carries, counted or not.
    endorsements: usize,
    named: [Section; 2],
    sections: &'a [u8],
}

impl<'a> Signed<'a> {
    /// Checks the signatures over the bytes as received, before anything is decoded.
    ///
    /// A stranger's signature counts for nothing, but it too must be right, so that no bit of a
    /// bundle can change unnoticed.
    pub fn verify(bytes: &'a [u8], trust: &'a Trust) -> Result<Self, BundleError> {
        let envelope = Envelope::parse(bytes)?;
        let (mut identities, mut signing_keys) = (BTreeSet::new(), BTreeSet::new());
        let mut certificates = Vec::new();
        for endorsement in &envelope.endorsements {
            let Certificate { identity, grant, .. } = endorsement.certificate;
            endorsement
                .verify(envelope.version, envelope.manifest)
                .map_err(|cause| BundleError::Signature(identity, cause))?;
            if !identities.insert(identity) {
                return Err(BundleError::SignedTwice(identity));
            }
            if !signing_keys.insert(grant.signing_key) {
                return Err(BundleError::SignedTwice(grant.signing_key));
            }
            if trust.authorities().contains(&identity) {
                certificates.push(endorsement.certificate);
            }
        }
        if certificates.len() < trust.threshold() {
            let (signed, threshold) = (certificates.len(), trust.threshold());
            return Err(BundleError::Untrusted { signed, threshold });
        }

        let decoded = match envelope.version {
            1 => codec::decode(envelope.manifest)
                .map(|(named, first): (_, FirstManifest)| (named, Manifest::from(first))),
            _ => codec::decode(envelope.manifest),
        };
        let (named, manifest) =
            decoded.map_err(|cause| BundleError::Malformed("manifest", cause))?;
        let valid_until = manifest.validity.valid_until;
        let manifest_digest = Digest::of(envelope.manifest);
        let (endorsements, sections) = (envelope.endorsements.len(), envelope.sections);
        Self { trust, manifest, manifest_digest, certificates, endorsements, named, sections }
            .without(|Certificate { identity, grant, .. }| {
                (grant.expires < valid_until)
                    .then_some(BundleError::CertificateExpired(*identity, grant.expires))
            })
    }

    /// What the authorities signed. It may still be stale or out of bounds.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The certificates of the trusted authorities that signed.
    pub fn certificates(&self) -> &[Certificate] {
        &self.certificates
    }

    /// Checks that the bundle is valid at `now`.
    pub fn check_time(self, now: UnixTime) -> Result<Timely<'a>, BundleError> {
        self.manifest.validity.check(now, Duration::ZERO)?;
        Ok(Timely(self))
    }

    /// Skips the check of time, for a bundle that was accepted earlier and is checked at each use.
    pub fn defer_time_check(self) -> Timely<'a> {
        Timely(self)
    }

    /// Drops the certificates that have a fault, and fails with one if too few are left.
    pub(crate) fn without(
        mut self,
        fault: impl Fn(&Certificate) -> Option<BundleError>,
    ) -> Result<Self, BundleError> {
        let first_fault = self.certificates.iter().find_map(&fault);
        self.certificates.retain(|certificate| fault(certificate).is_none());
        match first_fault {
            Some(fault) if self.certificates.len() < self.trust.threshold() => Err(fault),
            _ => Ok(self),
        }
    }
}

/// A [`Signed`] bundle whose time has been seen to.
#[derive(Clone, Debug)]
pub struct Timely<'a>(Signed<'a>);

impl<'a> Timely<'a> {
    /// Checks that no revoked key is needed, and that the bundle is no rollback.
    pub fn check_history(self, history: &History) -> Result<Latest<'a>, BundleError> {
        let (signed, history) = history.admit(self.0)?;
        Ok(Latest { signed, history })
    }
}

/// A [`Timely`] bundle that is at least as new as any accepted before.
#[derive(Clone, Debug)]
pub struct Latest<'a> {
    signed: Signed<'a>,
    history: History,
}

impl Latest<'_> {
    /// Checks the sections against the manifest, and everything against the client's bounds.
    pub fn open(self) -> Result<Verified, BundleError> {
        let mut rest = self.signed.sections;
        let mut section = |name, named: Section| {
            let bytes = rest.split_off(..named.length as usize).ok_or(BundleError::Truncated)?;
            if Digest::of(bytes) == named.digest {
                Ok(bytes)
            } else {
                Err(BundleError::Section(name))
            }
        };
        let references = section("references", self.signed.named[0])?;
        let detector = section("detector", self.signed.named[1])?;
        if !rest.is_empty() {
            return Err(BundleError::Extended(rest.len()));
        }
        let references = codec::decode(references)
            .map_err(|cause| BundleError::Malformed("references", cause))?;
        bounds::check(&self.signed.manifest, &references).map_err(BundleError::OutOfBounds)?;
        let history = self.history.advance(&self.signed);
        let Signed { manifest, certificates, endorsements, trust, .. } = self.signed;
        let canonical = certificates.len() == endorsements
            && endorsements == trust.authorities().len()
            && certificates.is_sorted_by_key(|certificate| certificate.identity);
        let detector = detector.to_vec();
        Ok(Verified { manifest, references, detector, certificates, canonical, history })
    }
}

/// A bundle that has passed every check. There is no other way to get one.
#[derive(Clone, Debug)]
pub struct Verified {
    manifest: Manifest,
    references: References,
    detector: Vec<u8>,
    certificates: Vec<Certificate>,
    canonical: bool,
    history: History,
}

impl Verified {
    /// What the authorities signed.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The reference bursts.
    pub fn references(&self) -> &References {
        &self.references
    }

    /// The detector's ONNX file.
    pub fn detector(&self) -> &[u8] {
        &self.detector
    }

    /// The certificates of the trusted authorities that signed.
    pub fn certificates(&self) -> &[Certificate] {
        &self.certificates
    }

    /// Whether it has every trusted authority's signature, in order, and no other. If not, a mirror
    /// may have chosen them to mark this copy, and its digest could tell this client from others.
    pub fn is_canonical(&self) -> bool {
        self.canonical
    }

    /// What a client that accepts this bundle must remember for the next.
    pub fn history(&self) -> &History {
        &self.history
    }
}
