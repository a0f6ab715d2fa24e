//! Replaying and auditing recorded visits.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, ValueEnum};
use mockingbird_client::{Level, Profile};
use mockingbird_lab::{AuditOptions, Defender, Defense, Shaping, audit};
use mockingbird_replay::{Hints, Model, Tally};
use mockingbird_traces::{Visit, write_defended};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rayon::prelude::*;

use crate::Terminal;
use crate::bundles::TrustFile;
use crate::plan::WalkArguments;
use crate::traces::read_traces;

#[derive(Args)]
pub(crate) struct Inputs {
    /// The recorded visits
    pub(crate) traces: PathBuf,
    /// The bundle to defend them with
    #[arg(long, value_name = "FILE")]
    pub(crate) bundle: PathBuf,
    #[command(flatten)]
    pub(crate) trust: TrustFile,
}

#[derive(Args)]
pub(crate) struct Defend {
    #[command(flatten)]
    inputs: Inputs,
    /// The folder to write to: a file a visit, with lines of `seconds<TAB>±1<TAB>r|d` (real or dummy)
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    walk: WalkArguments,
    /// The paper's experiment: start the walk from the visit itself, and pad in place
    #[arg(long, conflicts_with_all = ["replay", "idle"])]
    oracle: bool,
    /// When a real cell is ready to be sent
    #[arg(long, value_enum, default_value = "recorded")]
    replay: Replay,
    /// Announce nothing, as an unchanged browser does. A file may then be a whole browsing session
    #[arg(long)]
    idle: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Replay {
    /// At its recorded time. Papers use this, and it flatters
    Recorded,
    /// Later by the delay of the cell that it depended on
    Causal,
}

impl Defend {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let options = self.walk.options();
        let model = match self.replay {
            Replay::Recorded => Model::Recorded,
            Replay::Causal => Model::Causal,
        };
        let defense = match (self.oracle, options.profile) {
            (true, Profile::Paper) => Defense::Oracle,
            (true, _) => bail!(
                "the flock profile never sees the visit ahead of time\nAdd `--profile paper` to `--oracle`."
            ),
            (false, Profile::Paper) => Defense::Paper(model),
            (false, _) => Defense::Molded(
                Shaping::Walk,
                model,
                if self.idle { Hints::None } else { Hints::Announced },
            ),
        };
        let bundle = self.inputs.trust.load(&self.inputs.bundle)?;
        let defender = Defender::new(&bundle, defense, options);
        let visits = read_traces(&self.inputs.traces, terminal)?;
        defender.check(&visits)?;
        visits.par_iter().try_for_each(|visit| spare_recording(&self.out.join(&visit.name)))?;

        let mut rng = self.walk.draws();
        let sources: Vec<_> = visits.iter().map(|_| StdRng::from_rng(&mut rng)).collect();
        let done = AtomicUsize::new(0);
        let defend = |(visit, mut rng): (&Visit, StdRng)| {
            let (defended, path) =
                (defender.defend(&[visit], &mut rng)?.remove(0), self.out.join(&visit.name));
            let write = || {
                fs::create_dir_all(path.parent().unwrap_or(&self.out))?;
                let mut file = BufWriter::new(File::create(&path)?);
                write_defended(&mut file, defended.wire)?;
                file.flush()
            };
            write().with_context(|| path.display().to_string())?;
            terminal.progress("defending", done.fetch_add(1, Ordering::Relaxed) + 1, visits.len());
            Ok(if visit.failed() { Tally::default() } else { defended.tally })
        };
        let cost = visits.par_iter().zip(sources).map(defend).sum::<Result<Tally>>()?.cost();
        terminal.result(format_args!(
            "Wrote {} visits to {}. Without failed loads: {cost}.",
            visits.len(),
            self.out.display()
        ))
    }
}

/// Earlier output may be replaced, and nothing else.
fn spare_recording(path: &Path) -> Result<()> {
    let Ok(file) = File::open(path) else { return Ok(()) };
    let first_line = BufReader::new(file.take(100)).lines().next();
    ensure!(
        first_line.is_none_or(
            |line| line.is_ok_and(|line| line.ends_with("\tr") || line.ends_with("\td"))
        ),
        "{} exists, and is not a defended trace\nGive --out a new folder.",
        path.display()
    );
    Ok(())
}

#[derive(Args)]
pub(crate) struct Audit {
    #[command(flatten)]
    inputs: Inputs,
    /// Print JSON in place of tables
    #[arg(long)]
    json: bool,
    /// Also write a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Audit only these defenses, beside the control
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = defense_names())]
    only: Vec<String>,
    /// light, balanced, strong or fast, in place of the bundle's default
    #[arg(long)]
    level: Option<Level>,
    #[command(flatten)]
    draws: Draws,
}

#[derive(Args)]
pub(crate) struct Draws {
    /// How many times the attacker defends each training visit
    #[arg(long, value_name = "N", default_value_t = AuditOptions::default().repeats as u8, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub(crate) repeats: u8,
    /// Fix the random draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
}

fn defense_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        AuditOptions::known_defenses().map(|(name, what)| PossibleValue::new(name).help(what)),
    )
}

impl Audit {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let bundle = self.inputs.trust.load(&self.inputs.bundle)?;
        let visits = read_traces(&self.inputs.traces, terminal)?;
        let Draws { repeats, seed } = self.draws;
        let options =
            AuditOptions { defenses: self.only, level: self.level, repeats: repeats.into(), seed };
        let report = audit(&bundle, &visits, &options, &|done, steps| {
            terminal.progress("defending and attacking", done, steps)
        })?;
        // Neither output is lost because the other fails.
        let page = self.html.map(|path| {
            fs::write(&path, report.to_html()).with_context(|| path.display().to_string())
        });
        let printed = if self.json {
            report
                .warnings
                .iter()
                .for_each(|warning| terminal.note(format_args!("Warning: {warning}")));
            terminal.result(serde_json::to_string_pretty(&report)?)
        } else {
            terminal.result(&report)
        };
        page.transpose().and(printed)
    }
}
