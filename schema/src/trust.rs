//! The trust file: whose bundles a client accepts.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::envelope::MOST_SIGNATURES;
use crate::{Digest, KeyError, PublicKey, SecretKey};

/// The authorities that a client trusts, and how many of them must sign a bundle.
///
/// Parses from, and displays as, the text of `trust.toml`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trust(TrustFile);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
struct TrustFile {
    threshold: usize,
    authorities: Vec<PublicKey>,
    #[serde(default)]
    tls_pins: Vec<Digest>,
}

/// Why a trust file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    /// It is not the TOML that is expected. The line is not quoted: the file may be a key's.
    #[error("line {line}: {cause}")]
    Syntax {
        /// Counted from one.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// No bundle could meet the threshold, or every bundle would.
    #[error("the threshold is {threshold}, but it must be from 1 to {most}")]
    Threshold {
        /// The threshold given.
        threshold: usize,
        /// The most that the listed authorities can meet.
        most: usize,
    },
    /// No authority is listed.
    #[error("no authority is listed")]
    NoAuthorities,
    /// An authority is listed twice.
    #[error("authority {0} is listed twice")]
    Repeated(PublicKey),
    /// An authority's key is unusable.
    #[error("authority {0}: {1}")]
    Key(PublicKey, #[source] KeyError),
}

impl TrustError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Correct the trust file, or get it again from the directory's operator."
    }
}

impl Trust {
    /// Trusts bundles that `threshold` of `authorities` sign.
    pub fn new(threshold: usize, authorities: Vec<PublicKey>) -> Result<Self, TrustError> {
        Self::checked(TrustFile { threshold, authorities, tls_pins: Vec::new() })
    }

    /// Also accepts, under any name and port, a server with this TLS certificate.
    #[must_use]
    pub fn with_tls_pin(mut self, certificate: Digest) -> Self {
        if !self.0.tls_pins.contains(&certificate) {
            self.0.tls_pins.push(certificate);
        }
        self
    }

    /// How many authorities must sign.
    pub fn threshold(&self) -> usize {
        self.0.threshold
    }

    /// The identity keys of the authorities.
    pub fn authorities(&self) -> &[PublicKey] {
        &self.0.authorities
    }

    /// Digests of the DER certificates that are accepted without a certificate authority.
    pub fn tls_pins(&self) -> &[Digest] {
        &self.0.tls_pins
    }

    pub(crate) fn only(authority: &SecretKey) -> Self {
        Self(TrustFile {
            threshold: 1,
            authorities: vec![authority.public()],
            tls_pins: Vec::new(),
        })
    }

    fn checked(file: TrustFile) -> Result<Self, TrustError> {
        let mut seen = BTreeSet::new();
        for &authority in &file.authorities {
            authority.verifier().map_err(|cause| TrustError::Key(authority, cause))?;
            if !seen.insert(authority) {
                return Err(TrustError::Repeated(authority));
            }
        }
        match seen.len().min(MOST_SIGNATURES) {
            0 => Err(TrustError::NoAuthorities),
            most if (1..=most).contains(&file.threshold) => Ok(Self(file)),
            most => Err(TrustError::Threshold { threshold: file.threshold, most }),
        }
    }
}

impl FromStr for Trust {
    type Err = TrustError;

    fn from_str(text: &str) -> Result<Self, TrustError> {
        Self::checked(toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().unwrap_or_default().start);
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            TrustError::Syntax { line, cause: error.message().to_owned() }
        })?)
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(items: &[impl fmt::Display]) -> String {
            items.iter().map(|item| format!("    \"{item}\",\n")).collect()
        }
        write!(
            f,
            "# How many of the authorities must sign a bundle.\n\
             threshold = {}\n\n\
             # Their Ed25519 identity keys.\n\
             authorities = [\n{}]\n\n\
             # SHA-256 of TLS certificates to accept besides those from public certificate authorities.\n\
             tls_pins = [\n{}]\n",
            self.0.threshold,
            list(&self.0.authorities),
            list(&self.0.tls_pins),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seed: u8) -> PublicKey {
        SecretKey::from_seed(&[seed; 32]).public()
    }

    #[test]
    fn it_reads_what_it_writes_however_an_editor_saves_it() {
        let trust = Trust::new(2, vec![key(1), key(2)]).unwrap().with_tls_pin(Digest::of(b"x"));
        let text = trust.to_string();
        for saved in [text.clone(), text.replace('\n', "\r\n"), format!("\u{feff}{text}")] {
            assert_eq!(saved.parse::<Trust>().unwrap(), trust);
        }
    }

    #[test]
    fn a_threshold_that_means_nothing_is_refused() {
        std::assert_matches!(Trust::new(0, vec![key(1)]), Err(TrustError::Threshold { .. }));
        std::assert_matches!(Trust::new(2, vec![key(1)]), Err(TrustError::Threshold { .. }));
        std::assert_matches!(Trust::new(2, vec![key(1), key(1)]), Err(TrustError::Repeated(_)));
    }

    #[test]
    fn a_weak_identity_is_refused() {
        let mut neutral = [0; 32];
        neutral[0] = 1;
        let refusal = Trust::new(1, vec![PublicKey(neutral)]);
        std::assert_matches!(refusal, Err(TrustError::Key(_, KeyError::Weak)));
    }

    #[test]
    fn an_error_names_its_line_and_does_not_quote_it() {
        let error = "threshold = 1\nauthorities = [\"abc\"]".parse::<Trust>().unwrap_err();
        assert!(error.to_string().contains("line 2"), "{error}");
        let error = "# A key\nsecret = \"809b\"".parse::<Trust>().unwrap_err().to_string();
        assert!(error.contains("line 2: unknown field `secret`") && !error.contains("809b"));
    }
}
