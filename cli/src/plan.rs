//! Planning schedules.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use mockingbird_client::{
    Directory, Duplex, Level, PlanError, PlanOptions, Profile, Schedule, Subject, Targets,
};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;

use crate::bundles::TrustFile;
use crate::{Terminal, now};

#[derive(Args)]
pub(crate) struct Plan {
    /// A host name, a URL or, in research sets, a number
    site: String,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    trust: TrustFile,
    #[command(flatten)]
    walk: WalkArguments,
    /// How many schedules to make
    #[arg(long, value_name = "N", default_value_t = 1)]
    count: u64,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Source {
    /// Plan from this bundle
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Plan from the cache that `fetch` filled
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct WalkArguments {
    /// Where walks start
    #[arg(long, value_enum, default_value = "flock")]
    profile: ProfileName,
    /// light, balanced, strong or fast, in place of the bundle's default
    #[arg(long)]
    level: Option<Level>,
    /// Where the walk's targets come from
    #[arg(long, value_enum, default_value = "I", ignore_case = true)]
    case: Case,
    /// Use the step size for half-duplex traffic
    #[arg(long)]
    half_duplex: bool,
    /// Fix the random draws. For tests only
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ProfileName {
    /// From any listed site, at one pace for all sites
    Flock,
    /// From the visited site. It leaks the site, and exists to study the paper
    Paper,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Other listed sites
    #[value(name = "I", alias = "1")]
    Listed,
    /// The open world
    #[value(name = "II", alias = "2")]
    OpenWorld,
}

impl WalkArguments {
    pub(crate) fn options(&self) -> PlanOptions {
        PlanOptions::default()
            .with_profile(match self.profile {
                ProfileName::Flock => Profile::Flock,
                ProfileName::Paper => Profile::Paper,
            })
            .with_level(self.level)
            .with_targets(match self.case {
                Case::Listed => Targets::Listed,
                Case::OpenWorld => Targets::OpenWorld,
            })
            .with_duplex(if self.half_duplex { Duplex::Half } else { Duplex::Full })
    }

    pub(crate) fn draws(&self) -> StdRng {
        self.seed.map_or_else(rand::make_rng, StdRng::seed_from_u64)
    }
}

impl Plan {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let site = self.site.parse().map_err(PlanError::Site)?;
        let mut rng = self.walk.draws();
        let bundle = match self.source.cache {
            Some(cache) => Directory::open(self.trust.read()?, cache)?.current()?,
            None => self.trust.load(&self.source.bundle.unwrap_or_default())?,
        };
        for _ in 0..self.count {
            let schedule =
                bundle.plan(Subject::Site(&site), self.walk.options(), now(), &mut rng)?;
            if self.json {
                let pace = schedule.pace();
                terminal.result(json!({
                    "bursts": schedule.bursts(),
                    "cells": schedule.bursts().cells(),
                    "epoch": bundle.manifest().epoch,
                    "profile": if pace.is_some() { "flock" } else { "paper" },
                    "level": pace.and(bundle.manifest().offer(self.walk.level)).map(|offer| offer.level),
                    "cells_per_second": pace.map(|pace| pace.surge.usual_rate()),
                }))?;
            } else {
                terminal.result(describe(&schedule, usize::MAX))?;
            }
        }
        Ok(())
    }
}

/// A schedule in two lines, with at most `most` of its bursts.
pub(crate) fn describe(schedule: &Schedule, most: usize) -> impl Display {
    let bursts = schedule.bursts();
    let profile = match schedule.pace() {
        Some(pace) => format!(
            "Surges of about {} cells a second, for {:.1} s or more",
            pace.surge.usual_rate(),
            pace.least_surge().as_secs_f64()
        ),
        None => "Paper profile, which leaks the site".to_owned(),
    };
    let sizes = bursts
        .iter()
        .zip(["+", "-"].iter().cycle())
        .take(most)
        .map(|(size, sign)| format!(" {sign}{size}"));
    let (sizes, more) = (sizes.collect::<String>(), if bursts.len() > most { " …" } else { "" });
    format!(
        "{profile}. First walk: {} cells in {} bursts (+ out, - in)\n {sizes}{more}",
        bursts.cells(),
        bursts.len()
    )
}
