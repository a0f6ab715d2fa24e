//! Palette (Shen et al., IEEE S&P 2024): like sites share a matrix of cells
//! by direction and time slot, and each visit sends a random sample of its slots.

use std::collections::BTreeMap;

use mockingbird_molder::{Choice, Moment};
use mockingbird_schema::{Micros, Site, Trace};
use mockingbird_traces::Visit;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::link::Link;
use super::{BOTH_WAYS, Rules};
use crate::Defended;

const SLOTS: usize = 1_000;
/// The most cells that a slot sends early, outgoing and incoming, unless the matrix has more.
const EARLY: [usize; 2] = [10, 30];
/// The refinement charges nothing for this many dummies in a slot.
const FREE_DUMMIES: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Palette {
    /// k: the fewest sites in a set.
    pub(crate) set_size: usize,
    pub(crate) slot: Micros,
    /// α: the sampled slots hold this share of the set's traffic.
    pub(crate) sampling: f64,
    /// U: a queue is sent early once it would fill a number of slots, drawn from below this.
    pub(crate) patience: usize,
    /// B: a direction with an empty queue stops padding at a multiple of this many slots.
    pub(crate) tail: usize,
    /// Multiplies the refined matrix.
    pub(crate) scale: f64,
}

/// Where a visit starts in a trace, as the index of its first cell, and its site.
pub(crate) type Start<'a> = (usize, Option<&'a Site>);

/// What the defense has learned from recordings.
pub(crate) struct Matrices {
    palette: Palette,
    sets: Vec<[Lane; 2]>,
    set_of: BTreeMap<Site, usize>,
}

/// One direction of a set's matrix.
struct Lane {
    cells: Vec<usize>,
    /// How many of the set's visits have a cell in each slot.
    busy: Vec<usize>,
}

/// One direction of a visit.
struct Draw<'a> {
    cells: &'a [usize],
    sampled: Vec<bool>,
    patience: usize,
    has_begun: bool,
    is_padding: bool,
}

/// Outgoing cells in each slot, and then incoming ones.
type Counts = Vec<u32>;

impl Palette {
    /// `sites` has at least one visit to each site.
    pub(crate) fn fit(self, sites: &[Vec<&Visit>]) -> Matrices {
        let counts: Vec<Vec<Counts>> = (sites.iter())
            .map(|visits| visits.iter().map(|visit| self.count(&visit.trace)).collect())
            .collect();
        let groups = cluster(&counts.iter().map(envelope).collect::<Vec<_>>(), self.set_size);
        let lanes = |group: &Vec<usize>| {
            let visits: Vec<_> = group.iter().flat_map(|&site| &counts[site]).collect();
            [0, SLOTS].map(|from| self.refine(&visits, from))
        };
        let names = groups.iter().enumerate().flat_map(|(set, group)| {
            group.iter().filter_map(move |&site| Some((sites[site][0].site.clone()?, set)))
        });
        Matrices {
            palette: self,
            sets: groups.iter().map(lanes).collect(),
            set_of: names.collect(),
        }
    }

    fn count(self, trace: &Trace) -> Counts {
        let mut counts = vec![0; 2 * SLOTS];
        for cell in trace.iter() {
            let slot = (cell.time().0 / self.slot.0) as usize;
            if slot < SLOTS {
                counts[cell.direction() as usize * SLOTS + slot] += 1;
            }
        }
        counts
    }

    /// The authors descend on a loss in which a held cell costs half a dummy. Slots do not depend on
    /// each other, so this takes each one's minimum directly.
    fn refine(self, visits: &[&Counts], from: usize) -> Lane {
        let slot = |at: usize| {
            let mut seen: Vec<_> = visits.iter().map(|one| one[at]).filter(|&n| n > 0).collect();
            seen.sort_unstable();
            let gains_by_more = |cells: u32| {
                let held = seen.len() - seen.partition_point(|&n| n <= cells);
                held > 2 * seen.partition_point(|&n| n + FREE_DUMMIES <= cells)
            };
            let best = (1..).take_while(|&cells| gains_by_more(cells)).count() + 1;
            let scale = if seen.is_empty() { 1.0 } else { self.scale };
            ((scale * best as f64).ceil() as usize, seen.len())
        };
        let (cells, busy) = (from..from + SLOTS).map(slot).unzip();
        Lane { cells, busy }
    }
}

/// Sets of `size` sites: each starts from the site farthest from the last set, and takes in the
/// nearest. Those left over join their nearest set.
fn cluster(sites: &[Counts], size: usize) -> Vec<Vec<usize>> {
    let mut left: Vec<_> = (0..sites.len()).collect();
    let mut sets: Vec<(Vec<usize>, Counts)> = Vec::new();
    while left.len() >= size || sets.is_empty() {
        let mut set = (Vec::new(), vec![0; 2 * SLOTS]);
        let from_earlier =
            |&site: &usize| sets.last().map_or(0, |(_, last)| distance(&sites[site], last));
        let mut next = left.iter().copied().max_by_key(from_earlier);
        while let Some(site) = next.filter(|_| set.0.len() < size) {
            left.retain(|&other| other != site);
            set.0.push(site);
            set.1 = envelope([&set.1, &sites[site]]);
            next = left.iter().copied().min_by_key(|&other| distance(&sites[other], &set.1));
        }
        sets.push(set);
    }
    for site in left {
        let nearest = sets.iter_mut().min_by_key(|(_, set)| distance(&sites[site], set));
        nearest.into_iter().for_each(|(members, _)| members.push(site));
    }
    sets.into_iter().map(|(members, _)| members).collect()
}

/// The super-matrix: the most cells that any of `all` has in each slot.
fn envelope<'a>(all: impl IntoIterator<Item = &'a Counts>) -> Counts {
    let mut most = vec![0; 2 * SLOTS];
    for counts in all {
        most.iter_mut().zip(counts).for_each(|(most, &cells)| *most = cells.max(*most));
    }
    most
}

fn distance(a: &Counts, b: &Counts) -> u64 {
    a.iter().zip(b).map(|(&a, &b)| u64::from(a.abs_diff(b)).pow(2)).sum()
}

impl Matrices {
    /// Palette cannot do without being told of each visit's start and site. It needs no end.
    pub(crate) fn defend(
        &self,
        trace: &Trace,
        starts: &[Start<'_>],
        rules: Rules,
        rng: &mut StdRng,
    ) -> Defended {
        let Palette { slot, tail, .. } = self.palette;
        let (mut origin, mut later) = (Micros::ZERO, starts.iter().skip(1).peekable());
        let mut draws = self.draw(starts.first().and_then(|start| start.1), rng);
        Link::run(trace, rules, |link, start| {
            link.decide(start, if link.delivered() == 0 { Choice::Surge } else { Choice::Wake });
            let mut now = start;
            loop {
                now = Moment::at(now).next_on_grid(Moment::at(origin), slot).since_origin();
                let waiting = BOTH_WAYS.map(|direction| link.waiting(direction, now));
                let arrived = link.delivered() + waiting[0] + waiting[1];
                if let Some(&(_, site)) = later.next_if(|start| start.0 < arrived) {
                    (origin, draws) = (now.since(slot), self.draw(site, rng));
                    link.decide(now, Choice::Surge);
                }
                let at = (now.since(origin).0 / slot.0) as usize - 1;
                for (side, draw) in draws.iter_mut().enumerate() {
                    let frames = draw.frames(at, waiting[side], tail, EARLY[side]);
                    (0..frames).for_each(|_| link.send(BOTH_WAYS[side], now));
                }
                if draws.iter().all(|draw| !draw.is_padding) {
                    return now;
                }
            }
        })
    }

    /// A site in no set takes a random one.
    fn draw(&self, site: Option<&Site>, rng: &mut StdRng) -> [Draw<'_>; 2] {
        let own = site.and_then(|site| self.set_of.get(site)).copied();
        self.sets[own.unwrap_or_else(|| rng.random_range(0..self.sets.len()))].each_ref().map(
            |Lane { cells, busy }| {
                let mut order: Vec<_> = (0..SLOTS).collect();
                order.shuffle(rng);
                let mut wanted = self.palette.sampling * busy.iter().sum::<usize>() as f64;
                let mut sampled = vec![false; SLOTS];
                for slot in order {
                    sampled[slot] = wanted > 0.0;
                    wanted -= busy[slot] as f64;
                }
                let patience = rng.random_range(0..self.palette.patience);
                Draw { cells, sampled, patience, has_begun: false, is_padding: false }
            },
        )
    }
}

impl Draw<'_> {
    /// How many frames the slot `at` sends.
    fn frames(&mut self, at: usize, waiting: usize, tail: usize, early: usize) -> usize {
        let ahead = self.cells.get(at..).unwrap_or_default();
        let full = ahead.first().copied().unwrap_or(0);
        let sampled = if self.sampled.get(at) == Some(&true) { full } else { 0 };
        if waiting == 0 {
            let frames = if self.is_padding { sampled } else { 0 };
            self.is_padding &= at == 0 || !at.is_multiple_of(tail);
            return frames;
        }
        self.is_padding = true;
        if !std::mem::replace(&mut self.has_begun, true) {
            waiting.max(sampled)
        } else if waiting >= ahead.iter().take(self.patience).sum::<usize>() {
            waiting.min(early).max(full)
        } else {
            sampled
        }
    }
}
