//! Reads a manifest of format 1, which had several flocks and one level.

use serde::Deserialize;

use crate::{
    Collected, Epoch, KnownAnswer, Level, Manifest, Micros, Offer, Pace, Validity, WalkRules,
};

/// Fields have no names in a bundle, so those that mean nothing now are only skipped.
#[derive(Deserialize)]
pub(crate) struct FirstManifest {
    epoch: Epoch,
    validity: Validity,
    collected: Collected,
    walk: WalkRules,
    level: Level,
    _estimate: Option<(u32, [f32; 6])>,
    common_flock: u32,
    flocks: Vec<Flock>,
    known_answers: Vec<KnownAnswer>,
}

#[derive(Deserialize)]
struct Flock {
    id: u32,
    _members: Vec<u32>,
    pace: Option<FirstPace>,
}

#[derive(Deserialize)]
struct FirstPace {
    rates: Vec<u32>,
    usual: u8,
    _contour: Vec<(Micros, u8)>,
    stretches: Vec<Micros>,
    _rules: ([u8; 2], [Micros; 5], [u8; 2], u32),
}

impl From<FirstManifest> for Manifest {
    /// Every site gets the usual rate and the first stretch of the flock that all clients shared.
    fn from(first: FirstManifest) -> Self {
        let FirstManifest { epoch, validity, collected, walk, level, known_answers, .. } = first;
        let common = first.flocks.into_iter().find(|flock| flock.id == first.common_flock);
        let offer = common.and_then(|flock| {
            let FirstPace { rates, usual, stretches, .. } = flock.pace?;
            let rate = *rates.get(usize::from(usual))?;
            Some(Offer {
                level,
                pace: Pace::plain(rate.into(), *stretches.first()?, [0.4, 1.4]),
                estimate: None,
            })
        });
        let (collected, paces) = (Some(collected), offer.into_iter().collect());
        Self { epoch, validity, collected, walk, level, paces, known_answers }
    }
}
