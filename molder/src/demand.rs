//! What the client knows of the real traffic. Only decisions may look at it.

use std::collections::BTreeSet;

use crate::{Direction, Pace};

/// Stands for a visit that the caller has begun. No other visit of its link has the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VisitId(pub u64);

/// For each direction, how many slots passed and how many of them real cells filled.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fill {
    pub(crate) slots: [u32; 2],
    pub(crate) real: [u32; 2],
}

impl Fill {
    pub(crate) fn cells(self) -> u32 {
        self.real[0].saturating_add(self.real[1])
    }

    /// Whether real cells filled `percent` of the slots, for each direction.
    pub(crate) fn reaches(self, percent: u8) -> [bool; 2] {
        [0, 1].map(|side| {
            100 * u64::from(self.real[side])
                >= u64::from(percent) * u64::from(self.slots[side].max(1))
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// Since the last leg was planned.
    current: Fill,
    /// The legs before it, in a ring.
    earlier: [Fill; Pace::MEMORY as usize],
    legs: usize,
    pub(crate) visits: Visits,
}

impl Demand {
    #[inline]
    pub(crate) fn count(&mut self, direction: Direction, slots: u32, real: u32) {
        let side = direction as usize;
        self.current.slots[side] = self.current.slots[side].saturating_add(slots);
        self.current.real[side] = self.current.real[side].saturating_add(real);
    }

    pub(crate) fn close_leg(&mut self) {
        self.legs = (self.legs + 1) % self.earlier.len();
        self.earlier[self.legs] = std::mem::take(&mut self.current);
    }

    /// Over the latest `legs`, as far as they are remembered.
    pub(crate) fn fill(&self, legs: u32) -> Fill {
        let mut sum = Fill::default();
        for back in 0..self.earlier.len().min(legs as usize) {
            let leg = self.earlier[(self.legs + self.earlier.len() - back) % self.earlier.len()];
            for side in 0..2 {
                sum.slots[side] = sum.slots[side].saturating_add(leg.slots[side]);
                sum.real[side] = sum.real[side].saturating_add(leg.real[side]);
            }
        }
        sum
    }
}

/// The visits that the caller has begun. They are hints: one that never ends keeps nothing up.
#[derive(Debug, Default)]
pub(crate) struct Visits {
    open: BTreeSet<VisitId>,
    begun: u64,
    /// The latest visit, while it waits for its surge.
    unserved: Option<VisitId>,
    /// Whether the surge under way was for a visit that the caller began.
    announced: bool,
}

impl Visits {
    pub(crate) fn begin(&mut self) -> VisitId {
        self.begun += 1;
        let id = VisitId(self.begun);
        self.open.insert(id);
        self.unserved = Some(id);
        id
    }

    pub(crate) fn end(&mut self, id: VisitId) {
        self.open.remove(&id);
        // A surge for a visit that is over would only pad.
        self.unserved.take_if(|unserved| *unserved == id);
    }

    pub(crate) fn want_surge(&self) -> bool {
        self.unserved.is_some()
    }

    pub(crate) fn surge_starts(&mut self) {
        self.announced = self.unserved.take().is_some();
    }

    pub(crate) fn are_over(&self) -> bool {
        self.announced && self.open.is_empty()
    }

    /// Whatever is still open when the link stops has been forgotten.
    pub(crate) fn forget(&mut self) {
        self.open.clear();
    }
}
