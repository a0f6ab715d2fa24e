//! From a site to a schedule.

use std::fmt;

use mockingbird_models::{DetectorError, features};
use mockingbird_schema::{BundleError, Bursts, Digest, Site, SiteError, UnixTime};
use rand::{CryptoRng, Rng};

use crate::schedule::{Schedule, Source};
use crate::{Bundle, LoadError, Walk, Walker};

/// What a schedule is for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// A visit to a site. The secret picks the flock if the site is not listed.
    Site(&'a Site, &'a FlockSecret),
    /// Traffic with no site named, or a caller who wants the common flock for every site.
    Unnamed,
    /// For the `paper` profile, a trace to start from, with its site if that is known.
    Trace(&'a Bursts, Option<&'a Site>),
}

/// How to plan. The default is what users should get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlanOptions {
    /// Where walks start, and how the schedule is molded.
    pub profile: Profile,
    /// Where the walk's targets come from.
    pub targets: Targets,
    /// Which α the walk uses.
    pub duplex: Duplex,
}

/// Where walks start, and how the schedule is molded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// Walks start from any site of the flock, and the wire follows the flock's pace.
    #[default]
    Flock,
    /// Walks start from the visited site. This **leaks the site** to anyone who holds the bundle,
    /// and exists to study the paper.
    Paper,
}

/// Where the walk's targets come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Targets {
    /// The paper's Case I: other listed sites.
    #[default]
    Listed,
    /// The paper's Case II: sites that the detector does not know.
    OpenWorld,
}

/// How the browser talks, which sets the walk's α.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duplex {
    /// As browsers do.
    #[default]
    Full,
    /// In turns, as under Walkie-Talkie.
    Half,
}

/// Keeps each unlisted site in one flock, without letting an observer work out which.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FlockSecret(pub [u8; 32]);

impl FlockSecret {
    /// A new secret. Keep it: a site that changes flocks between visits shows that it is unlisted.
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        let mut bytes = [0; 32];
        rng.fill_bytes(&mut bytes);
        Self(bytes)
    }
}

impl fmt::Debug for FlockSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FlockSecret(..)")
    }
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
    BadCache(LoadError),
    /// The bundle is past its grace period, or the clock is wrong.
    #[error(transparent)]
    Untimely(BundleError),
    /// The text names no site.
    #[error(transparent)]
    Site(#[from] SiteError),
    /// The bundle was made from traces without timing.
    #[error("the flock profile needs a pace, and this bundle was made from traces without timing")]
    NoPace,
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
    /// Plans a schedule. Give `rand::rng()` as the random source; a seeded one is for tests.
    pub fn plan(
        &self,
        subject: Subject<'_>,
        options: PlanOptions,
        now: UnixTime,
        rng: &mut impl CryptoRng,
    ) -> Result<Schedule, PlanError> {
        self.manifest().validity.check(now, Self::GRACE).map_err(PlanError::Untimely)?;
        self.walker(options)?;
        let class_of = |site| self.references().class_of(site);
        let source = match (options.profile, subject) {
            (Profile::Flock, Subject::Site(site, secret)) => {
                Source::Flock(self.flock(site, secret))
            }
            (Profile::Flock, Subject::Unnamed) => Source::Flock(self.common_flock()),
            (Profile::Flock, Subject::Trace(..)) => return Err(PlanError::TraceInFlock),
            (Profile::Paper, Subject::Site(site, _)) => {
                Source::Site(class_of(site).ok_or(PlanError::NotListed)?)
            }
            (Profile::Paper, Subject::Unnamed) => return Err(PlanError::NotListed),
            (Profile::Paper, Subject::Trace(bursts, site)) => {
                let class = site.and_then(class_of).map_or_else(|| self.top_class(bursts), Ok)?;
                Source::Trace(bursts.clone(), class)
            }
        };
        if options.profile == Profile::Flock && self.manifest().flocks[0].pace.is_none() {
            return Err(PlanError::NoPace);
        }
        Ok(Schedule::new(self.clone(), source, options, rng))
    }

    /// The walk alone, with the detector left to the caller.
    #[doc(hidden)]
    pub fn walker(&self, options: PlanOptions) -> Result<Walker<'_>, PlanError> {
        if options.targets == Targets::OpenWorld && self.references().open_world.is_empty() {
            return Err(PlanError::NoOpenWorld);
        }
        Ok(self.unchecked_walker(options))
    }

    pub(crate) fn walk(
        &self,
        source: &[u32],
        class: usize,
        options: PlanOptions,
        rng: &mut impl Rng,
    ) -> Walk {
        self.unchecked_walker(options).walk(source, class, rng, |sizes| {
            // A detector that fails in mid-visit counts as not fooled: more padding, never less.
            let probabilities = self.loaded_detector().probabilities(&features(sizes));
            probabilities.map_or(1.0, |probabilities| probabilities[class])
        })
    }

    pub(crate) fn common_flock(&self) -> usize {
        let manifest = self.manifest();
        manifest.flocks.iter().position(|flock| flock.id == manifest.common_flock).unwrap_or(0)
    }

    fn unchecked_walker(&self, options: PlanOptions) -> Walker<'_> {
        let (references, rules) = (self.references(), self.manifest().walk);
        Walker { references, space: self.space(), rules, options }
    }

    /// Rendezvous hashing moves an unlisted site only when its own flock goes or a new one wins.
    fn flock(&self, site: &Site, secret: &FlockSecret) -> usize {
        let flocks = &self.manifest().flocks;
        let weight = |&index: &usize| {
            let id = flocks[index].id.0.to_le_bytes();
            Digest::of(&[&secret.0[..], &id, site.as_str().as_bytes()].concat())
        };
        // Hashed for a listed site too, so that planning takes the same time for both.
        let if_unlisted = (0..flocks.len()).max_by_key(weight).unwrap_or(0);
        self.references().class_of(site).map_or(if_unlisted, |class| self.flock_of(class))
    }

    fn top_class(&self, bursts: &[u32]) -> Result<usize, DetectorError> {
        let probabilities = self.classify(bursts)?.into_iter().enumerate();
        Ok(probabilities.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(class, _)| class))
    }
}
