//! Time on a link.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A span of microseconds. In a trace, it is the span since the first cell.
///
/// One word wide, because replay does arithmetic on hundreds of millions of them.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Micros(pub u64);

impl Micros {
    /// No time.
    pub const ZERO: Self = Self(0);
    /// Longer than any real span.
    pub const NEVER: Self = Self(u64::MAX);

    /// Whole milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    /// Whole seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// Seconds, to the nearest microsecond. Negative values give zero.
    pub fn from_secs_f64(seconds: f64) -> Self {
        Self((seconds * 1e6 + 0.5) as u64)
    }

    /// The span in seconds.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// What is left of it after `earlier`, or zero if that is longer.
    #[inline]
    pub const fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Micros {
    type Output = Self;

    #[inline]
    fn add(self, span: Self) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl AddAssign for Micros {
    #[inline]
    fn add_assign(&mut self, span: Self) {
        *self = *self + span;
    }
}

impl From<Duration> for Micros {
    fn from(span: Duration) -> Self {
        Self(u64::try_from(span.as_micros()).unwrap_or(u64::MAX))
    }
}

impl From<Micros> for Duration {
    fn from(span: Micros) -> Self {
        Self::from_micros(span.0)
    }
}

/// A point in time, in microseconds from an origin of the caller's choice.
///
/// It is no span, so the two cannot be mixed up:
///
/// ```compile_fail,E0308
/// # use mockingbird_molder::{ClientMolder, Moment};
/// fn mistake(molder: &mut ClientMolder<()>, now: Moment) {
///     molder.set_round_trip(now);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub u64);

impl Moment {
    /// The origin.
    pub const ZERO: Self = Self(0);
    /// Later than any real moment.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment that is `span` after the origin, as in `Moment::at(start.elapsed())`.
    #[inline]
    pub fn at(span: impl Into<Micros>) -> Self {
        Self(span.into().0)
    }

    /// The time since `earlier`, or zero if that is in fact later.
    #[inline]
    pub const fn since(self, earlier: Self) -> Micros {
        Micros(self.0.saturating_sub(earlier.0))
    }

    /// The time since the origin.
    #[inline]
    pub const fn since_origin(self) -> Micros {
        Micros(self.0)
    }

    /// The first moment after this one that is a whole number of `grid`s past `origin`.
    pub fn next_on_grid(self, origin: Self, grid: Micros) -> Self {
        if self < origin {
            return origin;
        }
        origin + Micros((self.since(origin).0 / grid.0.max(1) + 1).saturating_mul(grid.0))
    }
}

impl Add<Micros> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, span: Micros) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl AddAssign<Micros> for Moment {
    #[inline]
    fn add_assign(&mut self, span: Micros) {
        *self = *self + span;
    }
}

/// It stops at the origin.
impl Sub<Micros> for Moment {
    type Output = Self;

    #[inline]
    fn sub(self, span: Micros) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}
