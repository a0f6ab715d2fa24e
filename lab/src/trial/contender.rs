//! The defense that a spec names, made ready for visits.

use mockingbird_client::{Bundle, FlockSecret, PlanError};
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
    pub(super) fn new(
        bundle: &'a Bundle,
        spec: &Spec,
        split: &Split<'_>,
        seed: u64,
    ) -> Result<Self, PlanError> {
        let defend: Box<Defend<'a>> = match spec.kind {
            Kind::Ours(defense) => {
                let defender = Defender::new(bundle, defense, spec.options)?;
                Box::new(move |visit, secret, rng| defender.defend(visit, secret, rng))
            }
            Kind::WtfPad { intensity } => {
                let to_sites =
                    split.defenders_own().into_iter().filter(|visit| visit.site.is_some());
                let traces: Vec<_> = to_sites.map(|visit| spec.trace_of(visit)).collect();
                let wtf_pad = WtfPad::fit(&traces, intensity);
                Box::new(move |visit, _, rng| Ok(wtf_pad.defend(&visit.trace, rng)))
            }
            Kind::WalkieTalkie(walkie_talkie) => {
                let attacked = split.training.iter().chain(&split.unseen);
                let decoys = match walkie_talkie.recording {
                    Recording::Twin => attacked.map(|&(visit, _)| visit).collect(),
                    Recording::Earlier => split.defenders_own(),
                };
                let groups = walkie_talkie.group(&decoys, &mut StdRng::seed_from_u64(seed));
                Box::new(move |visit, _, rng| Ok(groups.defend(visit, rng)))
            }
            Kind::Tamaraw(tamaraw) => Box::new(move |visit, _, _| Ok(tamaraw.defend(&visit.trace))),
            Kind::Front(front) => {
                Box::new(move |visit, _, rng| Ok(front.defend(&visit.trace, rng)))
            }
            Kind::Regulator(regulator) => {
                Box::new(move |visit, _, rng| Ok(regulator.defend(&visit.trace, rng)))
            }
        };
        Ok(Self { defend, half_duplex: spec.is_half_duplex() })
    }

    pub(super) fn defend(
        &self,
        visit: &Visit,
        secret: &FlockSecret,
        rng: &mut StdRng,
    ) -> Result<Defended, PlanError> {
        if !self.half_duplex {
            return (self.defend)(visit, secret, rng);
        }
        let mut defended =
            (self.defend)(&with_trace(visit, half_duplex(&visit.trace)), secret, rng)?;
        // Taking turns is part of the price.
        defended.outcome.tally.recorded_time = visit.trace.duration();
        Ok(defended)
    }
}
