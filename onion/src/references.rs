//! What the proxy takes from the client library: a walk, and the size of the bundle's references.

use mockingbird_client::{Bursts, Directory, PlanOptions, Profile, Subject};
use rand::CryptoRng;
use rand::seq::IndexedRandom;

/// A large bundle is sampled, so that a load's work does not grow with it.
const SAMPLE: usize = 32;

pub(crate) struct References(pub(crate) Directory);

/// What a sample of the references is like.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    pub(crate) mean_cells: usize,
    pub(crate) most_bursts: usize,
}

impl References {
    /// Reads the latest bundle, whatever its age.
    pub(crate) fn survey(&self, rng: &mut impl CryptoRng) -> Survey {
        let Ok(bundle) = self.0.current() else { return Survey::default() };
        let listings = &bundle.references().listings;
        let sample = (0..SAMPLE).filter_map(|_| listings.choose(rng)?.references.choose(rng));
        let (cells, most_bursts) =
            sample.fold((0, 0), |(cells, most), next| (cells + next.cells(), next.len().max(most)));
        Survey { mean_cells: cells as usize / SAMPLE, most_bursts }
    }

    /// `None` if the bundle has run out.
    pub(crate) fn walk(&self, source: &[u32], rng: &mut impl CryptoRng) -> Option<Vec<u32>> {
        let options = PlanOptions::default().with_profile(Profile::Paper);
        let (bundle, source) = (self.0.current().ok()?, Bursts(source.to_vec()));
        let schedule = bundle.plan(Subject::Trace(&source, None), options, self.0.now(), rng);
        Some(schedule.ok()?.bursts().to_vec())
    }
}
