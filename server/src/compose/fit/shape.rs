//! The few numbers that the fitting turns, and the pace that they stand for.
//!
//! Each is relative to the operator's own traces, so one starting point serves any set.

use mockingbird_molder::{Murmur, Stream, Surge};
use mockingbird_schema::{Direction, Level, Micros, Pace, Trace};

use crate::compose::median;

/// How visits usually go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub(super) seconds: f64,
    pub(super) cells: f64,
    /// The share of cells that are outgoing.
    outgoing: f64,
}

impl Scale {
    pub(super) fn of(traces: &[&Trace]) -> Self {
        let seconds = || traces.iter().map(|trace| trace.duration().as_secs_f64());
        let cells = || traces.iter().map(|trace| trace.len() as f64);
        let all = traces.iter().flat_map(|trace| trace.iter());
        let outgoing = all.filter(|cell| cell.direction() == Direction::Outgoing).count();
        Self {
            seconds: median(seconds()),
            cells: median(cells()),
            outgoing: outgoing as f64 / cells().sum::<f64>(),
        }
    }
}

struct Knob {
    /// Where the search starts, for each of [`Level::ALL`].
    start: [f64; 4],
    range: (f64, f64),
    /// The first steps of the search, as a logarithm.
    step: f64,
}

pub(super) const KNOB_COUNT: usize = 18;
const KNOBS: [Knob; KNOB_COUNT] = [
    // The surge's rate ÷ the usual cells in the usual duration.
    Knob { start: [1.55, 2.15, 2.4, 4.0], range: (0.3, 12.0), step: 0.06 },
    // Its least length ÷ the usual duration.
    Knob { start: [0.87, 0.87, 1.3, 0.8], range: (0.2, 4.0), step: 0.1 },
    // Its second stretch ÷ the first, and each later one ÷ the last.
    Knob { start: [0.25, 0.3, 0.7, 0.4], range: (0.11, 1.5), step: 0.2 },
    Knob { start: [1.25; 4], range: (1.1, 3.0), step: 0.08 },
    // Its share of outgoing slots ÷ the traces' share.
    Knob { start: [1.6; 4], range: (0.7, 6.0), step: 0.08 },
    // Its rate at the start, at the first stop point and after that, ÷ the rate.
    Knob { start: [0.8; 4], range: (0.2, 3.0), step: 0.15 },
    Knob { start: [0.9; 4], range: (0.2, 3.0), step: 0.15 },
    Knob { start: [1.0; 4], range: (0.3, 3.0), step: 0.08 },
    // The quiet that ends it ÷ the usual duration, and the cells allowed in that ÷ the usual cells.
    Knob { start: [0.14; 4], range: (0.03, 1.0), step: 0.25 },
    Knob { start: [0.008; 4], range: (0.003, 0.3), step: 0.4 },
    // The waiting cells that start a surge again.
    Knob { start: [24.0; 4], range: (8.0, 32.0), step: 0.2 },
    // The grid on which a surge starts after that or after a restart, ÷ the usual duration.
    Knob { start: [0.16; 4], range: (0.1, 0.3), step: 0.15 },
    // The early check, the late one, the leap's stretch and its tail, ÷ the usual duration.
    Knob { start: [0.6; 4], range: (0.2, 0.8), step: 0.15 },
    Knob { start: [1.5; 4], range: (0.4, 1.6), step: 0.1 },
    Knob { start: [0.3; 4], range: (0.1, 0.6), step: 0.2 },
    Knob { start: [0.8; 4], range: (0.1, 2.0), step: 0.25 },
    // The share of slots that may be empty on a busy link.
    Knob { start: [0.04; 4], range: (0.03, 0.3), step: 0.3 },
    // The rungs of a leap.
    Knob { start: [5.0, 5.0, 4.0, 3.0], range: (2.0, 6.0), step: 0.1 },
];

/// A setting of every knob, as logarithms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape(pub(super) [f64; KNOB_COUNT]);

impl Shape {
    pub(super) fn start(level: Level) -> Self {
        Self(KNOBS.map(|knob| knob.start[level as usize].ln()))
    }

    /// Moves each knob by so many of its steps.
    pub(super) fn moved(self, steps: [f64; KNOB_COUNT]) -> Self {
        Self(std::array::from_fn(|at| {
            let Knob { range: (least, most), step, .. } = KNOBS[at];
            (self.0[at] + steps[at] * step).clamp(least.ln(), most.ln())
        }))
    }

    /// A pace within the client's bounds.
    pub(super) fn pace(self, scale: &Scale) -> Pace {
        let [rate, least, growth, widening, outgoing, rest @ ..] = self.0.map(f64::exp);
        let [at_start, at_stop, after_stop, quiet, quiet_cells, rest @ ..] = rest;
        let [retrigger, grid, early_check, late_check, stretch, tail, slack, leap] = rest;
        let rate = rate * scale.cells / scale.seconds;
        let plain =
            Pace::plain(rate, Micros::from_secs_f64(least * scale.seconds), [growth, widening]);
        let count = |durations: f64, unit: Micros, most: Micros| {
            ((durations * scale.seconds).min(most.as_secs_f64()) / unit.as_secs_f64()) as u16
        };
        let ticks = |durations| count(durations, plain.tick, Pace::LONGEST_STRETCH);
        let remembered =
            |durations, least| ticks(durations).clamp(least, Pace::MEMORY.into()) as u8;

        // Pages start slowly and end in a trickle, and following that is free: it depends on no page.
        let least = plain.surge.stretches[0];
        let contour = (0..least).map(|tick| match 2.0 * f64::from(tick) / f64::from(least - 1) {
            early @ ..1.0 => at_start.powf(1.0 - early),
            late => at_stop.powf(late - 1.0),
        });
        let (slowest, fastest) = Pace::SURGE_RATES.into_inner();
        let rates =
            contour.chain([after_stop]).map(|part| ((part * rate) as u16).clamp(slowest, fastest));
        let (leanest, richest) = Pace::OUTGOING.into_inner();
        Pace {
            tick: plain.tick,
            murmur: Murmur {
                retrigger: retrigger.round() as u16,
                // The dearer a surge, the more it takes to tell a page from tor's own cells.
                opening: ((scale.cells / 300.0) as u16)
                    .clamp(*Pace::TRIGGERS.start(), *Pace::TRIGGERS.end()),
                grid: count(grid, plain.murmur.beat, Micros::from_secs(3)).max(1) as u8,
                ..plain.murmur
            },
            stream: Stream {
                busy_percent: (100.0 * (1.0 - slack)).round() as u8,
                early_check: remembered(early_check, 2),
                late_check: remembered(late_check, 2),
                leap: leap.round() as u8,
                stretch: remembered(stretch, 2),
                tail: remembered(tail, 0),
                ..plain.stream
            },
            surge: Surge {
                rates: rates.collect(),
                outgoing: ((256.0 * outgoing * scale.outgoing) as u8).clamp(leanest, richest),
                quiet_ticks: remembered(quiet, 1),
                quiet_cells: ((quiet_cells * scale.cells) as u16).max(6),
                stretches: plain.surge.stretches.clone(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn any_shape_at_any_scale_is_within_the_bounds() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..5_000 {
            let mut wild = || 10f64.powf(rng.random_range(-3.0..6.0));
            let scale = Scale { seconds: wild(), cells: wild(), outgoing: wild() };
            let shape = Shape::start(Level::Balanced)
                .moved(std::array::from_fn(|_| rng.random_range(-15.0..15.0)));
            let pace = shape.pace(&scale);
            assert_eq!(pace.check(), Ok(()), "{pace:?}");
        }
    }
}
