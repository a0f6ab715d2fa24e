//! What a running transport says of itself. None of it names a site or an address.

use std::fmt;

use mockingbird_client::{Bundle, Epoch, UnixTime};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use crate::Traffic;

/// The status of either end. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Status {
    /// A client's.
    Client(ClientStatus),
    /// A bridge's.
    Bridge(BridgeStatus),
}

/// A client's status. With several links, it describes the newest, and counts the bytes of all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClientStatus {
    /// Whether a link is up. No link is ever up and unmolded.
    pub molded: bool,
    /// How many links are up.
    pub links: usize,
    /// `down`, `stopped`, `murmur`, `surge` or `stream`.
    pub state: String,
    /// The level of the pace, once there is a bundle.
    pub level: Option<String>,
    /// The round trip to the bridge.
    pub round_trip_ms: Option<u64>,
    /// The slots a second, outgoing and incoming, that the network and the bridge allow.
    pub ceiling: Option<[u32; 2]>,
    /// Since the start.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The bundle in hand.
    pub bundle: Option<BundleStatus>,
    /// Why the last link closed or did not open, until another opens.
    pub problem: Option<String>,
}

/// A bridge's status. Counts are since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BridgeStatus {
    /// How many links are up.
    pub links: usize,
    /// Of all links.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The wire bytes of this month, through restarts.
    pub quota_used: u64,
    /// The most that they may be.
    pub quota: u64,
    /// The connections that were turned away.
    pub refused: Refusals,
    /// The bundle that it hands out.
    pub bundle: Option<BundleStatus>,
}

/// Connections that a bridge turned away, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusals {
    /// They did not show the secret in time.
    pub secret: u64,
    /// They speak another version.
    pub version: u64,
    /// Their address had enough links.
    pub address: u64,
    /// The bridge had no room.
    pub full: u64,
    /// The month's quota was spent.
    pub quota: u64,
}

/// Which bundle an end holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BundleStatus {
    /// Its epoch.
    pub epoch: Epoch,
    /// The end of its validity.
    pub expires: UnixTime,
}

impl BundleStatus {
    pub(crate) fn of(bundle: &Bundle) -> Self {
        let manifest = bundle.manifest();
        Self { epoch: manifest.epoch, expires: manifest.validity.valid_until }
    }
}

impl Refusals {
    fn by_cause(&self) -> [(&'static str, u64); 5] {
        let Self { secret, version, address, full, quota } = *self;
        [
            ("secret", secret),
            ("version", version),
            ("address", address),
            ("full", full),
            ("quota", quota),
        ]
    }
}

impl BridgeStatus {
    /// For Prometheus, in the OpenMetrics text format.
    pub(crate) fn metrics(&self) -> String {
        let mut registry = Registry::with_prefix("mockingbird_bridge");
        let expires = self.bundle.map_or(0, |bundle| bundle.expires.0);
        for (name, help, value) in [
            ("links", "Links that are up", self.links as u64),
            ("quota_used_bytes", "This month's bytes", self.quota_used),
            ("quota_bytes", "The most bytes in a month", self.quota),
            ("bundle_expiry_timestamp_seconds", "When the bundle ends, or 0", expires),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        registry.register("real_bytes", "Tor's bytes", ConstCounter::new(self.traffic.real_bytes));
        registry.register("dummy_bytes", "All other bytes", ConstCounter::new(self.dummy_bytes()));
        let refused = Family::<_, Counter>::default();
        for (cause, count) in self.refused.by_cause() {
            refused.get_or_create(&[("cause", cause)]).inc_by(count);
        }
        registry.register("refused", "Connections that were turned away", refused);
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text).unwrap_or_default()
    }

    /// With the framing: all that tor's own accounting does not see.
    fn dummy_bytes(&self) -> u64 {
        self.traffic.wire_bytes.saturating_sub(self.traffic.real_bytes)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bundle = match self {
            Self::Client(client) => client.fmt(f).map(|()| client.bundle)?,
            Self::Bridge(bridge) => bridge.fmt(f).map(|()| bridge.bundle)?,
        };
        match bundle {
            Some(BundleStatus { epoch, expires }) => {
                write!(f, " The bundle of epoch {epoch} is valid until {expires}.")
            }
            None => f.write_str(" There is no bundle."),
        }
    }
}

impl fmt::Display for ClientStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.molded, &self.level, &self.problem) {
            (true, Some(level), _) => {
                write!(f, "The link is up and molded: {}, at level {level}.", self.state)?;
            }
            (.., Some(problem)) => write!(f, "No link is up: {problem}.")?,
            _ => f.write_str("No link is up.")?,
        }
        let Traffic { real_bytes, wire_bytes } = self.traffic;
        write!(f, " So far {} real, in {} on the wire.", size(real_bytes), size(wire_bytes))
    }
}

impl fmt::Display for BridgeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let refused = self.refused.by_cause().map(|(cause, count)| format!("{cause} {count}"));
        write!(
            f,
            "Links: {}. So far {} real and {} of dummies. This month {} of {}. Refused: {}.",
            self.links,
            size(self.traffic.real_bytes),
            size(self.dummy_bytes()),
            size(self.quota_used),
            size(self.quota),
            refused.join(", ")
        )
    }
}

fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (scale, unit) =
        units.into_iter().find(|unit| bytes as f64 >= unit.0).unwrap_or((1e3, "kB"));
    format!("{:.1} {unit}", bytes as f64 / scale)
}
