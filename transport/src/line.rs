//! The `key=value` words of a Bridge line.

use mockingbird_schema::{Digest, PublicKey, Trust};

use crate::greeting::Secret;

/// SOCKS carries a line's words in a user name and a password, of 255 bytes each.
const LONGEST: usize = 510;
const ASK_AGAIN: &str = "ask the bridge's operator for its current line";

/// All that a client needs to use a bridge, besides its address.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Credentials {
    /// The digest of the bridge's certificate.
    pub(crate) pin: Digest,
    pub(crate) secret: Secret,
    /// Whose bundles the bridge hands out.
    pub(crate) trust: Option<Trust>,
}

impl Credentials {
    /// No word holds a character that tor or pt-spec would escape.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = vec![format!("pin={}", self.pin), format!("secret={}", self.secret)];
        words.extend(self.trust.iter().flat_map(trust_words));
        words
    }

    pub(crate) fn fit_in_a_line(&self) -> bool {
        self.words().join(";").len() <= LONGEST
    }

    /// Reads the words as tor passes them on (pt-spec section 3.5). An error never repeats them.
    pub(crate) fn parse(arguments: &[u8]) -> Result<Self, String> {
        let value = |key: &str| {
            let mut escaped = false;
            let mut words = arguments.split(|&byte| {
                let separates = byte == b';' && !escaped;
                escaped = byte == b'\\' && !escaped;
                separates
            });
            let value =
                words.find_map(|word| word.strip_prefix(key.as_bytes())?.strip_prefix(b"="));
            value.map(String::from_utf8_lossy)
        };
        let read = || -> Result<Self, String> {
            let pin = hex::FromHex::from_hex(&*value("pin").ok_or("it has no pin=")?);
            let secret = value("secret")
                .ok_or("it has no secret=, so it is from an older release, which the bridge must leave too");
            Ok(Self {
                pin: Digest(pin.map_err(|_| "the pin is not 64 hex digits")?),
                secret: secret?.parse()?,
                trust: value("authorities")
                    .map(|keys| parse_trust(&keys, value("threshold").as_deref()))
                    .transpose()?,
            })
        };
        read().map_err(|cause| format!("the Bridge line is unusable: {cause}; {ASK_AGAIN}"))
    }
}

/// The authorities in order, so that the same trust always has the same words.
pub(crate) fn trust_words(trust: &Trust) -> Vec<String> {
    let mut keys: Vec<_> = trust.authorities().iter().map(PublicKey::to_string).collect();
    keys.sort();
    let threshold = (trust.threshold() > 1).then(|| format!("threshold={}", trust.threshold()));
    [format!("authorities={}", keys.join("+"))].into_iter().chain(threshold).collect()
}

fn parse_trust(keys: &str, threshold: Option<&str>) -> Result<Trust, String> {
    let keys: Result<_, _> =
        keys.split('+').map(|key| hex::FromHex::from_hex(key).map(PublicKey)).collect();
    let threshold =
        threshold.map_or(Ok(1), str::parse).map_err(|_| "the threshold is no number")?;
    Trust::new(threshold, keys.map_err(|_| "an authority is not 64 hex digits")?)
        .map_err(|cause| cause.to_string())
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
            assert_eq!(Credentials::parse(arguments.as_bytes()).as_ref(), Ok(&line));
            assert!(line.fit_in_a_line());
        }
        assert!(!naming(6, 4).fit_in_a_line());
    }

    #[test]
    fn a_damaged_line_names_its_fault_and_not_its_secret() {
        let line = naming(2, 2).words().join(";");
        for (from, to, cause) in [
            ("pin=", "pun=", "no pin="),
            ("pin=ab", "pin=", "64 hex digits"),
            ("secret=", "x=", "older release"),
            ("secret=07", "secret=", "32 hex digits"),
            ("+", "", "an authority is not"),
            ("threshold=2", "threshold=0", "from 1 to 2"),
            ("threshold=2", "threshold=two", "no number"),
        ] {
            let error = Credentials::parse(line.replace(from, to).as_bytes()).unwrap_err();
            assert!(error.contains(cause) && !error.contains("0707"), "{error}");
        }
    }
}
