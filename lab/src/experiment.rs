//! What an audit and a trial share: defend both halves of a split, then train and score attackers.

use mockingbird_client::{Bundle, FlockSecret, PlanError};
use mockingbird_models::rank;
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rayon::prelude::*;

use crate::attack::{Observation, Task};
use crate::split::Split;
use crate::{Attacker, AuditError, Defended};

/// Defends a visit for the client that holds the secret.
pub(crate) type Defend<'a> =
    dyn Fn(&Visit, &FlockSecret, &mut StdRng) -> Result<Defended, PlanError> + Sync + 'a;

/// A visit's scores, for each site and last for the open world, and its true class.
pub(crate) type Scored = (Vec<f32>, usize);

pub(crate) struct Experiment<'a> {
    pub(crate) bundle: &'a Bundle,
    pub(crate) split: &'a Split<'a>,
    /// How many times the attacker defends each training visit to a site.
    pub(crate) repeats: usize,
    pub(crate) seed: u64,
}

impl Experiment<'_> {
    /// Defends the victim's visits. Wires are large, so `keep` takes what it needs from each.
    pub(crate) fn defend_unseen<T: Send>(
        &self,
        defend: &Defend<'_>,
        keep: impl Fn(&Visit, usize, Defended) -> T + Sync,
    ) -> Result<Vec<T>, PlanError> {
        let victim = self.victim();
        let one = |(at, &(visit, class)): (usize, &(&Visit, usize))| {
            Ok(keep(visit, class, defend(visit, &victim, &mut self.draws(at))?))
        };
        self.split.unseen.par_iter().enumerate().map(one).collect()
    }

    /// Defends the attacker's visits. The copies of one visit are next to each other.
    pub(crate) fn defend_training<T: Send>(
        &self,
        defend: &Defend<'_>,
        keep: impl Fn(&Visit, usize, Defended) -> T + Sync,
    ) -> Result<Vec<T>, PlanError> {
        let Split { sites, training, unseen, .. } = self.split;
        // The open world is wide enough without repeats.
        let copies = |&(visit, class)| {
            std::iter::repeat_n((visit, class), if class < sites.len() { self.repeats } else { 1 })
        };
        let training: Vec<(&Visit, usize)> = training.iter().flat_map(copies).collect();
        let one = |(at, &(visit, class)): (usize, &(&Visit, usize))| {
            let mut rng = self.draws(unseen.len() + at);
            // The attacker lacks the victim's secret, so each of its own visits has another.
            let secret = FlockSecret::generate(&mut rng);
            Ok(keep(visit, class, defend(visit, &secret, &mut rng)?))
        };
        training.par_iter().enumerate().map(one).collect()
    }

    pub(crate) fn defend_example(&self, defend: &Defend<'_>) -> Result<Defended, PlanError> {
        defend(self.split.typical_visit(), &self.victim(), &mut self.draws(0))
    }

    /// Trains and scores `attacker` on the visits of the first `classes` classes.
    pub(crate) fn attack(
        &self,
        attacker: Attacker,
        training: &[Observation],
        unseen: &[Observation],
        classes: usize,
    ) -> Result<Vec<Scored>, AuditError> {
        let [training, unseen] = [training, unseen]
            .map(|all| all.iter().filter(|seen| seen.class < classes).collect::<Vec<_>>());
        let Self { bundle, split, repeats, seed } = *self;
        let (sites, training, unseen) = (&split.sites, &training, &unseen);
        let scores = attacker.scores(&Task { bundle, sites, training, repeats, unseen, seed })?;
        Ok(scores.into_iter().zip(unseen.iter().map(|seen| seen.class)).collect())
    }

    fn victim(&self) -> FlockSecret {
        FlockSecret::generate(&mut StdRng::seed_from_u64(self.seed))
    }

    /// Each visit has a source of its own, so that the number of threads changes nothing.
    fn draws(&self, at: usize) -> StdRng {
        StdRng::seed_from_u64(self.seed.rotate_left(32) ^ (at as u64 + 1))
    }
}

/// The share of `visits` whose site is among the attacker's first `guesses` of `sites`.
pub(crate) fn named_within(guesses: usize, visits: &[Scored], sites: usize) -> f32 {
    let named = visits.iter().filter(|(scores, class)| rank(&scores[..sites], *class) < guesses);
    named.count() as f32 / visits.len().max(1) as f32
}
