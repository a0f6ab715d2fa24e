//! From visits to an unsigned bundle. No I/O, no clock and no keys.

mod detector;
mod fit;
mod flocks;
mod ledger;
mod select;

use mockingbird_client::{Bundle, LoadError, PlanError};
use mockingbird_models::{DetectorError, TrainError};
use mockingbird_schema::{Draft, Flock, Manifest, References, UnixTime, Validity, WalkRules};
use mockingbird_traces::Visit;

pub use self::ledger::Ledger;
pub(crate) use self::select::FEWEST_VISITS;
pub use self::select::Selection;
use crate::Config;

/// Hears of long work: its name, the steps done, and the steps in all.
pub type Progress<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

/// A bundle that is ready to sign.
#[derive(Debug)]
pub struct Composed {
    /// The bundle.
    pub draft: Draft,
    /// Which visits it was made from.
    pub selection: Selection,
    /// Whether the detector and the paces are new.
    pub retrained: bool,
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
    /// The change is too large to make while nobody watches.
    #[error("the traces are not published unattended: {0}")]
    Drastic(&'static str),
    /// The epoch cannot grow.
    #[error("the epoch is at its highest value")]
    LastEpoch,
    /// Training failed.
    #[error(transparent)]
    Train(#[from] TrainError),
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
    Pace(&'static str),
}

/// Makes the bundle that follows `previous`, and records it in `ledger`.
///
/// The references are always the newest. The detector and the paces are carried over until the
/// sites, the level or a quarter of the visits have changed, which keeps deltas small.
pub fn compose(
    visits: &[Visit],
    config: &Config,
    ledger: &mut Ledger,
    previous: Option<&Bundle>,
    now: UnixTime,
    progress: Progress<'_>,
) -> Result<Composed, ComposeError> {
    let chosen = select::choose(visits, config.visits_per_site)?;
    if let Some(previous) = previous {
        ledger.catch_up(previous);
    }
    let epoch = ledger.next_epoch().ok_or(ComposeError::LastEpoch)?;
    let collected = ledger.date(&chosen, now);
    let sizes: Vec<_> = chosen.sites.iter().map(|site| (site.site, fit::size_of(site))).collect();
    let (members, common_flock) = ledger.roster.update(&sizes);
    let flocks = members.into_iter().map(|(id, members)| Flock { id, members, pace: None });

    let mut draft = Draft {
        manifest: Manifest {
            epoch,
            validity: Validity {
                valid_after: now,
                // Clients refresh in the time between the two.
                fresh_until: now + config.period.min(config.validity / 2),
                valid_until: now + config.validity,
            },
            collected,
            walk: WalkRules::default(),
            level: config.level,
            estimate: None,
            common_flock,
            flocks: flocks.collect(),
            known_answers: Vec::new(),
        },
        references: chosen.references(),
        detector: Vec::new(),
    };

    let watched = previous.filter(|_| config.unattended);
    if let Some(cause) = watched.and_then(|previous| drastic_change(previous, &draft, chosen.timed))
    {
        return Err(ComposeError::Drastic(cause));
    }

    let reusable = previous
        .filter(|previous| is_alike(previous, &draft, chosen.timed) && ledger.still_fits(previous));
    if let Some(previous) = reusable {
        draft.detector = previous.detector().to_vec();
        draft.references.maxima = previous.references().maxima.clone();
        draft.manifest.flocks = previous.manifest().flocks.clone();
        draft.manifest.estimate = previous.manifest().estimate;
    } else {
        (draft.detector, draft.references.maxima) = detector::train(&chosen.sites, progress)?;
        ledger.record_training(&draft.detector);
    }
    draft.manifest.known_answers = detector::known_answers(&draft)?;
    if reusable.is_none() && chosen.timed {
        let (bytes, trust) = draft.sign_for_trial().map_err(LoadError::from)?;
        let (paces, estimate) =
            fit::fit(&Bundle::load(&bytes, &trust, now)?, &chosen.sites, progress)?;
        draft
            .manifest
            .flocks
            .iter_mut()
            .zip(paces)
            .for_each(|(flock, pace)| flock.pace = Some(pace));
        draft.manifest.estimate = Some(estimate);
    }
    Ok(Composed { draft, selection: chosen.selection, retrained: reusable.is_none() })
}

fn is_alike(previous: &Bundle, draft: &Draft, timed: bool) -> bool {
    let sites = |references: &References| {
        references.listings.iter().map(|l| l.site.clone()).collect::<Vec<_>>()
    };
    let flocks = |manifest: &Manifest| {
        manifest.flocks.iter().map(|f| (f.id, f.members.clone())).collect::<Vec<_>>()
    };
    let manifest = previous.manifest();
    sites(previous.references()) == sites(&draft.references)
        && flocks(manifest) == flocks(&draft.manifest)
        && (manifest.level, manifest.estimate.is_some()) == (draft.manifest.level, timed)
}

/// What a half-copied or wrong folder would do to every client, and so is left to a person.
fn drastic_change(previous: &Bundle, draft: &Draft, timed: bool) -> Option<&'static str> {
    let manifest = previous.manifest();
    if manifest.estimate.is_some() && !timed {
        return Some("they have no timing, so default clients could no longer plan");
    }
    let merges = draft.manifest.flocks.len() < manifest.flocks.len();
    merges.then_some("sites are missing, so flocks would merge for good")
}

/// The middle value, or the default if there is none.
fn median<T: PartialOrd + Default>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let middle = values.len() / 2;
    values.into_iter().nth(middle).unwrap_or_default()
}
