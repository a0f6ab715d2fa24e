//! A trial: one defense at one setting, under the audit's attackers.

mod contender;
mod keys;
mod spec;
mod tune;
mod variant;

use std::collections::BTreeMap;

use mockingbird_client::{Bundle, Level, LoadError, PlanError};
use mockingbird_models::DetectorError;
use mockingbird_replay::Tally;
use mockingbird_schema::{Cost, Trace};
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rayon::prelude::*;
use serde::Serialize;

use self::contender::Contender;
pub use self::keys::SpecError;
pub use self::spec::{DelayModel, Spec};
use crate::attack::Observation;
use crate::audit::score;
use crate::experiment::{Experiment, named_within};
use crate::split::{Cut, Split};
use crate::{Attacker, AuditError, Defended, ExposedSite};

/// The longest input of the field's networks.
const EXPORTED_CELLS: usize = 10_000;
const GUESSES: usize = 10;

/// How to run a trial.
#[derive(Clone, Debug)]
pub struct TrialOptions {
    /// Who attacks. `None` stands for all that apply to the defense.
    pub attackers: Option<Vec<Attacker>>,
    /// How many times the attacker defends each of its training visits.
    pub repeats: usize,
    /// Fixes every random draw.
    pub seed: u64,
    /// Which visits are for training, and which for scoring.
    pub cut: Cut,
    /// Whether to keep the defended visits.
    pub export: bool,
    /// First tunes the settings that the spec leaves out, on the defense's own visits, to hide the
    /// most within this level's costs.
    pub tune_to: Option<Level>,
}

/// What a trial found. Every figure is a share of one, on the unseen visits to the sites.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The defense, as it was given or tuned.
    pub defense: String,
    /// How delay was modelled.
    pub delay_model: DelayModel,
    /// Whether the visits were first made half-duplex by simulation.
    pub simulated_half_duplex: bool,
    /// How many sites the attacker chose among.
    pub sites: usize,
    /// How many visits it was scored on.
    pub unseen: usize,
    /// How many times it defended each training visit: once, if the defense draws nothing.
    pub repeats: usize,
    /// What the defense costs.
    #[serde(flatten)]
    pub cost: Cost,
    /// For the oracle, how often the walk's detector names the site before the walk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detector_accuracy: Option<f32>,
    /// What each attacker achieves.
    pub attacks: BTreeMap<Attacker, Accuracy>,
    /// The defended visits, if they were asked for.
    #[serde(skip)]
    pub export: Option<Export>,
}

/// What one attacker achieves.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The site is among its first one, two and so on up to ten guesses.
    pub top: [f32; GUESSES],
    /// Its guess is right when it knows that five visits are to one site.
    pub five_visits: Option<f32>,
    /// The sites about which it is most often right when it names them.
    pub most_exposed: Vec<ExposedSite>,
}

/// Defended visits for other attack tools, each cut to its first 10,000 cells. Both parts have the
/// same sites.
#[derive(Clone, Debug)]
pub struct Export {
    /// The attacker's, with the copies of one visit next to each other.
    pub training: Vec<Visit>,
    /// The victim's.
    pub unseen: Vec<Visit>,
}

/// Why there is no trial.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrialError {
    /// There is nothing to train on or to score.
    #[error("a trial needs two sites, each with good visits both to train on and to score")]
    TooFewVisits,
    /// A visit has directions only.
    #[error("visit {0} has no timing, which this defense needs")]
    Untimed(String),
    /// The decisions attacker was named for a defense without a pace.
    #[error("the decisions attacker applies only to a defense that starts and stops")]
    NoDecisions,
    /// Tuning was asked for, and there is nothing to move.
    #[error("this defense has no setting left to tune")]
    NothingToTune,
    /// Tuning was asked for, and the defense has too few visits of its own.
    #[error("tuning needs two sites with four visits each that are the defense's own")]
    TooFewToTune,
    /// The bundle's open-world references are full-duplex bursts, which cannot be converted.
    #[error("Case II in half duplex needs open-world visits among the traces")]
    NoOpenWorld,
    /// The bundle gives no schedule.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// A client would refuse the bundle with the trial's changes.
    #[error("the bundle, as changed for this trial, is refused: {0}")]
    Variant(#[from] LoadError),
    /// The walk's detector does not run.
    #[error(transparent)]
    Detector(#[from] DetectorError),
    /// An attacker failed.
    #[error(transparent)]
    Attack(#[from] AuditError),
}

/// Defends `visits` as `spec` says, and retrains the attackers on the result.
pub fn trial(
    bundle: &Bundle,
    visits: &[Visit],
    spec: &Spec,
    options: &TrialOptions,
) -> Result<Trial, TrialError> {
    let applicable = Attacker::against(spec.decides());
    let wanted = options.attackers.as_deref().unwrap_or(applicable);
    if wanted.iter().any(|attacker| !applicable.contains(attacker)) {
        return Err(TrialError::NoDecisions);
    }
    let attackers: Vec<_> = applicable.iter().filter(|one| wanted.contains(one)).collect();
    let split = &Split::of(visits, options.cut).ok_or(TrialError::TooFewVisits)?;
    let untimed = visits.iter().find(|visit| !visit.failed() && !visit.has_timing());
    if let Some(visit) = untimed.filter(|_| spec.needs_timing()) {
        return Err(TrialError::Untimed(visit.name.clone()));
    }

    let (seed, sites) = (options.seed, split.sites.len());
    let tuned = options.tune_to.map(|level| tune::tune(bundle, spec, level, split, seed));
    let tuned = tuned.transpose()?;
    let spec = tuned.as_ref().unwrap_or(spec);
    let bundle = &variant::for_spec(bundle, spec, &split.defenders_own())?;
    let contender = Contender::new(bundle, spec, split, seed);
    let repeats = if spec.is_random() { options.repeats.max(1) } else { 1 };
    let experiment = Experiment { bundle, split, repeats, group: spec.group(), seed };
    let defend = |visits: &[&Visit], rng: &mut StdRng| contender.defend(visits, rng);
    let keep = |visit: &Visit, class: usize, defended: Defended| Kept {
        observation: (!attackers.is_empty()).then(|| Observation::of(&defended, class)),
        exported: options.export.then(|| exported(visit, &defended)),
        tally: (class < sites).then_some(defended.tally),
    };
    let unseen = experiment.defend_unseen(&defend, keep)?;
    let cost_only = attackers.is_empty() && !options.export;
    let training =
        if cost_only { Vec::new() } else { experiment.defend_training(&defend, keep)? };
    let tallies: Vec<Tally> = unseen.iter().filter_map(|kept| kept.tally).collect();
    let [(training, exported_training), (unseen, exported_unseen)] = [training, unseen].map(unzip);

    let attack = |&attacker: &Attacker| {
        let scored = experiment.attack(attacker, &training, &unseen, sites)?;
        let top = std::array::from_fn(|others| named_within(others + 1, &scored, sites));
        let five_visits = score::five_visits(&scored, sites);
        let most_exposed = score::most_exposed(&scored, &split.sites);
        Ok((attacker, Accuracy { top, five_visits, most_exposed }))
    };
    Ok(Trial {
        defense: spec.to_string(),
        delay_model: spec.delay_model(),
        simulated_half_duplex: spec.is_half_duplex(),
        sites,
        unseen: tallies.len(),
        repeats,
        cost: tallies.into_iter().sum::<Tally>().cost(),
        detector_accuracy: (spec.is_oracle())
            .then(|| variant::detector_accuracy(bundle, spec, &split.unseen))
            .transpose()?,
        attacks: attackers.into_par_iter().map(attack).collect::<Result<_, AuditError>>()?,
        export: (options.export)
            .then_some(Export { training: exported_training, unseen: exported_unseen }),
    })
}

/// What is still needed of a defended visit.
struct Kept {
    observation: Option<Observation>,
    exported: Option<Visit>,
    /// The open world has no part in the cost.
    tally: Option<Tally>,
}

fn unzip(kept: Vec<Kept>) -> (Vec<Observation>, Vec<Visit>) {
    let (mut observations, mut visits) = (Vec::new(), Vec::new());
    for Kept { observation, exported, .. } in kept {
        observations.extend(observation);
        visits.extend(exported);
    }
    (observations, visits)
}

fn exported(visit: &Visit, defended: &Defended) -> Visit {
    let cells = defended.wire.iter().take(EXPORTED_CELLS).map(|&(cell, _)| cell);
    with_trace(visit, Trace::new(cells.collect()))
}

fn with_trace(visit: &Visit, trace: Trace) -> Visit {
    Visit { name: visit.name.clone(), site: visit.site.clone(), trace, ..*visit }
}
