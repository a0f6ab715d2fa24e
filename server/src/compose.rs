//! From visits to an unsigned bundle. No I/O, no clock and no keys.

mod detector;
mod fit;
mod flocks;
mod ledger;
mod select;

use mockingbird_client::{Bundle, LoadError, PlanError};
use mockingbird_models::{DetectorError, TrainError};
use mockingbird_schema::{
    Draft, Flock, Manifest, References, SecretKey, Trust, UnixTime, Validity, WalkRules,
};
use mockingbird_traces::Visit;

pub use self::ledger::Ledger;
pub(crate) use self::select::FEWEST_VISITS;
pub use self::select::Selection;
use crate::keys::certify;
use crate::{Config, Rotation};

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
    #[error("visit {0} has no timing, and others have; keep the two kinds apart")]
    MixedTiming(String),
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
        let (paces, estimate) = fit::fit(&load_unsigned(&draft)?, &chosen.sites, progress)?;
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

/// Only a verified bundle can be walked, so a key made for the moment signs the draft.
fn load_unsigned(draft: &Draft) -> Result<Bundle, ComposeError> {
    let (identity, now) = (SecretKey::from_seed(&[1; 32]), draft.manifest.validity.valid_after);
    let bytes =
        draft.sign(&certify(&identity, &[], Rotation::Routine, now)).map_err(LoadError::from)?;
    let trust =
        Trust::new(1, vec![identity.public()]).map_err(|_| ComposeError::Pace("a bad key"))?;
    Ok(Bundle::load(&bytes, &trust, now)?)
}

/// The middle value, or the default if there is none.
fn median<T: PartialOrd + Default>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let middle = values.len() / 2;
    values.into_iter().nth(middle).unwrap_or_default()
}
