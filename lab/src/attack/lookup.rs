//! The bundle lookup. A walk only adds cells, so its reference still lies beneath the result.

use mockingbird_schema::{Bursts, References, Site};

/// Larger bursts are counted as this size.
const LARGEST: usize = 1_024;
/// If a reference is the source, a burst on the wire equals its burst, is at least as large, or is
/// anything at all, with these probabilities.
const EQUAL: f32 = 0.3;
const AT_LEAST: f32 = 0.68;
const ANYTHING: f32 = 1.0 - EQUAL - AT_LEAST;

/// Scores each reference by how much likelier the wire is with it as the source than without.
pub(super) struct Lookup {
    /// For each site, its references.
    sites: Vec<Vec<Vec<Evidence>>>,
}

/// One burst of a reference, and the logarithm of the ratio for each way to fit it.
struct Evidence {
    size: u32,
    if_equal: f32,
    if_larger: f32,
}

impl Lookup {
    /// Learns from `seen` how common each size is on a defended link.
    pub(super) fn new<'a>(
        references: &References,
        sites: &[&Site],
        seen: impl Iterator<Item = &'a [u32]>,
    ) -> Self {
        let mut exactly = [[1.0_f64; LARGEST + 1]; 2];
        for (position, &size) in seen.flat_map(|bursts| bursts.iter().enumerate()) {
            exactly[position % 2][LARGEST.min(size as usize)] += 1.0;
        }
        let mut at_least = exactly;
        for counts in &mut at_least {
            (0..LARGEST).rev().for_each(|size| counts[size] += counts[size + 1]);
        }
        let evidence = |(position, &size): (usize, &u32)| {
            let (side, bin) = (position % 2, LARGEST.min(size as usize));
            let rarity = |count: f64| (at_least[side][0] / count) as f32;
            let larger = ANYTHING + AT_LEAST * rarity(at_least[side][bin]);
            Evidence {
                size,
                if_equal: (larger + EQUAL * rarity(exactly[side][bin])).ln(),
                if_larger: larger.ln(),
            }
        };
        let of_reference = |bursts: &Bursts| bursts.iter().enumerate().map(evidence).collect();
        let of_site = |site: &&Site| {
            let listing = references.class_of(site).map(|class| &references.listings[class]);
            listing.iter().flat_map(|listing| &listing.references).map(of_reference).collect()
        };
        Self { sites: sites.iter().map(of_site).collect() }
    }

    /// The best score of each site's references, and last that of no reference.
    pub(super) fn scores(&self, wire: &[u32]) -> Vec<f32> {
        let if_smaller = ANYTHING.ln();
        let score = |reference: &Vec<Evidence>| -> f32 {
            let fits =
                reference.iter().zip(wire).map(|(burst, &seen)| match seen.cmp(&burst.size) {
                    std::cmp::Ordering::Less => if_smaller,
                    std::cmp::Ordering::Equal => burst.if_equal,
                    std::cmp::Ordering::Greater => burst.if_larger,
                });
            let unsent =
                reference.len().min(mockingbird_schema::DETECTOR_BURSTS).saturating_sub(wire.len());
            fits.sum::<f32>() + unsent as f32 * if_smaller
        };
        let best = |references: &Vec<_>| references.iter().map(score).fold(-1e6, f32::max);
        self.sites.iter().map(best).chain([0.0]).collect()
    }
}
