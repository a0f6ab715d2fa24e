//! Tunes a rival as a directory fits our own paces: to expose the fewest of its own visits, within
//! the extra cells and the extra time that one of our levels has on them.

use mockingbird_client::{Bundle, Level, PlanError, PlanOptions};
use mockingbird_models::Forest;
use mockingbird_replay::{Hints, Model, Tally};
use mockingbird_schema::Cost;
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::contender::Contender;
use super::keys::Knob;
use super::{Spec, TrialError};
use crate::attack::windows;
use crate::split::Split;
use crate::{Defended, Defender, Defense, Shaping};

const VISITS_A_SITE: usize = 10;
const TRIALS_A_ROUND: usize = 10;
const ROUNDS_A_KNOB: usize = 4;
/// The longest random move of a knob's logarithm, in the first round and in the last.
const REACH: (f64, f64) = (1.4, 0.06);
/// Each percent over a budget counts as this many percent of exposure.
const OVERDRAFT: f64 = 6.0;
/// The same for each percent of the cells that is left unspent. More dummies never expose more, and
/// the judge is too noisy to see that every time.
const UNSPENT: f64 = 0.2;
/// A setting that is further over is not worth an attack.
const HOPELESS: f64 = 4.0;
const TREES: usize = 12;

/// The spec with a value for each knob, by differential evolution. A knob is a logarithm, and is 0
/// at its published value.
pub(super) fn tune(
    bundle: &Bundle,
    spec: &Spec,
    level: Level,
    split: &Split<'_>,
    seed: u64,
) -> Result<Spec, TrialError> {
    if spec.knobs.is_empty() {
        return Err(TrialError::NothingToTune);
    }
    let mut sites = split.own_half(1);
    sites.retain(|visits| visits.len() >= 2);
    sites
        .iter_mut()
        .for_each(|visits| drop(visits.drain(..visits.len().saturating_sub(VISITS_A_SITE))));
    if sites.len() < 2 {
        return Err(TrialError::TooFewToTune);
    }
    let bench = Bench { bundle, split, sites, seed };
    let budget = bench.cost_of(level, spec)?;

    let (mut rng, knobs) = (StdRng::seed_from_u64(seed), &spec.knobs);
    let mut tried = vec![(bench.score(spec, budget)?, vec![0.0; knobs.len()], spec.clone())];
    let rounds = ROUNDS_A_KNOB * knobs.len();
    for round in 0..rounds {
        let reach = REACH.0 * (REACH.1 / REACH.0).powf(round as f64 / rounds as f64);
        let mut next = || {
            // Good settings lie along the ridge where both budgets are spent, and so do the
            // differences between them.
            let [base, from, to] =
                [3, 12, 6].map(|best| rng.random_range(0..tried.len().min(best)));
            let moved = |(at, knob): (usize, &Knob)| {
                let along = tried[base].1[at] + 0.6 * (tried[to].1[at] - tried[from].1[at]);
                let [least, most] = [knob.range.start(), knob.range.end()];
                // A value just below its bound, such as a decay, needs finer moves.
                let reach = reach * (most / knob.default).ln().clamp(0.1, 1.0);
                let jitter = rng.random_range(-reach..reach) * rng.random::<f64>().sqrt();
                (along + jitter).clamp((least / knob.default).ln(), (most / knob.default).ln())
            };
            knobs.iter().enumerate().map(moved).collect::<Vec<_>>()
        };
        let places: Vec<_> = (0..TRIALS_A_ROUND).map(|_| next()).collect();
        // One knob's range may depend on another's value, so some places are no setting.
        let settings = places.into_par_iter().filter_map(|place| Some((at(spec, &place)?, place)));
        let scored = settings.map(|(spec, place)| Ok((bench.score(&spec, budget)?, place, spec)));
        tried.extend(scored.collect::<Result<Vec<_>, PlanError>>()?);
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    Ok(tried.swap_remove(0).2)
}

fn at(spec: &Spec, place: &[f64]) -> Option<Spec> {
    let mut text = spec.to_string();
    for (knob, steps) in spec.knobs.iter().zip(place) {
        let value = knob.default * steps.exp();
        let digits = if knob.is_whole { 0 } else { (2.0 - value.log10().floor()) as usize };
        let joint = if text.contains(':') { ',' } else { ':' };
        text += &format!("{joint}{}={value:.digits$}", knob.key);
    }
    text.parse().ok()
}

struct Bench<'a> {
    bundle: &'a Bundle,
    split: &'a Split<'a>,
    sites: Vec<Vec<&'a Visit>>,
    seed: u64,
}

impl Bench<'_> {
    fn cost_of(&self, level: Level, spec: &Spec) -> Result<Cost, PlanError> {
        let defense = match spec.in_sessions {
            true => Defense::Browsing(Shaping::Walk),
            false => Defense::Molded(Shaping::Walk, Model::Causal, Hints::None),
        };
        let options = PlanOptions::default().with_level(Some(level));
        let (ours, mut rng) =
            (Defender::new(self.bundle, defense, options), StdRng::seed_from_u64(self.seed));
        let mut tally = Tally::default();
        for visits in &self.sites {
            ours.defend(visits, &mut rng)?.iter().for_each(|one| tally += one.tally);
        }
        Ok(tally.cost())
    }

    /// The logarithm of the exposure, and the overdraft.
    fn score(&self, spec: &Spec, budget: Cost) -> Result<f64, PlanError> {
        let contender = Contender::new(self.bundle, spec, self.split, self.seed);
        let (mut rng, mut tally) = (StdRng::seed_from_u64(self.seed), Tally::default());
        let mut halves: [Vec<_>; 2] = Default::default();
        for (site, visits) in self.sites.iter().enumerate() {
            for (at, defended) in contender.defend(visits, &mut rng)?.iter().enumerate() {
                tally += defended.tally;
                halves[at % 2].push((row(defended), site));
            }
        }
        let over = |spent: f32, budget: f32| f64::from(spent / budget.max(0.01)).max(1.0).ln();
        let cost = tally.cost();
        let overdraft = OVERDRAFT
            * (over(cost.extra_cells, budget.extra_cells)
                + over(cost.extra_time, budget.extra_time));
        let unspent = UNSPENT * over(budget.extra_cells, cost.extra_cells);
        Ok(overdraft + unspent + if overdraft < HOPELESS { exposure(&halves).ln() } else { 0.0 })
    }
}

fn row(defended: &Defended) -> Vec<f32> {
    let cells: Vec<_> = defended.wire.iter().map(|&(cell, _)| cell).collect();
    let mut row = windows::of(&cells);
    row.extend(defended.observed.row());
    row
}

/// The true site's share of the squared votes, of a small forest that learns from the other half.
/// It changes more smoothly than the share of visits named.
fn exposure(halves: &[Vec<(Vec<f32>, usize)>; 2]) -> f64 {
    let mut total = 0.0;
    for (training, scored) in [(&halves[0], &halves[1]), (&halves[1], &halves[0])] {
        let forest = Forest::train(training, TREES, 2, 0);
        for (row, site) in scored {
            let votes = forest.probabilities(row);
            total += votes[*site].powi(2) / votes.iter().map(|vote| vote * vote).sum::<f32>();
        }
    }
    f64::from(total) / (halves[0].len() + halves[1].len()) as f64
}
