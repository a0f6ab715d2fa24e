//! Tries a pace on the operator's visits, by replay.

use std::sync::Arc;

use mockingbird_molder::{Schedule, Unpaced};
use mockingbird_replay::{Hints, Model, Observed, Page, Tally};
use mockingbird_schema::{Bursts, Cell, Cost, Direction, Estimate, Micros, Pace, Trace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::exposure::{named_by_forest, named_by_neighbours};
use super::shape::Scale;

/// The search replays each site's newest visits up to about this many cells in all, which bounds
/// its time.
const CELLS: usize = 2_500_000;
/// Of a longer list, it replays a spread of sites. Their exposure among fewer is an upper bound.
const MOST_SITES: usize = 120;
const VISITS_A_SITE: std::ops::RangeInclusive<usize> = 8..=24;
/// For the estimate, the attacker defends each visit this many times.
const REPEATS: u64 = 2;

/// What one pace does to the visits that the search replays.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub(super) cost: Cost,
    pub(super) exposure: f64,
    /// How long the heavy page takes ÷ the usual duration.
    pub(super) heavy_page: f64,
}

/// Visits with their sites' numbers.
type Visits<'a> = Vec<(&'a Trace, usize)>;

pub(super) struct Bench<'a> {
    pub(super) scale: Scale,
    walks: Arc<[Bursts]>,
    fitting: Visits<'a>,
    /// Every fourth visit, for the estimate.
    kept_out: Visits<'a>,
    /// The visits that the search replays.
    pages: Vec<(Page, usize)>,
    heavy_page: Page,
}

impl<'a> Bench<'a> {
    pub(super) fn new(sites: &[Vec<&'a Trace>], walks: Vec<Bursts>) -> Self {
        let part = |site: usize, kept_out: bool| {
            let visits =
                sites[site].iter().enumerate().filter(move |(at, _)| (at % 4 == 3) == kept_out);
            visits.map(move |(_, &trace)| (trace, site))
        };
        let [fitting, kept_out] = [false, true].map(|kept_out| {
            (0..sites.len()).flat_map(|site| part(site, kept_out)).collect::<Visits<'_>>()
        });
        let scale = Scale::of(&fitting.iter().map(|&(trace, _)| trace).collect::<Vec<_>>());
        let sampled = sites.len().min(MOST_SITES);
        let count = (CELLS / sampled / (scale.cells as usize).max(1))
            .clamp(*VISITS_A_SITE.start(), *VISITS_A_SITE.end());
        let pages = (0..sampled).flat_map(|site| {
            let newest = part(site * sites.len() / sampled, false).rev().take(count);
            newest.map(move |(trace, _)| (Page::new(trace), site))
        });
        Self {
            scale,
            walks: walks.into(),
            fitting,
            kept_out,
            pages: pages.collect(),
            heavy_page: heavy_page(&scale),
        }
    }

    /// Trials of one round share their random draws, so that they differ only by their pace.
    pub(super) fn trial(&self, pace: &Pace, round: usize) -> Result<Trial, Unpaced> {
        let (mut tally, mut seen) = (Tally::default(), Vec::new());
        for (at, (page, site)) in self.pages.iter().enumerate() {
            let replayed = page.rehearse(self.schedule(pace, (round << 24 | at) as u64))?;
            tally += replayed.tally;
            seen.push((Observed::of_visit(&replayed.decisions), *site));
        }
        let heavy =
            self.heavy_page.rehearse(self.schedule(pace, round as u64))?.tally.defended_time;
        Ok(Trial {
            cost: tally.cost(),
            exposure: named_by_neighbours(&seen, self.scale.seconds),
            heavy_page: heavy.as_secs_f64() / self.scale.seconds,
        })
    }

    /// Replays frame by frame, trains a forest on the decisions of the fitting visits, and scores
    /// it on those kept out.
    pub(super) fn estimate(&self, pace: &Pace) -> Result<Estimate, Unpaced> {
        let defend = |visits: &Visits<'_>| {
            let repeats = visits.par_iter().flat_map_iter(|&(trace, site)| {
                let page = Page::new(trace);
                (0..REPEATS).map(move |repeat| {
                    let schedule =
                        self.schedule(pace, trace.duration().0.wrapping_mul(REPEATS) ^ repeat);
                    let replayed = page.replay(schedule, Model::Causal, Hints::None, |_, _| {})?;
                    Ok(((Observed::of_visit(&replayed.decisions), site), replayed.tally))
                })
            });
            repeats.collect::<Result<(Vec<_>, Vec<Tally>), Unpaced>>()
        };
        let ((training, _), (unseen, tallies)) = (defend(&self.fitting)?, defend(&self.kept_out)?);
        Ok(Estimate {
            visits: self.kept_out.len() as u32,
            site_named: named_by_forest(&training, &unseen, 2 * REPEATS as usize),
            cost: tallies.into_iter().sum::<Tally>().cost(),
        })
    }

    /// It repeats walks that were made ahead, so it is for measuring and not for a live link.
    pub(super) fn schedule(&self, pace: &Pace, seed: u64) -> Schedule {
        let (walks, mut rng) = (self.walks.clone(), SmallRng::seed_from_u64(seed));
        let walk = move || walks[rng.random_range(0..walks.len())].clone();
        Schedule::new(Some(pace.clone()), walk, seed)
    }
}

/// A made-up page that has outgrown the operator's traces, as the web does: five times the usual
/// cells in a third of the usual time, after one round trip for its document.
fn heavy_page(scale: &Scale) -> Page {
    let (cells, opening) = ((5.0 * scale.cells) as usize, scale.seconds / 30.0);
    let cell = |at: usize| {
        let rounds = if at < 40 { usize::from(at >= 2) } else { 2 };
        let seconds = opening * (rounds as f64 + 8.0 * at as f64 / cells as f64);
        let is_request = at < 2 || at.is_multiple_of(20);
        let direction = if is_request { Direction::Outgoing } else { Direction::Incoming };
        Cell::new(Micros::from_secs_f64(seconds), direction)
    };
    Page::new(&Trace::new((0..cells).map(cell).collect()))
}
