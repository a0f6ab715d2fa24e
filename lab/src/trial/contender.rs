//! The defense that a spec names, made ready for visits.

use mockingbird_client::{Bundle, PlanError};
use mockingbird_replay::Session;
use mockingbird_schema::Trace;
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::spec::{Kind, Rival, Spec};
use super::with_trace;
use crate::experiment::Defend;
use crate::rivals::{Recording, Rules, Start, WtfPad, half_duplex, with_dummies};
use crate::split::Split;
use crate::{Defended, Defender, Defense};

pub(super) struct Contender<'a> {
    defend: Box<Defend<'a>>,
    half_duplex: bool,
}

impl<'a> Contender<'a> {
    pub(super) fn new(bundle: &'a Bundle, spec: &Spec, split: &Split<'_>, seed: u64) -> Self {
        let defend: Box<Defend<'a>> = match spec.kind {
            Kind::Ours(Defense::None) if spec.in_sessions => {
                carrying(spec, |trace, _, _| with_dummies(trace, []))
            }
            Kind::Ours(defense) => {
                let defender = Defender::new(bundle, defense, spec.options);
                Box::new(move |visits, rng| defender.defend(visits, rng))
            }
            Kind::WalkieTalkie(walkie_talkie) => {
                let attacked = split.training.iter().chain(&split.unseen);
                let decoys = match walkie_talkie.recording {
                    Recording::Twin => attacked.map(|&(visit, _)| visit).collect(),
                    Recording::Earlier => split.defenders_own(),
                };
                let groups = walkie_talkie.group(&decoys, &mut StdRng::seed_from_u64(seed));
                Box::new(move |visits, rng| {
                    Ok(visits.iter().map(|visit| groups.defend(visit, rng)).collect())
                })
            }
            Kind::Rival(rival, rules) => ready(rival, rules, spec, split),
        };
        Self { defend, half_duplex: spec.is_half_duplex() }
    }

    pub(super) fn defend(
        &self,
        visits: &[&Visit],
        rng: &mut StdRng,
    ) -> Result<Vec<Defended>, PlanError> {
        if !self.half_duplex {
            return (self.defend)(visits, rng);
        }
        let in_turns: Vec<_> =
            visits.iter().map(|visit| with_trace(visit, half_duplex(&visit.trace))).collect();
        let mut defended = (self.defend)(&in_turns.iter().collect::<Vec<_>>(), rng)?;
        // Taking turns is part of the price.
        for (defended, visit) in defended.iter_mut().zip(visits) {
            defended.tally.recorded_time = visit.trace.duration();
        }
        Ok(defended)
    }
}

fn ready(rival: Rival, rules: Rules, spec: &Spec, split: &Split<'_>) -> Box<Defend<'static>> {
    match rival {
        Rival::WtfPad { intensity } => {
            let to_sites = split.defenders_own().into_iter().filter(|visit| visit.site.is_some());
            let traces: Vec<_> = to_sites.map(|visit| spec.trace_of(visit)).collect();
            let wtf_pad = WtfPad::fit(&traces, intensity);
            carrying(spec, move |trace, _, rng| wtf_pad.defend(trace, rules, rng))
        }
        Rival::Tamaraw(tamaraw) => carrying(spec, move |trace, _, _| tamaraw.defend(trace, rules)),
        Rival::AdaptiveTamaraw(adaptive) => {
            let switcher = adaptive.fit(&split.own_half(0), rules);
            carrying(spec, move |trace, _, _| switcher.defend(trace))
        }
        Rival::Palette(palette) => {
            let matrices = palette.fit(&split.own_half(0));
            carrying(spec, move |trace, starts, rng| matrices.defend(trace, starts, rules, rng))
        }
        Rival::Front(front) => carrying(spec, move |trace, _, rng| front.defend(trace, rules, rng)),
        Rival::Regulator(regulator) => {
            carrying(spec, move |trace, _, rng| regulator.defend(trace, rules, rng))
        }
    }
}

/// Has `defend` carry each visit alone, or all of them as one session.
fn carrying(
    spec: &Spec,
    defend: impl Fn(&Trace, &[Start<'_>], &mut StdRng) -> Defended + Sync + 'static,
) -> Box<Defend<'static>> {
    let in_sessions = spec.in_sessions;
    Box::new(move |visits, rng| {
        if !in_sessions {
            let alone = |visit: &&Visit| defend(&visit.trace, &[(0, visit.site.as_ref())], rng);
            return Ok(visits.iter().map(alone).collect());
        }
        let session = Session::new(visits.iter().map(|visit| &visit.trace), rng);
        let sites = visits.iter().map(|visit| visit.site.as_ref());
        let starts: Vec<_> = session.starts().zip(sites).collect();
        Ok(defend(session.trace(), &starts, rng).into_visits(&session))
    })
}
