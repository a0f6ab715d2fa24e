//! The bundle's reference bursts.

use serde::{Deserialize, Serialize};

use crate::{Bursts, Site};

/// The detector reads, and the walk changes, this many bursts of a trace (the paper's section 5.1).
pub const DETECTOR_BURSTS: usize = 750;

/// Recent traces of the listed sites and of the open world, as bursts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct References {
    /// The listed sites in order of name. A site's index here is its class in the detector.
    pub listings: Vec<Listing>,
    /// Traces of sites that are not listed: the targets of the paper's Case II.
    pub open_world: Vec<Bursts>,
    /// The largest size at each of the first [`DETECTOR_BURSTS`] positions in the detector's
    /// training set. Zero where no trace was that long.
    pub maxima: Vec<u32>,
}

/// A listed site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Its name.
    pub site: Site,
    /// Its references, oldest first.
    pub references: Vec<Bursts>,
    /// The [fingerprints](crate::Trace::fingerprint) of a few of the visits that the bundle was
    /// made from, by which an audit can tell that its own are not unseen.
    pub fingerprints: Vec<u32>,
}

impl References {
    /// The most bursts that a reference may have.
    pub const MOST_BURSTS: usize = 10_000;
    /// The most cells that a burst of a reference may have.
    pub const LARGEST_BURST: u32 = 100_000;

    /// The index of `site` in [`listings`](Self::listings), if it is listed.
    pub fn class_of(&self, site: &Site) -> Option<usize> {
        self.listings.binary_search_by(|listing| listing.site.cmp(site)).ok()
    }
}
