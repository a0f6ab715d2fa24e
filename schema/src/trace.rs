//! Cells and traces.

use std::fmt;
use std::ops::Deref;

use crate::{Bursts, Digest, Direction, Micros};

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

#[cfg(test)]
mod tests {
    use super::Direction::{Incoming, Outgoing};
    use super::*;

    #[test]
    fn a_trace_starts_at_zero_and_keeps_the_order_of_ties() {
        let cell = |time, direction| Cell::new(Micros(time), direction);
        let trace = Trace::new(vec![cell(9, Outgoing), cell(5, Incoming), cell(5, Outgoing)]);
        assert_eq!(*trace, [cell(0, Incoming), cell(0, Outgoing), cell(4, Outgoing)]);
    }
}
