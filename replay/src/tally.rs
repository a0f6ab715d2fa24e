//! What a defense costs.

use std::iter::Sum;
use std::ops::AddAssign;

use mockingbird_schema::{Cost, Micros};

/// Sums over one visit or many, from which the cost follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Real cells.
    pub real_cells: u64,
    /// Real cells and dummies.
    pub frames: u64,
    /// The time of the last cell, undefended.
    pub recorded_time: Micros,
    /// The time of the last real cell, defended.
    pub defended_time: Micros,
}

impl Tally {
    /// Extra cells and extra time.
    pub fn cost(self) -> Cost {
        // Traces without timing have no time to add to.
        let extra = |after: u64, before: u64| match before {
            0 => 0.0,
            _ => (after as f64 / before as f64 - 1.0) as f32,
        };
        Cost {
            extra_cells: extra(self.frames, self.real_cells),
            extra_time: extra(self.defended_time.0, self.recorded_time.0),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.real_cells += other.real_cells;
        self.frames += other.frames;
        self.recorded_time += other.recorded_time;
        self.defended_time += other.defended_time;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut total, tally| {
            total += tally;
            total
        })
    }
}
