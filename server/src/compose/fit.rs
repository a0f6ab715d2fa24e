//! Fits each flock's pace to the operator's traces, by replay.
//!
//! A level is a set of aims for exposure and cost. The search lowers whichever figures are furthest
//! above their aims. Figures add up over flocks, so each flock's trials replay its own visits only.

mod aims;
mod bench;
mod estimate;
mod shape;

use mockingbird_client::Bundle;
use mockingbird_schema::{Estimate, Pace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use self::aims::ratios;
use self::bench::{Bench, split};
use self::estimate::estimate;
use self::shape::{KNOB_COUNT, Shape};
use super::select::SiteVisits;
use super::{ComposeError, Progress, median};

const ROUNDS: u64 = 32;
/// Each round tries this many random moves of each flock's shape, and their opposites.
const MOVES: usize = 5;
/// The longest move of a knob, in its own steps, in the first round and in the last.
const REACH: (f64, f64) = (2.2, 0.5);
/// How much the best trials of a round, in order, pull the shape toward them.
const PULL: [f64; 4] = [0.45, 0.3, 0.17, 0.08];

/// A site's size for forming flocks. Visits that are alike in size stop at alike points, so the
/// flock tells an observer little that the stop point would not.
pub(super) fn size_of(site: &SiteVisits<'_>) -> f64 {
    median(split(site).0.iter().map(|visit| (visit.trace.len() as f64).ln()))
}

/// A pace for each flock of `bundle`, and what they cost and expose.
pub(super) fn fit(
    bundle: &Bundle,
    sites: &[SiteVisits<'_>],
    progress: Progress<'_>,
) -> Result<(Vec<Pace>, Estimate), ComposeError> {
    let (flocks, level) = (&bundle.manifest().flocks, bundle.manifest().level);
    let benches = flocks
        .iter()
        .map(|flock| Bench::new(bundle, flock, sites))
        .collect::<Result<Vec<_>, _>>()?;
    let mut shapes: Vec<_> = benches.iter().map(|bench| Shape::start(level, bench.size)).collect();
    let mut current = (benches.iter().zip(&shapes))
        .map(|(bench, &shape)| bench.trial(shape, 0))
        .collect::<Result<Vec<_>, _>>()?;
    let (mut prices, mut rng) = (Prices([1.0; 6]), SmallRng::seed_from_u64(0));

    for round in 0..ROUNDS {
        let reach = REACH.0 * (REACH.1 / REACH.0).powf(round as f64 / ROUNDS as f64);
        for (flock, (bench, shape)) in benches.iter().zip(&mut shapes).enumerate() {
            let mut tried = Vec::new();
            for _ in 0..MOVES {
                let steps: [f64; KNOB_COUNT] =
                    std::array::from_fn(|_| rng.random_range(-reach..reach));
                for steps in [steps, steps.map(|step| -step)] {
                    current[flock] = bench.trial(shape.moved(steps), round)?;
                    tried.push((prices.charge(ratios(&current, level)), steps));
                }
            }
            // A blend of the better trials, since the single best is partly the luckiest.
            tried.sort_by(|a, b| a.0.total_cmp(&b.0));
            let blend = |knob: usize| {
                tried.iter().zip(PULL).map(|((_, steps), pull)| pull * steps[knob]).sum()
            };
            *shape = shape.moved(std::array::from_fn(blend));
            current[flock] = bench.trial(*shape, round)?;
        }
        prices.adjust(ratios(&current, level));
        progress("fitting the paces", round as usize + 1, ROUNDS as usize);
    }

    let paces: Vec<_> =
        benches.iter().zip(shapes).map(|(bench, shape)| shape.pace(&bench.scale)).collect();
    let estimate = estimate(&benches, &paces, progress)?;
    Ok((paces, estimate))
}

/// The weight of each figure. Charging for the worst figure alone makes a narrow ridge, on which
/// random moves stall. Prices that follow the worst figures reach the same point on a smooth slope.
struct Prices([f64; 6]);

impl Prices {
    fn charge(&self, ratios: [f64; 6]) -> f64 {
        ratios.iter().zip(self.0).map(|(ratio, price)| price * ratio.max(0.0).powi(4)).sum()
    }

    fn adjust(&mut self, ratios: [f64; 6]) {
        let worst = ratios.into_iter().fold(f64::MIN_POSITIVE, f64::max);
        let prices: [f64; 6] =
            std::array::from_fn(|at| self.0[at] * (ratios[at] / worst).max(0.75).powi(3));
        let highest = prices.into_iter().fold(0.0, f64::max);
        // The floor lets a figure that was well within its aim count again soon.
        self.0 = prices.map(|price| (price / highest).max(0.02));
    }
}
