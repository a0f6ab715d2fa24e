//! What a client refuses even from a threshold of its authorities.
//!
//! These bounds keep a bundle from making the client loop, flood its link, or stop at telling moments.

use std::time::Duration;

use crate::{Bursts, DETECTOR_BURSTS, Manifest, References, Validity, WalkRules};

/// The longest that a bundle may be valid, and so that a mirror can freeze a client.
pub const LONGEST_VALIDITY: Duration = Duration::from_hours(90 * 24);
/// A trace with fewer cells is a failed load (the paper's section 5.1), and no reference.
pub const FEWEST_CELLS: usize = 50;

pub(crate) fn check(manifest: &Manifest, references: &References) -> Result<(), &'static str> {
    let Validity { valid_after, fresh_until, valid_until } = manifest.validity;
    ensure(valid_after <= fresh_until && fresh_until <= valid_until, "its times are out of order")?;
    ensure(valid_until.since(valid_after) <= LONGEST_VALIDITY, "it is valid for over 90 days")?;
    ensure(
        manifest
            .collected
            .is_none_or(|when| when.oldest <= when.newest && when.newest <= valid_after),
        "its references claim to be newer than itself",
    )?;
    check_walk(&manifest.walk)?;
    check_references(references)?;
    let sites = references.listings.len();
    check_paces(manifest)?;
    let answers = &manifest.known_answers;
    ensure(
        (1..=16).contains(&answers.len()) && answers.iter().all(|a| (a.class as usize) < sites),
        "it needs 1 to 16 known answers, each of a listed site",
    )
}

fn check_walk(walk: &WalkRules) -> Result<(), &'static str> {
    let alphas = [walk.alpha_full_duplex, walk.alpha_half_duplex];
    ensure(alphas.iter().all(|alpha| (0.01..=20.0).contains(alpha)), "α is not from 0.01 to 20")?;
    ensure((1..=32).contains(&walk.pool), "the pool of targets is not from 1 to 32")?;
    ensure((1..=1_000).contains(&walk.most_steps), "the walk is not 1 to 1,000 steps long")?;
    ensure(
        walk.stall_check_every >= 5,
        "the walk looks for a stall more often than every 5 steps",
    )?;
    let shares = [walk.stall, walk.confidence];
    ensure(shares.iter().all(|x| (0.0..=1.0).contains(x)), "a walk threshold is not from 0 to 1")
}

fn check_references(references: &References) -> Result<(), &'static str> {
    let References { listings, open_world, maxima } = references;
    ensure(listings.len() >= 2, "it lists fewer than two sites")?;
    ensure(listings.is_sorted_by(|a, b| a.site < b.site), "its sites are repeated or unsorted")?;
    ensure(
        listings.iter().all(|listing| !listing.references.is_empty()),
        "a site has no reference",
    )?;
    ensure(maxima.len() == DETECTOR_BURSTS, "it does not have 750 maxima")?;
    let sound = |bursts: &Bursts| {
        bursts.len() <= References::MOST_BURSTS
            && bursts.cells() >= FEWEST_CELLS as u64
            && bursts.iter().all(|&size| size <= References::LARGEST_BURST)
            && !bursts[1..].contains(&0)
    };
    let mut all = listings.iter().flat_map(|listing| &listing.references).chain(open_world);
    ensure(all.all(sound), "a reference is too short or too long, or has an empty or huge burst")
}

fn check_paces(manifest: &Manifest) -> Result<(), &'static str> {
    let paces = &manifest.paces;
    ensure(paces.is_sorted_by(|a, b| a.level < b.level), "its levels are repeated or unsorted")?;
    ensure(paces.is_empty() || manifest.offer(None).is_some(), "its default level has no pace")?;
    paces.iter().try_for_each(|offer| offer.pace.check()).map_err(|unpaced| unpaced.cause())
}

fn ensure(holds: bool, cause: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(cause) }
}
