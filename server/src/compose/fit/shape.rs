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
    /// Three visits in four have no longer pause while they could be in a probe, in seconds.
    opening_pause: f64,
    /// Only one visit in a hundred lasts longer, in seconds.
    longest: f64,
}

impl Scale {
    pub(super) fn of(traces: &[&Trace]) -> Self {
        let seconds = || traces.iter().map(|trace| trace.duration().as_secs_f64());
        let cells = || traces.iter().map(|trace| trace.len() as f64);
        let all = traces.iter().flat_map(|trace| trace.iter());
        let outgoing = all.filter(|cell| cell.direction() == Direction::Outgoing).count();
        let longest_pause = |trace: &&Trace| {
            let opening = trace.windows(2).take_while(|pair| pair[0].time() < Pace::LONGEST_PROBE);
            opening.map(|pair| pair[1].time().since(pair[0].time())).max().unwrap_or_default()
        };
        let percentile = |percent: usize, mut spans: Vec<Micros>| {
            spans.sort_unstable();
            spans.get(spans.len() * percent / 100).map_or(0.0, |span| span.as_secs_f64())
        };
        Self {
            opening_pause: percentile(75, traces.iter().map(longest_pause).collect()),
            longest: percentile(99, traces.iter().map(|trace| trace.duration()).collect()),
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

pub(super) const KNOB_COUNT: usize = 13;
const KNOBS: [Knob; KNOB_COUNT] = [
    // The surge's rate ÷ the usual cells in the usual duration.
    Knob { start: [1.42, 2.08, 2.55, 4.3], range: (0.3, 12.0), step: 0.06 },
    // Its least length ÷ the usual duration.
    Knob { start: [0.87, 0.87, 1.5, 0.75], range: (0.2, 4.0), step: 0.1 },
    // Its second stretch ÷ the first, and each later one ÷ the last.
    Knob { start: [0.2, 0.3, 0.8, 0.45], range: (0.11, 1.5), step: 0.2 },
    Knob { start: [1.2, 1.25, 1.25, 1.25], range: (1.15, 3.0), step: 0.08 },
    // Its share of outgoing slots ÷ the traces' share.
    Knob { start: [1.55; 4], range: (0.7, 6.0), step: 0.08 },
    // Its rate at the start, and at the first stop point, ÷ the rate.
    Knob { start: [0.7; 4], range: (0.2, 3.0), step: 0.15 },
    Knob { start: [0.9; 4], range: (0.2, 3.0), step: 0.15 },
    // The quiet that ends it ÷ the usual duration.
    Knob { start: [0.13; 4], range: (0.1, 1.0), step: 0.2 },
    // The grid on which it starts after a restart ÷ the usual duration.
    Knob { start: [0.17; 4], range: (0.1, 0.2), step: 0.15 },
    // The early check for a stream ÷ the usual duration, and the rungs of its leap.
    Knob { start: [0.76; 4], range: (0.2, 0.8), step: 0.1 },
    Knob { start: [4.0, 5.0, 4.0, 3.0], range: (2.0, 6.0), step: 0.1 },
    // The leap's length ÷ the usual duration.
    Knob { start: [0.27; 4], range: (0.2, 1.2), step: 0.25 },
    // The share of slots that may be empty on a busy link.
    Knob { start: [0.02, 0.05, 0.05, 0.05], range: (0.02, 0.3), step: 0.15 },
];

// These matter little to the fit, and each further knob makes the search noisier.
/// The cells that the quiet may hold, and those that start a surge after a restart, ÷ the usual
/// cells. The dearer a surge, the more it takes to tell a page from tor's own cells.
const QUIET_CELLS: f64 = 0.006;
const OPENING_CELLS: f64 = 0.0033;
/// The late check for a stream, and the tail after its leap, ÷ the usual duration.
const LATE_CHECK: f64 = 1.7;
const TAIL: f64 = 0.65;

/// A setting of every knob, as logarithms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape([f64; KNOB_COUNT]);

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

    /// With its rate multiplied by `factor`.
    pub(super) fn faster(self, factor: f64) -> Self {
        let mut steps = [0.0; KNOB_COUNT];
        steps[0] = factor.ln() / KNOBS[0].step;
        self.moved(steps)
    }

    /// In the knobs' own steps.
    pub(super) fn squared_distance(self, other: Self) -> f64 {
        (0..KNOB_COUNT).map(|at| ((self.0[at] - other.0[at]) / KNOBS[at].step).powi(2)).sum()
    }

    /// A pace within the client's bounds.
    pub(super) fn pace(self, scale: &Scale) -> Pace {
        let [rate, least, growth, widening, outgoing, rest @ ..] = self.0.map(f64::exp);
        let [at_start, at_stop, quiet, grid, early_check, leap, stretch, slack] = rest;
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
        let rates = contour.chain([1.0]).map(|part| ((part * rate) as u16).clamp(slowest, fastest));
        // Molded, the longest visits take about twice as long.
        let settle = (2.5 * scale.longest / plain.tick.as_secs_f64()) as u16;
        let probe = probe(scale.opening_pause, plain.tick);
        let (leanest, richest) = Pace::OUTGOING.into_inner();
        Pace {
            tick: plain.tick,
            murmur: Murmur {
                // With a probe a false alarm is cheap, so a browser's first four cells need not crawl.
                trigger: if probe > 0 { *Pace::TRIGGERS.start() } else { plain.murmur.trigger },
                opening: ((OPENING_CELLS * scale.cells) as u16)
                    .clamp(*Pace::TRIGGERS.start(), *Pace::TRIGGERS.end()),
                grid: count(grid, plain.murmur.beat, Micros::from_secs(3)).max(1) as u8,
                ..plain.murmur
            },
            stream: Stream {
                probe,
                busy_percent: (100.0 * (1.0 - slack)).round() as u8,
                early_check: remembered(early_check, 2),
                late_check: remembered(LATE_CHECK, 2),
                leap: leap.round() as u8,
                stretch: remembered(stretch, 2),
                tail: remembered(TAIL, 0),
                settle: settle.clamp(least, plain.stream.settle),
            },
            surge: Surge {
                rates: rates.collect(),
                outgoing: ((256.0 * outgoing * scale.outgoing) as u8).clamp(leanest, richest),
                quiet_ticks: remembered(quiet, 2),
                quiet_cells: ((QUIET_CELLS * scale.cells) as u16).max(6),
                stretches: plain.surge.stretches.clone(),
            },
        }
    }
}

/// A probe looks for quiet in its last two fifths, which must outlast a page's own pauses, or it
/// would show them. Where pages pause too long for that, there is no probe.
fn probe(opening_pause: f64, tick: Micros) -> u8 {
    let ticks = (2.5 * opening_pause.max(0.5) / tick.as_secs_f64()).ceil();
    if ticks * tick.as_secs_f64() <= Pace::LONGEST_PROBE.as_secs_f64() { ticks as u8 } else { 0 }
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
            let scale = Scale {
                seconds: wild(),
                cells: wild(),
                outgoing: wild(),
                opening_pause: wild(),
                longest: wild(),
            };
            let shape = Shape::start(Level::Balanced)
                .moved(std::array::from_fn(|_| rng.random_range(-15.0..15.0)));
            let pace = shape.pace(&scale);
            assert_eq!(pace.check(), Ok(()), "{pace:?}");
        }
    }
}
