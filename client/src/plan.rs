//! From a bundle to a schedule.

use mockingbird_models::{DetectorError, features};
use mockingbird_schema::{BundleError, Bursts, Level, Site, SiteError, UnixTime};
use rand::rngs::StdRng;
use rand::{CryptoRng, Rng, RngExt, SeedableRng};

use crate::{Bundle, LoadError, Schedule, Walker, fresh_rng};

/// What a schedule is for. The `flock` profile gives every site the same one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// A visit to a site.
    Site(&'a Site),
    /// Any traffic.
    Unnamed,
    /// For the `paper` profile, a trace to start from, with its site if that is known.
    Trace(&'a Bursts, Option<&'a Site>),
}

/// How to plan. The default is what users should get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanOptions {
    /// Where walks start, and how the schedule is molded.
    pub profile: Profile,
    /// Which of the bundle's paces to follow, if not its default.
    pub level: Option<Level>,
    /// Where the walk's targets come from.
    pub targets: Targets,
    /// Which α the walk uses.
    pub duplex: Duplex,
}

impl PlanOptions {
    /// With this profile.
    #[must_use]
    pub fn with_profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// With this level or, given `None`, the bundle's own.
    #[must_use]
    pub fn with_level(self, level: impl Into<Option<Level>>) -> Self {
        Self { level: level.into(), ..self }
    }

    /// With these targets.
    #[must_use]
    pub fn with_targets(self, targets: Targets) -> Self {
        Self { targets, ..self }
    }

    /// With the α for this way of talking.
    #[must_use]
    pub fn with_duplex(self, duplex: Duplex) -> Self {
        Self { duplex, ..self }
    }
}

/// Where walks start, and how the schedule is molded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// Walks start from any listed site, and the wire follows one pace for all sites.
    #[default]
    Flock,
    /// Walks start from the visited site. This **leaks the site** to anyone who holds the bundle,
    /// and exists to study the paper.
    Paper,
}

/// Where the walk's targets come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Targets {
    /// The paper's Case I: other listed sites.
    #[default]
    Listed,
    /// The paper's Case II: sites that the detector does not know.
    OpenWorld,
}

/// How the browser talks, which sets the walk's α.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Duplex {
    /// As browsers do.
    #[default]
    Full,
    /// In turns, as under Walkie-Talkie.
    Half,
}

/// Why there is no schedule. A caller that gets one must not go on undefended.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// No bundle has been accepted yet.
    #[error("there is no bundle yet")]
    NoBundle,
    /// The cache has a bundle, but it fails the checks. A refresh replaces it.
    #[error("the cached bundle is unusable: {0}")]
    BadCache(#[source] LoadError),
    /// The bundle is past its grace period, or the clock is wrong.
    #[error(transparent)]
    Untimely(BundleError),
    /// The text names no site.
    #[error(transparent)]
    Site(#[from] SiteError),
    /// The bundle was made from traces without timing.
    #[error("the flock profile needs a pace, and this bundle was made from traces without timing")]
    NoPace,
    /// The bundle lacks the level that was asked for, as one of format 1 may.
    #[error("the bundle has no pace for the level {0}, and its own level is {1}")]
    NoLevel(Level, Level),
    /// Case II was asked for.
    #[error("Case II needs open-world references, and this bundle has none")]
    NoOpenWorld,
    /// The `paper` profile has nothing to start from.
    #[error("the paper profile needs a listed site or a trace to start from")]
    NotListed,
    /// A trace was given to the `flock` profile.
    #[error("the flock profile never starts from the caller's trace; name the paper profile")]
    TraceInFlock,
    /// The detector fails on the caller's trace.
    #[error(transparent)]
    Detector(#[from] DetectorError),
}

impl Bundle {
    /// Plans a schedule, all of whose draws come from `rng`. Give it [`fresh_rng`]; a seeded one is
    /// for tests.
    pub fn plan(
        &self,
        subject: Subject<'_>,
        options: PlanOptions,
        now: UnixTime,
        rng: &mut impl CryptoRng,
    ) -> Result<Schedule, PlanError> {
        self.schedule(subject, options, now, Some(StdRng::from_rng(rng)), rng.random())
    }

    /// The walk alone, from any bursts and with the detector left to the caller.
    pub fn walker(&self, options: PlanOptions) -> Result<Walker<'_>, PlanError> {
        if options.targets == Targets::OpenWorld && self.references().open_world.is_empty() {
            return Err(PlanError::NoOpenWorld);
        }
        Ok(self.unchecked_walker(options))
    }

    /// The system seeds each walk, so a schedule that a fork copies does not go on in step.
    pub(crate) fn plan_afresh(
        &self,
        subject: Subject<'_>,
        options: PlanOptions,
        now: UnixTime,
    ) -> Result<Schedule, PlanError> {
        self.schedule(subject, options, now, None, fresh_rng().random())
    }

    fn schedule(
        &self,
        subject: Subject<'_>,
        options: PlanOptions,
        now: UnixTime,
        mut seeded: Option<StdRng>,
        draw: u64,
    ) -> Result<Schedule, PlanError> {
        self.manifest().validity.check(now, Self::GRACE).map_err(PlanError::Untimely)?;
        self.walker(options)?;
        let class_of = |site| self.references().class_of(site);
        let (class, trace) = match (options.profile, subject) {
            (Profile::Flock, Subject::Trace(..)) => return Err(PlanError::TraceInFlock),
            (Profile::Flock, _) => (None, None),
            (Profile::Paper, Subject::Site(site)) => {
                (Some(class_of(site).ok_or(PlanError::NotListed)?), None)
            }
            (Profile::Paper, Subject::Unnamed) => return Err(PlanError::NotListed),
            (Profile::Paper, Subject::Trace(bursts, site)) => {
                let class = site.and_then(class_of).map_or_else(|| self.top_class(bursts), Ok)?;
                (Some(class), Some(bursts.clone()))
            }
        };
        let manifest = self.manifest();
        let pace = match (options.profile, manifest.offer(options.level), options.level) {
            (Profile::Paper, ..) => None,
            (_, Some(offer), _) => Some(offer.pace.clone()),
            (_, None, Some(level)) if !manifest.paces.is_empty() => {
                return Err(PlanError::NoLevel(level, manifest.level));
            }
            _ => return Err(PlanError::NoPace),
        };
        let bundle = self.clone();
        let walk = move || match &mut seeded {
            Some(rng) => bundle.walk(class, trace.as_ref(), options, rng),
            None => bundle.walk(class, trace.as_ref(), options, &mut fresh_rng()),
        };
        Ok(Schedule::new(pace, walk, draw))
    }

    /// A walk from `trace`, or else from a reference of `class`, or else from one of any site.
    fn walk(
        &self,
        class: Option<usize>,
        trace: Option<&Bursts>,
        options: PlanOptions,
        rng: &mut impl Rng,
    ) -> Bursts {
        let listings = &self.references().listings;
        let class = class.unwrap_or_else(|| rng.random_range(0..listings.len()));
        let references = &listings[class].references;
        let source = trace.unwrap_or_else(|| &references[rng.random_range(0..references.len())]);
        let walk = self.unchecked_walker(options).walk(source, class, rng, |sizes| {
            // A detector that fails in mid-visit counts as not fooled: more padding, never less.
            let probabilities = self.loaded_detector().probabilities(&features(sizes));
            probabilities.map_or(1.0, |probabilities| probabilities[class])
        });
        walk.bursts
    }

    fn unchecked_walker(&self, options: PlanOptions) -> Walker<'_> {
        let (references, rules) = (self.references(), self.manifest().walk);
        Walker { references, space: self.space(), rules, options }
    }

    fn top_class(&self, bursts: &[u32]) -> Result<usize, DetectorError> {
        let probabilities = self.classify(bursts)?.into_iter().enumerate();
        Ok(probabilities.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(class, _)| class))
    }
}
