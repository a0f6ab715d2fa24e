//! From visits to an unsigned bundle. No I/O, no clock and no keys.

mod control;
mod detector;
mod fit;
mod guard;
mod ledger;
mod select;

use mockingbird_client::{Bundle, LoadError, PlanError, PlanOptions, Profile, Subject, Unpaced};
use mockingbird_models::DetectorError;
use mockingbird_schema::{
    Bursts, Draft, Level, Manifest, References, UnixTime, Validity, WalkRules,
};
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;

pub use self::guard::Drastic;
use self::guard::{FEWEST_SITES, Measures};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::select::FEWEST_VISITS;
pub use self::select::Selection;
use crate::Config;

/// Hears of long work: its name, the steps done, and the steps in all.
pub type Progress<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

/// A bundle that is ready to sign.
pub(crate) struct Composed {
    pub(crate) draft: Draft,
    pub(crate) selection: Selection,
    /// Whether the detector and the paces are new.
    pub(crate) retrained: bool,
}

/// Why the visits give no bundle.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ComposeError {
    /// Fewer than two sites have enough good visits.
    #[error(
        "a bundle needs two sites with {FEWEST_VISITS} good visits each, and the traces give {0}"
    )]
    TooFewSites(Selection),
    /// The paces would be fitted to part of the sites.
    #[error("visit {0:?} has no timing, and others have; keep the two kinds apart")]
    MixedTiming(String),
    /// A defense's output would pass for the site's own traffic.
    #[error("visit {0:?} is defended output, and no recording of its site")]
    Defended(String),
    /// The change is too large to make without [`Config::force`].
    #[error("nothing was published, since {0}")]
    Drastic(#[from] Drastic),
    /// The epoch cannot grow.
    #[error("the epoch is at its highest value")]
    LastEpoch,
    /// The trained detector does not run.
    #[error(transparent)]
    Detector(#[from] DetectorError),
    /// A client would refuse the bundle.
    #[error("a client would refuse the bundle: {0}")]
    Refused(#[from] LoadError),
    /// A client could not walk from the bundle.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The fitting made something that a client would refuse.
    #[error("no pace could be fitted: {0}")]
    Pace(#[from] Unpaced),
}

/// Makes the bundle that follows `previous`, and records it in `ledger`, which knows of that one.
///
/// The references are always the newest. The detector and the paces are carried over until the
/// sites or a quarter of the visits have changed, which keeps deltas small.
pub(crate) fn compose(
    visits: &[Visit],
    config: &Config,
    ledger: &mut Ledger,
    previous: Option<&Bundle>,
    now: UnixTime,
    progress: Progress<'_>,
) -> Result<Composed, ComposeError> {
    let chosen = select::choose(visits, config.visits_per_site)?;
    if ledger.is_new() && chosen.sites.len() < FEWEST_SITES && !config.force {
        return Err(Drastic::ShortList(chosen.sites.len()).into());
    }
    let epoch = ledger.next_epoch().ok_or(ComposeError::LastEpoch)?;

    let mut draft = Draft {
        manifest: Manifest {
            epoch,
            validity: Validity {
                valid_after: now,
                // Clients refresh in the time between the two.
                fresh_until: now + config.period.min(config.validity / 2),
                valid_until: now + config.validity,
            },
            collected: chosen.collected(now),
            walk: WalkRules::default(),
            level: config.level,
            paces: Vec::new(),
            known_answers: Vec::new(),
        },
        references: chosen.references(),
        detector: Vec::new(),
    };

    let before = ledger.measures().filter(|_| !config.force);
    let guarded = |draft: &Draft| {
        let measures = Measures::of(&draft.manifest, &draft.references, chosen.timed);
        before.map_or(Ok(measures), |before| measures.after(before))
    };
    // Most causes show before the long work of training and fitting.
    guarded(&draft)?;

    let reusable = previous.filter(|previous| {
        is_alike(previous, &draft, chosen.timed) && ledger.still_fits(previous, &chosen)
    });
    if let Some(previous) = reusable {
        draft.detector = previous.detector().to_vec();
        draft.references.maxima = previous.references().maxima.clone();
        draft.manifest.paces = previous.manifest().paces.clone();
    } else {
        (draft.detector, draft.references.maxima) = detector::train(&chosen.sites, progress);
        ledger.record_training(&draft.detector, &chosen);
    }
    draft.manifest.known_answers = detector::known_answers(&draft)?;
    if reusable.is_none() && chosen.timed {
        let (bytes, trust) = draft.sign_for_trial().map_err(LoadError::from)?;
        let walks = walks(&Bundle::load(&mut Default::default(), &bytes, &trust, now)?, now)?;
        let traces = chosen.sites.iter().map(|site| site.visits.iter().map(|visit| &visit.trace));
        let traces: Vec<_> = traces.map(Iterator::collect).collect();
        draft.manifest.paces = fit::fit(&traces, walks, progress)?;
    }
    ledger.record_bundle(guarded(&draft)?, now);
    Ok(Composed { draft, selection: chosen.selection, retrained: reusable.is_none() })
}

/// Walks from a spread of sites, as a client's surges draw them.
fn walks(bundle: &Bundle, now: UnixTime) -> Result<Vec<Bursts>, PlanError> {
    const WALKS: usize = 128;
    let (listings, mut rng) = (&bundle.references().listings, StdRng::seed_from_u64(0));
    let options = PlanOptions::default().with_profile(Profile::Paper);
    let walk = |at: usize| {
        let subject = Subject::Site(&listings[at * listings.len() / WALKS].site);
        Ok(bundle.plan(subject, options, now, &mut rng)?.bursts().clone())
    };
    (0..WALKS).map(walk).collect()
}

fn is_alike(previous: &Bundle, draft: &Draft, timed: bool) -> bool {
    let sites = |references: &References| {
        references.listings.iter().map(|l| l.site.clone()).collect::<Vec<_>>()
    };
    // A pace that stands in for one of format 1 has no estimate, and is not carried over.
    let fitted =
        previous.manifest().paces.iter().filter(|offer| offer.estimate.is_some() || !timed);
    let levels = if timed { Level::ALL.len() } else { 0 };
    sites(previous.references()) == sites(&draft.references) && fitted.count() == levels
}

/// The middle value, or the default if there is none.
fn median<T: PartialOrd + Default>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let middle = values.len() / 2;
    values.into_iter().nth(middle).unwrap_or_default()
}
