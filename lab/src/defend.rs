//! Puts recorded visits under one defense.

use mockingbird_client::{Bundle, Bursts, PlanError, PlanOptions, Profile, Schedule, Subject};
use mockingbird_molder::Decision;
use mockingbird_replay::{Hints, Model, Observed, Page, Replayed, Session, Sighting, Tally};
use mockingbird_schema::{Cell, Micros, Trace};
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// What is done to a visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defense {
    /// Nothing: the control.
    None,
    /// The paper's experiment, which no client could run: the walk starts from the visit itself,
    /// and each recorded burst is padded in place.
    Oracle,
    /// The `paper` profile as deployed: the ends take turns, by a walk from a published reference.
    Paper(Model),
    /// The `flock` profile, from a stopped link.
    Molded(Shaping, Model, Hints),
    /// The `flock` profile within a browsing session, under causal replay with nothing announced.
    Browsing(Shaping),
}

impl Defense {
    /// Whether the wire follows a pace.
    pub(crate) fn is_paced(self) -> bool {
        matches!(self, Self::Molded(..) | Self::Browsing(_))
    }

    /// How many visits it defends together.
    pub(crate) fn group(self) -> usize {
        if matches!(self, Self::Browsing(_)) { Session::VISITS } else { 1 }
    }
}

/// What gives the order of a surge's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shaping {
    /// A walk, as for a client.
    Walk,
    /// An even spread, to see what the walk adds.
    Even,
}

/// A visit as the client's link shows it.
#[derive(Clone, Debug)]
pub struct Defended {
    /// Each frame, and whether it is real.
    pub wire: Vec<(Cell, bool)>,
    /// The cost. The first visit of a session has the whole session's, and the others none.
    pub tally: Tally,
    /// The decisions.
    pub observed: Observed,
    /// Empty for a part of a session.
    decisions: Vec<Decision>,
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
        Self { wire, tally, observed: Observed::default(), decisions: Vec::new() }
    }

    pub(crate) fn with_decisions(self, decisions: Vec<Decision>) -> Self {
        Self { observed: Observed::of_visit(&decisions), decisions, ..self }
    }

    /// Cuts what came of a whole `session` into what an observer gets of each visit.
    pub(crate) fn into_visits(mut self, session: &Session) -> Vec<Self> {
        let sightings = session.sightings(&self.wire, &self.decisions);
        let part = |Sighting { frames, observed }| {
            let frames = &self.wire[frames];
            let origin = frames.first().map_or(Micros::ZERO, |(cell, _)| cell.time());
            let from_origin = |&(cell, real): &(Cell, bool)| {
                (Cell::new(cell.time().since(origin), cell.direction()), real)
            };
            let wire = frames.iter().map(from_origin).collect();
            Self { wire, tally: std::mem::take(&mut self.tally), observed, decisions: Vec::new() }
        };
        sightings.into_iter().map(part).collect()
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
}

impl<'a> Defender<'a> {
    /// The defense sets the profile, and `options` the rest of the walk.
    pub fn new(bundle: &'a Bundle, defense: Defense, options: PlanOptions) -> Self {
        let profile = if defense.is_paced() { Profile::Flock } else { Profile::Paper };
        Self { bundle, defense, options: options.with_profile(profile) }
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

    /// Defends `visits`: as one session if the defense is [`Defense::Browsing`], and otherwise each
    /// alone.
    pub fn defend(&self, visits: &[&Visit], rng: &mut StdRng) -> Result<Vec<Defended>, PlanError> {
        let Defense::Browsing(shaping) = self.defense else {
            return visits.iter().map(|visit| self.defend_alone(visit, rng)).collect();
        };
        let session = Session::new(visits.iter().map(|visit| &visit.trace), rng);
        let whole = self.mold(session.trace(), shaping, Model::Causal, Hints::None, rng)?;
        Ok(whole.into_visits(&session))
    }

    fn defend_alone(&self, visit: &Visit, rng: &mut StdRng) -> Result<Defended, PlanError> {
        let trace = &visit.trace;
        Ok(match self.defense {
            Defense::None | Defense::Browsing(_) => pad_in_place(trace, &[]),
            Defense::Oracle => {
                let schedule =
                    self.plan(Subject::Trace(&trace.bursts(), visit.site.as_ref()), rng)?;
                pad_in_place(trace, schedule.bursts())
            }
            Defense::Paper(model) => {
                // The paper does not say what an unlisted site starts from. Any reference will do.
                let references = self.bundle.references();
                let listed = visit.site.as_ref().filter(|site| references.class_of(site).is_some());
                let site = listed.or_else(|| Some(&references.listings.choose(rng)?.site));
                let schedule = self.plan(site.map_or(Subject::Unnamed, Subject::Site), rng)?;
                let mut wire = Vec::new();
                Page::new(trace).replay_in_turns(schedule.bursts(), model, |cell, real| {
                    wire.push((cell, real))
                });
                Defended::of(trace, wire)
            }
            Defense::Molded(shaping, model, hints) => {
                self.mold(trace, shaping, model, hints, rng)?
            }
        })
    }

    fn mold(
        &self,
        trace: &Trace,
        shaping: Shaping,
        model: Model,
        hints: Hints,
        rng: &mut StdRng,
    ) -> Result<Defended, PlanError> {
        let mut schedule = self.plan(Subject::Unnamed, rng)?;
        if shaping == Shaping::Even {
            schedule = Schedule::new(schedule.pace().cloned(), Bursts::default, 0);
        }
        let mut wire = Vec::new();
        let replayed =
            Page::new(trace).replay(schedule, model, hints, |cell, real| wire.push((cell, real)));
        let Replayed { tally, decisions } = replayed.map_err(|_| PlanError::NoPace)?;
        Ok(Defended { wire, tally, observed: Observed::of_visit(&decisions), decisions })
    }

    fn plan(&self, subject: Subject<'_>, rng: &mut StdRng) -> Result<Schedule, PlanError> {
        self.bundle.plan(subject, self.options, self.bundle.manifest().validity.valid_after, rng)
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
