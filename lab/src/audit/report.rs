//! What an audit found. Every figure is a share of one, on the unseen visits.

use std::collections::HashSet;

use mockingbird_client::Bundle;
use mockingbird_schema::{Cell, Epoch, Level, Site};
use mockingbird_traces::Visit;
use serde::Serialize;

use crate::split::Split;
use crate::{Attacker, AuditOptions};

/// An audit. It displays as tables, serializes as JSON, and makes a [page](Self::to_html).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The bundle's epoch.
    pub epoch: Epoch,
    /// The level that was audited.
    pub level: Level,
    /// How many sites the attacker chose among.
    pub sites: usize,
    /// How many visits to them it trained on.
    pub training_visits: usize,
    /// How many times it defended each.
    pub repeats: usize,
    /// How many visits to them it was scored on.
    pub unseen_visits: usize,
    /// How many visits to the open world it was scored on.
    pub unseen_open_world: usize,
    /// The share of the bundle's own visits to those sites that are among the audited ones,
    /// estimated from a sample.
    pub shared_with_bundle: f32,
    /// What a reader must know before trusting the figures.
    pub warnings: Vec<String>,
    /// The control, and then each defense.
    pub defenses: Vec<DefenseResult>,
}

/// One defense under every attacker.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DefenseResult {
    /// Its short name.
    pub name: &'static str,
    /// What that stands for.
    pub description: &'static str,
    /// The highest top-1 of any attacker.
    pub site_named: f32,
    /// What it costs.
    #[serde(flatten)]
    pub cost: CostResult,
    /// The attackers, best first.
    pub attacks: Vec<AttackResult>,
    /// A typical visit's wire.
    #[serde(skip)]
    pub(super) example: Vec<(Cell, bool)>,
}

/// Both costs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CostResult {
    /// Dummies ÷ real cells.
    pub extra_cells: Spread,
    /// The time of the last real cell, defended ÷ undefended, minus one.
    pub extra_time: Spread,
}

/// A cost over the whole set, and for single visits or sessions.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    /// From the sums over all visits.
    pub overall: f32,
    /// The median visit.
    pub median: f32,
    /// The 95th percentile.
    pub p95: f32,
}

/// What one attacker achieves.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AttackResult {
    /// Who.
    pub attacker: Attacker,
    /// Its first guess is right.
    pub top1: f32,
    /// Half the width of the 95% confidence interval of `top1`.
    pub margin: f32,
    /// One of its first two guesses is right.
    pub top2: f32,
    /// One of its first ten guesses is right.
    pub top10: f32,
    /// Its guess is right when it knows that five visits are to one site.
    pub five_visits: Option<f32>,
    /// Absent if there are no visits to the open world.
    pub open_world: Option<OpenWorld>,
    /// The sites about which it is most often right when it names them.
    pub most_exposed: Vec<ExposedSite>,
}

/// An attacker who must also say whether a visit is to any of its sites.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct OpenWorld {
    /// Alarms that name the right site ÷ all alarms.
    pub precision: f32,
    /// Alarms that name the right site ÷ visits to its sites.
    pub recall: f32,
    /// How often a visit to one of its sites looks more so than one to the open world: 0.5 is chance.
    pub listed_auc: f32,
}

/// How often one site is named.
#[derive(Clone, Debug, Serialize)]
pub struct ExposedSite {
    /// The site.
    pub site: Site,
    /// The share of its visits that are named.
    pub named: f32,
    /// How many visits it had.
    pub visits: usize,
    /// For how many visits, to any site, it was the attacker's guess.
    pub guesses: usize,
    /// How many of those guesses were right.
    pub right: usize,
}

impl DefenseResult {
    pub(super) fn new(
        name: &'static str,
        description: &'static str,
        cost: CostResult,
        mut attacks: Vec<AttackResult>,
        example: Vec<(Cell, bool)>,
    ) -> Self {
        attacks.sort_by(|a, b| b.top1.total_cmp(&a.top1));
        Self { name, description, site_named: attacks[0].top1, cost, attacks, example }
    }
}

impl Report {
    pub(super) fn new(
        bundle: &Bundle,
        visits: &[Visit],
        split: &Split<'_>,
        options: &AuditOptions,
        paced: bool,
        defenses: Vec<DefenseResult>,
    ) -> Self {
        let sites = split.sites.len();
        let to_sites =
            |visits: &[(&Visit, usize)]| visits.iter().filter(|&&(_, class)| class < sites).count();
        let references = bundle.references();
        let given: HashSet<_> = visits
            .iter()
            .filter_map(|visit| Some((visit.site.as_ref()?, visit.trace.fingerprint())))
            .collect();
        let audited = references
            .listings
            .iter()
            .filter(|listing| split.sites.binary_search(&&listing.site).is_ok());
        let sample: Vec<_> = audited
            .flat_map(|listing| listing.fingerprints.iter().map(|&visit| (&listing.site, visit)))
            .collect();
        let shared = sample.iter().filter(|visit| given.contains(visit)).count();
        let shared_with_bundle = shared as f32 / sample.len().max(1) as f32;
        let unlisted =
            split.sites.iter().filter(|site| references.class_of(site).is_none()).count();

        let mut warnings = Vec::new();
        if shared > 0 {
            warnings.push(format!(
                "These visits were also used to build the bundle: they include about {:.0}% of its visits to these sites. \
                 The figures do not hold for unseen visits.",
                (100.0 * shared_with_bundle).ceil()
            ));
        }
        if visits.iter().any(|visit| visit.defended) {
            warnings.push(
                "Some of these visits are defended output, so the control is not undefended."
                    .into(),
            );
        }
        let (control, chance) = (&defenses[0].attacks[0], 1.0 / sites as f32);
        if control.top1 - control.margin < 1.5 * chance {
            warnings.push(format!(
                "The undefended control is near chance: {:.0}% of visits are named, and a blind guess names {:.0}%. \
                 The labels may be wrong or the visits too few, so the other rows show no protection.",
                100.0 * control.top1,
                100.0 * chance
            ));
        }
        if unlisted > 0 {
            warnings.push(format!(
                "The bundle lacks {unlisted} of the {sites} sites. The paper profile starts such a site from any reference."
            ));
        }
        if !paced {
            warnings.push("The flock profile is left out: it needs a pace, and the visits or the bundle's traces have no timing. Visits without timing have no extra time.".into());
        }
        Self {
            epoch: bundle.manifest().epoch,
            level: options.level.unwrap_or(bundle.manifest().level),
            sites,
            training_visits: to_sites(&split.training),
            repeats: options.repeats,
            unseen_visits: to_sites(&split.unseen),
            unseen_open_world: split.unseen.len() - to_sites(&split.unseen),
            shared_with_bundle,
            warnings,
            defenses,
        }
    }
}
