//! Puts one recorded visit under one defense.

use mockingbird_client::replay::{Model, Page, Replayed, Tally};
use mockingbird_client::{
    Bundle, Ending, FlockSecret, PlanError, PlanOptions, Profile, Schedule, Subject,
};
use mockingbird_schema::{Cell, Micros, Site, Trace};
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::even::EvenSchedules;

/// What is done to a visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defense {
    /// Nothing: the control.
    None,
    /// The paper's experiment, which no client could run: the walk starts from the visit itself,
    /// and each recorded burst is padded in place.
    Oracle,
    /// The visit goes through the molders.
    Molded(Shaping, Model, Ending),
}

impl Defense {
    /// Whether the wire follows a flock's pace.
    pub(crate) fn is_paced(self) -> bool {
        matches!(self, Self::Molded(Shaping::Profile(Profile::Flock) | Shaping::Even, ..))
    }
}

/// Where a molded visit's schedule comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shaping {
    /// The bundle, as for a client.
    Profile(Profile),
    /// The flock's pace with evenly spread slots in place of walks, to see what the walk adds.
    Even,
}

/// A visit as the client's link shows it.
#[derive(Clone, Debug)]
pub struct Defended {
    /// Each frame, and whether it is real.
    pub wire: Vec<(Cell, bool)>,
    /// The cost and the decisions.
    pub outcome: Replayed,
}

impl Defended {
    /// What came of a defense that makes no decisions and put `recorded` on `wire`.
    pub(crate) fn of(recorded: &Trace, wire: Vec<(Cell, bool)>) -> Self {
        let last_real = wire.iter().rfind(|&&(_, real)| real);
        let tally = Tally {
            real_cells: recorded.len() as u64,
            frames: wire.len() as u64,
            recorded_time: recorded.duration(),
            defended_time: last_real.map_or(Micros::ZERO, |(cell, _)| cell.time()),
        };
        Self { wire, outcome: Replayed { tally, decisions: Vec::new() } }
    }
}

/// A visit has directions only.
#[derive(Debug, thiserror::Error)]
#[error("visit {0} has no timing, and the flock profile needs a pace; the paper profile does not")]
pub struct Untimed(String);

/// Defends visits with one bundle.
#[derive(Debug)]
pub struct Defender<'a> {
    bundle: &'a Bundle,
    defense: Defense,
    options: PlanOptions,
    even: Option<EvenSchedules>,
}

impl<'a> Defender<'a> {
    /// The defense sets the profile, and `options` the rest of the walk.
    pub fn new(
        bundle: &'a Bundle,
        defense: Defense,
        options: PlanOptions,
    ) -> Result<Self, PlanError> {
        let profile = match defense {
            Defense::None | Defense::Oracle => Profile::Paper,
            Defense::Molded(Shaping::Profile(profile), ..) => profile,
            Defense::Molded(Shaping::Even, ..) => Profile::Flock,
        };
        let even = matches!(defense, Defense::Molded(Shaping::Even, ..));
        let even = even.then(|| EvenSchedules::like(bundle)).transpose()?;
        Ok(Self { bundle, defense, options: PlanOptions { profile, ..options }, even })
    }

    /// Checks that `visits` can be replayed: a pace means nothing to cells without times.
    pub fn check(&self, visits: &[Visit]) -> Result<(), Untimed> {
        let untimed = visits.iter().find(|visit| !visit.failed() && !visit.has_timing());
        match untimed {
            Some(visit) if self.options.profile == Profile::Flock => {
                Err(Untimed(visit.name.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Defends `visit` for the client that holds `secret`.
    pub fn defend(
        &self,
        visit: &Visit,
        secret: &FlockSecret,
        rng: &mut StdRng,
    ) -> Result<Defended, PlanError> {
        match self.defense {
            Defense::None => Ok(pad_in_place(&visit.trace, &[])),
            Defense::Oracle => {
                let bursts = visit.trace.bursts();
                let schedule = self.plan(Subject::Trace(&bursts, visit.site.as_ref()), rng)?;
                Ok(pad_in_place(&visit.trace, schedule.bursts()))
            }
            Defense::Molded(_, model, ending) => {
                let site = self.site_for(visit, rng)?;
                let mut schedule = self.plan(Subject::Site(&site, secret), rng)?;
                if let Some(even) = &self.even {
                    schedule = even.in_place_of(schedule, rng);
                }
                let mut wire = Vec::new();
                let outcome =
                    Page::new(&visit.trace)
                        .replay(schedule, model, ending, |cell, real| wire.push((cell, real)));
                Ok(Defended { wire, outcome })
            }
        }
    }

    fn plan(&self, subject: Subject<'_>, rng: &mut StdRng) -> Result<Schedule, PlanError> {
        self.bundle.plan(subject, self.options, self.bundle.manifest().validity.valid_after, rng)
    }

    fn site_for(&self, visit: &Visit, rng: &mut StdRng) -> Result<Site, PlanError> {
        let site = match &visit.site {
            Some(site) => site.clone(),
            None => format!("{}.open-world.invalid", visit.number).parse()?,
        };
        let references = self.bundle.references();
        if self.options.profile == Profile::Flock || references.class_of(&site).is_some() {
            return Ok(site);
        }
        // The paper does not say what an unlisted site starts from. Any reference will do.
        Ok(references.listings.choose(rng).ok_or(PlanError::NotListed)?.site.clone())
    }
}

/// Each burst's dummies follow its last cell at once.
fn pad_in_place(trace: &Trace, sizes: &[u32]) -> Defended {
    let (mut wire, mut rest) = (Vec::with_capacity(trace.len()), &trace[..]);
    for (position, &recorded) in trace.bursts().iter().enumerate() {
        let burst = rest.split_off(..recorded as usize).unwrap_or_default();
        let dummies = sizes.get(position).map_or(0, |size| size.saturating_sub(recorded));
        wire.extend(burst.iter().map(|&cell| (cell, true)));
        wire.extend(
            burst
                .last()
                .into_iter()
                .flat_map(|&last| std::iter::repeat_n((last, false), dummies as usize)),
        );
    }
    Defended::of(trace, wire)
}
