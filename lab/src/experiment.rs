//! What an audit and a trial share: defend both halves of a split, then train and score attackers.

use mockingbird_client::{Bundle, PlanError};
use mockingbird_models::rank;
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::attack::{Observation, Task};
use crate::split::Split;
use crate::{Attacker, AuditError, Defended};

/// Defends a group of visits, and gives what came of each.
pub(crate) type Defend<'a> =
    dyn Fn(&[&Visit], &mut StdRng) -> Result<Vec<Defended>, PlanError> + Sync + 'a;

/// A visit's scores, for each site and last for the open world, and its true class.
pub(crate) type Scored = (Vec<f32>, usize);

pub(crate) struct Experiment<'a> {
    pub(crate) bundle: &'a Bundle,
    pub(crate) split: &'a Split<'a>,
    /// How many times the attacker defends each training visit to a site.
    pub(crate) repeats: usize,
    /// How many visits are defended together.
    pub(crate) group: usize,
    pub(crate) seed: u64,
}

impl Experiment<'_> {
    /// Defends the victim's visits. Wires are large, so `keep` takes what it needs from each.
    pub(crate) fn defend_unseen<T: Send>(
        &self,
        defend: &Defend<'_>,
        keep: impl Fn(&Visit, usize, Defended) -> T + Sync,
    ) -> Result<Vec<T>, PlanError> {
        self.defend_all(&self.split.unseen, 0, defend, keep)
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
        self.defend_all(&training, unseen.len(), defend, keep)
    }

    pub(crate) fn defend_example(&self, defend: &Defend<'_>) -> Result<Vec<Defended>, PlanError> {
        defend(&[self.split.typical_visit()], &mut self.draws(0))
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
        let Self { bundle, split, repeats, seed, .. } = *self;
        let (sites, training, unseen) = (&split.sites, &training, &unseen);
        let scores = attacker.scores(&Task { bundle, sites, training, repeats, unseen, seed })?;
        Ok(scores.into_iter().zip(unseen.iter().map(|seen| seen.class)).collect())
    }

    /// Groups are drawn at random, and the results come back in the order of `visits`.
    fn defend_all<T: Send>(
        &self,
        visits: &[(&Visit, usize)],
        first_draws: usize,
        defend: &Defend<'_>,
        keep: impl Fn(&Visit, usize, Defended) -> T + Sync,
    ) -> Result<Vec<T>, PlanError> {
        let mut order: Vec<_> = (0..visits.len()).collect();
        order.shuffle(&mut self.draws(first_draws));
        // The open world has no part in the cost, so it gets groups of its own.
        let (listed, open): (Vec<_>, Vec<_>) =
            order.into_iter().partition(|&at| visits[at].1 < self.split.sites.len());
        let groups = listed.par_chunks(self.group).chain(open.par_chunks(self.group));
        let one = |group: &[usize]| {
            let members: Vec<_> = group.iter().map(|&at| visits[at].0).collect();
            let defended = defend(&members, &mut self.draws(first_draws + group[0]))?;
            let kept = group
                .iter()
                .zip(defended)
                .map(|(&at, one)| (at, keep(visits[at].0, visits[at].1, one)));
            Ok(kept.collect::<Vec<_>>())
        };
        let kept = groups.map(one).collect::<Result<Vec<_>, PlanError>>()?;
        let mut kept: Vec<_> = kept.into_iter().flatten().collect();
        kept.sort_unstable_by_key(|&(at, _)| at);
        Ok(kept.into_iter().map(|(_, kept)| kept).collect())
    }

    /// Each group has a source of its own, so that the number of threads changes nothing.
    fn draws(&self, at: usize) -> StdRng {
        StdRng::seed_from_u64(self.seed.rotate_left(32) ^ (at as u64 + 1))
    }
}

/// The share of `visits` whose site is among the attacker's first `guesses` of `sites`.
pub(crate) fn named_within(guesses: usize, visits: &[Scored], sites: usize) -> f32 {
    let named = visits.iter().filter(|(scores, class)| rank(&scores[..sites], *class) < guesses);
    named.count() as f32 / visits.len().max(1) as f32
}
