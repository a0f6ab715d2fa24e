//! The audit's attackers. Each holds the bundle and trains on defended visits of its own.

mod lookup;
mod statistics;
pub(crate) mod windows;

use std::fmt;

use mockingbird_client::Bundle;
use mockingbird_models::{
    Detector, FEATURES, Features, Forest, Network, Precision, Training, features,
};
use mockingbird_replay::Observed;
use mockingbird_schema::{Bursts, Cell, DETECTOR_BURSTS, Site};
use rayon::prelude::*;
use serde::Serialize;

use crate::{AuditError, Defended};

const TREES: usize = 150;
/// Added to a probability before its logarithm, so that one visit cannot rule a site out.
const DOUBT: f32 = 1e-3;

/// A way to name the site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attacker {
    /// Finds the bundle's reference that fits beneath the bursts.
    Lookup,
    /// A random forest on counts, order and timing, after k-FP (Hayes and Danezis, 2016).
    Forest,
    /// A random forest on the counts in short windows of time, after CountMamba (2025).
    Windows,
    /// A neural network on the bursts: the detector, made twice as wide.
    BurstNetwork,
    /// A random forest on the decisions alone.
    Decisions,
}

impl fmt::Display for Attacker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lookup => "bundle lookup",
            Self::Forest => "timing forest",
            Self::Windows => "window counts",
            Self::BurstNetwork => "burst network",
            Self::Decisions => "decisions",
        })
    }
}

/// What the attackers take from one visit. None of it tells a dummy from a real cell.
#[derive(Clone, Debug)]
pub(crate) struct Observation {
    /// The site's index, or the number of sites for the open world.
    pub(crate) class: usize,
    first_bursts: Vec<u32>,
    features: Features,
    statistics: Vec<f32>,
    windows: Vec<f32>,
    decisions: [f32; Observed::WIDTH],
}

impl Observation {
    pub(crate) fn of(defended: &Defended, class: usize) -> Self {
        let cells: Vec<Cell> = defended.wire.iter().map(|&(cell, _)| cell).collect();
        let bursts: Bursts = cells.iter().map(|cell| cell.direction()).collect();
        Self {
            class,
            first_bursts: bursts.iter().take(DETECTOR_BURSTS).copied().collect(),
            features: features(&bursts.iter().map(|&size| size as f32).collect::<Vec<_>>()),
            statistics: statistics::of(&cells),
            windows: windows::of(&cells),
            decisions: defended.observed.row(),
        }
    }

    /// Without what only the lookup reads, since that does not train.
    pub(crate) fn for_training(self) -> Self {
        Self { first_bursts: Vec::new(), ..self }
    }
}

/// What an attacker is given.
pub(crate) struct Task<'a> {
    pub(crate) bundle: &'a Bundle,
    pub(crate) sites: &'a [&'a Site],
    pub(crate) training: &'a [&'a Observation],
    /// How many times each training visit was defended.
    pub(crate) repeats: usize,
    pub(crate) unseen: &'a [&'a Observation],
    pub(crate) seed: u64,
}

impl Attacker {
    /// Those that have something to go on, slowest first. Not every defense makes decisions.
    pub(crate) fn against(decides: bool) -> &'static [Self] {
        let all = &[Self::BurstNetwork, Self::Windows, Self::Forest, Self::Lookup, Self::Decisions];
        if decides { all } else { &all[..4] }
    }

    /// Trains, and gives for each unseen visit a logarithmic score for each site and, last, for
    /// the open world.
    pub(crate) fn scores(self, task: &Task<'_>) -> Result<Vec<Vec<f32>>, AuditError> {
        let classes = task.sites.len() + 1;
        let logarithms = |mut probabilities: Vec<f32>| {
            probabilities.resize(classes, 0.0);
            probabilities.iter().map(|probability| (probability + DOUBT).ln()).collect()
        };
        let unseen = task.unseen.par_iter();
        let forest = |row: fn(&Observation) -> &[f32], smallest_leaf| {
            let examples: Vec<_> =
                task.training.iter().map(|seen| (row(seen), seen.class)).collect();
            let forest = Forest::train(&examples, TREES, smallest_leaf, task.seed);
            Ok(unseen.clone().map(|visit| logarithms(forest.probabilities(row(visit)))).collect())
        };
        match self {
            Self::Lookup => {
                let listed = lookup::references_of(task.bundle.references(), task.sites);
                Ok(unseen.map(|visit| lookup::scores(&listed, &visit.first_bursts)).collect())
            }
            // A smaller leaf could hold the repeats of one visit and nothing else.
            Self::Forest => forest(|visit| &visit.statistics, task.repeats),
            Self::Windows => forest(|visit| &visit.windows, task.repeats),
            Self::Decisions => forest(|visit| &visit.decisions, 2 * task.repeats),
            Self::BurstNetwork => {
                let examples: Vec<_> =
                    task.training.iter().map(|seen| (seen.features, seen.class)).collect();
                let passes = Training::of_detector(classes, examples.len() / task.repeats).passes;
                let training = Training {
                    classes,
                    hidden: 256,
                    passes: fewer_for(classes, passes.div_ceil(task.repeats.isqrt())),
                    seed: task.seed,
                };
                let network = Detector::load(
                    &Network::train(&examples, training, |_| {}).to_onnx(Precision::Int8),
                )?;
                unseen
                    .map(|visit| Ok(logarithms(network.probabilities(&visit.features)?)))
                    .collect()
            }
        }
    }
}

/// Each example costs the network more for each site, and more sites bring more steps to a pass.
/// So past 200 sites the passes get fewer.
fn fewer_for(classes: usize, passes: usize) -> usize {
    (passes * (FEATURES + 200)).div_ceil(FEATURES + classes.max(200))
}
