//! Published defenses to compare with. `docs/rivals.md` gives their sources and our departures.

mod adaptive_tamaraw;
mod front;
mod half_duplex;
mod link;
mod palette;
mod regulator;
mod tamaraw;
mod walkie_talkie;
mod wtf_pad;

use mockingbird_replay::Model;
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Direction, Micros, Trace};

pub(crate) use self::adaptive_tamaraw::AdaptiveTamaraw;
pub(crate) use self::front::Front;
pub(crate) use self::half_duplex::half_duplex;
pub(crate) use self::palette::{Palette, Start};
pub(crate) use self::regulator::Regulator;
pub(crate) use self::tamaraw::Tamaraw;
pub(crate) use self::walkie_talkie::{Pairing, Recording, WalkieTalkie};
pub(crate) use self::wtf_pad::WtfPad;
use crate::Defended;

const BOTH_WAYS: [Direction; 2] = [Outgoing, Incoming];

/// What a rival is replayed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) model: Model,
    /// A page counts as over after this long without a real cell. With `None`, the rival is told.
    pub(crate) quiet: Option<Micros>,
}

/// Mixes `dummies` into `trace`, and delays nothing.
pub(crate) fn with_dummies(trace: &Trace, dummies: impl IntoIterator<Item = Cell>) -> Defended {
    let real = trace.iter().map(|&cell| (cell, true));
    let mut wire: Vec<_> = real.chain(dummies.into_iter().map(|dummy| (dummy, false))).collect();
    wire.sort_by_key(|(cell, _)| cell.time());
    Defended::of(trace, wire)
}

#[cfg(test)]
mod tests;
