//! The audit: defends visits, retrains every attacker on the result, and scores them.

mod page;
mod report;
pub(crate) mod score;
mod table;

use std::sync::atomic::{AtomicUsize, Ordering};

use mockingbird_client::{Bundle, Level, PlanError, PlanOptions};
use mockingbird_models::DetectorError;
use mockingbird_replay::{Hints, Model, Tally};
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rayon::prelude::*;

pub use self::report::{
    AttackResult, CostResult, DefenseResult, ExposedSite, OpenWorld, Report, Spread,
};
use crate::attack::Observation;
use crate::experiment::Experiment;
use crate::split::{Cut, Split};
use crate::{Attacker, Defender, Defense, Shaping};

/// The rows of a report: a name, what it stands for, and the defense.
const DEFENSES: [(&str, &str, Defense); 8] = [
    ("none", "no defense", Defense::None),
    ("oracle", "the paper's experiment: the walk starts from the visit itself", Defense::Oracle),
    (
        "paper",
        "the paper profile as deployed, from a published reference",
        Defense::Paper(Model::Recorded),
    ),
    (
        "flock",
        "the default: each visit finds the link stopped, is not announced, and its delays add up",
        Defense::Molded(Shaping::Walk, Model::Causal, Hints::None),
    ),
    (
        "flock-session",
        "the same within browsing sessions of 14 visits, with made-up reading between them",
        Defense::Browsing(Shaping::Walk),
    ),
    (
        "flock-announced",
        "the default, told when each visit begins and ends",
        Defense::Molded(Shaping::Walk, Model::Causal, Hints::Announced),
    ),
    (
        "flock-recorded",
        "the default as papers measure it: visits are announced, and delays do not add up. It flatters",
        Defense::Molded(Shaping::Walk, Model::Recorded, Hints::Announced),
    ),
    (
        "even",
        "the default's rates with evenly spread cells, in place of Mockingbird's walk",
        Defense::Molded(Shaping::Even, Model::Causal, Hints::None),
    ),
];

/// How to audit.
#[derive(Clone, Debug)]
pub struct AuditOptions {
    /// Which of the [`known_defenses`](Self::known_defenses) to put beside the control. All, if it is empty.
    pub defenses: Vec<String>,
    /// Which pace to audit, if not the bundle's default.
    pub level: Option<Level>,
    /// How many times the attacker defends each of its training visits.
    pub repeats: usize,
    /// Fixes every random draw.
    pub seed: u64,
}

impl AuditOptions {
    /// The name of each defense, with what it stands for.
    pub fn known_defenses() -> impl Iterator<Item = (&'static str, &'static str)> {
        DEFENSES.into_iter().map(|(name, description, _)| (name, description))
    }
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { defenses: Vec::new(), level: None, repeats: 4, seed: 0 }
    }
}

/// Why there is no audit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// There is nothing to train on or to score.
    #[error(
        "an audit needs two sites, each with good visits in both its first three quarters and its last"
    )]
    TooFewVisits,
    /// The bundle gives no schedule.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The burst network does not run.
    #[error(transparent)]
    Network(#[from] DetectorError),
}

/// Audits `bundle`. Attackers train on the first three quarters of each site's visits and are
/// scored on the rest. `progress` hears of the steps done and the steps in all.
pub fn audit(
    bundle: &Bundle,
    visits: &[Visit],
    options: &AuditOptions,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Report, AuditError> {
    let split = Split::of(visits, Cut::default()).ok_or(AuditError::TooFewVisits)?;
    let timed = split.unseen.iter().all(|(visit, _)| visit.has_timing());
    let paced = !bundle.manifest().paces.is_empty() && timed;
    let wanted = |&(name, _, defense): &(&str, &str, Defense)| {
        let named =
            options.defenses.is_empty() || options.defenses.iter().any(|wanted| wanted == name);
        let possible = paced || !defense.is_paced();
        defense == Defense::None || named && possible
    };
    let defenses: Vec<_> = DEFENSES.into_iter().filter(wanted).collect();
    let steps =
        defenses.iter().map(|&(.., defense)| 1 + Attacker::against(defense.is_paced()).len()).sum();
    let done = AtomicUsize::new(0);
    let step = || progress(done.fetch_add(1, Ordering::Relaxed) + 1, steps);

    let auditor = Auditor { bundle, split: &split, options, step: &step };
    let results = defenses.into_iter().map(|row| auditor.run(row)).collect::<Result<_, _>>()?;
    Ok(Report::new(bundle, visits, &split, options, paced, results))
}

struct Auditor<'a> {
    bundle: &'a Bundle,
    split: &'a Split<'a>,
    options: &'a AuditOptions,
    step: &'a (dyn Fn() + Sync),
}

impl Auditor<'_> {
    fn run(
        &self,
        (name, description, defense): (&'static str, &'static str, Defense),
    ) -> Result<DefenseResult, AuditError> {
        let Self { bundle, split, options, step } = *self;
        let defender =
            Defender::new(bundle, defense, PlanOptions::default().with_level(options.level));
        let repeats = if defense == Defense::None { 1 } else { options.repeats.max(1) };
        let sites = split.sites.len();
        let experiment =
            Experiment { bundle, split, repeats, group: defense.group(), seed: options.seed };
        let defend = |visits: &[&Visit], rng: &mut StdRng| defender.defend(visits, rng);
        let unseen = experiment.defend_unseen(&defend, |_, class, defended| {
            (Observation::of(&defended, class), defended.tally)
        })?;
        let (unseen, tallies): (Vec<_>, Vec<Tally>) = unseen.into_iter().unzip();
        let training = experiment.defend_training(&defend, |_, class, defended| {
            Observation::of(&defended, class).for_training()
        })?;
        step();

        let attack = |&attacker: &Attacker| {
            let scores = |classes| experiment.attack(attacker, &training, &unseen, classes);
            // Trained apart, so that the open world does not blunt the closed-world attack.
            let (closed, open) = rayon::join(
                || scores(sites),
                || split.has_open_world.then(|| scores(sites + 1)).transpose(),
            );
            step();
            Ok(score::attack(attacker, &split.sites, &closed?, open?.as_deref()))
        };
        let attacks = Attacker::against(defense.is_paced())
            .par_iter()
            .map(attack)
            .collect::<Result<Vec<_>, AuditError>>()?;

        let listed = tallies
            .iter()
            .zip(&unseen)
            .filter(|(tally, seen)| seen.class < sites && tally.real_cells > 0);
        let cost = score::cost(&listed.map(|(&tally, _)| tally).collect::<Vec<_>>());
        let example =
            experiment.defend_example(&defend)?.into_iter().flat_map(|one| one.wire).collect();
        Ok(DefenseResult::new(name, description, cost, attacks, example))
    }
}
