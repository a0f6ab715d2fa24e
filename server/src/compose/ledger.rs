//! What an authority remembers from one bundle to the next.

use std::collections::BTreeSet;

use mockingbird_client::Bundle;
use mockingbird_schema::{Digest, Epoch, UnixTime};
use mockingbird_traces::Visit;
use serde::{Deserialize, Serialize};

use super::guard::Measures;
use super::select::Chosen;

/// The last bundle in brief, and which visits its detector knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    epoch: Epoch,
    /// Kept here, since the bundle itself may be damaged or its key revoked.
    last: Option<Last>,
    detector: Option<Digest>,
    /// The fingerprints of the visits that it was trained on.
    trained_on: BTreeSet<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Last {
    published: UnixTime,
    measures: Measures,
}

impl Ledger {
    /// Learns from a bundle that is ahead. It may be another authority's, or follow a restored
    /// backup or an upgrade.
    pub(crate) fn catch_up(&mut self, bundle: &Bundle) {
        let manifest = bundle.manifest();
        if manifest.epoch > self.epoch || self.last.is_none() {
            let measures = Measures::of(manifest, bundle.references(), !manifest.paces.is_empty());
            self.record_bundle(measures, manifest.validity.valid_after);
        }
        self.epoch = self.epoch.max(manifest.epoch);
    }

    pub(crate) fn last_published(&self) -> Option<UnixTime> {
        self.last.map(|last| last.published)
    }

    pub(super) fn measures(&self) -> Option<Measures> {
        self.last.map(|last| last.measures)
    }

    pub(super) fn is_new(&self) -> bool {
        self.epoch == Epoch::default()
    }

    pub(super) fn next_epoch(&mut self) -> Option<Epoch> {
        self.epoch = Epoch(self.epoch.0.checked_add(1)?);
        Some(self.epoch)
    }

    pub(super) fn record_bundle(&mut self, measures: Measures, published: UnixTime) {
        self.last = Some(Last { published, measures });
    }

    /// Whether `previous` was trained on mostly the `chosen` visits.
    pub(super) fn still_fits(&self, previous: &Bundle, chosen: &Chosen<'_>) -> bool {
        let in_use = fingerprints(chosen);
        let shared = in_use.intersection(&self.trained_on).count();
        self.detector == Some(Digest::of(previous.detector()))
            && 4 * shared > 3 * in_use.len().max(self.trained_on.len())
    }

    pub(super) fn record_training(&mut self, detector: &[u8], chosen: &Chosen<'_>) {
        self.detector = Some(Digest::of(detector));
        self.trained_on = fingerprints(chosen);
    }
}

fn fingerprints(chosen: &Chosen<'_>) -> BTreeSet<u64> {
    chosen.sites.iter().flat_map(|site| &site.visits).map(|visit| fingerprint(visit)).collect()
}

fn fingerprint(visit: &Visit) -> u64 {
    let mut bytes = visit.site.iter().flat_map(|site| site.as_str().bytes()).collect::<Vec<_>>();
    bytes.extend(visit.trace.fingerprint().to_le_bytes());
    // 48 bits survive any tool that reads JSON numbers as floats.
    Digest::of(&bytes).0[..6].iter().fold(0, |key, &byte| key << 8 | u64::from(byte))
}
