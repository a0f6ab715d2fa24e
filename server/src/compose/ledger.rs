//! What an authority remembers from one bundle to the next.

use std::collections::{BTreeMap, BTreeSet};

use mockingbird_client::Bundle;
use mockingbird_schema::{Collected, Digest, Epoch, UnixTime};
use mockingbird_traces::Visit;
use serde::{Deserialize, Serialize};

use super::select::Chosen;

/// The last epoch, and which visits are already known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    epoch: Epoch,
    /// When each visit in use was recorded, by its fingerprint.
    recorded: BTreeMap<u64, UnixTime>,
    detector: Option<Digest>,
    /// The fingerprints of the visits that it was trained on.
    trained_on: BTreeSet<u64>,
}

impl Ledger {
    /// Takes the epoch from a bundle that is ahead. It may be another authority's, or follow a
    /// restored backup.
    pub(super) fn catch_up(&mut self, bundle: &Bundle) {
        self.epoch = self.epoch.max(bundle.manifest().epoch);
    }

    pub(super) fn next_epoch(&mut self) -> Option<Epoch> {
        self.epoch = Epoch(self.epoch.0.checked_add(1)?);
        Some(self.epoch)
    }

    /// When the references were recorded. A visit keeps the earliest time ever seen for it, so
    /// copying or touching its file does not make it fresh.
    pub(super) fn date(&mut self, chosen: &Chosen<'_>, now: UnixTime) -> Collected {
        let known = std::mem::take(&mut self.recorded);
        for visit in chosen.sites.iter().flat_map(|site| &site.visits) {
            let key = fingerprint(visit);
            self.recorded.insert(
                key,
                visit.recorded.min(known.get(&key).map_or(now, |&seen| seen.min(now))),
            );
        }
        let references = chosen.sites.iter().flat_map(|site| &site.references);
        let times: BTreeSet<_> =
            references.filter_map(|visit| self.recorded.get(&fingerprint(visit))).collect();
        Collected {
            oldest: **times.first().unwrap_or(&&now),
            newest: **times.last().unwrap_or(&&now),
        }
    }

    /// Whether `previous` was trained on mostly the visits that were last dated.
    pub(super) fn still_fits(&self, previous: &Bundle) -> bool {
        let shared = self.recorded.keys().filter(|key| self.trained_on.contains(key)).count();
        self.detector == Some(Digest::of(previous.detector()))
            && 4 * shared > 3 * self.recorded.len().max(self.trained_on.len())
    }

    /// Records that `detector` was trained on the visits that were last dated.
    pub(super) fn record_training(&mut self, detector: &[u8]) {
        self.detector = Some(Digest::of(detector));
        self.trained_on = self.recorded.keys().copied().collect();
    }
}

fn fingerprint(visit: &Visit) -> u64 {
    let mut bytes = visit.site.iter().flat_map(|site| site.as_str().bytes()).collect::<Vec<_>>();
    bytes.extend(visit.trace.fingerprint().to_le_bytes());
    // 48 bits survive any tool that reads JSON numbers as floats.
    Digest::of(&bytes).0[..6].iter().fold(0, |key, &byte| key << 8 | u64::from(byte))
}
