//! Trains a bundle's detector.

use mockingbird_models::{Detector, Network, Precision, Training, detector_features};
use mockingbird_schema::{DETECTOR_BURSTS, Draft, KnownAnswer};

use super::select::SiteVisits;
use super::{ComposeError, Progress};

/// The ONNX file, and the largest size at each burst position.
pub(super) fn train(sites: &[SiteVisits<'_>], progress: Progress<'_>) -> (Vec<u8>, Vec<u32>) {
    let mut maxima = vec![0; DETECTOR_BURSTS];
    let mut examples = Vec::new();
    for (class, site) in sites.iter().enumerate() {
        for visit in &site.visits {
            let bursts = visit.trace.bursts();
            maxima.iter_mut().zip(&*bursts).for_each(|(max, &size)| *max = size.max(*max));
            examples.push((detector_features(&bursts), class));
        }
    }
    let training = Training::of_detector(sites.len(), examples.len());
    let report = |pass| progress("training the detector", pass, training.passes);
    (Network::train(&examples, training, report).to_onnx(Precision::Int8), maxima)
}

/// The least certain answers of the first few sites: a runtime that is slightly wrong would still
/// get the certain ones right.
pub(super) fn known_answers(draft: &Draft) -> Result<Vec<KnownAnswer>, ComposeError> {
    let detector = Detector::load(&draft.detector)?;
    let mut answers = Vec::new();
    for (class, listing) in draft.references.listings.iter().enumerate().take(100) {
        let probability =
            detector.probabilities(&detector_features(&listing.references[0]))?[class];
        answers.push(KnownAnswer { class: class as u32, probability });
    }
    answers.sort_by(|a, b| (a.probability - 0.5).abs().total_cmp(&(b.probability - 0.5).abs()));
    answers.truncate(4);
    Ok(answers)
}
