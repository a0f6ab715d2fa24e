//! Random draws that the two sides of a fork never share.

use rand::SeedableRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::{StdRng, SysRng};

/// A random source that the system has just seeded. Make one for each use: `rand::rng()` keeps its
/// state, which a fork copies.
///
/// # Panics
///
/// If the system has no randomness to give, as `rand::rng()` does.
pub fn fresh_rng() -> StdRng {
    StdRng::from_rng(&mut UnwrapErr(SysRng))
}
