//! `mockingbird.toml`.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use mockingbird_schema::{LONGEST_VALIDITY, Level};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::compose::FEWEST_VISITS;

pub(crate) const EXAMPLE: &str = include_str!("mockingbird.toml");
const DAY: Duration = Duration::from_hours(24);

/// A directory's settings. The file that `init` writes explains each.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The public address.
    pub listen: SocketAddr,
    /// Whether to leave TLS to an onion service or a proxy.
    pub plain_http: bool,
    /// The address for health and metrics.
    #[serde(deserialize_with = "unless_empty")]
    pub admin: Option<SocketAddr>,
    /// Past this many connections, each new one closes the oldest.
    #[serde(deserialize_with = "count::<_, 1, 1_000_000>")]
    pub max_connections: usize,
    /// Health fails when a reference is older.
    #[serde(deserialize_with = "any_time")]
    pub max_reference_age: Duration,
    /// How many earlier bundles stay available.
    #[serde(deserialize_with = "count::<_, 0, 100>")]
    pub keep: usize,
    /// The traces that `serve` publishes from.
    #[serde(deserialize_with = "unless_empty")]
    pub traces: Option<PathBuf>,
    /// The level of a client that chooses none.
    pub level: Level,
    /// How often a new bundle is published.
    #[serde(deserialize_with = "bundle_time")]
    pub period: Duration,
    /// How long clients accept a bundle.
    #[serde(deserialize_with = "bundle_time")]
    pub validity: Duration,
    /// How many of each site's newest visits are used.
    #[serde(deserialize_with = "count::<_, FEWEST_VISITS, 10_000>")]
    pub visits_per_site: usize,
    /// Whether to refuse traces that lose the pace or most of the sites. It is not in the file.
    #[serde(skip)]
    pub unattended: bool,
}

/// A mistake in the configuration. The message names the line.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ConfigError(#[from] toml::de::Error);

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8443).into(),
            plain_http: false,
            admin: None,
            max_connections: 4_096,
            max_reference_age: 30 * DAY,
            keep: 10,
            traces: None,
            level: Level::default(),
            period: DAY,
            validity: 10 * DAY,
            visits_per_site: 100,
            unattended: false,
        }
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Ok(toml::from_str(text)?)
    }
}

fn unless_empty<'de, D: Deserializer<'de>, T>(input: D) -> Result<Option<T>, D::Error>
where
    T: FromStr<Err: std::fmt::Display>,
{
    let text = String::deserialize(input)?;
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(D::Error::custom)
}

fn count<'de, D: Deserializer<'de>, const LEAST: usize, const MOST: usize>(
    input: D,
) -> Result<usize, D::Error> {
    let count = Some(usize::deserialize(input)?).filter(|count| (LEAST..=MOST).contains(count));
    count.ok_or_else(|| D::Error::custom(format!("expected a number from {LEAST} to {MOST}")))
}

fn any_time<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    time(
        input,
        Duration::from_secs(1)..=Duration::MAX,
        "expected a time such as \"12h\" or \"30d\"",
    )
}

fn bundle_time<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    time(input, Duration::from_secs(1)..=LONGEST_VALIDITY, "expected a time from \"1s\" to \"90d\"")
}

fn time<'de, D: Deserializer<'de>>(
    input: D,
    allowed: RangeInclusive<Duration>,
    expectation: &str,
) -> Result<Duration, D::Error> {
    let span = String::deserialize(input).ok().and_then(|text| text.parse::<Span>().ok());
    span.and_then(|span| {
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    })
    .filter(|time| allowed.contains(time))
    .ok_or_else(|| D::Error::custom(expectation))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_shows_every_default() {
        let is_setting = |line: &&str| line.as_bytes().get(1).is_some_and(u8::is_ascii_lowercase);
        let settings: Vec<_> = EXAMPLE.lines().filter(is_setting).map(|line| &line[1..]).collect();
        // All lines but the two braces and `unattended`.
        assert_eq!(settings.len(), format!("{:#?}", Config::default()).lines().count() - 3);
        assert_eq!(settings.join("\n").parse::<Config>().unwrap(), Config::default());
        assert_eq!(EXAMPLE.parse::<Config>().unwrap(), Config::default());
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (mistake, cause) in [
            ("period = 24", "expected a time"),
            ("validity = \"1y\"", "expected a time"),
            ("validity = \"91d\"", "expected a time"),
            ("level = \"max\"", "balanced"),
            ("listen = \"443\"", "socket address"),
            ("visits_per_site = 1", "from 5 to"),
            ("perod = \"1d\"", "unknown field"),
        ] {
            let error = format!("keep = 3\n\n{mistake}").parse::<Config>().unwrap_err().to_string();
            assert!(error.contains("line 3") && error.contains(cause), "{error}");
        }
    }
}
