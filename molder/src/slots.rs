//! The times at which one end is to send.

use std::collections::VecDeque;

use crate::{Micros, Moment};

/// Slots in order of time, kept as the runs that they came in.
#[derive(Debug)]
pub(crate) struct Slots {
    /// The time of the first slot of `current`, kept because every poll asks for it.
    next: Moment,
    current: Timed,
    later: VecDeque<Timed>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Timed {
    start: Moment,
    gap: u32,
    mask: u64,
}

impl Slots {
    pub(crate) fn new() -> Self {
        Self { next: Moment::NEVER, current: Timed::default(), later: VecDeque::new() }
    }

    /// The time of the next slot, or never.
    #[inline]
    pub(crate) fn next(&self) -> Moment {
        self.next
    }

    pub(crate) fn runs(&self) -> usize {
        self.later.len()
    }

    /// Adds a slot at `start + n × gap` for each bit `n` of `mask`.
    pub(crate) fn add(&mut self, start: Moment, gap: u32, mask: u64) {
        if mask != 0 {
            self.later.push_back(Timed { start, gap, mask });
            self.settle();
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) {
        self.current.mask &= self.current.mask.wrapping_sub(1);
        self.settle();
    }

    #[inline]
    fn settle(&mut self) {
        if self.current.mask == 0 {
            self.current = self.later.pop_front().unwrap_or_default();
        }
        let Timed { start, gap, mask } = self.current;
        let offset = Micros(u64::from(mask.trailing_zeros()) * u64::from(gap));
        self.next = if mask == 0 { Moment::NEVER } else { start + offset };
    }
}
