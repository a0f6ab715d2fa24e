//! Tamaraw (Cai, Nithyanand, Wang, Johnson and Goldberg, CCS 2014): a constant rate each way.

use mockingbird_molder::Choice;
use mockingbird_schema::{Micros, Trace};

use super::link::Link;
use super::{BOTH_WAYS, Rules};
use crate::Defended;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tamaraw {
    /// ρ: the time between cells, outgoing and incoming.
    pub(crate) gaps: [Micros; 2],
    /// L: it stops only at a multiple of this many incoming cells.
    pub(crate) multiple: u64,
}

impl Tamaraw {
    pub(crate) fn defend(self, trace: &Trace, rules: Rules) -> Defended {
        Link::run(trace, rules, |link, start| self.run_from(link, start, |_, _| None))
    }

    /// Sends until it may stop, and gives that time. `switch` may give other gaps on the way.
    pub(super) fn run_from(
        self,
        link: &mut Link<'_>,
        start: Micros,
        mut switch: impl FnMut(&mut Link<'_>, Micros) -> Option<[Micros; 2]>,
    ) -> Micros {
        link.decide(start, Choice::Surge);
        let (mut gaps, mut due) = (self.gaps, [start; 2]);
        loop {
            let (mut left, mut now) = (self.multiple, start);
            while left > 0 {
                let side = usize::from(due[1] < due[0]);
                now = due[side];
                link.send(BOTH_WAYS[side], now);
                gaps = switch(link, now).unwrap_or(gaps);
                due[side] += gaps[side];
                left -= side as u64;
            }
            if link.is_over(now) {
                return now;
            }
        }
    }
}
