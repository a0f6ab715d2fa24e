//! The outer bytes of a bundle: header, manifest, signatures, sections.

use serde::{Deserialize, Serialize};

use crate::keys::{Endorsement, take};
use crate::{BundleError, Digest, Grant, Manifest, References, SecretKey, Signer, Trust, codec};

/// How every bundle starts.
pub const MAGIC: [u8; 8] = *b"MOCKBIRD";
/// The format that is written. Every earlier one is still read.
const VERSION: u16 = 2;

/// The most bytes that a bundle may have: room for about 5,000 sites.
pub const LARGEST_BUNDLE: usize = 16 << 20;
pub(crate) const MOST_SIGNATURES: usize = 16;

/// A bundle before it is signed.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    /// What the authorities say.
    pub manifest: Manifest,
    /// The reference bursts.
    pub references: References,
    /// The detector's ONNX file.
    pub detector: Vec<u8>,
}

impl Draft {
    /// The bundle's bytes. It checks nothing: a directory loads them as a client would.
    pub fn sign(&self, signer: &Signer) -> Result<Vec<u8>, BundleError> {
        let references = codec::encode(&self.references)
            .map_err(|cause| BundleError::Malformed("references", cause))?;
        let sections = [Section::of(&references), Section::of(&self.detector)];
        let manifest = codec::encode(&(sections, &self.manifest))
            .map_err(|cause| BundleError::Malformed("manifest", cause))?;
        let envelope = Envelope {
            version: VERSION,
            manifest: &manifest,
            endorsements: vec![signer.endorse(VERSION, &manifest)],
            sections: &[&references[..], &self.detector].concat(),
        };
        Ok(envelope.to_bytes())
    }

    /// The bytes under a key that is no secret, and a trust file for that key. Only a verified
    /// bundle can be walked, and this is how a draft is tried within one process.
    pub fn sign_for_trial(&self) -> Result<(Vec<u8>, Trust), BundleError> {
        let (key, expires) = (SecretKey::from_seed(&[1; 32]), self.manifest.validity.valid_until);
        let grant = Grant { signing_key: key.public(), serial: 0, revoked_below: 0, expires };
        let trust = Trust::only(&key);
        Ok((self.sign(&Signer { certificate: key.certify(grant), key })?, trust))
    }
}

/// Adds `signer`'s signature to `bundle`, in place of any earlier one by the same authority.
/// It vouches for the bundle, so verify that first.
pub fn cosign(bundle: &[u8], signer: &Signer) -> Result<Vec<u8>, BundleError> {
    let mut envelope = Envelope::parse(bundle)?;
    envelope.endorsements.retain(|other| other.certificate.identity != signer.certificate.identity);
    envelope.endorsements.push(signer.endorse(envelope.version, envelope.manifest));
    envelope.endorsements.sort_by_key(|endorsement| endorsement.certificate.identity);
    match envelope.endorsements.len() {
        ..=MOST_SIGNATURES => Ok(envelope.to_bytes()),
        count => Err(BundleError::SignatureCount(count)),
    }
}

/// How the manifest names a section.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Section {
    pub(crate) length: u32,
    pub(crate) digest: Digest,
}

impl Section {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u32, digest: Digest::of(bytes) }
    }
}

/// A bundle cut into its parts, none of them checked.
pub(crate) struct Envelope<'a> {
    pub(crate) version: u16,
    pub(crate) manifest: &'a [u8],
    pub(crate) endorsements: Vec<Endorsement>,
    pub(crate) sections: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(mut bytes: &'a [u8]) -> Result<Self, BundleError> {
        use BundleError::Truncated;
        if bytes.len() > LARGEST_BUNDLE {
            return Err(BundleError::TooLarge);
        }
        if take(&mut bytes) != Some(MAGIC) {
            return Err(BundleError::NotABundle);
        }
        let version = u16::from_le_bytes(take(&mut bytes).ok_or(Truncated)?);
        if !(1..=VERSION).contains(&version) {
            return Err(BundleError::Version(version));
        }
        let length = u32::from_le_bytes(take(&mut bytes).ok_or(Truncated)?);
        let manifest = bytes.split_off(..length as usize).ok_or(Truncated)?;
        let count = usize::from(*bytes.split_off_first().ok_or(Truncated)?);
        if !(1..=MOST_SIGNATURES).contains(&count) {
            return Err(BundleError::SignatureCount(count));
        }
        let endorsements = (0..count).map(|_| Endorsement::read(&mut bytes).ok_or(Truncated));
        let endorsements = endorsements.collect::<Result<_, _>>()?;
        Ok(Self { version, manifest, endorsements, sections: bytes })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let length = (self.manifest.len() as u32).to_le_bytes();
        let count = [self.endorsements.len() as u8];
        let mut bytes =
            [&MAGIC[..], &self.version.to_le_bytes(), &length, self.manifest, &count].concat();
        self.endorsements.iter().for_each(|endorsement| endorsement.write(&mut bytes));
        bytes.extend(self.sections);
        bytes
    }
}
