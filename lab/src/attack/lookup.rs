//! The bundle lookup. A walk only adds cells, so its reference still lies beneath the result.

use mockingbird_schema::{Bursts, DETECTOR_BURSTS, References, Site};

/// The source's bursts are never larger than the wire's, and many are left as they were.
const IF_EQUAL: i32 = 1;
const IF_LARGER: i32 = -16;
/// A walk's targets can lie beneath the wire too, but it keeps the number of bursts of its source.
const IF_SAME_LENGTH: i32 = 12;

/// The references of each of `sites`. An unlisted one has none.
pub(super) fn references_of<'a>(all: &'a References, sites: &[&Site]) -> Vec<&'a [Bursts]> {
    let of = |site| all.class_of(site).map_or(&[][..], |class| &all.listings[class].references);
    sites.iter().copied().map(of).collect()
}

/// How well each site's best reference fits beneath `wire`, and last the score of no reference.
pub(super) fn scores(sites: &[&[Bursts]], wire: &[u32]) -> Vec<f32> {
    let seen: [u32; DETECTOR_BURSTS] = std::array::from_fn(|at| wire.get(at).copied().unwrap_or(0));
    // Every visit meets every reference, so this has no branch and the compiler may vectorize it.
    let fit = |reference: &Bursts| -> i32 {
        let score = |(size, seen): (&u32, &u32)| {
            IF_EQUAL * i32::from(size == seen) + IF_LARGER * i32::from(size > seen)
        };
        let same_length = (0..=1).contains(&wire.len().wrapping_sub(reference.len()));
        reference.iter().zip(&seen).map(score).sum::<i32>()
            + IF_SAME_LENGTH * i32::from(same_length)
    };
    let best = |references: &&[Bursts]| {
        references.iter().map(fit).fold(IF_LARGER * DETECTOR_BURSTS as i32, i32::max) as f32
    };
    sites.iter().map(best).chain([0.0]).collect()
}
