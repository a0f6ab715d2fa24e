//! WTF-PAD (Juarez, Imani, Perry, Diaz and Wright, ESORICS 2016): adaptive padding, which fills
//! unlikely silences with fake bursts.

use mockingbird_schema::{Cell, Direction, Micros, Trace};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{BOTH_WAYS, Rules, with_dummies};
use crate::Defended;

/// How often the client and the bridge let a silence be, in the authors' configuration.
const SPARED_SILENCES: [f64; 2] = [0.1, 0.05];
/// Silences as short as the recorded ones would more than double a slow page. With this much
/// patience, the cost on wang14 is near the 64% that is usually reported.
const PATIENCE: f64 = 3.0;

/// Each end has a machine that watches what it sends, and one that watches what it receives.
pub(crate) struct WtfPad([Machine; 4]);

struct Machine {
    sends: Direction,
    watches: Direction,
    /// H_B: how long a silence may last before a fake burst starts.
    silences: Histogram,
    /// H_G: the time between the cells of a fake burst.
    gaps: Histogram,
}

#[derive(Clone, Default)]
struct Histogram {
    tokens: Vec<Micros>,
    /// The share of the infinity bin.
    infinity: f64,
}

/// When a machine's next dummy is due, or `None` in the idle state.
type Timer = Option<Micros>;

impl WtfPad {
    /// Draws the histograms from `traces`, and shortens the silences by `intensity`.
    pub(crate) fn fit(traces: &[Trace], intensity: f64) -> Self {
        let bursts = BOTH_WAYS.map(|direction| BurstTimes::of(traces, direction));
        Self([(0, 0), (0, 1), (1, 1), (1, 0)].map(|(sender, watched)| {
            let shorten = |silence: Micros| {
                Micros::from_secs_f64(silence.as_secs_f64() * PATIENCE / intensity)
            };
            let silences = bursts[sender].silences_after(&bursts[watched]);
            Machine {
                sends: BOTH_WAYS[sender],
                watches: BOTH_WAYS[watched],
                silences: Histogram {
                    tokens: silences.map(shorten).collect(),
                    infinity: SPARED_SILENCES[sender],
                },
                gaps: bursts[sender].gaps.clone(),
            }
        }))
    }

    pub(crate) fn defend(&self, trace: &Trace, rules: Rules, rng: &mut StdRng) -> Defended {
        let (mut timers, mut dummies): ([Timer; 4], _) = ([None; 4], Vec::new());
        for (at, cell) in trace.iter().enumerate() {
            for (machine, timer) in self.0.iter().zip(&mut timers) {
                if machine.watches == cell.direction() {
                    *timer = machine.wait(cell.time(), rng);
                }
            }
            let next = trace.get(at + 1).map_or(Micros::NEVER, |next| next.time());
            let end = rules.quiet.map_or(trace.duration(), |quiet| cell.time() + quiet).min(next);
            while let Some((now, fired)) = first_due(&timers).filter(|&(due, _)| due < end) {
                let sender = &self.0[fired];
                dummies.push(Cell::new(now, sender.sends));
                // At infinity the fake burst is over, and the machine waits for the next.
                timers[fired] = sender.gaps.draw(now, rng).or_else(|| sender.wait(now, rng));
                // The other end answers a fake burst as it would a real one.
                for (machine, timer) in self.0.iter().zip(&mut timers) {
                    let receives = machine.watches == sender.sends && machine.sends != sender.sends;
                    if receives && timer.is_none() {
                        *timer = machine.wait(now, rng);
                    }
                }
            }
            if end < next {
                timers = [None; 4];
            }
        }
        with_dummies(trace, dummies)
    }
}

fn first_due(timers: &[Timer]) -> Option<(Micros, usize)> {
    timers.iter().enumerate().filter_map(|(machine, &due)| Some((due?, machine))).min()
}

impl Machine {
    /// Time must pass between fake bursts, or two machines could answer each other without end.
    fn wait(&self, now: Micros, rng: &mut StdRng) -> Timer {
        self.silences.draw(now, rng).map(|due| due.max(now + Micros::from_millis(1)))
    }
}

impl Histogram {
    fn draw(&self, now: Micros, rng: &mut StdRng) -> Timer {
        if rng.random_bool(self.infinity) { None } else { Some(now + *self.tokens.choose(rng)?) }
    }
}

/// One direction's bursts. For WTF-PAD, a burst is a run of cells at over the set's mean rate.
struct BurstTimes {
    /// For each trace, the times of each burst's first and last cell.
    spans: Vec<Vec<(Micros, Micros)>>,
    gaps: Histogram,
}

impl BurstTimes {
    fn of(traces: &[Trace], direction: Direction) -> Self {
        let times = |trace: &Trace| -> Vec<Micros> {
            let cells = trace.iter().filter(|cell| cell.direction() == direction);
            cells.map(|cell| cell.time()).collect()
        };
        let times: Vec<_> = traces.iter().map(times).collect();
        let cells = times.iter().map(Vec::len).sum::<usize>().max(1);
        let mean_gap = traces.iter().map(|trace| trace.duration().0).sum::<u64>() / cells as u64;
        let (mut spans, mut tokens) = (Vec::new(), Vec::new());
        for times in &times {
            let bursts = times.chunk_by(|&earlier, later| later.since(earlier).0 <= mean_gap);
            let pairs = bursts.clone().flat_map(|burst| burst.windows(2));
            tokens.extend(pairs.map(|pair| pair[1].since(pair[0])));
            spans.push(bursts.map(|burst| (burst[0], burst[burst.len() - 1])).collect());
        }
        // Fake bursts then have the mean length of real ones.
        let infinity = 1.0 - tokens.len() as f64 / cells as f64;
        Self { spans, gaps: Histogram { tokens, infinity } }
    }

    /// The time from the end of each of `watched`'s bursts to the start of the next of these.
    fn silences_after<'a>(&'a self, watched: &'a Self) -> impl Iterator<Item = Micros> + 'a {
        self.spans.iter().zip(&watched.spans).flat_map(|(own, watched)| {
            watched.iter().filter_map(|&(_, end)| {
                let (start, _) = own.get(own.partition_point(|&(start, _)| start <= end))?;
                Some(start.since(end))
            })
        })
    }
}
