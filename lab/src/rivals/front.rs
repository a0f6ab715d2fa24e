//! FRONT (Gong and Wang, USENIX Security 2020): a random heap of dummies at the start of a visit.

use mockingbird_schema::{Cell, Micros, Trace};
use rand::RngExt;
use rand::rngs::StdRng;

use super::{BOTH_WAYS, Rules, with_dummies};
use crate::Defended;

/// Fewer cells than this between two silences are stray, and get no heap.
const FEWEST_CELLS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Front {
    /// N: each end draws its number of dummies from 1 to this.
    pub(crate) most_dummies: u32,
    /// Each end draws the scale of its Rayleigh distribution from this range, in seconds.
    pub(crate) windows: [f64; 2],
}

impl Front {
    pub(crate) fn defend(self, trace: &Trace, rules: Rules, rng: &mut StdRng) -> Defended {
        let is_one_page = |a: &Cell, b: &Cell| rules.quiet.is_none_or(|q| b.time() <= a.time() + q);
        let is_padded = |page: &&[Cell]| rules.quiet.is_none() || page.len() >= FEWEST_CELLS;
        let mut dummies = Vec::new();
        for page in trace.chunk_by(is_one_page).filter(is_padded) {
            let end = page[page.len() - 1].time() + rules.quiet.unwrap_or_default();
            // An end starts with its own first cell, as in the authors' simulator.
            let firsts = BOTH_WAYS.map(|way| page.iter().find(|cell| cell.direction() == way));
            for first in firsts.into_iter().flatten() {
                let window = rng.random_range(self.windows[0]..=self.windows[1]);
                for _ in 0..rng.random_range(1..=self.most_dummies) {
                    let rayleigh = window * (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
                    let time = first.time() + Micros::from_secs_f64(rayleigh);
                    dummies.extend((time <= end).then_some(Cell::new(time, first.direction())));
                }
            }
        }
        with_dummies(trace, dummies)
    }
}
