//! A Bridge line, and its `key=value` words.

use std::net::SocketAddr;
use std::str::FromStr;
use std::{fmt, io};

use mockingbird_plumbing::promptly;
use mockingbird_schema::{Digest, PublicKey, Trust, TrustError};
use tokio::net::TcpStream;

use super::greeting::Secret;

/// SOCKS carries a line's words in a user name and a password, of 255 bytes each.
const LONGEST: usize = 510;
const UNUSABLE: &str = "the Bridge line is unusable";
const ASK_AGAIN: &str = "ask the bridge's operator for its current line";

/// The line that a bridge's operator hands out, as a torrc has it:
/// `Bridge mockingbird 192.0.2.7:4443 FINGERPRINT pin=HEX secret=HEX authorities=HEX`.
///
/// It parses with or without its first word and the fingerprint. It displays with its secret, which
/// `Debug` leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BridgeLine {
    /// Where the bridge listens.
    pub address: SocketAddr,
    /// The RSA identity of the bridge's tor. It is for the caller's Tor client to check.
    pub fingerprint: Option<[u8; 20]>,
    /// The rest.
    pub credentials: Credentials,
}

/// All that a client needs to use a bridge, besides its address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    /// The digest of the bridge's certificate.
    pub(super) pin: Digest,
    pub(super) secret: Secret,
    pub(super) trust: Option<Trust>,
}

/// Why a Bridge line cannot be used. It never repeats the line's secret or address.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LineError {
    /// A word is missing or damaged.
    #[error("{UNUSABLE}: {0}; {ASK_AGAIN}")]
    Malformed(&'static str),
    /// Its authorities and its threshold do not fit together.
    #[error("{UNUSABLE}: {0}; {ASK_AGAIN}")]
    Trust(#[from] TrustError),
}

impl BridgeLine {
    /// The transport's name in a torrc.
    pub const TRANSPORT: &str = "mockingbird";

    /// A line without a fingerprint.
    pub fn new(address: SocketAddr, credentials: Credentials) -> Self {
        Self { address, fingerprint: None, credentials }
    }

    /// Makes a bare TCP connection to its address, for [`Connector::open`](crate::Connector::open).
    pub async fn dial(&self) -> io::Result<TcpStream> {
        promptly("connecting to the bridge", TcpStream::connect(self.address)).await
    }
}

impl FromStr for BridgeLine {
    type Err = LineError;

    fn from_str(line: &str) -> Result<Self, LineError> {
        let mut words = line.split_whitespace().peekable();
        words.next_if(|word| word.eq_ignore_ascii_case("Bridge"));
        if words.next() != Some(Self::TRANSPORT) {
            return Err(LineError::Malformed("it does not start with `Bridge mockingbird`"));
        }
        let address = words.next().and_then(|word| word.parse().ok());
        let address =
            address.ok_or(LineError::Malformed("its address is not an IP address with a port"))?;
        let fingerprint = words.next_if(|word| !word.contains('=')).map(hex::FromHex::from_hex);
        let fingerprint = fingerprint
            .transpose()
            .map_err(|_| LineError::Malformed("the fingerprint is not 40 hex digits"))?;
        Ok(Self { address, fingerprint, credentials: Credentials::from_words(words.collect())? })
    }
}

impl fmt::Display for BridgeLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bridge {} {}", Self::TRANSPORT, self.address)?;
        let fingerprint = self.fingerprint.map(hex::encode_upper).into_iter();
        fingerprint.chain(self.credentials.words()).try_for_each(|word| write!(f, " {word}"))
    }
}

impl Credentials {
    /// Reads the words as tor passes them to a transport, joined by `;` (pt-spec section 3.5).
    pub fn from_arguments(arguments: &[u8]) -> Result<Self, LineError> {
        let (arguments, mut escaped) = (String::from_utf8_lossy(arguments), false);
        let words = arguments.split(|character| {
            let separates = character == ';' && !escaped;
            escaped = character == '\\' && !escaped;
            separates
        });
        Self::from_words(words.collect())
    }

    /// The `key=value` words. None holds a character that tor or pt-spec would escape.
    pub fn words(&self) -> Vec<String> {
        let mut words = vec![format!("pin={}", self.pin), format!("secret={}", self.secret)];
        words.extend(self.trust.iter().flat_map(trust_words));
        words
    }

    /// Whose bundles the bridge hands out, if the line says.
    pub fn trust(&self) -> Option<&Trust> {
        self.trust.as_ref()
    }

    pub(super) fn fit_in_a_line(&self) -> bool {
        self.words().join(";").len() <= LONGEST
    }

    fn from_words(words: Vec<&str>) -> Result<Self, LineError> {
        use LineError::Malformed;
        let value = |key| words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let pin = value("pin").ok_or(Malformed("it has no pin="))?;
        let secret = value("secret").ok_or(Malformed(
            "it has no secret=, so it is from an older release, which the bridge must leave too",
        ));
        Ok(Self {
            pin: pin.parse().map_err(|_| Malformed("the pin is not 64 hex digits"))?,
            secret: secret?.parse().map_err(Malformed)?,
            trust: value("authorities")
                .map(|keys| parse_trust(keys, value("threshold")))
                .transpose()?,
        })
    }
}

/// The authorities in order, so that the same trust always has the same words.
pub(super) fn trust_words(trust: &Trust) -> Vec<String> {
    let mut keys: Vec<_> = trust.authorities().iter().map(PublicKey::to_string).collect();
    keys.sort();
    let threshold = (trust.threshold() > 1).then(|| format!("threshold={}", trust.threshold()));
    [format!("authorities={}", keys.join("+"))].into_iter().chain(threshold).collect()
}

fn parse_trust(keys: &str, threshold: Option<&str>) -> Result<Trust, LineError> {
    let keys: Result<_, _> =
        keys.split('+').map(|key| hex::FromHex::from_hex(key).map(PublicKey)).collect();
    let keys = keys.map_err(|_| LineError::Malformed("an authority is not 64 hex digits"))?;
    let threshold = threshold.map_or(Ok(1), str::parse);
    Ok(Trust::new(
        threshold.map_err(|_| LineError::Malformed("the threshold is no number"))?,
        keys,
    )?)
}

#[cfg(test)]
mod tests {
    use mockingbird_schema::SecretKey;

    use super::*;

    fn naming(authorities: u8, threshold: usize) -> Credentials {
        let mut keys: Vec<_> =
            (0..authorities).map(|seed| SecretKey::from_seed(&[seed; 32]).public()).collect();
        keys.sort();
        let trust = Trust::new(threshold, keys).ok();
        Credentials { pin: Digest([0xab; 32]), secret: Secret([7; 16]), trust }
    }

    #[test]
    fn a_line_reads_back_among_escaped_arguments_and_holds_five_authorities() {
        for line in [naming(0, 0), naming(1, 1), naming(5, 3)] {
            let (decoy, words) = (Digest([0; 32]), line.words().join(";"));
            let arguments = format!(r"note=a\;pin={decoy};path=c:\\;{words};x=1");
            assert_eq!(Credentials::from_arguments(arguments.as_bytes()).unwrap(), line);
            assert!(line.fit_in_a_line());
        }
        assert!(!naming(6, 4).fit_in_a_line());
    }

    #[test]
    fn a_whole_line_reads_back_with_or_without_its_first_word_and_its_fingerprint() {
        let mut line = BridgeLine::new("[2001:db8::7]:443".parse().unwrap(), naming(2, 2));
        for fingerprint in [None, Some([0xcd; 20])] {
            line.fingerprint = fingerprint;
            for text in [format!("{line}\n"), line.to_string().replace("Bridge", "\t")] {
                assert_eq!(text.parse::<BridgeLine>().unwrap(), line);
            }
        }
        assert!(!format!("{line:?}").contains("0707"));
    }

    #[test]
    fn a_damaged_line_names_its_fault_and_not_its_secret() {
        let line = format!("Bridge mockingbird 192.0.2.7:443 {}", naming(2, 2).words().join(" "));
        for (from, to, cause) in [
            ("mockingbird", "obfs4", "does not start with"),
            ("192.0.2.7", "<ADDRESS>", "not an IP address"),
            (":443", ":443 CDCD", "40 hex digits"),
            ("pin=", "pun=", "no pin="),
            ("pin=ab", "pin=", "64 hex digits"),
            ("secret=", "x=", "older release"),
            ("secret=07", "secret=", "32 hex digits"),
            ("+", "", "an authority is not"),
            ("threshold=2", "threshold=0", "from 1 to 2"),
            ("threshold=2", "threshold=two", "no number"),
        ] {
            let error = line.replace(from, to).parse::<BridgeLine>().unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("0707"), "{error}");
        }
    }
}
