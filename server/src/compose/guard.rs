//! Stops what a half-copied or wrong folder would do to every client, until a person confirms it.

use mockingbird_schema::{Manifest, References};
use serde::{Deserialize, Serialize};

use super::median;

/// An observer who knows the list names a site of a shorter one too often by chance alone.
pub(super) const FEWEST_SITES: usize = 25;
/// Two fits to like visits differ, but by far less than this factor.
const LARGEST_FACTOR: f64 = 3.0;

/// A change that only `force` makes.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Drastic {
    #[error("a first list of {0} sites hides little, and real use needs {FEWEST_SITES} or more")]
    ShortList(usize),
    #[error("the list would fall from {before} sites to {after}")]
    Sites { before: usize, after: usize },
    #[error("the traces have no timing, so the bundle would have no pace for clients to mold with")]
    Untimed,
    #[error("the usual visit has {after} cells where it had {before}, which changes the pace")]
    Cells { before: u64, after: u64 },
    #[error("the pace would go from {before:.0} to {after:.0} cells a second")]
    Pace { before: f64, after: f64 },
    #[error("exposure would rise, from {:.0}% of sites named to {:.0}%", 100.0 * before, 100.0 * after)]
    Exposure { before: f64, after: f64 },
}

/// What the next bundle is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Measures {
    /// The most since a change was last confirmed, so that small losses add up.
    sites: usize,
    /// In the median reference.
    cells: u64,
    is_timed: bool,
    /// Absent before the fitting, and for a pace that stands in for one of format 1.
    fit: Option<Fit>,
}

/// Means over all levels, which vary less than any one level's figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Fit {
    rate: f64,
    site_named: f64,
    /// How many visits that share is of.
    visits: u32,
}

impl Measures {
    pub(super) fn of(manifest: &Manifest, references: &References, is_timed: bool) -> Self {
        let listed = references.listings.iter().flat_map(|listing| &listing.references);
        let cells = median(listed.map(|reference| reference.cells()));
        Self { sites: references.listings.len(), cells, is_timed, fit: Fit::of(manifest) }
    }

    /// What the next bundle is compared with, if this one may follow `before`.
    pub(super) fn after(self, before: Self) -> Result<Self, Drastic> {
        self.ensure_near(before)?;
        Ok(Self { sites: self.sites.max(before.sites), ..self })
    }

    fn ensure_near(self, before: Self) -> Result<(), Drastic> {
        let is_far = |a: f64, b: f64| a.max(b) > LARGEST_FACTOR * a.min(b);
        if 4 * self.sites < 3 * before.sites {
            return Err(Drastic::Sites { before: before.sites, after: self.sites });
        }
        if before.is_timed && !self.is_timed {
            return Err(Drastic::Untimed);
        }
        if is_far(before.cells as f64, self.cells as f64) {
            return Err(Drastic::Cells { before: before.cells, after: self.cells });
        }
        let Some((before, after)) = before.fit.zip(self.fit) else { return Ok(()) };
        if is_far(before.rate, after.rate) {
            return Err(Drastic::Pace { before: before.rate, after: after.rate });
        }
        // Twice the standard error of a share, at its largest.
        let noise = f64::from(before.visits.min(after.visits).max(1)).sqrt().recip();
        if after.site_named > 2.0 * before.site_named + noise {
            return Err(Drastic::Exposure { before: before.site_named, after: after.site_named });
        }
        Ok(())
    }
}

impl Fit {
    fn of(manifest: &Manifest) -> Option<Self> {
        let estimates = manifest.paces.iter().map(|offer| offer.estimate);
        let estimates = estimates.collect::<Option<Vec<_>>>()?;
        let levels = estimates.len() as f64;
        let rates =
            manifest.paces.iter().map(|offer| f64::from(offer.pace.surge.usual_rate()).ln());
        let shares = estimates.iter().map(|estimate| f64::from(estimate.site_named));
        Some(Self {
            visits: estimates.first()?.visits,
            rate: (rates.sum::<f64>() / levels).exp(),
            site_named: shares.sum::<f64>() / levels,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIT: Fit = Fit { rate: 200.0, site_named: 0.15, visits: 100 };
    const USUAL: Measures = Measures { sites: 40, cells: 1000, is_timed: true, fit: Some(FIT) };

    fn fitted(rate: f64, site_named: f64, visits: u32) -> Measures {
        Measures { fit: Some(Fit { rate, site_named, visits }), ..USUAL }
    }

    #[test]
    fn only_a_drastic_change_of_the_fit_is_refused() {
        for near in [fitted(80.0, 0.15, 100), fitted(500.0, 0.35, 100), fitted(200.0, 0.6, 6)] {
            assert_eq!(near.ensure_near(USUAL), Ok(()));
        }
        for rate in [50.0, 800.0] {
            let refusal = Drastic::Pace { before: 200.0, after: rate };
            assert_eq!(fitted(rate, 0.15, 100).ensure_near(USUAL), Err(refusal));
        }
        let refusal = fitted(200.0, 0.45, 100).ensure_near(USUAL).unwrap_err();
        assert_eq!(refusal.to_string(), "exposure would rise, from 15% of sites named to 45%");
        assert_eq!(fitted(20.0, 0.9, 100).ensure_near(Measures { fit: None, ..USUAL }), Ok(()));
    }

    #[test]
    fn small_losses_of_sites_add_up() {
        let with = |sites| Measures { sites, ..USUAL };
        let refusal = Drastic::Sites { before: 40, after: 28 };
        assert_eq!(with(28).after(with(32).after(USUAL).unwrap()), Err(refusal));
    }
}
