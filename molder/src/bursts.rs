//! Directions and bursts.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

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
}
