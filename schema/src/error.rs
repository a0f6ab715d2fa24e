//! Why a bundle is refused.

use crate::{Epoch, KeyError, LARGEST_BUNDLE, PublicKey, UnixTime, Validity};

/// Why a bundle is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// It is past the size limit.
    #[error("the bundle is larger than the limit of {LARGEST_BUNDLE} bytes")]
    TooLarge,
    /// It does not start as a bundle does.
    #[error("this is not a Mockingbird bundle")]
    NotABundle,
    /// It is in a format that this release does not know.
    #[error("the bundle has format version {0}, and this release reads versions 1 and 2")]
    Version(u16),
    /// It ends early.
    #[error("the bundle is cut short")]
    Truncated,
    /// It goes on past its last section.
    #[error("the bundle has {0} extra bytes at its end")]
    Extended(usize),
    /// It has no signatures, or more than the format allows.
    #[error("the bundle claims {0} signatures, and must have from 1 to 16")]
    SignatureCount(usize),
    /// A certificate or signature is wrong.
    #[error("the bundle is damaged or forged: under authority {0}, {1}")]
    Signature(PublicKey, #[source] KeyError),
    /// An authority or a signing key appears twice.
    #[error("the bundle is signed twice by key {0}")]
    SignedTwice(PublicKey),
    /// Too few trusted authorities signed it.
    #[error("the bundle is signed by {signed} of the trusted authorities, and needs {threshold}")]
    Untrusted {
        /// How many did.
        signed: usize,
        /// How many must.
        threshold: usize,
    },
    /// It would meet the threshold, but a signing key's certificate ends before the bundle does.
    #[error("authority {0} signed with a key whose certificate expires too soon, at {1}")]
    CertificateExpired(PublicKey, UnixTime),
    /// It would meet the threshold, but a signing key is revoked.
    #[error("authority {0} has revoked signing key number {1}, which signed the bundle")]
    Revoked(PublicKey, u32),
    /// Its time is past.
    #[error("the bundle has expired: it is valid {validity}, and the local time is {now}")]
    Expired {
        /// The local time.
        now: UnixTime,
        /// The bundle's window.
        validity: Validity,
    },
    /// Its time has not come.
    #[error("the bundle is not valid yet: it is valid {validity}, and the local time is {now}")]
    NotYetValid {
        /// The local time.
        now: UnixTime,
        /// The bundle's window.
        validity: Validity,
    },
    /// It is older than one that the client has accepted.
    #[error("the bundle is a rollback: its epoch is {offered}, and {seen} was seen before")]
    Rollback {
        /// Its epoch.
        offered: Epoch,
        /// The highest epoch accepted so far.
        seen: Epoch,
    },
    /// It differs from the accepted bundle of the same epoch.
    #[error("the authorities have signed two different bundles for epoch {0}")]
    Equivocation(Epoch),
    /// A section is not the one that the manifest names.
    #[error("the bundle's {0} section is damaged or belongs to another bundle")]
    Section(&'static str),
    /// Signed bytes do not decode.
    #[error("the bundle's {0} section is malformed: {1}")]
    Malformed(&'static str, String),
    /// It is validly signed, but asks for something that no client does.
    #[error("the bundle is out of bounds: {0}")]
    OutOfBounds(&'static str),
}
