//! Published defenses to compare with. `docs/rivals.md` gives their sources and our departures.

mod front;
mod half_duplex;
mod link;
mod regulator;
mod tamaraw;
mod walkie_talkie;
mod wtf_pad;

use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Direction, Trace};

pub(crate) use self::front::Front;
pub(crate) use self::half_duplex::half_duplex;
pub(crate) use self::regulator::Regulator;
pub(crate) use self::tamaraw::Tamaraw;
pub(crate) use self::walkie_talkie::{Pairing, Recording, WalkieTalkie};
pub(crate) use self::wtf_pad::WtfPad;
use crate::Defended;

const BOTH_WAYS: [Direction; 2] = [Outgoing, Incoming];

/// Mixes `dummies` into `trace`, and delays nothing. Padding ends with the page.
fn with_dummies(trace: &Trace, dummies: impl IntoIterator<Item = Cell>) -> Defended {
    let dummies = dummies.into_iter().filter(|dummy| dummy.time() <= trace.duration());
    let real = trace.iter().map(|&cell| (cell, true));
    let mut wire: Vec<_> = real.chain(dummies.map(|dummy| (dummy, false))).collect();
    wire.sort_by_key(|(cell, _)| cell.time());
    Defended::of(trace, wire)
}

#[cfg(test)]
mod tests;
