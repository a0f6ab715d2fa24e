//! Puts sites into flocks, and keeps them there.

use std::collections::BTreeMap;

use mockingbird_schema::{FlockId, MOST_FLOCKS, Manifest, References, SMALLEST_FLOCK, Site};
use serde::{Deserialize, Serialize};

use super::median;

/// The flock of every site that was ever listed. A site that leaves and comes back must find its
/// old flock, or an observer could intersect the two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Roster {
    flock_of: BTreeMap<Site, FlockId>,
    common: Option<FlockId>,
    /// No id is used twice.
    last_id: u32,
}

/// The standard deviation of the sites' logarithmic sizes that is worth one flock. Each flock tells
/// an observer something, which only a saving of cells on unlike pages pays for.
const SPREAD_A_FLOCK: f64 = 0.42;
/// The flock of the largest pages has this many times the sites of each other one. Small pages of
/// a narrow range hide behind one stop point for few cells, and large ones never do.
const LAST_FLOCKS_SHARE: f64 = 1.7;

type Members = BTreeMap<FlockId, Vec<u32>>;

impl Roster {
    /// Places `sites`, each with the logarithm of its size. Gives each flock's members, as indexes
    /// into `sites`, and the common flock.
    pub(super) fn update(&mut self, sites: &[(&Site, f64)]) -> (Members, FlockId) {
        self.place_newcomers(sites);
        let mut members = self.members(sites);
        // A flock whose sites are all away merges too, so that they come back together.
        self.flock_of.values().for_each(|&id| _ = members.entry(id).or_default());
        while let Some((&small, _)) = (members.iter())
            .filter(|(_, flock)| members.len() > 1 && flock.len() < SMALLEST_FLOCK)
            .min_by_key(|(_, flock)| flock.len())
        {
            let moving = members.remove(&small).unwrap_or_default();
            let into = nearest(&members, sites, size_of(&moving, sites)).unwrap_or(small);
            self.merge(small, into);
            members.entry(into).or_default().extend(moving);
        }
        members.values_mut().for_each(|flock| flock.sort_unstable());
        let middle = nearest(&members, sites, median(sites.iter().map(|&(_, size)| size)));
        self.common = self.common.or(middle);
        (members, self.common.unwrap_or(FlockId(0)))
    }

    /// Takes over the flocks of a published bundle.
    pub(super) fn adopt(&mut self, manifest: &Manifest, references: &References) {
        for flock in &manifest.flocks {
            for &class in &flock.members {
                let site = references.listings[class as usize].site.clone();
                if let Some(earlier) = self.flock_of.insert(site, flock.id)
                    && manifest.flocks.iter().all(|flock| flock.id != earlier)
                {
                    self.merge(earlier, flock.id);
                }
            }
            self.last_id = self.last_id.max(flock.id.0);
        }
        self.common = Some(manifest.common_flock);
    }

    fn place_newcomers(&mut self, sites: &[(&Site, f64)]) {
        let members = self.members(sites);
        let mut newcomers = sites.to_vec();
        newcomers.retain(|(site, _)| !self.flock_of.contains_key(site));
        newcomers.sort_by(|a, b| a.1.total_cmp(&b.1));
        let room =
            (newcomers.len() / SMALLEST_FLOCK).min(MOST_FLOCKS.saturating_sub(members.len()));
        let new_flocks = ((spread(&newcomers) / SPREAD_A_FLOCK).round() as usize).min(room);
        // One new flock would hold sites of every size, which costs more than joining the old.
        if new_flocks < 2 && !members.is_empty() {
            for (site, size) in newcomers {
                self.flock_of.extend(nearest(&members, sites, size).map(|id| (site.clone(), id)));
            }
            return;
        }
        let (count, first_id) = (new_flocks.max(1), self.last_id.saturating_add(1));
        let share = newcomers.len() as f64 / (count as f64 - 1.0 + LAST_FLOCKS_SHARE);
        // With a site to spare where there is one, since a flock that loses its 25th merges.
        let least = (SMALLEST_FLOCK + 1).min(newcomers.len() / count);
        let length = (share as usize).max(least).max(1);
        for (rank, (site, _)) in newcomers.iter().enumerate() {
            self.last_id = first_id.saturating_add((rank / length).min(count - 1) as u32);
            self.flock_of.insert((*site).clone(), FlockId(self.last_id));
        }
    }

    fn members(&self, sites: &[(&Site, f64)]) -> Members {
        let mut members = Members::new();
        for (class, (site, _)) in sites.iter().enumerate() {
            if let Some(&id) = self.flock_of.get(site) {
                members.entry(id).or_default().push(class as u32);
            }
        }
        members
    }

    fn merge(&mut self, gone: FlockId, into: FlockId) {
        self.flock_of
            .values_mut()
            .chain(&mut self.common)
            .filter(|id| **id == gone)
            .for_each(|id| *id = into);
    }
}

fn spread(sites: &[(&Site, f64)]) -> f64 {
    let mean = |of: &dyn Fn(f64) -> f64| {
        sites.iter().map(|&(_, size)| of(size)).sum::<f64>() / sites.len().max(1) as f64
    };
    let middle = mean(&|size| size);
    mean(&|size| (size - middle).powi(2)).sqrt()
}

fn size_of(flock: &[u32], sites: &[(&Site, f64)]) -> f64 {
    median(flock.iter().map(|&class| sites[class as usize].1))
}

fn nearest(members: &Members, sites: &[(&Site, f64)], size: f64) -> Option<FlockId> {
    let present = members.iter().filter(|(_, flock)| !flock.is_empty());
    let distances = present.map(|(&id, flock)| ((size_of(flock, sites) - size).abs(), id));
    distances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, id)| id)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn names(count: usize) -> Vec<Site> {
        (0..count).map(|number| number.to_string().parse().unwrap()).collect()
    }

    #[test]
    fn flocks_have_25_sites_of_like_size() {
        for (count, flocks) in [(2, 1), (49, 1), (50, 2), (94, 3), (100, 4), (1_000, 8)] {
            let names = names(count);
            let sites: Vec<_> =
                names.iter().zip(0..).map(|(site, at)| (site, f64::from(at))).collect();
            let (members, common) = Roster::default().update(&sites);
            assert_eq!(members.len(), flocks);
            assert!(members.contains_key(&common));
            assert!(members.values().all(|flock| flock.len() >= count.min(25)));
            assert!(members.into_values().flatten().eq(0..count as u32));
        }
    }

    #[test]
    fn only_unlike_sites_are_split_and_the_largest_get_the_largest_flock() {
        let names = names(94);
        for (range, lengths) in [(2.0, &[94][..]), (3.0, &[34, 60]), (4.2, &[26, 26, 42])] {
            let size = |at: u32| range * f64::from(at) / 94.0;
            let sites: Vec<_> = names.iter().zip(0..).map(|(site, at)| (site, size(at))).collect();
            let (members, _) = Roster::default().update(&sites);
            assert_eq!(members.values().map(Vec::len).collect::<Vec<_>>(), lengths);
        }
    }

    #[test]
    fn sites_that_once_shared_a_flock_always_do() {
        let names = names(400);
        for seed in 0..30 {
            let (mut rng, mut roster) = (StdRng::seed_from_u64(seed), Roster::default());
            let mut earlier: Vec<(FlockId, Vec<&Site>)> = Vec::new();
            for round in 1..=12 {
                let (known, share) =
                    (rng.random_range(10..=round * 33), rng.random_range(0.3..1.0));
                let mut sites: Vec<_> =
                    names[..known].iter().map(|site| (site, rng.random_range(0.0..9.0))).collect();
                sites.retain(|&(site, _)| site == &names[0] || rng.random_bool(share));
                let (members, common) = roster.update(&sites);

                assert!(members.len() <= MOST_FLOCKS && members.contains_key(&common));
                assert!(members.len() == 1 || members.values().all(|flock| flock.len() >= 25));
                assert_eq!(members.values().flatten().count(), sites.len());
                for (id, old) in &earlier {
                    let homes: BTreeSet<_> = old.iter().map(|site| roster.flock_of[site]).collect();
                    assert_eq!(homes.len(), 1, "seed {seed}");
                    assert!(homes.contains(id) || !members.contains_key(id), "seed {seed}");
                }
                let names_of =
                    |flock: Vec<u32>| flock.iter().map(|&at| sites[at as usize].0).collect();
                earlier.extend(members.into_iter().map(|(id, flock)| (id, names_of(flock))));
            }
        }
    }
}
