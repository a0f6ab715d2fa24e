//! Which visits a bundle is made from, and which become references.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use mockingbird_schema::{Bursts, Collected, FEWEST_CELLS, Listing, References, Site, UnixTime};
use mockingbird_traces::Visit;

use super::{ComposeError, median};

/// A site with fewer good visits is not listed.
pub(crate) const FEWEST_VISITS: usize = 5;
/// A burst takes about a byte, so this keeps a bundle near 2.5 KB a site however heavy its pages.
const BURSTS_A_SITE: usize = 2_500;
const REFERENCES_A_SITE: std::ops::RangeInclusive<usize> = 2..=10;
const FINGERPRINTS_A_SITE: usize = 8;
const OPEN_WORLD_BURSTS: usize = 30_000;

/// How many visits were used, and how many were left out and why.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// Listed sites.
    pub sites: usize,
    /// Their visits that were used.
    pub visits: usize,
    /// Open-world references.
    pub open_world: usize,
    /// Failed loads.
    pub failed: usize,
    /// Sites with too few good visits.
    pub sparse_sites: Vec<Site>,
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sites, visits, open_world, failed, sparse_sites } = self;
        write!(f, "{visits} visits to {sites} sites, and {open_world} to the open world; ")?;
        write!(f, "left out {failed} failed loads (under {FEWEST_CELLS} cells)")?;
        if !sparse_sites.is_empty() {
            let shown: Vec<_> = sparse_sites.iter().take(10).map(Site::as_str).collect();
            let (count, more) =
                (sparse_sites.len(), if sparse_sites.len() > 10 { ", …" } else { "" });
            write!(
                f,
                " and {count} sites with under {FEWEST_VISITS} good visits ({}{more})",
                shown.join(", ")
            )?;
        }
        Ok(())
    }
}

pub(super) struct Chosen<'a> {
    /// In order of name.
    pub(super) sites: Vec<SiteVisits<'a>>,
    open_world: Vec<&'a Visit>,
    pub(super) timed: bool,
    pub(super) selection: Selection,
}

/// Both lists are oldest first.
pub(super) struct SiteVisits<'a> {
    pub(super) site: &'a Site,
    pub(super) visits: Vec<&'a Visit>,
    pub(super) references: Vec<&'a Visit>,
}

pub(super) fn choose(all: &[Visit], visits_per_site: usize) -> Result<Chosen<'_>, ComposeError> {
    let mut selection = Selection::default();
    let mut by_site = BTreeMap::<_, Vec<_>>::new();
    for visit in all {
        if visit.defended {
            return Err(ComposeError::Defended(visit.name.clone()));
        }
        let visits = by_site.entry(visit.site.as_ref()).or_default();
        if visit.failed() { selection.failed += 1 } else { visits.push(visit) }
    }
    let (mut sites, mut open_world) = (Vec::new(), Vec::new());
    for (site, mut visits) in by_site {
        visits.sort_by_key(|visit| visit.number);
        match site {
            None => open_world = newest_within(&visits, OPEN_WORLD_BURSTS, &(1..=200)),
            Some(site) if visits.len() < FEWEST_VISITS => selection.sparse_sites.push(site.clone()),
            Some(site) => {
                visits.drain(..visits.len().saturating_sub(visits_per_site));
                // A load that broke off, or one that ran away, is no model of the site.
                let usual = median(visits.iter().map(|visit| visit.trace.len()));
                let mut typical = visits.clone();
                typical.retain(|visit| (usual / 2..=usual * 2).contains(&visit.trace.len()));
                let references = newest_within(&typical, BURSTS_A_SITE, &REFERENCES_A_SITE);
                selection.visits += visits.len();
                sites.push(SiteVisits { site, visits, references });
            }
        }
    }
    (selection.sites, selection.open_world) = (sites.len(), open_world.len());
    if sites.len() < 2 {
        return Err(ComposeError::TooFewSites(selection));
    }
    let used = || sites.iter().flat_map(|site| &site.visits);
    let timed = used().any(|visit| visit.has_timing());
    match used().find(|visit| !visit.has_timing()) {
        Some(untimed) if timed => Err(ComposeError::MixedTiming(untimed.name.clone())),
        _ => Ok(Chosen { sites, open_world, timed, selection }),
    }
}

impl Chosen<'_> {
    /// When the references were recorded, if each of them says so and none is from the future.
    pub(super) fn collected(&self, now: UnixTime) -> Option<Collected> {
        let references = self.sites.iter().flat_map(|site| &site.references);
        let times: BTreeSet<_> = references.map(|visit| visit.recorded).collect::<Option<_>>()?;
        let (oldest, newest) = (*times.first()?, *times.last()?);
        // A date without its zone is up to 14 hours ahead.
        let is_past = newest.since(now) <= Duration::from_hours(14);
        is_past.then_some(Collected { oldest: oldest.min(now), newest: newest.min(now) })
    }

    /// The references, without their maxima.
    pub(super) fn references(&self) -> References {
        let bursts = |visits: &[&Visit]| visits.iter().map(|visit| reference(visit)).collect();
        let listing = |site: &SiteVisits<'_>| Listing {
            site: site.site.clone(),
            references: bursts(&site.references),
            fingerprints: sample(&site.visits),
        };
        let listings = self.sites.iter().map(listing).collect();
        References { listings, open_world: bursts(&self.open_world), maxima: Vec::new() }
    }
}

/// The lowest fingerprints are a random sample that changes little from bundle to bundle.
fn sample(visits: &[&Visit]) -> Vec<u32> {
    let all: BTreeSet<_> = visits.iter().map(|visit| visit.trace.fingerprint()).collect();
    all.into_iter().take(FINGERPRINTS_A_SITE).collect()
}

fn reference(visit: &Visit) -> Bursts {
    let bursts = visit.trace.bursts();
    let sizes = bursts.iter().take(References::MOST_BURSTS);
    Bursts(sizes.map(|&size| size.min(References::LARGEST_BURST)).collect())
}

fn newest_within<'a>(
    visits: &[&'a Visit],
    bursts: usize,
    count: &std::ops::RangeInclusive<usize>,
) -> Vec<&'a Visit> {
    let mut total = 0;
    let fitting = visits.iter().rev().take(*count.end()).take_while(|visit| {
        total += reference(visit).len();
        total <= bursts
    });
    let taken = fitting.count().max(*count.start());
    visits[visits.len().saturating_sub(taken)..].to_vec()
}
