//! The defense that a spec names, made ready for visits.

use mockingbird_client::{Bundle, PlanError};
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::spec::{Kind, Spec};
use super::with_trace;
use crate::experiment::Defend;
use crate::rivals::{Recording, WtfPad, half_duplex};
use crate::split::Split;
use crate::{Defended, Defender};

pub(super) struct Contender<'a> {
    defend: Box<Defend<'a>>,
    half_duplex: bool,
}

impl<'a> Contender<'a> {
    pub(super) fn new(bundle: &'a Bundle, spec: &Spec, split: &Split<'_>, seed: u64) -> Self {
        let defend: Box<Defend<'a>> = match spec.kind {
            Kind::Ours(defense) => {
                let defender = Defender::new(bundle, defense, spec.options);
                Box::new(move |visits, rng| defender.defend(visits, rng))
            }
            Kind::WtfPad { intensity } => {
                let to_sites =
                    split.defenders_own().into_iter().filter(|visit| visit.site.is_some());
                let traces: Vec<_> = to_sites.map(|visit| spec.trace_of(visit)).collect();
                let wtf_pad = WtfPad::fit(&traces, intensity);
                each(move |visit, rng| wtf_pad.defend(&visit.trace, rng))
            }
            Kind::WalkieTalkie(walkie_talkie) => {
                let attacked = split.training.iter().chain(&split.unseen);
                let decoys = match walkie_talkie.recording {
                    Recording::Twin => attacked.map(|&(visit, _)| visit).collect(),
                    Recording::Earlier => split.defenders_own(),
                };
                let groups = walkie_talkie.group(&decoys, &mut StdRng::seed_from_u64(seed));
                each(move |visit, rng| groups.defend(visit, rng))
            }
            Kind::Tamaraw(tamaraw) => each(move |visit, _| tamaraw.defend(&visit.trace)),
            Kind::Front(front) => each(move |visit, rng| front.defend(&visit.trace, rng)),
            Kind::Regulator(regulator) => {
                each(move |visit, rng| regulator.defend(&visit.trace, rng))
            }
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

/// A rival defends each visit alone.
fn each<'a>(defend: impl Fn(&Visit, &mut StdRng) -> Defended + Sync + 'a) -> Box<Defend<'a>> {
    Box::new(move |visits, rng| Ok(visits.iter().map(|visit| defend(visit, rng)).collect()))
}
