//! What each level aims for.

use mockingbird_client::Ending;
use mockingbird_client::replay::{Model, Tally};
use mockingbird_schema::Level;

use super::bench::Trial;

/// Exposure and cost: the share of visits whose site is named, extra cells, and extra time.
type Figures = [f64; 3];
/// The two ways of replaying that the fitting weighs: the usual one and the least flattering.
pub(super) const REPLAYS: [(Model, Ending); 2] =
    [(Model::Recorded, Ending::Signalled), (Model::Causal, Ending::Idle)];

/// What a level aims for under each of [`REPLAYS`]. Exposure is counted beyond what a blind guess
/// within the flock gets, so that a short list of sites does not put the aim out of reach.
fn aims(level: Level) -> [Figures; 2] {
    match level {
        Level::Light => [[0.22, 0.38, 0.22], [0.32, 1.15, 1.15]],
        Level::Balanced => [[0.095, 0.59, 0.22], [0.175, 1.195, 0.665]],
        Level::Strong => [[0.032, 1.0, 0.145], [0.07, 2.0, 0.8]],
    }
}

/// Each figure ÷ its aim, over all flocks.
pub(super) fn ratios(trials: &[[Trial; 2]], level: Level) -> [f64; 6] {
    let [recorded, causal] = [0, 1].map(|replay| {
        let trials = || trials.iter().map(|trial| trial[replay]);
        let sum = |count: fn(Trial) -> f64| trials().map(count).sum::<f64>();
        let (named, guessed, visits) =
            (sum(|trial| trial.named), sum(|trial| trial.guessed), sum(|trial| trial.visits));
        let cost = trials().map(|trial| trial.tally).sum::<Tally>().cost();
        let [exposure, extra_cells, extra_time] = aims(level)[replay];
        [
            named / (guessed + exposure * (visits - guessed)),
            f64::from(cost.extra_cells) / extra_cells,
            f64::from(cost.extra_time) / extra_time,
        ]
    });
    std::array::from_fn(|at| if at < 3 { recorded[at] } else { causal[at - 3] })
}
