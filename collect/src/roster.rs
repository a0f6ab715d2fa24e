//! Whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use mockingbird_schema::Site;
use url::Url;

use crate::SiteList;
use crate::folder::Stock;

/// A site that fails this often in a row is left until the next run.
const MOST_FAILURES: u32 = 3;

/// Goes round the list, so that a site's visits are spread over the run and a passing state of the
/// network is not taken for a trait of the site.
pub(crate) struct Roster {
    waiting: VecDeque<Turn>,
    /// Good visits, of the `wanted` ones.
    pub(crate) done: usize,
    pub(crate) wanted: usize,
    pub(crate) abandoned: Vec<Site>,
}

/// A site's next visit. A site has one at a time.
pub(crate) struct Turn {
    pub(crate) site: Site,
    pub(crate) number: u64,
    pages: Vec<Url>,
    missing: usize,
    failures: u32,
}

impl Roster {
    pub(crate) fn new(sites: SiteList, stocks: &BTreeMap<Site, Stock>, visits: usize) -> Self {
        let wanted = sites.0.len() * visits;
        let turn = |(site, pages)| {
            let stock = stocks.get(&site).copied().unwrap_or_default();
            let missing = visits.saturating_sub(stock.visits);
            (missing > 0).then_some(Turn {
                site,
                number: stock.next_number,
                pages,
                missing,
                failures: 0,
            })
        };
        let mut waiting: Vec<_> = sites.0.into_iter().filter_map(turn).collect();
        // An interrupted round is finished first.
        waiting.sort_by_key(|turn| Reverse(turn.missing));
        let done = wanted - waiting.iter().map(|turn| turn.missing).sum::<usize>();
        Self { waiting: waiting.into(), done, wanted, abandoned: Vec::new() }
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn take(&mut self) -> Option<Turn> {
        self.waiting.pop_front()
    }

    pub(crate) fn give_back(&mut self, mut turn: Turn, failed: bool) {
        turn.number = turn.number.saturating_add(1);
        if failed {
            turn.failures += 1;
        } else {
            (turn.failures, turn.missing, self.done) = (0, turn.missing - 1, self.done + 1);
        }
        if turn.failures == MOST_FAILURES {
            self.abandoned.push(turn.site);
        } else if turn.missing > 0 {
            self.waiting.push_back(turn);
        }
    }
}

impl Turn {
    pub(crate) fn page(&self) -> &Url {
        &self.pages[self.number as usize % self.pages.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finishes_the_round_then_goes_round_and_leaves_a_site_that_keeps_failing() {
        let sites = SiteList::parse(b"a.x\nb.x/1\nb.x/2\ndead.x\nfull.x").unwrap();
        let stock = |site: &str, visits| (site.parse().unwrap(), Stock { visits, next_number: 5 });
        let mut roster = Roster::new(sites, &[stock("a.x", 1), stock("full.x", 9)].into(), 2);
        assert_eq!((roster.done, roster.wanted), (3, 8));
        let mut order = Vec::new();
        while let Some(turn) = roster.take() {
            order.push(format!("{}-{}{}", turn.site, turn.number, turn.page().path()));
            let failed = turn.site.as_str() == "dead.x";
            roster.give_back(turn, failed);
        }
        assert_eq!(order, ["b.x-0/1", "dead.x-0/", "a.x-5/", "b.x-1/2", "dead.x-1/", "dead.x-2/"]);
        assert_eq!((roster.done, roster.abandoned), (6, vec!["dead.x".parse().unwrap()]));
    }
}
