//! Fits each level's pace to the operator's traces, by causal replay with nothing announced.
//!
//! A level is a budget of extra cells and extra time. An evolution strategy looks for the pace that
//! exposes the fewest visits within it.

mod bench;
mod exposure;
mod shape;

use std::sync::atomic::{AtomicUsize, Ordering};

use mockingbird_molder::Unpaced;
use mockingbird_schema::{Bursts, Level, Offer, Trace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use self::bench::{Bench, Trial};
use self::shape::{KNOB_COUNT, Shape};
use super::{Progress, median};

/// The optimum is flat, so more rounds would gain less than two runs differ by.
const ROUNDS: usize = 14;
/// Each round tries this many random moves of the shape, and their opposites.
const MOVES: usize = 5;
/// The longest move of a knob, in its own steps, in the first round and in the last.
const REACH: (f64, f64) = (1.8, 0.4);
/// How much the best trials of a round, in order, pull the shape toward them.
const PULL: [f64; 5] = [0.36, 0.26, 0.18, 0.12, 0.08];
/// The prices of extra cells and extra time: at first, at least, and past a budget.
const FIRST_PRICES: [f64; 2] = [1.5, 0.8];
const LEAST_PRICES: [f64; 2] = [0.1, 0.1];
const OVERDRAFT: f64 = 10.0;
/// What it costs to move a knob one step from its start. Smaller gains are luck on these visits.
const STRAYING: f64 = 0.005;
/// How fast a price follows its cost.
const STIFFNESS: f64 = 6.0;
/// The most that a page of five times the usual size may take, in usual durations, and the
/// same at `light`, where the leaps that speed it up would cost a tenth of the budget.
const HEAVY_PAGE: [f64; 2] = [1.3, 2.8];

/// A pace for each level, with what it costs and exposes. `sites` has each site's visits, oldest
/// first.
pub(super) fn fit(
    sites: &[Vec<&Trace>],
    walks: Vec<Bursts>,
    progress: Progress<'_>,
) -> Result<Vec<Offer>, Unpaced> {
    let bench = Bench::new(sites, walks);
    let done = AtomicUsize::new(0);
    let report = || {
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        progress("fitting the paces", done, Level::ALL.len() * ROUNDS);
    };
    let offer = |level| {
        let pace = search(&bench, level, report)?.pace(&bench.scale);
        Ok(Offer { level, estimate: Some(bench.estimate(&pace)?), pace })
    };
    Level::ALL.into_par_iter().map(offer).collect()
}

fn search(bench: &Bench<'_>, level: Level, report: impl Fn()) -> Result<Shape, Unpaced> {
    let start = start(bench, level)?;
    let (mut shape, mut rng) = (start, SmallRng::seed_from_u64(0));
    let (mut prices, mut best) = (FIRST_PRICES, (f64::INFINITY, shape));
    for round in 0..ROUNDS {
        let reach = REACH.0 * (REACH.1 / REACH.0).powf(round as f64 / ROUNDS as f64);
        let mut draw = || std::array::from_fn(|_| rng.random_range(-reach..reach));
        let mut moves: Vec<[f64; KNOB_COUNT]> =
            (0..MOVES).map(|_| draw()).flat_map(|steps| [steps, steps.map(|step| -step)]).collect();
        moves.push([0.0; KNOB_COUNT]);
        let trial = |steps| {
            let moved = shape.moved(steps);
            let mut score = Score::of(bench.trial(&moved.pace(&bench.scale))?, level);
            score.exposure += STRAYING * moved.squared_distance(start);
            Ok((score, steps))
        };
        let mut tried = moves.into_par_iter().map(trial).collect::<Result<Vec<_>, Unpaced>>()?;
        // Only the shape itself can win: the best of many trials is partly the luckiest.
        let (unmoved, _) = &tried[2 * MOVES];
        if unmoved.within_budget() < best.0 {
            best = (unmoved.within_budget(), shape);
        }
        let overspent = unmoved.overspent;
        prices = [0, 1]
            .map(|at| (prices[at] + STIFFNESS * overspent[at]).clamp(LEAST_PRICES[at], OVERDRAFT));
        tried.sort_by(|a, b| a.0.at(prices).total_cmp(&b.0.at(prices)));
        let blend =
            |knob: usize| tried.iter().zip(PULL).map(|((_, steps), pull)| pull * steps[knob]).sum();
        shape = shape.moved(std::array::from_fn(blend));
        report();
    }
    Ok(best.1)
}

/// The level's usual shape, at a rate that overspends neither cost while the other has room.
/// Random moves would take many rounds to find that.
fn start(bench: &Bench<'_>, level: Level) -> Result<Shape, Unpaced> {
    (0..3).try_fold(Shape::start(level), |shape, _| {
        let [cells, time] = Score::of(bench.trial(&shape.pace(&bench.scale))?, level).overspent;
        // Extra cells go roughly with the rate, and extra time against it.
        Ok(shape.faster(median([-cells, time, 0.0]).exp()))
    })
}

/// The extra cells and the extra time that a level may spend.
fn budget(level: Level) -> [f64; 2] {
    match level {
        Level::Light => [1.19, 0.93],
        Level::Balanced => [1.62, 0.63],
        Level::Strong => [2.42, 0.59],
        Level::Fast => [3.1, 0.255],
    }
}

/// A trial in logarithms, so that a price says how many percent of exposure one percent of a cost
/// is worth.
struct Score {
    exposure: f64,
    /// Each cost ÷ its budget.
    overspent: [f64; 2],
}

impl Score {
    fn of(trial: Trial, level: Level) -> Self {
        let spent = [trial.cost.extra_cells, trial.cost.extra_time].map(f64::from);
        let heavy_page = HEAVY_PAGE[usize::from(level == Level::Light)];
        Self {
            exposure: trial.exposure.ln()
                + OVERDRAFT * (trial.heavy_page / heavy_page).ln().max(0.0),
            overspent: [0, 1].map(|at| (spent[at].max(0.01) / budget(level)[at]).ln()),
        }
    }

    /// What picks the result: a cost is cheap up to its budget, and dear past it.
    fn within_budget(&self) -> f64 {
        self.at([0, 1].map(|at| if self.overspent[at] > 0.0 { OVERDRAFT } else { LEAST_PRICES[at] }))
    }

    /// What steers the search. Random moves would stall at the budget's sharp edge, and prices that
    /// rise while a cost is overspent lead to the same point on a smooth slope.
    fn at(&self, prices: [f64; 2]) -> f64 {
        self.exposure + prices[0] * self.overspent[0] + prices[1] * self.overspent[1]
    }
}
