//! FRONT (Gong and Wang, USENIX Security 2020): a random heap of dummies at the start of a visit.

use mockingbird_schema::{Cell, Micros, Trace};
use rand::RngExt;
use rand::rngs::StdRng;

use super::{BOTH_WAYS, with_dummies};
use crate::Defended;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Front {
    /// N: each end draws its number of dummies from 1 to this.
    pub(crate) most_dummies: u32,
    /// Each end draws the scale of its Rayleigh distribution from this range, in seconds.
    pub(crate) windows: [f64; 2],
}

impl Front {
    pub(crate) fn defend(self, trace: &Trace, rng: &mut StdRng) -> Defended {
        let mut dummies = Vec::new();
        for direction in BOTH_WAYS {
            // An end starts with its own first cell, as in the authors' simulator.
            let Some(first) = trace.iter().find(|cell| cell.direction() == direction) else {
                continue;
            };
            let window = rng.random_range(self.windows[0]..=self.windows[1]);
            for _ in 0..rng.random_range(1..=self.most_dummies) {
                let rayleigh = window * (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
                dummies.push(Cell::new(first.time() + Micros::from_secs_f64(rayleigh), direction));
            }
        }
        with_dummies(trace, dummies)
    }
}
