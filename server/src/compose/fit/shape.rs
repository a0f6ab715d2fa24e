//! The few numbers that the fitting turns, and the pace that they stand for.
//!
//! Each is relative to the flock's own traces, so one starting point serves any set.

use mockingbird_client::replay::ROUND_TRIP;
use mockingbird_schema::{Level, Micros, Pace, Trace};

use crate::compose::median;

/// How a flock's visits usually go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    cells_per_second: f64,
    seconds: f64,
    pub(super) cells: f64,
    /// The longest pause within a visit.
    pause: f64,
    /// The rate in each phase, of the visits that last into it, ÷ the overall rate.
    phases: [f64; PHASES.len()],
}

/// Where each phase of the contour starts, in usual durations.
const PHASES: [f64; 5] = [0.0, 0.25, 0.65, 1.6, 3.5];

impl Scale {
    pub(super) fn of(traces: &[&Trace]) -> Self {
        let seconds = || traces.iter().map(|trace| trace.duration().as_secs_f64());
        let cells = || traces.iter().map(|trace| trace.len() as f64);
        let longest_pause = |trace: &&Trace| {
            trace
                .windows(2)
                .map(|pair| pair[1].time().since(pair[0].time()))
                .max()
                .unwrap_or_default()
        };
        let (cells_per_second, usual) =
            (cells().sum::<f64>() / seconds().sum::<f64>(), median(seconds()));
        let phase = |index: usize| {
            let bound = |index| {
                PHASES
                    .get(index)
                    .map_or(Micros::NEVER, |start| Micros::from_secs_f64(start * usual))
            };
            let (from, to) = (bound(index), bound(index + 1));
            // Starting from one usual visit keeps a phase that few visits reach near the overall rate.
            let (mut cells, mut seconds) = (cells_per_second * usual, usual);
            for trace in traces {
                let before = |time| trace.partition_point(|cell| cell.time() < time);
                cells += (before(to) - before(from)) as f64;
                seconds += trace.duration().min(to).since(from).as_secs_f64();
            }
            cells / seconds / cells_per_second
        };
        Self {
            cells_per_second,
            seconds: usual,
            cells: median(cells()),
            pause: median(traces.iter().map(longest_pause)).as_secs_f64(),
            phases: std::array::from_fn(phase),
        }
    }
}

struct Knob {
    /// Where the search starts, for `light`, `balanced` and `strong`.
    start: [f64; 3],
    range: (f64, f64),
    /// The first steps of the search, as a logarithm.
    step: f64,
}

pub(super) const KNOB_COUNT: usize = 14;
const KNOBS: [Knob; KNOB_COUNT] = [
    // The rate ÷ the traces' rate.
    Knob { start: [0.95, 1.4, 1.6], range: (0.3, 8.0), step: 0.1 },
    // The first stop point ÷ the usual duration.
    Knob { start: [0.75, 0.95, 1.4], range: (0.1, 4.0), step: 0.22 },
    // Each later stretch ÷ the time so far.
    Knob { start: [0.12, 0.16, 0.6], range: (0.1, 1.0), step: 0.3 },
    // The longest run of incoming slots, and the shortest ÷ that.
    Knob { start: [9.0, 6.0, 8.0], range: (1.0, 30.0), step: 0.2 },
    Knob { start: [0.7, 0.7, 0.7], range: (0.03, 1.0), step: 0.3 },
    // When the rate may fall, ÷ the usual duration.
    Knob { start: [1.5, 2.7, 3.2], range: (0.1, 4.0), step: 0.3 },
    // The share of slots below which it falls.
    Knob { start: [0.25, 0.2, 0.15], range: (0.12, 0.42), step: 0.3 },
    // When the rate may rise, ÷ the usual duration. The limit keeps a large download quick.
    Knob { start: [2.0, 2.5, 2.5], range: (0.1, 3.0), step: 0.2 },
    // The waiting cells that raise it at any time, ÷ the usual cells.
    Knob { start: [2.5, 2.5, 4.0], range: (0.2, 8.0), step: 0.3 },
    // Each phase's rate ÷ what the traces suggest for it.
    phase_knob(0.5),
    phase_knob(1.1),
    phase_knob(1.35),
    phase_knob(1.4),
    phase_knob(0.7),
];

const fn phase_knob(start: f64) -> Knob {
    Knob { start: [start; 3], range: (0.2, 5.0), step: 0.15 }
}

/// The rates ÷ the usual one. Small steps near it serve ordinary visits; the ends serve a trickle
/// and a download.
const LADDER: [f64; 8] = [0.04, 0.18, 0.55, 1.0, 1.7, 4.0, 12.0, 40.0];
const USUAL: usize = 3;

/// A setting of every knob, as logarithms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape([f64; KNOB_COUNT]);

impl Shape {
    /// Where the search starts, for a flock whose pages are `size` times the usual of all flocks.
    ///
    /// Cost is summed over all flocks, so small pages can have a faster pace, a later first stop
    /// point and more outgoing slots for little.
    pub(super) fn start(level: Level, size: f64) -> Self {
        let mut shape = Self(KNOBS.map(|knob| knob.start[level as usize].ln()));
        let [rate, first, _, longest_run, ..] = &mut shape.0;
        *rate -= 0.25 * size.ln();
        *first -= 0.25 * size.ln();
        *longest_run += 0.18 * size.ln();
        shape.moved([0.0; KNOB_COUNT])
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
        let [
            rate,
            first,
            growth,
            longest_run,
            shortest_run,
            slow_after,
            quiet,
            fast_after,
            flood,
            phases @ ..,
        ] = self.0.map(f64::exp);
        // Queues carry part of each phase's traffic into the next, which evens them out.
        let phases: [f64; PHASES.len()] =
            std::array::from_fn(|at| phases[at] * scale.phases[at].powf(0.7));
        let peak = phases.into_iter().fold(0.0, f64::max);
        let usual_rate = ((rate * peak * scale.cells_per_second) as u32)
            .clamp(*Pace::RATES.start(), Pace::FASTEST_USUAL);
        let rung = |at: usize| (f64::from(usual_rate) * LADDER[at]) as u32;
        let mut rates: Vec<_> =
            (0..USUAL).map(rung).filter(|rate| Pace::RATES.contains(rate)).collect();
        let usual = rates.len() as u8;
        rates.extend((USUAL..LADDER.len()).map(|at| rung(at).min(*Pace::RATES.end())));
        rates.dedup_by(|higher, lower| *higher * 2 < *lower * 3);

        let durations = |count: f64| Micros::from_secs_f64(count * scale.seconds);
        let after = |count| durations(count).min(Micros::from_secs(300));
        let step = |(start, phase): (f64, f64)| {
            (durations(start), (100.0 * phase / peak).max(20.0).round() as u8)
        };
        let mut contour: Vec<_> = PHASES.into_iter().zip(phases).map(step).collect();
        contour.dedup_by_key(|&mut (from, _)| from);
        Pace {
            rates,
            usual,
            contour,
            stretches: stretches(durations(first), growth, durations(1.5)),
            shortest_incoming_run: (shortest_run * longest_run).max(1.0).round() as u8,
            longest_incoming_run: longest_run.round() as u8,
            lead: ROUND_TRIP + Micros::from_millis(20),
            grid: Micros::from_millis(500),
            idle: Micros::from_secs_f64(scale.pause).clamp(Micros::from_secs(1), *Pace::IDLE.end()),
            speed_up_after: after(fast_after),
            slow_down_after: after(slow_after),
            busy_percent: 85,
            quiet_percent: (100.0 * quiet).round() as u8,
            flood: ((flood * scale.cells) as u32).clamp(100, Pace::QUEUE_LIMIT / 8 * 7),
        }
    }
}

/// Geometric up to `longest`, and even from there, so that a link that stays up for an hour still
/// follows its traffic.
fn stretches(first: Micros, growth: f64, longest: Micros) -> Vec<Micros> {
    let (shortest, limit) = Pace::STRETCHES.into_inner();
    let longest = longest.clamp(Pace::ALWAYS_SPARSE, limit);
    let mut stretches = vec![first.clamp(shortest, limit)];
    let mut elapsed = stretches[0];
    loop {
        let length = Micros((elapsed.0 as f64 * growth).ceil() as u64).clamp(shortest, longest);
        stretches.push(length);
        elapsed += length;
        if length == longest {
            return stretches;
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
            let scale = Scale {
                cells_per_second: wild(),
                seconds: wild(),
                cells: wild(),
                pause: wild(),
                phases: [(); 5].map(|()| wild()),
            };
            let shape = Shape::start(Level::Balanced, wild())
                .moved(std::array::from_fn(|_| rng.random_range(-15.0..15.0)));
            let pace = shape.pace(&scale);
            assert_eq!(pace.check(), Ok(()), "{pace:?}");
        }
    }
}
