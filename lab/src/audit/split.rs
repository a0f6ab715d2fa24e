//! Which visits the attacker trains on, and which it is scored on.

use std::collections::BTreeMap;

use mockingbird_schema::Site;
use mockingbird_traces::Visit;

/// Visits with their classes: the site's index, or the number of sites for the open world.
pub(super) struct Split<'a> {
    pub(super) sites: Vec<&'a Site>,
    pub(super) training: Vec<(&'a Visit, usize)>,
    /// In order of class, and later than the training visits of the same site.
    pub(super) unseen: Vec<(&'a Visit, usize)>,
    pub(super) has_open_world: bool,
}

impl<'a> Split<'a> {
    /// `None` if there are not two sites to tell apart.
    pub(super) fn of(visits: &'a [Visit]) -> Option<Self> {
        let mut by_site = BTreeMap::<_, Vec<_>>::new();
        for visit in visits {
            // The open world sorts last.
            by_site.entry((visit.site.is_none(), visit.site.as_ref())).or_default().push(visit);
        }
        let mut split = Self {
            sites: Vec::new(),
            training: Vec::new(),
            unseen: Vec::new(),
            has_open_world: false,
        };
        for ((_, site), mut visits) in by_site {
            visits.sort_by_key(|visit| visit.number);
            // Failed loads go after the cut, so that it falls at one number for every site.
            let (training, unseen) = visits.split_at(visits.len() * 3 / 4);
            let class = split.sites.len();
            let [training, unseen] = [training, unseen].map(|part| {
                part.iter()
                    .filter(|visit| !visit.failed())
                    .map(|&visit| (visit, class))
                    .collect::<Vec<_>>()
            });
            if !training.is_empty() && !unseen.is_empty() {
                split.sites.extend(site);
                split.has_open_world = site.is_none();
                split.training.extend(training);
                split.unseen.extend(unseen);
            }
        }
        (split.sites.len() >= 2).then_some(split)
    }

    /// The unseen visit of median size.
    pub(super) fn typical_visit(&self) -> &'a Visit {
        let mut visits: Vec<_> = self.unseen.iter().map(|&(visit, _)| visit).collect();
        visits.sort_by_key(|visit| visit.trace.len());
        visits[visits.len() / 2]
    }
}

#[cfg(test)]
mod tests {
    use mockingbird_schema::{Trace, UnixTime};
    use mockingbird_traces::synthetic;

    use super::*;

    #[test]
    fn the_last_quarter_is_unseen_and_failed_loads_are_left_out() {
        let mut visits =
            [synthetic::open_world(8, UnixTime(0)), synthetic::visits(3, 8, UnixTime(0))].concat();
        for failed in [8, 30, 31] {
            visits[failed].trace = Trace::default();
        }
        let split = Split::of(&visits).unwrap();
        assert_eq!((split.sites.len(), split.has_open_world, split.training.len()), (2, true, 17));
        let unseen: Vec<_> =
            split.unseen.iter().map(|(visit, class)| (*class, visit.number)).collect();
        assert_eq!(unseen, [(0, 6), (0, 7), (1, 6), (1, 7), (2, 6), (2, 7)]);
        assert!(Split::of(&visits[..16]).is_none());
    }
}
