//! The cost and exposure that a bundle states.

use mockingbird_client::Ending;
use mockingbird_client::replay::{Model, Page, Replayed, Tally};
use mockingbird_models::{Forest, rank};
use mockingbird_schema::{Estimate, Outcome, Pace};
use mockingbird_traces::Visit;
use rayon::prelude::*;

use super::bench::{Bench, replay};
use crate::compose::{ComposeError, Progress};

/// Trains a forest on the decisions of the fitting visits, and scores it on those kept out.
pub(super) fn estimate(
    benches: &[Bench<'_>],
    paces: &[Pace],
    progress: Progress<'_>,
) -> Result<Estimate, ComposeError> {
    const REPEATS: u64 = 3;
    let mut done = 0;
    let mut outcome = |model, ending| -> Result<(Outcome, usize), ComposeError> {
        let (mut tally, mut named, mut scored) = (Tally::default(), 0, 0);
        for (bench, pace) in benches.iter().zip(paces) {
            let rehearsal = bench.rehearsal(pace.clone())?;
            let defend = |kept_out: bool| -> Vec<(Replayed, usize)> {
                let sites = bench.sites.par_iter().enumerate();
                let visits = sites.flat_map(|(site, parts)| {
                    (if kept_out { &parts.1 } else { &parts.0 })
                        .par_iter()
                        .map(move |visit| (visit, site))
                });
                let repeats = |(visit, site): (&&Visit, usize)| {
                    let (page, rehearsal) = (Page::new(&visit.trace), &rehearsal);
                    let seed = visit.trace.duration().0.wrapping_mul(REPEATS);
                    (0..REPEATS).map(move |repeat| {
                        (replay(&page, rehearsal, model, ending, seed ^ repeat), site)
                    })
                };
                visits.flat_map_iter(repeats).collect()
            };
            let examples: Vec<_> =
                defend(false).iter().map(|(replayed, site)| (replayed.observed(), *site)).collect();
            let forest = Forest::train(&examples, 60, 2 * REPEATS as usize, 0);
            for (replayed, site) in defend(true) {
                tally += replayed.tally;
                named += usize::from(rank(&forest.probabilities(&replayed.observed()), site) == 0);
                scored += 1;
            }
            done += 1;
            progress("estimating cost and exposure", done, 2 * benches.len());
        }
        Ok((Outcome { site_named: named as f32 / scored as f32, cost: tally.cost() }, scored))
    };
    let (recorded, scored) = outcome(Model::Recorded, Ending::Signalled)?;
    let (causal_idle, _) = outcome(Model::Causal, Ending::Idle)?;
    Ok(Estimate { visits: scored as u32 / REPEATS as u32, recorded, causal_idle })
}
