//! Even schedules: a flock's pace and share of outgoing slots, with no walk.

use std::collections::BTreeMap;

use mockingbird_client::replay::{Model, Page, Rehearsal};
use mockingbird_client::{Bundle, Ending, FlockSecret, PlanError, PlanOptions, Schedule, Subject};
use mockingbird_schema::{Bursts, FlockId, Pace, Trace};
use rand::SeedableRng;
use rand::rngs::StdRng;

const SAMPLED_SCHEDULES: usize = 200;
const TURNS: u64 = 100;

#[derive(Debug)]
pub(crate) struct EvenSchedules(BTreeMap<FlockId, Rehearsal>);

impl EvenSchedules {
    pub(crate) fn like(bundle: &Bundle) -> Result<Self, PlanError> {
        let (manifest, mut rng) = (bundle.manifest(), StdRng::seed_from_u64(0));
        let mut rehearsals = BTreeMap::new();
        for flock in &manifest.flocks {
            let site = &bundle.references().listings[flock.members[0] as usize].site;
            let mut slots = [0; 2];
            for _ in 0..SAMPLED_SCHEDULES {
                let subject = Subject::Site(site, &FlockSecret([0; 32]));
                let schedule = bundle.plan(
                    subject,
                    PlanOptions::default(),
                    manifest.validity.valid_after,
                    &mut rng,
                )?;
                Page::new(&Trace::default()).replay(
                    schedule,
                    Model::Recorded,
                    Ending::Signalled,
                    |cell, _| {
                        slots[cell.direction() as usize] += 1;
                    },
                );
            }
            let incoming_by = |turn: u64| turn * slots[1] / slots[0].max(1);
            let turns = (0..TURNS)
                .flat_map(|turn| [1, (incoming_by(turn + 1) - incoming_by(turn)).max(1) as u32]);
            let pace = flock.pace.clone().ok_or(PlanError::NoPace)?;
            let pace =
                Pace { shortest_incoming_run: 1, longest_incoming_run: *Pace::RUNS.end(), ..pace };
            let rehearsal = Rehearsal::new(flock.id, pace, [Bursts(turns.collect())].into());
            rehearsals.insert(flock.id, rehearsal.map_err(|_| PlanError::NoPace)?);
        }
        Ok(Self(rehearsals))
    }

    pub(crate) fn in_place_of(&self, schedule: Schedule, rng: &mut StdRng) -> Schedule {
        let even = schedule.flock().and_then(|(flock, _)| self.0.get(&flock));
        even.map_or(schedule, |even| even.schedule(rng))
    }
}
