//! Tries a pace on one flock's visits, by replay.

use std::collections::HashMap;
use std::sync::Arc;

use mockingbird_client::replay::{Model, Page, Rehearsal, Replayed, Tally};
use mockingbird_client::{Bundle, Choice, Ending, FlockSecret, PlanOptions, Profile, Subject};
use mockingbird_schema::{Bursts, Flock, FlockId, Pace};
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::{SmallRng, StdRng};
use rayon::prelude::*;

use super::aims::REPLAYS;
use super::shape::{Scale, Shape};
use crate::compose::select::SiteVisits;
use crate::compose::{ComposeError, median};

const WALKS_A_FLOCK: usize = 128;
/// The search replays a site's newest visits up to about this many cells, which bounds its time.
const CELLS_A_SITE: usize = 50_000;
/// Of a longer list, it replays a spread of sites. Their exposure among fewer is an upper bound.
const MOST_SITES: usize = 120;
const VISITS_A_SITE: std::ops::RangeInclusive<usize> = 8..=24;

/// What one pace does to one flock's visits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub(super) tally: Tally,
    /// How many visits an observer names, how many a blind guess does, and how many there are.
    pub(super) named: f64,
    pub(super) guessed: f64,
    pub(super) visits: f64,
}

/// The visits to fit on, and every fourth, which is kept out for the estimate.
pub(super) fn split<'a>(site: &SiteVisits<'a>) -> (Vec<&'a Visit>, Vec<&'a Visit>) {
    let part = |kept_out| {
        let visits = site.visits.iter().enumerate();
        visits.filter(|(at, _)| (at % 4 == 3) == kept_out).map(|(_, &visit)| visit).collect()
    };
    (part(false), part(true))
}

/// One flock's visits and walks.
pub(super) struct Bench<'a> {
    id: FlockId,
    pub(super) scale: Scale,
    /// Its usual page ÷ that of all flocks, in cells.
    pub(super) size: f64,
    walks: Arc<[Bursts]>,
    /// For each site, the visits to fit on and those kept out.
    pub(super) sites: Vec<(Vec<&'a Visit>, Vec<&'a Visit>)>,
    /// The visits that the search replays, each with a number for its site.
    pages: Vec<(Page, usize)>,
    sampled_sites: usize,
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        bundle: &Bundle,
        flock: &Flock,
        all: &[SiteVisits<'a>],
    ) -> Result<Self, ComposeError> {
        let members: Vec<_> = flock.members.iter().map(|&class| &all[class as usize]).collect();
        let sites: Vec<_> = members.iter().map(|site| split(site)).collect();

        // A walk from each member in turn is what a flock's schedule draws at random.
        let options = PlanOptions { profile: Profile::Paper, ..PlanOptions::default() };
        let (now, mut rng) = (bundle.manifest().validity.valid_after, StdRng::seed_from_u64(0));
        let walks = members.iter().cycle().take(WALKS_A_FLOCK).map(|member| {
            let schedule = bundle.plan(
                Subject::Site(member.site, &FlockSecret([0; 32])),
                options,
                now,
                &mut rng,
            )?;
            Ok(schedule.bursts().clone())
        });
        let walks = walks.collect::<Result<_, ComposeError>>()?;

        let traces: Vec<_> =
            sites.iter().flat_map(|(fitting, _)| fitting).map(|visit| &visit.trace).collect();
        // The same share of sites and count of visits for every flock, so that their sums weigh
        // as in the whole set.
        let usual_cells =
            median(all.iter().flat_map(|site| &site.visits).map(|visit| visit.trace.len()));
        let count =
            (CELLS_A_SITE / usual_cells.max(1)).clamp(*VISITS_A_SITE.start(), *VISITS_A_SITE.end());
        let sampled = (sites.len() * MOST_SITES.min(all.len())).div_ceil(all.len());
        let pages = (0..sampled).flat_map(|site| {
            let (fitting, _) = &sites[site * sites.len() / sampled];
            fitting.iter().rev().take(count).map(move |visit| (Page::new(&visit.trace), site))
        });
        let pages = pages.collect();
        let scale = Scale::of(&traces);
        let size = scale.cells / usual_cells as f64;
        Ok(Self { id: flock.id, scale, size, walks, sites, pages, sampled_sites: sampled })
    }

    pub(super) fn rehearsal(&self, pace: Pace) -> Result<Rehearsal, ComposeError> {
        Rehearsal::new(self.id, pace, self.walks.clone()).map_err(ComposeError::Pace)
    }

    /// Trials of one round share their random draws, so that they differ only by their shape.
    pub(super) fn trial(&self, shape: Shape, round: u64) -> Result<[Trial; 2], ComposeError> {
        let rehearsal = self.rehearsal(shape.pace(&self.scale))?;
        Ok(REPLAYS.map(|(model, ending)| {
            let pages = self.pages.par_iter().enumerate();
            let replayed: Vec<_> = pages
                .map(|(at, (page, site))| {
                    (replay(page, &rehearsal, model, ending, round << 32 | at as u64), *site)
                })
                .collect();
            let visits = replayed.len() as f64;
            let tally = replayed.iter().map(|(replayed, _)| replayed.tally).sum();
            Trial {
                tally,
                named: named_by_counting(&replayed),
                guessed: visits / self.sampled_sites as f64,
                visits,
            }
        }))
    }
}

pub(super) fn replay(
    page: &Page,
    rehearsal: &Rehearsal,
    model: Model,
    ending: Ending,
    seed: u64,
) -> Replayed {
    page.replay(rehearsal.schedule(&mut SmallRng::seed_from_u64(seed)), model, ending, |_, _| {})
}

/// How many visits an observer names by guessing the commonest site for each row of decisions.
///
/// Scored on the visits that it counted, that guess does too well; counted on half and scored on
/// the other half, too badly. The mean of the two is steady, and needs no training.
fn named_by_counting(visits: &[(Replayed, usize)]) -> f64 {
    let mut counts = HashMap::<Vec<Choice>, HashMap<usize, [u64; 2]>>::new();
    for (at, (replayed, site)) in visits.iter().enumerate() {
        let choices = replayed.decisions.iter().map(|decision| decision.choice).collect();
        counts.entry(choices).or_default().entry(*site).or_default()[at % 2] += 1;
    }
    // In whole thousandths, so that the sum does not depend on the map's order.
    let named = |sites: HashMap<usize, [u64; 2]>| {
        let across = |counted: usize| {
            let most = sites.values().map(|halves| halves[counted]).max().unwrap_or(0).max(1);
            let guesses = sites.values().filter(|halves| halves[counted] == most);
            1_000 * guesses.clone().map(|halves| halves[1 - counted]).sum::<u64>()
                / guesses.count().max(1) as u64
        };
        1_000 * sites.values().map(|[even, odd]| even + odd).max().unwrap_or(0)
            + across(0)
            + across(1)
    };
    counts.into_values().map(named).sum::<u64>() as f64 / 2_000.0
}
