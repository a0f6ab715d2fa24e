//! The name of a site.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// The longest name that DNS allows.
const LONGEST_NAME: usize = 253;

/// A site: a host name or, in research sets, a number.
///
/// Letter case, a scheme, `www.`, a port, a path and a trailing dot do not change it.
///
/// ```
/// # use mockingbird_schema::Site;
/// let site: Site = "https://WWW.Example.org.:8443/page".parse()?;
/// assert_eq!(site.as_str(), "example.org");
/// # Ok::<(), mockingbird_schema::SiteError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Site(String);

/// Why a text names no site. It leaves the text out, so that logging it reveals no visit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SiteError {
    /// The text is no URL or host name.
    #[error("not a host name or URL: {0}")]
    Syntax(#[from] url::ParseError),
    /// The host is longer than DNS allows.
    #[error("a host name has at most {LONGEST_NAME} characters")]
    TooLong,
    /// A stored name is not in the form that parsing gives.
    #[error("a site's name is not in its normal form")]
    NotNormal,
}

impl Site {
    /// The name in its normal form.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Site {
    type Err = SiteError;

    fn from_str(text: &str) -> Result<Self, SiteError> {
        let text = text.trim();
        let address = match text.split_once("://") {
            Some((scheme, address)) if !scheme.contains(['/', '?', '#']) => address,
            _ => text,
        };
        // Under a scheme that it does not know, `Url` leaves the host alone. Under `https` it
        // would read a research set's "42" as the address 0.0.0.42.
        let url = Url::parse(&format!("site://{address}"))?;
        let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
        let host = without_decoration(&host);
        let name = if !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_digit()) {
            host[..host.len() - 1].trim_start_matches('0').to_owned() + &host[host.len() - 1..]
        } else {
            // IDNA's mapping can uncover more dots, and what is left may then read as an address.
            let mapped = Host::parse(host)?.to_string();
            Host::parse(without_decoration(&mapped))?.to_string()
        };
        match name.len() {
            0 => Err(url::ParseError::EmptyHost.into()),
            1..=LONGEST_NAME => Ok(Self(name)),
            _ => Err(SiteError::TooLong),
        }
    }
}

impl TryFrom<String> for Site {
    type Error = SiteError;

    fn try_from(stored: String) -> Result<Self, SiteError> {
        let site: Self = stored.parse()?;
        if site.0 == stored { Ok(site) } else { Err(SiteError::NotNormal) }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn without_decoration(host: &str) -> &str {
    host.trim_end_matches('.').trim_start_matches("www.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> String {
        text.parse::<Site>().unwrap().0
    }

    #[test]
    fn a_name_that_idna_shortens_is_still_in_its_normal_form() {
        let site: Site = "2.2.\u{34f}.\u{34f}".parse().unwrap();
        assert_eq!(Site::try_from(site.to_string()), Ok(site));
    }

    #[test]
    fn spelling_does_not_change_the_site() {
        for text in [
            "example.org",
            " EXAMPLE.org\n",
            "www.example.org.",
            "example.org:443",
            "example.org/a?next=https://other.example",
            "HTTPS://user:secret@WWW.example.org.:8443/a/b?c#d",
        ] {
            assert_eq!(name(text), "example.org", "{text}");
        }
        assert_eq!(name("https://Bücher.example/"), "xn--bcher-kva.example");
        assert_eq!(name("http://[::1]:80/"), "[::1]");
        assert_eq!(name("mail.example.org"), "mail.example.org");
    }

    #[test]
    fn a_research_number_stays_a_number() {
        assert_eq!(name("42"), "42");
        assert_eq!(name("https://www.0042./x"), "42");
        assert_eq!(name("000"), "0");
    }

    #[test]
    fn what_names_no_site_is_refused() {
        for text in ["", ".", "https://", "two words", "example.org:port", &"a".repeat(300)] {
            assert!(text.parse::<Site>().is_err(), "{text}");
        }
        assert_eq!(Site::try_from("Example.org".to_owned()), Err(SiteError::NotNormal));
    }
}
