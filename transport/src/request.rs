//! A request on the control socket: a line of `visit [SITE]`, `download [SITE]` or `end`.

use std::fmt;
use std::str::FromStr;

use mockingbird_client::Site;
use mockingbird_schema::SiteError;

/// What an announcer tells the client transport. With no site, a visit takes the common flock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// A visit begins, and ends this announcer's visit before it.
    Visit(Option<Site>),
    /// The same, for a visit that speeds up as soon as its pace allows, which an observer can see.
    Download(Option<Site>),
    /// The visit is over, if there is one.
    End,
}

/// Why a line is no request. It never repeats the line, which may name a site.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The first word is unknown.
    #[error("a request is `visit [SITE]`, `download [SITE]` or `end`")]
    Verb,
    /// What follows it is no site.
    #[error(transparent)]
    Site(#[from] SiteError),
}

impl FromStr for Request {
    type Err = RequestError;

    fn from_str(line: &str) -> Result<Self, RequestError> {
        let line = line.trim();
        let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let site = || (!rest.is_empty()).then(|| rest.parse()).transpose();
        match verb {
            "visit" => Ok(Self::Visit(site()?)),
            "download" => Ok(Self::Download(site()?)),
            "end" if rest.is_empty() => Ok(Self::End),
            _ => Err(RequestError::Verb),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, site) = match self {
            Self::Visit(site) => ("visit", site),
            Self::Download(site) => ("download", site),
            Self::End => ("end", &None),
        };
        f.write_str(verb)?;
        site.iter().try_for_each(|site| write!(f, " {site}"))
    }
}
