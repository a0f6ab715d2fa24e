//! The bundle lookup. A walk only adds cells, so its reference still lies beneath the result.

use std::cmp::Ordering;

use mockingbird_schema::{Bursts, DETECTOR_BURSTS, References, Site};

/// The source's bursts are never larger than the wire's, and many are left as they were.
const IF_EQUAL: f32 = 1.0;
const IF_LARGER: f32 = -16.0;
/// A walk's targets can lie beneath the wire too, but it keeps the number of bursts of its source.
const IF_SAME_LENGTH: f32 = 12.0;

/// How well each site's best reference fits beneath `wire`, and last the score of no reference.
pub(super) fn scores(references: &References, sites: &[&Site], wire: &[u32]) -> Vec<f32> {
    let fit = |reference: &Bursts| -> f32 {
        let seen = wire.iter().chain(std::iter::repeat(&0));
        let bursts = reference.iter().zip(seen).take(DETECTOR_BURSTS);
        let score = |(size, seen): (&u32, &u32)| match size.cmp(seen) {
            Ordering::Less => 0.0,
            Ordering::Equal => IF_EQUAL,
            Ordering::Greater => IF_LARGER,
        };
        let same_length = (0..=1).contains(&wire.len().wrapping_sub(reference.len()));
        bursts.map(score).sum::<f32>() + if same_length { IF_SAME_LENGTH } else { 0.0 }
    };
    let best = |site: &&Site| {
        let listing = references.class_of(site).map(|class| &references.listings[class]);
        listing
            .iter()
            .flat_map(|listing| &listing.references)
            .map(fit)
            .fold(IF_LARGER * DETECTOR_BURSTS as f32, f32::max)
    };
    sites.iter().map(best).chain([0.0]).collect()
}
