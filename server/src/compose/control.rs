//! What an observer learns with no defense: the figure that each estimate stands beside.

use mockingbird_models::{Forest, detector_features, rank};
use mockingbird_schema::Trace;
use rayon::prelude::*;

const TREES: usize = 60;

/// The share of `unseen` visits whose site a forest names from their bursts, as they were recorded.
pub(super) fn named_undefended(training: &[(&Trace, usize)], unseen: &[(&Trace, usize)]) -> f32 {
    let [training, unseen] = [training, unseen].map(|visits| {
        let example = |&(trace, site): &(&Trace, usize)| (detector_features(&trace.bursts()), site);
        visits.par_iter().map(example).collect::<Vec<_>>()
    });
    let forest = Forest::train(&training, TREES, 1, 0);
    let named = unseen.iter().filter(|(row, site)| rank(&forest.probabilities(row), *site) == 0);
    named.count() as f32 / unseen.len().max(1) as f32
}
