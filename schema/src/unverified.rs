//! A look into a bundle without a trust file.

use std::collections::BTreeSet;

use crate::envelope::Envelope;
use crate::{BundleError, Certificate, Digest, History, Manifest, References, Signed, Trust};

/// What a bundle says of itself, for people to look at. Anyone may have made it, at any time.
///
/// It has no detector, and nothing can plan from it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unverified {
    /// What its signers say.
    pub manifest: Manifest,
    /// The reference bursts.
    pub references: References,
    /// Its signers, whoever they are.
    pub certificates: Vec<Certificate>,
    /// The digest of its file.
    pub digest: Digest,
    /// The bytes in its file.
    pub length: usize,
}

impl Unverified {
    /// Checks that the bundle is whole and within bounds, and neither who signed it nor when.
    pub fn read(bytes: &[u8]) -> Result<Self, BundleError> {
        let endorsements = Envelope::parse(bytes)?.endorsements;
        let signers: BTreeSet<_> = endorsements.iter().map(|by| by.certificate.identity).collect();
        let own_word = Trust::new(1, signers.into_iter().collect())
            .map_err(|cause| BundleError::Malformed("list of signers", cause.to_string()))?;
        let timely = Signed::verify(bytes, &own_word)?.defer_time_check();
        let opened = timely.check_history(&History::default())?.open()?;
        Ok(Self {
            manifest: opened.manifest().clone(),
            references: opened.references().clone(),
            certificates: opened.certificates().to_vec(),
            digest: Digest::of(bytes),
            length: bytes.len(),
        })
    }
}
