//! The signed part of a bundle.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BundleError, Pace, UnixTime};

/// What the authorities say: all of a bundle but the references and the detector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Grows with every bundle.
    pub epoch: Epoch,
    /// When the bundle may be used.
    pub validity: Validity,
    /// When the references were recorded, if that is known.
    pub collected: Option<Collected>,
    /// The walk's parameters.
    pub walk: WalkRules,
    /// The level of a client that chooses none.
    pub level: Level,
    /// A pace for each level, in order of level. Empty if the directory's traces have no timing.
    pub paces: Vec<Offer>,
    /// Outputs that a client's runtime must reproduce.
    pub known_answers: Vec<KnownAnswer>,
}

impl Manifest {
    /// What it offers for `level`, or for its default level.
    pub fn offer(&self, level: Option<Level>) -> Option<&Offer> {
        self.paces.iter().find(|offer| offer.level == level.unwrap_or(self.level))
    }
}

/// One level's pace, which serves every site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// What it was fitted for.
    pub level: Level,
    /// The pace.
    pub pace: Pace,
    /// What the directory measured. A pace that stands in for one of format 1 has none.
    pub estimate: Option<Estimate>,
}

/// A bundle's serial number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Epoch(pub u64);

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A bundle's window of time, as in Tor's directory protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validity {
    /// When it was published.
    pub valid_after: UnixTime,
    /// When the next is expected.
    pub fresh_until: UnixTime,
    /// When clients stop accepting it.
    pub valid_until: UnixTime,
}

impl Validity {
    /// How far a client's clock may lag the authority's.
    pub const CLOCK_SKEW: Duration = Duration::from_hours(1);

    /// Whether the next bundle is a whole period late, or half of the time that is left for it.
    pub fn is_overdue(self, now: UnixTime) -> bool {
        // Publishing takes a moment, however short the period is.
        let period = self.fresh_until.since(self.valid_after).max(Duration::from_secs(30));
        now.since(self.fresh_until) > period.min(self.valid_until.since(self.fresh_until) / 2)
    }

    /// Checks that `now` is in the window, which `grace` lengthens.
    pub fn check(self, now: UnixTime, grace: Duration) -> Result<(), BundleError> {
        if now + Self::CLOCK_SKEW < self.valid_after {
            Err(BundleError::NotYetValid { now, validity: self })
        } else if now > self.valid_until + grace {
            Err(BundleError::Expired { now, validity: self })
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Validity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", self.valid_after, self.valid_until)
    }
}

/// When the listed sites' references were recorded. Signing them again does not move it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collected {
    /// The earliest.
    pub oldest: UnixTime,
    /// The latest.
    pub newest: UnixTime,
}

/// The parameters of the walk. The defaults are those that the paper's authors released.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WalkRules {
    /// The step size α for full-duplex traffic.
    pub alpha_full_duplex: f32,
    /// The step size α for half-duplex traffic.
    pub alpha_half_duplex: f32,
    /// The target is the nearest of this many references.
    pub pool: u32,
    /// A step that adds less than this, in scaled sizes, is a stall.
    pub stall: f32,
    /// The walk looks for a stall at every this many steps.
    pub stall_check_every: u32,
    /// At a stall, the walk ends if the detector gives the source's site less than this.
    pub confidence: f32,
    /// The walk ends after this many steps in any case.
    pub most_steps: u32,
}

impl Default for WalkRules {
    fn default() -> Self {
        Self {
            alpha_full_duplex: 5.0,
            alpha_half_duplex: 7.0,
            pool: 1,
            stall: 2e-4,
            stall_check_every: 10,
            confidence: 0.01,
            most_steps: 350,
        }
    }
}

/// A trade between exposure, extra cells and extra time.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Fewer extra cells, for more waiting and more exposure.
    Light,
    /// The default.
    #[default]
    Balanced,
    /// Less exposure, for more extra cells.
    Strong,
    /// Less waiting, for many more extra cells.
    Fast,
}

impl Level {
    /// Every level, in order.
    pub const ALL: [Self; 4] = [Self::Light, Self::Balanced, Self::Strong, Self::Fast];
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Light => "light",
            Self::Balanced => "balanced",
            Self::Strong => "strong",
            Self::Fast => "fast",
        })
    }
}

/// A text names no [`Level`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected light, balanced, strong or fast")]
#[non_exhaustive]
pub struct LevelError;

impl FromStr for Level {
    type Err = LevelError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.into_iter().find(|level| level.to_string() == name);
        named.ok_or(LevelError)
    }
}

/// Cost and exposure under causal replay with nothing announced, on visits that were kept out of
/// the fitting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// How many visits were kept out.
    pub visits: u32,
    /// The share of them whose site an observer names from the decisions.
    pub site_named: f32,
    /// The share of them whose site an observer names from their bursts, with no defense.
    pub site_named_undefended: f32,
    /// What the defense costs.
    pub cost: Cost,
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "site named {:.1}%, {}", 100.0 * self.site_named, self.cost)
    }
}

/// The cost of defending a set of visits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Dummy cells ÷ real cells.
    pub extra_cells: f32,
    /// The summed times of each visit's last real cell, defended ÷ undefended, minus one.
    pub extra_time: f32,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [cells, time] = [self.extra_cells, self.extra_time].map(|share| 100.0 * share);
        write!(f, "extra cells {cells:.0}%, extra time {time:.0}%")
    }
}

/// What the detector says of a site's first reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownAnswer {
    /// The site, as an index into the listings.
    pub class: u32,
    /// The probability that the detector gives to that site.
    pub probability: f32,
}
