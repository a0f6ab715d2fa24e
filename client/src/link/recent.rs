//! The greatest of the values seen lately.

use mockingbird_molder::{Micros, Moment};

/// It remembers a value for one to two periods, counting only periods in which it is given any.
#[derive(Debug)]
pub(super) struct RecentMax<T> {
    period: Micros,
    period_began: Moment,
    /// In this period and in the one before.
    greatest: [T; 2],
}

impl<T: Copy + Ord> RecentMax<T> {
    pub(super) fn new(period: Micros, now: Moment, first: T) -> Self {
        Self { period, period_began: now, greatest: [first; 2] }
    }

    pub(super) fn note(&mut self, now: Moment, value: T) {
        if now.since(self.period_began) >= self.period {
            (self.period_began, self.greatest) = (now, [value, self.greatest[0]]);
        }
        self.greatest[0] = self.greatest[0].max(value);
    }

    pub(super) fn get(&self) -> T {
        self.greatest[0].max(self.greatest[1])
    }
}
