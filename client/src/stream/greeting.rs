//! What the ends say once, after TLS and before the first frame.

use std::fmt;
use std::str::FromStr;

use bytes::{Buf, BufMut};
use mockingbird_schema::{Digest, LARGEST_BUNDLE};

const VERSION: u8 = 2;

/// The size of a frame in version 1. A peer of that version acts on no fewer bytes.
pub(crate) const HELLO_BYTES: usize = 572;
pub(crate) const ANSWER_BYTES: usize = 8;

/// What a Bridge line's holder shows to be let in. It displays as hex, and is left out of `Debug`.
#[derive(Clone, Copy)]
pub(crate) struct Secret(pub(crate) [u8; 16]);

/// The client's first words.
#[derive(Debug)]
pub(crate) struct Hello {
    pub(crate) secret: Secret,
    /// The digest of the client's bundle, if it has a usable one.
    pub(crate) held: Option<Digest>,
}

/// The bridge's answer to a client that knows the secret. A bundle of `bundle_bytes` follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Welcome {
    pub(crate) cap: u16,
    pub(crate) bundle_bytes: usize,
}

/// Why a bridge turns away a client that knows the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The client's address has enough links.
    #[error(
        "the bridge takes no more links from this address; close another, or use another bridge"
    )]
    Address = 1,
    /// It has no room for another link.
    #[error("the bridge is full; try again later, or use another bridge")]
    Full = 2,
    /// It has carried all that its operator allows.
    #[error("the bridge has used up this month's quota; use another bridge")]
    Quota = 3,
}

/// Why a bridge did not welcome a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GreetingError {
    /// It closed the connection, as it does on a stranger.
    #[error(
        "the bridge hung up, so the Bridge line's secret is wrong or the bridge needs an upgrade; \
         ask its operator for the current line"
    )]
    HungUp,
    /// It speaks this other version of the link.
    #[error(
        "the other end speaks version {0} of the link and this one {VERSION}; upgrade the older"
    )]
    Version(u8),
    /// Its answer means nothing.
    #[error("the bridge's answer is malformed")]
    Malformed,
    /// It said why not.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Hello {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let held = self.held.map_or([0; 32], |digest| digest.0);
        padded(&[&[VERSION][..], &self.secret.0, &held].concat())
    }

    pub(crate) fn decode(bytes: &[u8; HELLO_BYTES]) -> Result<Self, GreetingError> {
        let (mut rest, mut secret, mut held) = (after_version(bytes)?, Secret([0; 16]), [0; 32]);
        rest.copy_to_slice(&mut secret.0);
        rest.copy_to_slice(&mut held);
        Ok(Self { secret, held: (held != [0; 32]).then_some(Digest(held)) })
    }
}

/// For a client of another version, which then tells its user to upgrade the older end.
pub(crate) fn version_notice() -> Vec<u8> {
    padded(&[VERSION])
}

pub(crate) fn encode_answer(answer: Result<Welcome, Refusal>) -> Vec<u8> {
    let Welcome { cap, bundle_bytes } = answer.unwrap_or(Welcome { cap: 0, bundle_bytes: 0 });
    let mut out = vec![VERSION, answer.err().map_or(0, |refusal| refusal as u8)];
    out.put_u16(cap);
    out.put_u32(bundle_bytes as u32);
    out
}

pub(crate) fn decode_answer(bytes: &[u8; ANSWER_BYTES]) -> Result<Welcome, GreetingError> {
    let mut rest = after_version(bytes)?;
    match (rest.get_u8(), rest.get_u16(), rest.get_u32() as usize) {
        (0, cap, bundle_bytes @ 0..=LARGEST_BUNDLE) => Ok(Welcome { cap, bundle_bytes }),
        (1, ..) => Err(Refusal::Address)?,
        (2, ..) => Err(Refusal::Full)?,
        (3, ..) => Err(Refusal::Quota)?,
        _ => Err(GreetingError::Malformed),
    }
}

fn after_version(mut bytes: &[u8]) -> Result<&[u8], GreetingError> {
    let version = bytes.get_u8();
    if version == VERSION { Ok(bytes) } else { Err(GreetingError::Version(version)) }
}

fn padded(start: &[u8]) -> Vec<u8> {
    let mut bytes = start.to_vec();
    bytes.resize(HELLO_BYTES, 0);
    bytes
}

impl Eq for Secret {}

/// In constant time.
impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(&self.0, &other.0).is_ok()
    }
}

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "the secret is not 32 hex digits")
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_reads_back_and_cannot_announce_too_large_a_bundle() {
        let read_back = |answer| decode_answer(&encode_answer(answer).try_into().unwrap());
        let welcome = Welcome { cap: 0x0102, bundle_bytes: 0x0304 };
        assert_eq!(encode_answer(Ok(welcome)), [2, 0, 1, 2, 0, 0, 3, 4]);
        assert_eq!(read_back(Ok(welcome)), Ok(welcome));
        for refusal in [Refusal::Address, Refusal::Full, Refusal::Quota] {
            assert_eq!(read_back(Err(refusal)), Err(refusal.into()));
        }
        let huge = Welcome { bundle_bytes: LARGEST_BUNDLE + 1, ..welcome };
        assert_eq!(read_back(Ok(huge)), Err(GreetingError::Malformed));
        assert_eq!(decode_answer(&[3; ANSWER_BYTES]), Err(GreetingError::Version(3)));
    }
}
