//! A verified bundle with its detector loaded.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_models::{Detector, DetectorError, detector_features};
use mockingbird_schema::{BundleError, Digest, History, Signed, Timely, Trust, UnixTime, Verified};

use crate::walk::Space;

/// Runtimes differ in the order of their sums.
const ANSWER_TOLERANCE: f32 = 1e-3;

/// A bundle that is ready to plan from. Clones are cheap, and threads can share them.
#[derive(Clone)]
pub struct Bundle(Arc<Loaded>);

struct Loaded {
    verified: Verified,
    bytes: Vec<u8>,
    digest: Digest,
    detector: Detector,
    space: Space,
}

/// Why a bundle is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// It fails a check of the format.
    #[error(transparent)]
    Bundle(#[from] BundleError),
    /// Its detector is not allowed or does not run.
    #[error(transparent)]
    Detector(#[from] DetectorError),
    /// Its detector runs, but not as the manifest says.
    #[error("the detector does not give the answers that the bundle states")]
    WrongAnswer,
}

impl Bundle {
    /// How long past its validity an accepted bundle can still be planned from.
    pub const GRACE: Duration = Duration::from_hours(3 * 24);

    /// Verifies and loads a bundle. With no memory of earlier bundles, this cannot see a rollback
    /// or a revocation; a [`Directory`](crate::Directory) does.
    pub fn load(bytes: &[u8], trust: &Trust, now: UnixTime) -> Result<Self, LoadError> {
        Self::load_after(&History::default(), bytes, trust, now)
    }

    /// Verifies and loads the successor of the bundle that left `history`.
    pub fn load_after(
        history: &History,
        bytes: &[u8],
        trust: &Trust,
        now: UnixTime,
    ) -> Result<Self, LoadError> {
        Self::finish(Signed::verify(bytes, trust)?.check_time(now)?, history, bytes)
    }

    /// Loads a bundle that was accepted earlier, whatever the time. Planning checks the time.
    pub fn reload(history: &History, bytes: &[u8], trust: &Trust) -> Result<Self, LoadError> {
        Self::finish(Signed::verify(bytes, trust)?.defer_time_check(), history, bytes)
    }

    /// The bundle as it was received.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The digest of [`bytes`](Self::bytes).
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// The probability that the detector gives each listed site for `bursts`.
    pub fn classify(&self, bursts: &[u32]) -> Result<Vec<f32>, DetectorError> {
        self.0.detector.probabilities(&detector_features(bursts))
    }

    pub(crate) fn loaded_detector(&self) -> &Detector {
        &self.0.detector
    }

    pub(crate) fn space(&self) -> &Space {
        &self.0.space
    }

    fn finish(timely: Timely<'_>, history: &History, bytes: &[u8]) -> Result<Self, LoadError> {
        let verified = timely.check_history(history)?.open()?;
        let detector = Detector::load(verified.detector())?;
        let references = verified.references();
        if detector.classes() != references.listings.len() {
            return Err(LoadError::WrongAnswer);
        }
        let (space, digest) = (Space::new(references), Digest::of(bytes));
        let bytes = bytes.to_vec();
        let bundle = Self(Arc::new(Loaded { verified, bytes, digest, detector, space }));
        for answer in &bundle.manifest().known_answers {
            let class = answer.class as usize;
            let given = bundle.classify(&bundle.references().listings[class].references[0])?[class];
            if !(0.0..=ANSWER_TOLERANCE).contains(&(given - answer.probability).abs()) {
                return Err(LoadError::WrongAnswer);
            }
        }
        Ok(bundle)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bundle(epoch {}, {})", self.manifest().epoch, self.digest())
    }
}

impl Deref for Bundle {
    type Target = Verified;

    fn deref(&self) -> &Verified {
        &self.0.verified
    }
}
