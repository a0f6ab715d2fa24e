//! Which visits the attacker trains on, and which it is scored on.

use std::collections::BTreeMap;

use mockingbird_schema::Site;
use mockingbird_traces::Visit;

/// Where each site's visits are cut, by their numbers. Either number leaves the open world out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    /// The attacker trains on visits from this one on, and earlier ones are the defense's own.
    /// By default it starts at the first.
    pub attack_from: Option<u64>,
    /// The attacker is scored on visits from this one on. By default they are the last quarter.
    pub unseen_from: Option<u64>,
}

/// Visits with their classes: the site's index, or the number of sites for the open world.
pub(crate) struct Split<'a> {
    pub(crate) sites: Vec<&'a Site>,
    pub(crate) training: Vec<(&'a Visit, usize)>,
    /// In order of class, and later than the training visits of the same site.
    pub(crate) unseen: Vec<(&'a Visit, usize)>,
    pub(crate) has_open_world: bool,
    /// The good visits that the cut keeps from the attacker, in order of site and number.
    pub(crate) spare: Vec<&'a Visit>,
}

impl<'a> Split<'a> {
    /// `None` if there are not two sites to tell apart.
    pub(crate) fn of(visits: &'a [Visit], cut: Cut) -> Option<Self> {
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
            spare: Vec::new(),
        };
        for ((_, site), mut visits) in by_site {
            visits.sort_by_key(|visit| visit.number);
            let below = |visits: &[&Visit], end| visits.partition_point(|visit| visit.number < end);
            let (spare, visits) = visits.split_at(if site.is_none() && cut != Cut::default() {
                visits.len()
            } else {
                below(&visits, cut.attack_from.unwrap_or(0))
            });
            split.spare.extend(spare.iter().filter(|visit| !visit.failed()));
            // Failed loads go after the cut, so that it falls at one number for every site.
            let (training, unseen) = visits
                .split_at(cut.unseen_from.map_or(visits.len() * 3 / 4, |end| below(visits, end)));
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

    /// What a defense may learn from: the spare visits or, if no site has any, the attacker's
    /// training visits too. Never an unseen one.
    pub(crate) fn defenders_own(&self) -> Vec<&'a Visit> {
        let has_own = self.spare.iter().any(|visit| visit.site.is_some());
        let borrowed = self.training.iter().filter(|_| !has_own).map(|&(visit, _)| visit);
        borrowed.chain(self.spare.iter().copied()).collect()
    }

    /// Every other of the defense's own visits to each site, from the first or from the second.
    /// A rival learns from the one half, and is tuned on the other.
    pub(crate) fn own_half(&self, from: usize) -> Vec<Vec<&'a Visit>> {
        let own = self.defenders_own();
        let sites = own.chunk_by(|a, b| a.site == b.site);
        let usable = sites.filter(|visits| visits[0].site.is_some() && visits.len() > from);
        usable.map(|visits| visits[from..].iter().copied().step_by(2).collect()).collect()
    }

    /// The unseen visit of median size.
    pub(crate) fn typical_visit(&self) -> &'a Visit {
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
        let split = Split::of(&visits, Cut::default()).unwrap();
        assert_eq!((split.sites.len(), split.has_open_world, split.training.len()), (2, true, 17));
        let unseen: Vec<_> =
            split.unseen.iter().map(|(visit, class)| (*class, visit.number)).collect();
        assert_eq!(unseen, [(0, 6), (0, 7), (1, 6), (1, 7), (2, 6), (2, 7)]);
        assert!(Split::of(&visits[..16], Cut::default()).is_none());
    }

    #[test]
    fn a_cut_by_numbers_gives_the_defense_the_early_visits_and_the_open_world() {
        let visits =
            [synthetic::open_world(8, UnixTime(0)), synthetic::visits(2, 6, UnixTime(0))].concat();
        let numbers = |visits: &[(&Visit, usize)]| -> Vec<u64> {
            visits.iter().map(|(visit, _)| visit.number).collect()
        };
        let split = Split::of(&visits, Cut { attack_from: Some(1), unseen_from: Some(3) }).unwrap();
        assert_eq!(numbers(&split.training), [1, 2, 1, 2]);
        assert_eq!(numbers(&split.unseen), [3, 4, 5, 3, 4, 5]);
        assert_eq!((split.has_open_world, split.defenders_own().len()), (false, 2 + 8));

        let split = Split::of(&visits, Cut { attack_from: None, unseen_from: Some(3) }).unwrap();
        assert_eq!(split.defenders_own().len(), 6 + 8);
        assert!(Split::of(&visits, Cut { attack_from: Some(4), unseen_from: Some(3) }).is_none());
    }
}
