//! Cells, traces and bursts.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::{Digest, Micros};

/// Which way a cell travels, as the client sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the client.
    Outgoing,
    /// To the client.
    Incoming,
}

impl Direction {
    /// The direction of the burst at `position` in a [`Bursts`].
    #[inline]
    pub const fn of_burst(position: usize) -> Self {
        if position.is_multiple_of(2) { Self::Outgoing } else { Self::Incoming }
    }

    /// As trace files write it: 1 for outgoing, -1 for incoming.
    pub const fn sign(self) -> i8 {
        match self {
            Self::Outgoing => 1,
            Self::Incoming => -1,
        }
    }
}

/// A cell's time and direction. They share one word, since a trace set holds 10⁸ cells.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell(u64);

impl Cell {
    /// A cell at `time`.
    #[inline]
    pub const fn new(time: Micros, direction: Direction) -> Self {
        Self(time.0.saturating_mul(2) & !1 | direction as u64)
    }

    /// When it passed the client's link.
    #[inline]
    pub const fn time(self) -> Micros {
        Micros(self.0 >> 1)
    }

    /// Which way it went.
    #[inline]
    pub const fn direction(self) -> Direction {
        Direction::of_burst((self.0 & 1) as usize)
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:+}@{}µs", self.direction().sign(), self.time().0)
    }
}

/// The cells of one visit, in order of time, with time zero at the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace(Box<[Cell]>);

impl Trace {
    /// Orders `cells` by time, keeping the order of ties, and moves the first to time zero.
    pub fn new(mut cells: Vec<Cell>) -> Self {
        cells.sort_by_key(|cell| cell.time());
        let start = cells.first().map_or(Micros::ZERO, |cell| cell.time());
        for cell in &mut cells {
            *cell = Cell::new(cell.time().since(start), cell.direction());
        }
        Self(cells.into())
    }

    /// The time of the last cell.
    pub fn duration(&self) -> Micros {
        self.last().map_or(Micros::ZERO, |cell| cell.time())
    }

    /// Tells recordings apart by their duration and bursts, whatever file they came in.
    pub fn fingerprint(&self) -> u32 {
        let bursts = self.bursts();
        let sizes = bursts.iter().flat_map(|size| size.to_le_bytes());
        let bytes: Vec<_> = self.duration().0.to_le_bytes().into_iter().chain(sizes).collect();
        let [a, b, c, d, ..] = Digest::of(&bytes).0;
        u32::from_le_bytes([a, b, c, d])
    }

    /// The runs of cells in one direction.
    pub fn bursts(&self) -> Bursts {
        self.iter().map(|cell| cell.direction()).collect()
    }
}

impl Deref for Trace {
    type Target = [Cell];

    fn deref(&self) -> &[Cell] {
        &self.0
    }
}

/// Burst sizes in cells: outgoing, incoming, outgoing and so on.
///
/// A visit that starts with an incoming cell has a first burst of zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bursts(pub Vec<u32>);

impl Bursts {
    /// The number of cells in all bursts.
    pub fn cells(&self) -> u64 {
        self.iter().map(|&size| u64::from(size)).sum()
    }
}

impl Deref for Bursts {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl FromIterator<Direction> for Bursts {
    fn from_iter<I: IntoIterator<Item = Direction>>(directions: I) -> Self {
        let mut sizes = Vec::new();
        let mut run = 0u32;
        for direction in directions {
            if direction != Direction::of_burst(sizes.len()) {
                sizes.push(std::mem::take(&mut run));
            }
            run = run.saturating_add(1);
        }
        if run > 0 {
            sizes.push(run);
        }
        Self(sizes)
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Incoming, Outgoing};
    use super::*;

    #[test]
    fn bursts_always_start_outgoing() {
        let bursts = |directions: &[Direction]| directions.iter().copied().collect::<Bursts>().0;
        assert_eq!(bursts(&[Outgoing, Outgoing, Incoming, Outgoing]), [2, 1, 1]);
        assert_eq!(bursts(&[Incoming, Incoming, Outgoing]), [0, 2, 1]);
        assert_eq!(bursts(&[]), [0; 0]);
    }

    #[test]
    fn a_trace_starts_at_zero_and_keeps_the_order_of_ties() {
        let cell = |time, direction| Cell::new(Micros(time), direction);
        let trace = Trace::new(vec![cell(9, Outgoing), cell(5, Incoming), cell(5, Outgoing)]);
        assert_eq!(*trace, [cell(0, Incoming), cell(0, Outgoing), cell(4, Outgoing)]);
    }
}
