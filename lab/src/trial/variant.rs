//! A bundle changed for one trial: other walk rules, half-duplex references, or a weak detector.
//!
//! It is signed anew and loaded like any other, so the client needs no way round its checks.

use mockingbird_client::{Bundle, LoadError, Targets};
use mockingbird_models::{
    Detector, DetectorError, Network, Precision, Training, detector_features, rank,
};
use mockingbird_schema::{Bursts, DETECTOR_BURSTS, Draft, KnownAnswer, References};
use mockingbird_traces::Visit;

use super::TrialError;
use super::spec::{Spec, WalkChanges};

/// The bundle's own detector has 128.
const WEAK_HIDDEN_UNITS: usize = 16;
const OPEN_WORLD_REFERENCES: usize = 200;

/// A detector's training set: bursts, and the index of their listing.
type Examples = Vec<(Bursts, usize)>;

/// `own` are the visits that the defense may learn from.
pub(super) fn for_spec(bundle: &Bundle, spec: &Spec, own: &[&Visit]) -> Result<Bundle, TrialError> {
    if !spec.walks() || (spec.walk == WalkChanges::default() && !spec.is_half_duplex()) {
        return Ok(bundle.clone());
    }
    let mut draft = Draft {
        manifest: bundle.manifest().clone(),
        references: bundle.references().clone(),
        detector: bundle.detector().to_vec(),
    };
    let WalkChanges { alpha, steps, pool, weak_detector } = spec.walk;
    let rules = &mut draft.manifest.walk;
    rules.alpha_full_duplex = alpha.unwrap_or(rules.alpha_full_duplex);
    rules.alpha_half_duplex = alpha.unwrap_or(rules.alpha_half_duplex);
    rules.most_steps = steps.unwrap_or(rules.most_steps);
    rules.pool = pool.unwrap_or(rules.pool);

    // Half-duplex bursts are few and large. Full-duplex targets would give them nothing to grow to.
    let converted = spec.is_half_duplex().then(|| convert(&mut draft.references, spec, own));
    let lacks_targets =
        spec.options.targets == Targets::OpenWorld && draft.references.open_world.is_empty();
    if converted.is_some() && lacks_targets {
        return Err(TrialError::NoOpenWorld);
    }
    if weak_detector {
        let listings = draft.references.listings.iter().enumerate();
        let references = listings.flat_map(|(class, listing)| {
            listing.references.iter().map(move |bursts| (bursts.clone(), class))
        });
        let examples = references.collect();
        retrain(&mut draft, &examples, Some(WEAK_HIDDEN_UNITS))?;
    } else if let Some(examples) = converted {
        retrain(&mut draft, &examples, None)?;
    }
    load(&draft)
}

/// The share of the visits to listed sites that the detector names before any walk.
pub(super) fn detector_accuracy(
    bundle: &Bundle,
    spec: &Spec,
    visits: &[(&Visit, usize)],
) -> Result<f32, DetectorError> {
    let (mut named, mut listed) = (0, 0);
    for (visit, _) in visits {
        if let Some(class) = class_of(bundle.references(), visit) {
            let probabilities = bundle.classify(&spec.trace_of(visit).bursts())?;
            (named, listed) = (named + u32::from(rank(&probabilities, class) == 0), listed + 1);
        }
    }
    Ok(named as f32 / listed.max(1) as f32)
}

/// A bundle has no timing to convert by, so the newest of `own` replace its references. A site
/// with none there keeps those that it has.
fn convert(references: &mut References, spec: &Spec, own: &[&Visit]) -> Examples {
    let bursts = |visit: &Visit| spec.trace_of(visit).bursts();
    let open_world = own.iter().rev().filter(|visit| visit.site.is_none());
    references.open_world =
        open_world.take(OPEN_WORLD_REFERENCES).map(|visit| bursts(visit)).collect();
    let mut by_class = vec![Vec::new(); references.listings.len()];
    for visit in own {
        if let Some(class) = class_of(references, visit) {
            by_class[class].push(bursts(visit));
        }
    }
    let mut examples = Examples::new();
    for (class, (listing, visits)) in references.listings.iter_mut().zip(by_class).enumerate() {
        let visits = if visits.is_empty() { listing.references.clone() } else { visits };
        listing.references =
            visits[visits.len().saturating_sub(listing.references.len())..].to_vec();
        examples.extend(visits.into_iter().map(|bursts| (bursts, class)));
    }
    let largest = |position: usize| {
        examples.iter().filter_map(|(bursts, _)| bursts.get(position).copied()).max().unwrap_or(0)
    };
    references.maxima = (0..DETECTOR_BURSTS).map(largest).collect();
    examples
}

fn retrain(
    draft: &mut Draft,
    examples: &Examples,
    hidden: Option<usize>,
) -> Result<(), TrialError> {
    let listings = &draft.references.listings;
    let examples: Vec<_> =
        examples.iter().map(|(bursts, class)| (detector_features(bursts), *class)).collect();
    let usual = Training::of_detector(listings.len(), examples.len());
    let training = Training { hidden: hidden.unwrap_or(usual.hidden), ..usual };
    draft.detector = Network::train(&examples, training, |_| {}).to_onnx(Precision::Int8);
    let first = detector_features(&listings[0].references[0]);
    let probability = Detector::load(&draft.detector)?.probabilities(&first)?[0];
    draft.manifest.known_answers = vec![KnownAnswer { class: 0, probability }];
    Ok(())
}

fn load(draft: &Draft) -> Result<Bundle, TrialError> {
    let (bytes, trust) = draft.sign_for_trial().map_err(LoadError::from)?;
    Ok(Bundle::load(&mut Default::default(), &bytes, &trust, draft.manifest.validity.valid_after)?)
}

fn class_of(references: &References, visit: &Visit) -> Option<usize> {
    references.class_of(visit.site.as_ref()?)
}
