//! Tries a pace on the operator's visits, by replay.

use std::iter::repeat_n;
use std::sync::Arc;

use mockingbird_molder::{Schedule, Unpaced};
use mockingbird_replay::{Hints, Model, Observed, Page, Tally};
use mockingbird_schema::{Bursts, Cell, Cost, Direction, Estimate, Micros, Pace, Trace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::exposure::{named_by_forest, named_by_neighbours};
use super::shape::Scale;
use crate::compose::control::named_undefended;

/// The search replays each site's newest visits up to about this many cells in all, which bounds
/// its time.
const CELLS: usize = 2_500_000;
/// Of a longer list, it replays a spread of sites. Their exposure among fewer is an upper bound.
const MOST_SITES: usize = 120;
const VISITS_A_SITE: std::ops::RangeInclusive<usize> = 8..=24;
/// Round trips do not shrink with a page, so shorter visits count as this many seconds long.
const QUICK_PAGE: f64 = 10.0;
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
    named_undefended: f32,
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
            named_undefended: named_undefended(&fitting, &kept_out),
            fitting,
            kept_out,
            pages: pages.collect(),
            heavy_page: heavy_page(&scale),
        }
    }

    /// Trials share their random draws, so that they differ only by their pace.
    pub(super) fn trial(&self, pace: &Pace) -> Result<Trial, Unpaced> {
        let (mut tally, mut seen) = (Tally::default(), Vec::new());
        for (at, (page, site)) in self.pages.iter().enumerate() {
            let replayed = page.rehearse(self.schedule(pace, at as u64))?;
            tally += replayed.tally;
            seen.push((Observed::of_visit(&replayed.decisions), *site));
        }
        let heavy = self.heavy_page.rehearse(self.schedule(pace, 0))?.tally.defended_time;
        Ok(Trial {
            cost: tally.cost(),
            exposure: named_by_neighbours(&seen, self.scale.seconds),
            heavy_page: heavy.as_secs_f64() / self.scale.seconds.max(QUICK_PAGE),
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
            site_named_undefended: self.named_undefended,
            cost: tallies.into_iter().sum::<Tally>().cost(),
        })
    }

    /// It repeats walks that were made ahead, so it is for measuring and not for a live link.
    fn schedule(&self, pace: &Pace, seed: u64) -> Schedule {
        let (walks, mut rng) = (self.walks.clone(), SmallRng::seed_from_u64(seed));
        let walk = move || walks[rng.random_range(0..walks.len())].clone();
        Schedule::new(Some(pace.clone()), walk, seed)
    }
}

/// A made-up page that has outgrown the operator's traces, as the web does: five times the usual
/// cells in a third of the usual time, after the round trips of a connection and a document.
fn heavy_page(scale: &Scale) -> Page {
    const OPENING: [(usize, usize); 4] = [(1, 1), (3, 8), (2, 60), (6, 0)];
    let round_trip = 0.31;
    let at = |seconds: f64, direction| Cell::new(Micros::from_secs_f64(seconds), direction);
    let mut cells = Vec::new();
    for (round, (requests, answers)) in OPENING.into_iter().enumerate() {
        let start = round as f64 * (round_trip + 0.01);
        cells.extend(repeat_n(at(start, Direction::Outgoing), requests));
        cells.extend(repeat_n(at(start + round_trip, Direction::Incoming), answers));
    }
    let (start, count) = (OPENING.len() as f64 * (round_trip + 0.01), (5.0 * scale.cells) as usize);
    // Tor acknowledges every 31 cells.
    let direction =
        |index: usize| if index % 32 == 31 { Direction::Outgoing } else { Direction::Incoming };
    let seconds = |index: usize| start + scale.seconds / 4.0 * index as f64 / count as f64;
    cells.extend((0..count).map(|index| at(seconds(index), direction(index))));
    Page::new(&Trace::new(cells))
}
