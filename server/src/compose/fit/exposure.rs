//! How often an observer names the site from the decisions.

use std::collections::BTreeMap;

use mockingbird_models::{Forest, rank};
use mockingbird_replay::Observed;

/// The share of `unseen` visits that a forest names.
pub(super) fn named_by_forest(
    training: &[(Observed, usize)],
    unseen: &[(Observed, usize)],
    smallest_leaf: usize,
) -> f32 {
    let examples: Vec<_> = training.iter().map(|(seen, site)| (seen.row(), *site)).collect();
    let forest = Forest::train(&examples, 60, smallest_leaf, 0);
    let named =
        unseen.iter().filter(|(seen, site)| rank(&forest.probabilities(&seen.row()), *site) == 0);
    named.count() as f32 / unseen.len().max(1) as f32
}

/// The share of visits that are named by a vote of the others, each weighted by its likeness.
///
/// It follows what a forest achieves, needs no training, and changes smoothly with the pace, since
/// a near miss counts for part of a visit. `usual` is the usual visit's duration in seconds.
pub(super) fn named_by_neighbours(visits: &[(Observed, usize)], usual: f64) -> f64 {
    // Many visits look exactly alike, which is the point of the defense.
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for (seen, site) in visits {
        alike.entry(place(seen, usual as f32).map(f32::to_bits)).or_default().push(*site);
    }
    let alike: Vec<_> =
        alike.into_iter().map(|(place, sites)| (place.map(f32::from_bits), sites)).collect();
    let mut votes = vec![0.0_f32; visits.iter().map(|&(_, site)| site + 1).max().unwrap_or(0)];
    let mut named = 0.0;
    for (here, own) in &alike {
        votes.fill(0.0);
        for (there, sites) in alike.iter().filter(|(there, _)| there != here) {
            let distance: f32 = here.iter().zip(there).map(|(a, b)| (a - b) * (a - b)).sum();
            let weight = (1.0 + distance).powi(-3);
            sites.iter().for_each(|&site| votes[site] += weight);
        }
        let sharpened = |site: usize, twins: f64| (f64::from(votes[site]) + twins).powi(4);
        let mut twins = vec![0.0; votes.len()];
        own.iter().for_each(|&site| twins[site] += 1.0);
        let all: f64 = twins.iter().enumerate().map(|(site, &twins)| sharpened(site, twins)).sum();
        for &site in own {
            let without_it = sharpened(site, twins[site] - 0.65);
            let others = (all - sharpened(site, twins[site])).max(0.0);
            named += without_it / (without_it + others).max(f64::MIN_POSITIVE);
        }
    }
    // No attacker does worse than a blind guess.
    (named / visits.len() as f64).max(1.0 / votes.len() as f64)
}

/// Coordinates in which a step of one is about the difference between two visits to one site.
fn place(seen: &Observed, usual: f32) -> [f32; 7] {
    let relative = |seconds: f32| (seconds + 0.05 * usual).ln();
    [
        3.0 * relative(seen.run_up),
        4.0 * relative(seen.first_end),
        6.0 * relative(seen.volume),
        4.0 * relative(seen.last_end),
        4.0 * relative(seen.end),
        2.0 * seen.surges.min(3.0),
        seen.peak / 2.0,
    ]
}
