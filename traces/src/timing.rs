//! Reads a column of numbers or dates, and checks that they can be the times of one visit.

use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use mockingbird_schema::{FEWEST_CELLS, Micros};

use crate::Fault;

/// Recorders log the two directions from different threads, so neighbours may swap. A longer step
/// back means a second visit, or a column that holds something else.
const LONGEST_STEP_BACK: Micros = Micros::from_secs(1);
/// Crawlers give up on a page within minutes, while a 4 s load in milliseconds reads as longer.
const LONGEST_IN_ASSUMED_SECONDS: Micros = Micros::from_secs(3600);
/// A load of 1.3 s in milliseconds reads as well under that, but has no fractions.
const LONGEST_IN_WHOLE_SECONDS: Micros = Micros::from_secs(120);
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
    count: usize,
    /// How many times were earlier than one before them.
    behind: usize,
    has_fractions: bool,
}

impl Clock {
    pub(crate) fn with_unit(unit: Option<f64>) -> Self {
        Self { unit, ..Self::default() }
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
        self.count += 1;
        self.behind += usize::from(time < self.latest);
        self.has_fractions |= !time.0.is_multiple_of(SECOND as u64);
        self.latest = self.latest.max(time);
        Ok(time)
    }

    /// The checks that need all of the times. A failed load is too short to judge.
    pub(crate) fn finish(&self) -> Result<(), Fault> {
        let is_long = self.latest.since(self.first.unwrap_or_default()) > LONGEST_IN_WHOLE_SECONDS;
        match self.count {
            ..FEWEST_CELLS => Ok(()),
            _ if self.unit.is_none() && !self.has_fractions && is_long => Err(Fault::UnknownUnit),
            count if 4 * self.behind > 3 * count => Err(Fault::Gaps),
            _ => Ok(()),
        }
    }
}

/// The microseconds in a unit.
pub(crate) fn unit_named(word: &str) -> Option<f64> {
    match word {
        "s" | "sec" | "secs" | "seconds" => Some(SECOND),
        "ms" | "millis" | "milliseconds" => Some(1e3),
        "us" | "µs" | "μs" | "micros" | "microseconds" => Some(1.0),
        "ns" | "nanos" | "nanoseconds" => Some(NANOSECOND),
        _ => None,
    }
}

pub(crate) fn number(field: &str) -> Option<f64> {
    let with_decimal_comma = || fast_float2::parse(field.replacen(',', ".", 1));
    fast_float2::parse(field).or_else(|_| with_decimal_comma()).ok()
}

/// The seconds since 1970 in a date with a time, or since midnight in a time of day.
///
/// It reads ISO 8601 and Wireshark's `Jun  8, 2016 16:31:40.018702000 UTC`. A zone's name is taken
/// for UTC, since it shifts all times alike.
pub(crate) fn date(field: &str) -> Option<f64> {
    // Without seconds, as a spreadsheet may save them, all cells would seem to pass at once.
    let words: Vec<_> = field.split_whitespace().collect();
    let end = words.iter().position(|word| word.matches(':').count() >= 2)?;
    let text = words[..=end].join(" ").replace(", ", " ").replace('/', "-");
    let local = || match text.parse::<civil::DateTime>() {
        Err(_) if end == 0 => Some(civil::date(1970, 1, 1).to_datetime(text.parse().ok()?)),
        Err(_) => civil::DateTime::strptime("%b %d %Y %H:%M:%S%.f", &text).ok(),
        iso => iso.ok(),
    };
    let time =
        text.parse::<Timestamp>().ok().or_else(|| Offset::UTC.to_timestamp(local()?).ok())?;
    Some(time.as_duration().as_secs_f64())
}
