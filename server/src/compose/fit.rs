//! Fits each level's pace to the operator's traces, by causal replay with nothing announced.
//!
//! A level is a budget of extra cells and extra time. An evolution strategy looks for the pace that
//! exposes the fewest visits within it.

mod bench;
mod exposure;
mod shape;

use mockingbird_molder::Unpaced;
use mockingbird_schema::{Bursts, Level, Offer, Trace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use self::bench::{Bench, Trial};
use self::shape::{KNOB_COUNT, Shape};
use super::Progress;

const ROUNDS: usize = 20;
/// Each round tries this many random moves of the shape, and their opposites.
const MOVES: usize = 6;
/// The longest move of a knob, in its own steps, in the first round and in the last.
const REACH: (f64, f64) = (1.6, 0.5);
/// How much the best trials of a round, in order, pull the shape toward them.
const PULL: [f64; 5] = [0.36, 0.26, 0.18, 0.12, 0.08];
/// The most that a page of five times the usual size may take, in usual durations.
const HEAVY_PAGE: f64 = 1.25;

/// A pace for each level, with what it costs and exposes. `sites` has each site's visits, oldest
/// first.
pub(super) fn fit(
    sites: &[Vec<&Trace>],
    walks: Vec<Bursts>,
    progress: Progress<'_>,
) -> Result<Vec<Offer>, Unpaced> {
    let bench = Bench::new(sites, walks);
    let offer = |(index, level): (usize, Level)| {
        let report = |round| {
            progress("fitting the paces", index * ROUNDS + round, Level::ALL.len() * ROUNDS)
        };
        let pace = search(&bench, level, ROUNDS, report)?.pace(&bench.scale);
        Ok(Offer { level, estimate: Some(bench.estimate(&pace)?), pace })
    };
    Level::ALL.into_iter().enumerate().map(offer).collect()
}

fn search(
    bench: &Bench<'_>,
    level: Level,
    rounds: usize,
    report: impl Fn(usize),
) -> Result<Shape, Unpaced> {
    let (mut shape, mut rng) = (Shape::start(level), SmallRng::seed_from_u64(0));
    for round in 0..rounds {
        let reach = REACH.0 * (REACH.1 / REACH.0).powf(round as f64 / rounds as f64);
        let mut draw = || std::array::from_fn(|_| rng.random_range(-reach..reach));
        let moves: Vec<[f64; KNOB_COUNT]> =
            (0..MOVES).map(|_| draw()).flat_map(|steps| [steps, steps.map(|step| -step)]).collect();
        let trial = |steps| {
            Ok((charge(bench.trial(&shape.moved(steps).pace(&bench.scale), round)?, level), steps))
        };
        let mut tried = moves.into_par_iter().map(trial).collect::<Result<Vec<_>, Unpaced>>()?;
        // A blend of the better trials, since the single best is partly the luckiest.
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
        let blend =
            |knob: usize| tried.iter().zip(PULL).map(|((_, steps), pull)| pull * steps[knob]).sum();
        shape = shape.moved(std::array::from_fn(blend));
        report(round + 1);
    }
    Ok(shape)
}

/// The extra cells and the extra time that a level may spend.
fn budget(level: Level) -> [f64; 2] {
    match level {
        Level::Light => [1.15, 0.90],
        Level::Balanced => [1.58, 0.61],
        Level::Strong => [2.30, 0.61],
        Level::Fast => [2.95, 0.28],
    }
}

/// What the search lowers. A percent of exposure is worth a little of either cost within the
/// budget, and much less past it.
fn charge(trial: Trial, level: Level) -> f64 {
    let spent = [trial.cost.extra_cells, trial.cost.extra_time].map(f64::from);
    let shares = [0, 1].map(|at| (spent[at].max(0.01) / budget(level)[at]).ln());
    let price = |share: f64, within: f64| within * share + 4.0 * share.max(0.0);
    trial.exposure.ln()
        + price(shares[0], 0.2)
        + price(shares[1], 0.4)
        + price((trial.heavy_page / HEAVY_PAGE).ln(), 0.0)
}
