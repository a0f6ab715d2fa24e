//! One cell of an evaluation: a defense at one setting, under retrained attackers.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use mockingbird_client::Level;
use mockingbird_lab::{Attacker, Cut, Spec, TrialOptions, trial};
use mockingbird_traces::write_npz;

use crate::Terminal;
use crate::lab::{Draws, Inputs};
use crate::traces::read_traces;

#[derive(Args)]
pub(crate) struct Trial {
    #[command(flatten)]
    inputs: Inputs,
    #[arg(long, value_name = "SPEC", help = defense_help())]
    defense: String,
    /// First tune the rival's other settings to this level's costs, on the defense's own visits
    #[arg(long, value_name = "LEVEL")]
    tune_to: Option<Level>,
    /// Who attacks. By default, all that apply to the defense
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    attackers: Option<Vec<AttackerName>>,
    #[command(flatten)]
    draws: Draws,
    /// Also write the defended visits to training.npz and unseen.npz in this folder
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    /// Attackers train on visits from this number on. Earlier ones are the defense's own
    #[arg(long, value_name = "N")]
    attack_from: Option<u64>,
    /// Attackers are scored on visits from this number on, in place of the last quarter
    #[arg(long, value_name = "N")]
    unseen_from: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum AttackerName {
    /// Measure only the cost
    None,
    /// Finds the bundle's reference that fits beneath the bursts
    Lookup,
    /// A random forest on counts, order and timing
    Forest,
    /// A random forest on the counts in short windows of time
    Windows,
    /// A neural network on the bursts
    BurstNetwork,
    /// A random forest on the decisions, for a defense that starts and stops
    Decisions,
}

impl AttackerName {
    fn attacker(self) -> Option<Attacker> {
        match self {
            Self::None => None,
            Self::Lookup => Some(Attacker::Lookup),
            Self::Forest => Some(Attacker::Forest),
            Self::Windows => Some(Attacker::Windows),
            Self::BurstNetwork => Some(Attacker::BurstNetwork),
            Self::Decisions => Some(Attacker::Decisions),
        }
    }
}

fn defense_help() -> String {
    format!("NAME or NAME:key=value,key=value. The names: {}", Spec::NAMES.join(", "))
}

impl Trial {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let Self { inputs, attack_from, unseen_from, draws: Draws { repeats, seed }, .. } = self;
        let spec: Spec = self.defense.parse()?;
        ensure!(
            attack_from.zip(unseen_from).is_none_or(|(attack, unseen)| attack < unseen),
            "no visit is left to train on\nGive --unseen-from a higher number than --attack-from."
        );
        let bundle = inputs.trust.load(&inputs.bundle)?;
        let visits = read_traces(&inputs.traces, terminal)?;
        // Before the work, so that a bad path does not waste it.
        if let Some(folder) = &self.export {
            fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        }
        let options = TrialOptions {
            attackers: (self.attackers)
                .map(|names| names.into_iter().filter_map(AttackerName::attacker).collect()),
            repeats: repeats.into(),
            seed,
            cut: Cut { attack_from, unseen_from },
            export: self.export.is_some(),
            tune_to: self.tune_to,
        };
        let trial = trial(&bundle, &visits, &spec, &options)?;
        if let Some((folder, export)) = self.export.zip(trial.export.as_ref()) {
            write_npz(&folder.join("training.npz"), &export.training)?;
            write_npz(&folder.join("unseen.npz"), &export.unseen)?;
        }
        terminal.result(serde_json::to_string(&trial)?)
    }
}
