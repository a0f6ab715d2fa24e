//! Checks that a column of numbers can be the times of one visit.

use mockingbird_schema::Micros;

use crate::Fault;

/// Recorders log the two directions from different threads, so neighbours may swap. A longer step
/// back means a second visit, or a column that holds something else.
const LONGEST_STEP_BACK: Micros = Micros::from_secs(1);
/// Crawlers give up on a page within minutes, while a 4 s load in milliseconds reads as longer.
pub(crate) const LONGEST_IN_ASSUMED_SECONDS: Micros = Micros::from_secs(3600);
/// Unix time in seconds stays below this, and Unix time in milliseconds is above it.
const LATEST: Micros = Micros::from_secs(100_000_000_000);

pub(crate) const SECOND: f64 = 1e6;
pub(crate) const NANOSECOND: f64 = 1e-3;

/// Turns the numbers of one visit into times.
#[derive(Default)]
pub(crate) struct Clock {
    /// In microseconds, if the file states it.
    unit: Option<f64>,
    first: Option<Micros>,
    latest: Micros,
}

impl Clock {
    pub(crate) fn with_unit(unit: f64) -> Self {
        Self { unit: Some(unit), ..Self::default() }
    }

    pub(crate) fn has_unit(&self) -> bool {
        self.unit.is_some()
    }

    #[inline]
    pub(crate) fn time(&mut self, value: f64) -> Result<Micros, Fault> {
        if !(0.0..f64::INFINITY).contains(&value) {
            return Err(Fault::Time(value.to_string()));
        }
        let time = Micros((value * self.unit.unwrap_or(SECOND) + 0.5) as u64);
        let elapsed = time.since(*self.first.get_or_insert(time));
        if time > LATEST || (self.unit.is_none() && elapsed > LONGEST_IN_ASSUMED_SECONDS) {
            return Err(Fault::UnknownUnit);
        }
        if self.latest.since(time) > LONGEST_STEP_BACK {
            return Err(Fault::TimeGoesBack(self.latest.since(time).as_secs_f64()));
        }
        self.latest = self.latest.max(time);
        Ok(time)
    }
}
