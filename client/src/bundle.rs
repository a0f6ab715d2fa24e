//! A verified bundle with its detector loaded.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_models::{Detector, DetectorError, detector_features};
use mockingbird_schema::{
    BundleError, Certificate, Digest, History, Manifest, References, Signed, Timely, Trust,
    UnixTime, Verified,
};

use crate::walk::Space;

/// Runtimes differ in the order of their sums.
const ANSWER_TOLERANCE: f32 = 1e-3;

/// A bundle that is ready to plan from. Clones are cheap, and threads can share them.
#[derive(Clone)]
pub struct Bundle(Arc<Loaded>);

struct Loaded {
    verified: Verified,
    bytes: Arc<[u8]>,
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

    /// Verifies and loads a bundle, refuses it if `history` shows a rollback or a revocation, and
    /// records it there. Keep the history from run to run, or let a [`Directory`](crate::Directory)
    /// do so.
    pub fn load(
        history: &mut History,
        bytes: &[u8],
        trust: &Trust,
        now: UnixTime,
    ) -> Result<Self, LoadError> {
        Self::load_after(history, bytes, trust, now)
            .inspect(|new| history.clone_from(new.history()))
    }

    /// As [`load`](Self::load), but it leaves `history` as it is, for a bundle that is only looked at.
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

    /// What the authorities signed.
    pub fn manifest(&self) -> &Manifest {
        self.0.verified.manifest()
    }

    /// The reference bursts.
    pub fn references(&self) -> &References {
        self.0.verified.references()
    }

    /// The detector's ONNX file.
    pub fn detector(&self) -> &[u8] {
        self.0.verified.detector()
    }

    /// The certificates of the trusted authorities that signed.
    pub fn certificates(&self) -> &[Certificate] {
        self.0.verified.certificates()
    }

    /// See [`Verified::is_canonical`].
    pub fn is_canonical(&self) -> bool {
        self.0.verified.is_canonical()
    }

    /// What a client that accepts this bundle must remember for the next.
    pub fn history(&self) -> &History {
        self.0.verified.history()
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

    #[cfg(feature = "net")]
    pub(crate) fn shared_bytes(&self) -> Arc<[u8]> {
        self.0.bytes.clone()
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
        let bytes = bytes.into();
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
