//! Adaptive Tamaraw (Khajavi and Wang, NDSS 2026): Tamaraw at global rates, until a classifier has
//! told which anonymity set the page is in, and then at the rates of that set.

use mockingbird_models::{Features, Forest, detector_features, rank};
use mockingbird_molder::Choice;
use mockingbird_replay::Tally;
use mockingbird_schema::{Bursts, Cell, Micros, Trace};
use mockingbird_traces::Visit;

use super::link::Link;
use super::{Rules, Tamaraw};
use crate::Defended;

/// When the classifier is asked, in median durations of a visit.
const CHECKS: [f64; 4] = [0.25, 0.5, 1.0, 2.0];
const TREES: usize = 16;
/// A set's rate is this many half octaves from the global one.
const RUNGS: [i8; 7] = [0, -1, 1, -2, 2, -4, 4];
/// How many visits to each site a set's rates are chosen on.
const VISITS_FOR_RATES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AdaptiveTamaraw {
    pub(crate) global: Tamaraw,
    /// k: the fewest sites in a set.
    pub(crate) set_size: usize,
    /// α: a set is safe to switch to once the classifier finds this share of what it ever finds.
    pub(crate) confidence: f64,
    /// How much extra time counts against extra cells, when a set's rates are chosen.
    pub(crate) price: f64,
}

/// What the defense has learned from recordings.
pub(crate) struct Switcher {
    global: Tamaraw,
    rules: Rules,
    checks: [Micros; CHECKS.len()],
    classifiers: Vec<Forest>,
    sets: Vec<Set>,
}

#[derive(Clone, Copy)]
struct Set {
    safe_from: Micros,
    rungs: [i8; 2],
}

/// A recording under the global rates.
struct Example<'a> {
    trace: &'a Trace,
    frames: u64,
    at_checks: [Features; CHECKS.len()],
}

impl AdaptiveTamaraw {
    /// `sites` has at least one visit to each site.
    pub(crate) fn fit(self, sites: &[Vec<&Visit>], rules: Rules) -> Switcher {
        let mut durations: Vec<_> = sites.iter().flatten().map(|v| v.trace.duration()).collect();
        durations.sort_unstable();
        let usual = durations.get(durations.len() / 2).copied().unwrap_or_default();
        let checks = CHECKS.map(|share| Micros::from_secs_f64(share * usual.as_secs_f64()));
        let mut switcher =
            Switcher { global: self.global, rules, checks, classifiers: vec![], sets: vec![] };

        // Sites whose wires are of like length hide each other best.
        let mut sites: Vec<Vec<_>> = (sites.iter())
            .map(|visits| visits.iter().map(|visit| switcher.example(&visit.trace)).collect())
            .collect();
        sites.sort_by_cached_key(|site| {
            site.iter().map(|one| one.frames).sum::<u64>() / site.len() as u64
        });
        let count = (sites.len() / self.set_size).max(1);
        let members =
            |set: usize| &sites[set * sites.len() / count..(set + 1) * sites.len() / count];

        // Every third visit is held out, to learn how soon each set is told from the others.
        let part = |set: usize, held_out: bool| {
            let numbered = members(set).iter().flat_map(|site| site.iter().enumerate());
            numbered.filter(move |(at, _)| (at % 3 == 2) == held_out).map(|(_, one)| one)
        };
        let train = |check: usize| {
            let rows = |set| part(set, false).map(move |one| (&one.at_checks[check][..], set));
            Forest::train(&(0..count).flat_map(rows).collect::<Vec<_>>(), TREES, 2, 0)
        };
        switcher.classifiers = (0..CHECKS.len()).map(train).collect();
        let plan = |set: usize| {
            let found: [_; CHECKS.len()] = std::array::from_fn(|check| {
                let is_found = |one: &&Example<'_>| {
                    switcher.classify(check, &one.at_checks[check]) == Some(set)
                };
                part(set, true).filter(is_found).count() as f64
            });
            let enough = self.confidence * found.into_iter().fold(0.0, f64::max);
            let safe_from = checks[found.iter().position(|&found| found >= enough).unwrap_or(0)];
            self.cheapest(&switcher, safe_from, members(set))
        };
        switcher.sets = (0..count).map(plan).collect();
        switcher
    }

    fn cheapest(self, switcher: &Switcher, safe_from: Micros, sites: &[Vec<Example<'_>>]) -> Set {
        let price = |rungs: &[i8; 2]| {
            let set = Set { safe_from, rungs: *rungs };
            let examples = sites.iter().flat_map(|site| site.iter().take(VISITS_FOR_RATES));
            let tallies = examples.map(|one| switcher.replay(one.trace, |_, _| Some(set)).tally);
            let cost = tallies.sum::<Tally>().cost();
            f64::from(cost.extra_cells) + self.price * f64::from(cost.extra_time)
        };
        let best = |choices: [[i8; 2]; RUNGS.len()]| {
            let priced = choices.into_iter().map(|rungs| (price(&rungs), rungs));
            priced.min_by(|a, b| a.0.total_cmp(&b.0)).map_or([0; 2], |(_, rungs)| rungs)
        };
        let [_, down] = best(RUNGS.map(|down| [0, down]));
        Set { safe_from, rungs: best(RUNGS.map(|up| [up, down])) }
    }
}

impl Switcher {
    pub(crate) fn defend(&self, trace: &Trace) -> Defended {
        self.replay(trace, |check, cells| Some(self.sets[self.classify(check, &seen(cells))?]))
    }

    /// At each check, `guess` gets the cells that have been delivered since the link started.
    fn replay(&self, trace: &Trace, guess: impl Fn(usize, &[Cell]) -> Option<Set>) -> Defended {
        Link::run(trace, self.rules, |link, start| {
            let (first, mut check) = (link.delivered(), 0);
            self.global.run_from(link, start, |link, now| {
                let elapsed = *self.checks.get(check).filter(|&&due| start + due <= now)?;
                let set = guess(check, &trace[first..link.delivered()]);
                check += 1;
                let Set { rungs, .. } = set.filter(|set| set.safe_from == elapsed)?;
                check = CHECKS.len();
                if rungs != [0; 2] {
                    link.decide(now, Choice::Stream { rungs });
                }
                Some([0, 1].map(|side| {
                    let faster = (f64::from(rungs[side]) / 2.0).exp2();
                    Micros::from_secs_f64(self.global.gaps[side].as_secs_f64() / faster)
                }))
            })
        })
    }

    fn example<'a>(&self, trace: &'a Trace) -> Example<'a> {
        let Defended { wire, tally, .. } = self.global.defend(trace, self.rules);
        let at_checks = self.checks.map(|due| {
            let sent = wire.iter().take_while(|(cell, _)| cell.time() <= due);
            seen(&trace[..sent.filter(|(_, real)| *real).count()])
        });
        Example { trace, frames: tally.frames, at_checks }
    }

    fn classify(&self, check: usize, seen: &Features) -> Option<usize> {
        let votes = self.classifiers[check].probabilities(seen);
        (0..votes.len()).find(|&set| rank(&votes, set) == 0)
    }
}

fn seen(cells: &[Cell]) -> Features {
    detector_features(&cells.iter().map(|cell| cell.direction()).collect::<Bursts>())
}
