//! Identity keys, signing keys, and the certificates that join them.

use std::fmt;

use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::UnixTime;

// Each kind of signed message has its own prefix, so that no signature serves for another kind.
const CERTIFICATE_PREFIX: &[u8] = b"mockingbird certificate v1\0";

/// An Ed25519 public key. Displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "hex")] pub [u8; 32]);

/// Why a key or signature is no good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The bytes are no point on the curve.
    #[error("the key is not an Ed25519 key")]
    NotAKey,
    /// The key has small order, so anyone can sign under it.
    #[error("the key is weak: anyone could sign with it")]
    Weak,
    /// The signature is not this key's over these bytes.
    #[error("the signature does not match")]
    Mismatch,
}

impl PublicKey {
    pub(crate) fn verifier(self) -> Result<VerifyingKey, KeyError> {
        let key = VerifyingKey::from_bytes(&self.0).map_err(|_| KeyError::NotAKey)?;
        if key.is_weak() { Err(KeyError::Weak) } else { Ok(key) }
    }

    fn verify(self, message: &[u8], signature: &[u8; 64]) -> Result<(), KeyError> {
        self.verifier()?
            .verify_strict(message, &Signature::from_bytes(signature))
            .map_err(|_| KeyError::Mismatch)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An Ed25519 secret key, wiped when dropped.
#[derive(Clone, Debug)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// The key for 32 uniformly random bytes (RFC 8032's private key).
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The bytes that [`from_seed`](Self::from_seed) takes.
    pub fn seed(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// As an authority's identity key, certifies `grant`.
    pub fn certify(&self, grant: Grant) -> Certificate {
        let identity = self.public();
        let message = [CERTIFICATE_PREFIX, &grant.to_bytes(identity)].concat();
        Certificate { identity, grant, signature: self.0.sign(&message).to_bytes() }
    }
}

/// What an identity key says of a signing key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The key that may sign bundles.
    pub signing_key: PublicKey,
    /// Higher for each later signing key of the authority.
    pub serial: u32,
    /// The authority's signing keys with a lower serial are revoked.
    pub revoked_below: u32,
    /// No bundle that this key signs may be valid past this time.
    pub expires: UnixTime,
}

impl Grant {
    fn to_bytes(self, identity: PublicKey) -> Vec<u8> {
        [
            &identity.0[..],
            &self.signing_key.0,
            &self.serial.to_le_bytes(),
            &self.revoked_below.to_le_bytes(),
            &self.expires.0.to_le_bytes(),
        ]
        .concat()
    }
}

/// A [`Grant`] signed by an authority's identity key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The authority.
    pub identity: PublicKey,
    /// What it certifies.
    #[serde(flatten)]
    pub grant: Grant,
    #[serde(with = "hex")]
    signature: [u8; 64],
}

impl Certificate {
    /// Checks that [`identity`](Self::identity) signed it.
    pub fn verify(&self) -> Result<(), KeyError> {
        let message = [CERTIFICATE_PREFIX, &self.grant.to_bytes(self.identity)].concat();
        self.identity.verify(&message, &self.signature)
    }
}

/// A signing key with its certificate: all that an authority needs online.
#[derive(Clone, Debug)]
pub struct Signer {
    /// The signing key.
    pub key: SecretKey,
    /// The identity key's word for it.
    pub certificate: Certificate,
}

impl Signer {
    pub(crate) fn endorse(&self, version: u16, manifest: &[u8]) -> Endorsement {
        let signature =
            self.key.0.sign(&Endorsement::message(&self.certificate, version, manifest));
        Endorsement { certificate: self.certificate, signature: signature.to_bytes() }
    }
}

/// One authority's signature on a manifest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Endorsement {
    pub(crate) certificate: Certificate,
    signature: [u8; 64],
}

impl Endorsement {
    pub(crate) fn verify(&self, version: u16, manifest: &[u8]) -> Result<(), KeyError> {
        self.certificate.verify()?;
        let message = Self::message(&self.certificate, version, manifest);
        self.certificate.grant.signing_key.verify(&message, &self.signature)
    }

    /// The signature covers the grant and the version too, so that nobody can move it under another
    /// certificate, or have the manifest read in another format.
    fn message(certificate: &Certificate, version: u16, manifest: &[u8]) -> Vec<u8> {
        let prefix = format!("mockingbird manifest v{version}\0");
        [prefix.as_bytes(), &certificate.grant.to_bytes(certificate.identity), manifest].concat()
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.certificate.grant.to_bytes(self.certificate.identity));
        out.extend(self.certificate.signature);
        out.extend(self.signature);
    }

    pub(crate) fn read(bytes: &mut &[u8]) -> Option<Self> {
        let identity = PublicKey(take(bytes)?);
        let grant = Grant {
            signing_key: PublicKey(take(bytes)?),
            serial: u32::from_le_bytes(take(bytes)?),
            revoked_below: u32::from_le_bytes(take(bytes)?),
            expires: UnixTime(u64::from_le_bytes(take(bytes)?)),
        };
        let certificate = Certificate { identity, grant, signature: take(bytes)? };
        Some(Self { certificate, signature: take(bytes)? })
    }
}

/// Takes `N` bytes off the front.
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (front, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*front)
}
