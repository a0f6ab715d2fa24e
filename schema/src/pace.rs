//! A flock's pace: when its cells leave, and when and how its ends may decide.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Micros;
use crate::bounds::ensure;

/// Everything about a flock's schedule but the walk.
///
/// A schedule is a row of stretches with a stop point after each. Within a stretch, slots come at
/// one of the [`rates`](Self::rates), as the [`contour`](Self::contour) shapes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// The rates that a decision chooses from, ascending, in cells a second, both ways together.
    pub rates: Vec<u32>,
    /// The index of the rate that a visit starts at.
    pub usual: u8,
    /// From each time into a visit, slots come at this percentage of the rate, unless that is
    /// above the usual one. Pages start slowly and end in a trickle, and following that is free:
    /// it depends on no page.
    pub contour: Vec<(Micros, u8)>,
    /// The time from each stop point to the next. The last one repeats.
    pub stretches: Vec<Micros>,
    /// Incoming slots are added until this many follow each outgoing one.
    pub shortest_incoming_run: u8,
    /// After this many incoming slots in a row, an outgoing one is added.
    pub longest_incoming_run: u8,
    /// How long before its stop point a decision is made. It must cover a round trip.
    pub lead: Micros,
    /// After a stop, the link restarts only at a multiple of this.
    pub grid: Micros,
    /// Without an end signal, a visit is over after this long with no real cell.
    pub idle: Micros,
    /// From this time into a visit, a busy stretch raises the rate.
    pub speed_up_after: Micros,
    /// From this time into a visit, a quiet stretch lowers the rate.
    pub slow_down_after: Micros,
    /// A stretch is busy if real cells filled this percentage of either direction's slots.
    pub busy_percent: u8,
    /// A stretch is quiet if real cells filled under this percentage of each direction's slots.
    pub quiet_percent: u8,
    /// This many waiting cells raise the rate at any stop point.
    pub flood: u32,
}

impl Pace {
    /// The rates that a client accepts: at most about 5 MB a second.
    pub const RATES: RangeInclusive<u32> = 4..=10_000;
    /// The highest rate that a visit may start at.
    pub const FASTEST_USUAL: u32 = 2_500;
    /// The lengths of a stretch that a client accepts.
    pub const STRETCHES: RangeInclusive<Micros> = Micros::from_millis(500)..=Micros::from_secs(60);
    /// Stop points are at least this far apart, or a tenth of the time since the visit began.
    pub const ALWAYS_SPARSE: Micros = Micros::from_secs(4);
    /// The runs that a client accepts.
    pub const RUNS: RangeInclusive<u8> = 1..=30;
    /// The idle times that a client accepts.
    pub const IDLE: RangeInclusive<Micros> = Micros::from_millis(250)..=Micros::from_secs(30);
    /// The most cells that wait at either end of a link.
    pub const QUEUE_LIMIT: u32 = 8_192;

    /// The length of stretch number `index`, counted from zero, at the rate with index `rate`.
    ///
    /// Above the usual rate it holds no more cells than usual, down to a floor of
    /// [`ALWAYS_SPARSE`](Self::ALWAYS_SPARSE), so that a download soon speeds up again and little
    /// is wasted at its end. At the slowest rate it is no longer than that, so that a page
    /// which follows a trickle does not crawl for long.
    pub fn stretch(&self, index: usize, rate: u8) -> Micros {
        let listed = self.stretches.get(index).or(self.stretches.last());
        let length = listed.copied().unwrap_or(Self::ALWAYS_SPARSE);
        if rate == 0 && self.usual > 0 {
            return length.min(Self::ALWAYS_SPARSE);
        }
        let rate = self.rates.get(usize::from(rate)).map_or(1, |&rate| rate.max(1));
        let same_cells = length.0.saturating_mul(self.usual_rate().into()) / u64::from(rate);
        Micros(same_cells).max(Self::ALWAYS_SPARSE).min(length)
    }

    /// Microseconds between slots, at `elapsed` into a visit and the rate with index `rate`.
    pub fn gap(&self, elapsed: Micros, rate: u8) -> u32 {
        let begun = self.contour.iter().rfind(|&&(from, _)| from <= elapsed && rate <= self.usual);
        let percent = begun.map_or(100, |&(_, percent)| u32::from(percent));
        let rate = self.rates.get(usize::from(rate)).map_or(0, |rate| rate.saturating_mul(percent));
        100_000_000_u32.div_ceil(rate.max(100 * Self::RATES.start()))
    }

    /// The rate that a visit starts at.
    pub fn usual_rate(&self) -> u32 {
        self.rates.get(usize::from(self.usual)).copied().unwrap_or(0)
    }

    /// Checks the bounds that a client enforces, and names the first that is broken.
    pub fn check(&self) -> Result<(), &'static str> {
        let rates = &self.rates;
        ensure((1..=8).contains(&rates.len()), "a pace does not have 1 to 8 rates")?;
        ensure(
            rates.iter().all(|rate| Self::RATES.contains(rate)),
            "a rate is not from 4 to 10,000 cells a second",
        )?;
        ensure(
            rates.is_sorted_by(|low, high| low * 3 <= high * 2),
            "a rate is less than 1.5 times the one before",
        )?;
        ensure(
            (1..=Self::FASTEST_USUAL).contains(&self.usual_rate()),
            "the usual rate is missing or above 2,500 cells a second",
        )?;
        self.check_stop_points()?;
        ensure(
            self.contour.len() <= 16
                && self.contour.is_sorted_by(|a, b| a.0 < b.0)
                && self.contour.iter().all(|(_, percent)| (20..=100).contains(percent)),
            "a contour is not up to 16 steps in order, each from 20 to 100%",
        )?;
        let runs = [self.shortest_incoming_run, self.longest_incoming_run];
        ensure(
            runs.is_sorted() && runs.iter().all(|run| Self::RUNS.contains(run)),
            "the incoming runs are not in order, from 1 to 30 slots",
        )?;
        let millis = |span: Micros| span.0 / 1_000;
        ensure((20..=400).contains(&millis(self.lead)), "the lead is not from 20 to 400 ms")?;
        ensure((250..=5_000).contains(&millis(self.grid)), "the grid is not from 0.25 to 5 s")?;
        ensure(Self::IDLE.contains(&self.idle), "the idle time is not from 0.25 to 30 s")?;
        // Real cells must pay for a faster rate, and a trickle must reach the slowest.
        ensure(
            (50..=100).contains(&self.busy_percent)
                && (5..=self.busy_percent / 2).contains(&self.quiet_percent)
                && (100..=Self::QUEUE_LIMIT).contains(&self.flood)
                && self.slow_down_after.max(self.speed_up_after) <= Micros::from_secs(300),
            "the rules for changing the rate could flood the link or stall it",
        )
    }

    fn check_stop_points(&self) -> Result<(), &'static str> {
        let mut elapsed = Micros::ZERO;
        for length in &self.stretches {
            ensure(Self::STRETCHES.contains(length), "a stretch is not from 0.5 to 60 s")?;
            let least = Micros(elapsed.0 / 10).min(Self::ALWAYS_SPARSE);
            ensure(*length >= least, "its stop points are too dense")?;
            elapsed += *length;
        }
        let ends_sparse = self.stretches.last().is_some_and(|&last| last >= Self::ALWAYS_SPARSE);
        ensure(ends_sparse, "its stop points are too dense")
    }
}
