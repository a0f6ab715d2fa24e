//! Tamaraw (Cai, Nithyanand, Wang, Johnson and Goldberg, CCS 2014): a constant rate each way.

use mockingbird_replay::Model;
use mockingbird_schema::{Micros, Trace};

use super::BOTH_WAYS;
use super::link::Link;
use crate::Defended;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tamaraw {
    /// ρ: the time between cells, outgoing and incoming.
    pub(crate) gaps: [Micros; 2],
    /// L: once the page is done, each direction goes on to a multiple of this many cells.
    pub(crate) multiple: u64,
    pub(crate) model: Model,
}

impl Tamaraw {
    pub(crate) fn defend(self, trace: &Trace) -> Defended {
        Link::run(trace, self.model, |link| {
            let mut sent = [0_u64; 2];
            loop {
                let going =
                    |&side: &usize| !link.is_done() || !sent[side].is_multiple_of(self.multiple);
                let slot = |side: usize| (Micros(sent[side] * self.gaps[side].0), side);
                let Some((now, side)) = (0..2).filter(going).map(slot).min() else { return };
                link.send(BOTH_WAYS[side], now);
                sent[side] += 1;
            }
        })
    }
}
