//! A schedule: walks, chained for as long as a visit lasts, and paced.

use std::sync::Arc;

use mockingbird_schema::{Bursts, Direction, FlockId, Pace};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

use crate::{Bundle, PlanOptions};

/// The plan for one visit. It holds its first walk, and makes more as a molder uses them up.
///
/// Under the `flock` profile it knows the flock and not the site. It is not `Clone`, since two
/// visits under one schedule could be linked.
#[derive(Debug)]
pub struct Schedule {
    walks: Walks,
    rng: StdRng,
    bursts: Bursts,
    /// How many of `bursts` have been started.
    position: usize,
    /// Slots left in the burst under way.
    left: u32,
    /// How many incoming slots have followed the last outgoing one.
    run: u32,
}

#[derive(Clone, Debug)]
enum Walks {
    Live { bundle: Bundle, source: Source, options: PlanOptions },
    Rehearsed(Arc<Rehearsed>),
}

/// Where walks start. The numbers index the bundle's flocks and listings.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    Flock(usize),
    Site(usize),
    Trace(Bursts, usize),
}

/// Walks made ahead of time, under a pace that is on trial.
#[derive(Debug)]
pub(crate) struct Rehearsed {
    pub(crate) flock: FlockId,
    pub(crate) pace: Pace,
    pub(crate) walks: Arc<[Bursts]>,
}

impl Schedule {
    /// The bursts of the walk under way, before pacing: outgoing, incoming and so on.
    pub fn bursts(&self) -> &Bursts {
        &self.bursts
    }

    /// The flock and its pace, or `None` under the `paper` profile.
    pub fn flock(&self) -> Option<(FlockId, &Pace)> {
        match &self.walks {
            Walks::Rehearsed(rehearsed) => Some((rehearsed.flock, &rehearsed.pace)),
            Walks::Live { bundle, source: Source::Flock(index), .. } => {
                let flock = &bundle.manifest().flocks[*index];
                Some((flock.id, flock.pace.as_ref()?))
            }
            Walks::Live { .. } => None,
        }
    }

    pub(crate) fn new(
        bundle: Bundle,
        source: Source,
        options: PlanOptions,
        rng: &mut impl Rng,
    ) -> Self {
        Self::start(Walks::Live { bundle, source, options }, rng)
    }

    pub(crate) fn rehearsed(rehearsed: Arc<Rehearsed>, rng: &mut impl Rng) -> Self {
        Self::start(Walks::Rehearsed(rehearsed), rng)
    }

    /// Turns it into a schedule for traffic with no site named.
    pub(crate) fn leave_flock(&mut self) {
        if let Walks::Live { bundle, source: Source::Flock(index), .. } = &mut self.walks {
            *index = bundle.common_flock();
            self.chain();
        }
    }

    /// The next `count` paced slots, at most 64, as a mask with a bit set for each incoming one.
    /// Slots are added to the walk's so that each incoming run has a length in `runs`.
    pub(crate) fn next_slots(&mut self, count: u32, runs: [u8; 2]) -> u64 {
        let [shortest, longest] = runs.map(u32::from);
        let (mut incoming, mut filled) = (0, 0);
        while filled < count {
            while self.left == 0 {
                self.left = self.next_burst();
            }
            let outgoing_burst = Direction::of_burst(self.position - 1) == Direction::Outgoing;
            let wanted = if outgoing_burst {
                shortest.saturating_sub(self.run)
            } else {
                longest.saturating_sub(self.run).min(self.left)
            };
            if wanted == 0 {
                (filled, self.run) = (filled + 1, 0);
                self.left -= u32::from(outgoing_burst);
            } else {
                let taken = wanted.min(count - filled);
                incoming |= (u64::MAX >> (64 - taken)) << filled;
                (filled, self.run) = (filled + taken, self.run + taken);
                self.left -= if outgoing_burst { 0 } else { taken };
            }
        }
        incoming
    }

    /// The next outgoing burst and the incoming one after it, for the `paper` profile.
    pub(crate) fn next_turn(&mut self) -> (u32, u32) {
        let outgoing = self.next_burst();
        (outgoing, if self.walk_is_used_up() { 0 } else { self.next_burst() })
    }

    pub(crate) fn walk_is_used_up(&self) -> bool {
        self.position >= self.bursts.len()
    }

    fn start(walks: Walks, rng: &mut impl Rng) -> Self {
        let rng = StdRng::from_rng(rng);
        // As if after a long run, so that the first slot is outgoing, as a page's first cell is.
        let (bursts, run) = (Bursts::default(), u32::MAX);
        let mut schedule = Self { walks, rng, bursts, position: 0, left: 0, run };
        schedule.chain();
        schedule
    }

    fn next_burst(&mut self) -> u32 {
        if self.walk_is_used_up() {
            self.chain();
        }
        self.position += 1;
        self.bursts.get(self.position - 1).copied().unwrap_or(0)
    }

    fn chain(&mut self) {
        let rng = &mut self.rng;
        self.bursts = match &self.walks {
            Walks::Rehearsed(rehearsed) => pick(&rehearsed.walks, rng).clone(),
            Walks::Live { bundle, source, options } => {
                let class = match *source {
                    Source::Flock(index) => {
                        *pick(&bundle.manifest().flocks[index].members, rng) as usize
                    }
                    Source::Site(class) | Source::Trace(_, class) => class,
                };
                let start = match source {
                    Source::Trace(bursts, _) => bursts,
                    _ => pick(&bundle.references().listings[class].references, rng),
                };
                bundle.walk(start, class, *options, rng).bursts
            }
        };
        (self.position, self.left) = (0, 0);
    }
}

fn pick<'a, T>(choices: &'a [T], rng: &mut StdRng) -> &'a T {
    &choices[rng.random_range(0..choices.len())]
}
