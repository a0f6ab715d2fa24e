//! Fits each flock's pace to the operator's traces, by replay.
//!
//! A level is a set of aims for exposure and cost. The search lowers whichever figure is furthest
//! above its aim. Figures add up over flocks, so each flock's trials replay its own visits only.

use std::collections::HashMap;
use std::sync::Arc;

use mockingbird_client::replay::{Model, Page, Rehearsal, Replayed, Tally};
use mockingbird_client::{Bundle, Choice, Ending, FlockSecret, PlanOptions, Profile, Subject};
use mockingbird_models::{Forest, rank};
use mockingbird_schema::{Bursts, Estimate, Flock, FlockId, Level, Outcome, Pace};
use mockingbird_traces::Visit;
use rand::rngs::{SmallRng, StdRng};
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::select::SiteVisits;
use super::shape::{KNOB_COUNT, Scale, Shape};
use super::{ComposeError, Progress, median};

const ROUNDS: usize = 14;
/// Each round tries this many random moves of each flock's shape, and their opposites.
const MOVES: usize = 5;
/// How much the best trials of a round, in order, pull the shape toward them.
const PULL: [f64; 4] = [0.45, 0.3, 0.17, 0.08];
const WALKS_A_FLOCK: usize = 128;
/// The search replays a site's newest visits up to about this many cells, which bounds its time.
const CELLS_A_SITE: usize = 50_000;
const VISITS_A_SITE: std::ops::RangeInclusive<usize> = 8..=24;

/// What a level aims for. A figure with no aim is infinite.
struct Aims {
    /// The share of visits whose site is named, beyond what a guess within the flock gets.
    site_named: f64,
    extra_cells: f64,
    extra_time: f64,
    causal: Option<CausalAims>,
}

struct CausalAims {
    extra_cells: f64,
    extra_time: f64,
}

impl Aims {
    fn of(level: Level) -> Self {
        let (site_named, extra_cells, extra_time, causal) = match level {
            Level::Light => (0.26, 0.35, 0.30, None),
            Level::Balanced => {
                (0.12, 0.56, 0.25, Some(CausalAims { extra_cells: 1.10, extra_time: 0.75 }))
            }
            Level::Strong => (0.035, 1.00, 0.20, None),
        };
        Self { site_named, extra_cells, extra_time, causal }
    }

    /// Close to the largest ratio of a figure to its aim, but smooth, so that the others count too.
    fn shortfall(&self, trials: impl IntoIterator<Item = Trial>) -> f64 {
        let mut total = Trial::default();
        for trial in trials {
            total.recorded += trial.recorded;
            total.causal += trial.causal;
            total.named += trial.named;
            total.guessed += trial.guessed;
            total.visits += trial.visits;
        }
        let (recorded, causal) = (total.recorded.cost(), total.causal.cost());
        let mut ratios = vec![
            total.named / (total.guessed + self.site_named * (total.visits - total.guessed)),
            f64::from(recorded.extra_cells) / self.extra_cells,
            f64::from(recorded.extra_time) / self.extra_time,
        ];
        if let Some(aims) = &self.causal {
            ratios.push(f64::from(causal.extra_cells) / aims.extra_cells);
            ratios.push(f64::from(causal.extra_time) / aims.extra_time);
        }
        ratios.iter().map(|ratio| ratio.max(0.0).powi(16)).sum::<f64>().powf(1.0 / 16.0)
    }
}

/// What one pace does to one flock's visits.
#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    recorded: Tally,
    causal: Tally,
    /// How many visits an observer names, how many a blind guess does, and how many there are.
    named: f64,
    guessed: f64,
    visits: f64,
}

/// A site's size for forming flocks. Visits that are alike in size stop at alike points, so the
/// flock tells an observer little that the stop point would not.
pub(super) fn size_of(site: &SiteVisits<'_>) -> f64 {
    median(split(site).0.iter().map(|visit| (visit.trace.len() as f64).ln()))
}

/// The visits to fit on, and every fourth, which is kept out for the estimate.
fn split<'a>(site: &SiteVisits<'a>) -> (Vec<&'a Visit>, Vec<&'a Visit>) {
    let part = |kept_out| {
        let visits = site.visits.iter().enumerate();
        visits.filter(|(at, _)| (at % 4 == 3) == kept_out).map(|(_, &visit)| visit).collect()
    };
    (part(false), part(true))
}

/// A pace for each flock of `bundle`, and what they cost and expose.
pub(super) fn fit(
    bundle: &Bundle,
    sites: &[SiteVisits<'_>],
    progress: Progress<'_>,
) -> Result<(Vec<Pace>, Estimate), ComposeError> {
    let manifest = bundle.manifest();
    let aims = Aims::of(manifest.level);
    let benches = manifest.flocks.iter().map(|flock| Bench::new(bundle, flock, sites));
    let benches = benches.collect::<Result<Vec<_>, _>>()?;
    let mut shapes = vec![Shape::start(manifest.level); benches.len()];
    let mut rng = SmallRng::seed_from_u64(0);

    for round in 0..ROUNDS {
        let trial =
            |flock: usize, shape| benches[flock].trial(shape, aims.causal.is_some(), round as u64);
        let mut current = (0..benches.len())
            .map(|flock| trial(flock, shapes[flock]))
            .collect::<Result<Vec<_>, _>>()?;
        let reach = 1.6 * 0.9_f64.powi(round as i32);
        for flock in 0..benches.len() {
            let mut tried = Vec::new();
            for _ in 0..MOVES {
                let steps: [f64; KNOB_COUNT] =
                    std::array::from_fn(|_| reach * rng.random_range(-1.7..1.7));
                for steps in [steps, steps.map(|step| -step)] {
                    current[flock] = trial(flock, shapes[flock].moved(steps))?;
                    tried.push((aims.shortfall(current.iter().copied()), steps));
                }
            }
            // A blend of the better trials, since the single best is partly the luckiest.
            tried.sort_by(|a, b| a.0.total_cmp(&b.0));
            let blend = |knob: usize| {
                tried.iter().zip(PULL).map(|((_, steps), pull)| pull * steps[knob]).sum()
            };
            shapes[flock] = shapes[flock].moved(std::array::from_fn(blend));
            current[flock] = trial(flock, shapes[flock])?;
        }
        if std::env::var("DBG").is_ok() {
            eprintln!(
                "{:.3} {:?}",
                aims.shortfall(current.iter().copied()),
                current
                    .iter()
                    .map(|t| (t.named / t.visits, t.recorded.cost(), t.causal.cost()))
                    .collect::<Vec<_>>()
            );
            if round + 1 == ROUNDS {
                eprintln!("{shapes:.2?}");
            }
        }
        progress("fitting the paces", round + 1, ROUNDS);
    }

    let paces: Vec<_> =
        benches.iter().zip(shapes).map(|(bench, shape)| shape.pace(&bench.scale)).collect();
    let estimate = estimate(&benches, &paces, progress)?;
    Ok((paces, estimate))
}

/// One flock's visits and walks.
struct Bench<'a> {
    id: FlockId,
    scale: Scale,
    walks: Arc<[Bursts]>,
    /// For each site, the visits to fit on and those kept out.
    sites: Vec<(Vec<&'a Visit>, Vec<&'a Visit>)>,
    /// The visits that the search replays, each with its index in `sites`.
    pages: Vec<(Page, usize)>,
}

impl<'a> Bench<'a> {
    fn new(bundle: &Bundle, flock: &Flock, all: &[SiteVisits<'a>]) -> Result<Self, ComposeError> {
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
        // The same count for every flock, so that their sums weigh as in the whole set.
        let usual_cells =
            median(all.iter().flat_map(|site| &site.visits).map(|visit| visit.trace.len()));
        let count =
            (CELLS_A_SITE / usual_cells.max(1)).clamp(*VISITS_A_SITE.start(), *VISITS_A_SITE.end());
        let pages = sites.iter().enumerate().flat_map(|(site, (fitting, _))| {
            fitting.iter().rev().take(count).map(move |visit| (Page::new(&visit.trace), site))
        });
        let pages = pages.collect();
        Ok(Self { id: flock.id, scale: Scale::of(&traces), walks, sites, pages })
    }

    fn rehearsal(&self, pace: Pace) -> Result<Rehearsal, ComposeError> {
        Rehearsal::new(self.id, pace, self.walks.clone()).map_err(ComposeError::Pace)
    }

    /// Trials of one round share their random draws, so that they differ only by their shape.
    fn trial(&self, shape: Shape, causal: bool, round: u64) -> Result<Trial, ComposeError> {
        let rehearsal = self.rehearsal(shape.pace(&self.scale))?;
        let replay_all = |model| -> Vec<Replayed> {
            let pages = self.pages.par_iter().enumerate();
            let seed = |at: usize| round << 32 | at as u64;
            pages
                .map(|(at, (page, _))| replay(page, &rehearsal, model, Ending::Signalled, seed(at)))
                .collect()
        };
        let recorded = replay_all(Model::Recorded);
        let visits = self.pages.len() as f64;
        Ok(Trial {
            recorded: recorded.iter().map(|replayed| replayed.tally).sum(),
            causal: if causal {
                replay_all(Model::Causal).iter().map(|replayed| replayed.tally).sum()
            } else {
                Tally::default()
            },
            named: named_by_counting(
                recorded.iter().zip(&self.pages).map(|(replayed, &(_, site))| (replayed, site)),
            ),
            guessed: visits / self.sites.len() as f64,
            visits,
        })
    }
}

fn replay(page: &Page, rehearsal: &Rehearsal, model: Model, ending: Ending, seed: u64) -> Replayed {
    page.replay(rehearsal.schedule(&mut SmallRng::seed_from_u64(seed)), model, ending, |_, _| {})
}

/// How many visits an observer names by guessing the commonest site for each row of decisions.
///
/// Scored on the visits that it counted, that guess does too well; scored with each visit left
/// out in turn, too badly. The mean of the two is steady, and needs no training.
fn named_by_counting<'a>(visits: impl Iterator<Item = (&'a Replayed, usize)>) -> f64 {
    let mut counts = HashMap::<Vec<Choice>, HashMap<usize, u32>>::new();
    for (replayed, site) in visits {
        let choices = replayed.decisions.iter().map(|decision| decision.choice).collect();
        *counts.entry(choices).or_default().entry(site).or_default() += 1;
    }
    let named = |sites: HashMap<usize, u32>| {
        let most = sites.values().copied().max().unwrap_or(0);
        let sites_with = |count| sites.values().filter(|&&other| other == count).count() as u64;
        // Without the visit, its site must still lead; it shares the guess with those it then ties.
        let still_leads = sites_with(most) == 1 && most > 1;
        let left_out =
            if still_leads { 1_000 * u64::from(most) / (1 + sites_with(most - 1)) } else { 0 };
        1_000 * u64::from(most) + left_out
    };
    // Whole numbers, so that the sum does not depend on the map's order.
    counts.into_values().map(named).sum::<u64>() as f64 / 2_000.0
}

/// Trains a forest on the decisions of the fitting visits, and scores it on those kept out.
fn estimate(
    benches: &[Bench<'_>],
    paces: &[Pace],
    progress: Progress<'_>,
) -> Result<Estimate, ComposeError> {
    const REPEATS: u64 = 3;
    let mut done = 0;
    let mut outcome = |model, ending| -> Result<(Outcome, usize), ComposeError> {
        let (mut tally, mut named, mut scored) = (Tally::default(), 0, 0);
        for (bench, pace) in benches.iter().zip(paces) {
            let rehearsal = bench.rehearsal(pace.clone())?;
            let defend = |kept_out: bool| -> Vec<(Replayed, usize)> {
                let sites = bench.sites.par_iter().enumerate();
                let visits = sites.flat_map(|(site, parts)| {
                    (if kept_out { &parts.1 } else { &parts.0 })
                        .par_iter()
                        .map(move |visit| (visit, site))
                });
                let repeats = |(visit, site): (&&Visit, usize)| {
                    let (page, rehearsal) = (Page::new(&visit.trace), &rehearsal);
                    let seed = visit.trace.duration().0.wrapping_mul(REPEATS);
                    (0..REPEATS).map(move |repeat| {
                        (replay(&page, rehearsal, model, ending, seed ^ repeat), site)
                    })
                };
                visits.flat_map_iter(repeats).collect()
            };
            let examples: Vec<_> =
                defend(false).iter().map(|(replayed, site)| (replayed.observed(), *site)).collect();
            let forest = Forest::train(&examples, 60, 2 * REPEATS as usize, 0);
            for (replayed, site) in defend(true) {
                tally += replayed.tally;
                named += usize::from(rank(&forest.probabilities(&replayed.observed()), site) == 0);
                scored += 1;
            }
            done += 1;
            progress("estimating cost and exposure", done, 2 * benches.len());
        }
        Ok((Outcome { site_named: named as f32 / scored as f32, cost: tally.cost() }, scored))
    };
    let (recorded, scored) = outcome(Model::Recorded, Ending::Signalled)?;
    let (causal_idle, _) = outcome(Model::Causal, Ending::Idle)?;
    Ok(Estimate { visits: scored as u32 / REPEATS as u32, recorded, causal_idle })
}
