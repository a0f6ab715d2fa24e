//! What the two ends tell each other, and its bytes. Numbers are big-endian.

use crate::Micros;

/// What to send in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<Header, T> {
    /// For the molder at the other end: an [`Order`] or a [`Report`].
    pub header: Header,
    /// A real cell, or `None` for a dummy.
    pub cell: Option<T>,
}

/// What the client tells the bridge: slots, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Nothing new.
    None,
    /// The first slots of a leg. Its runs are timed from this frame's arrival, so the ends
    /// need no common clock, and drift never builds up.
    Begin(Run),
    /// More slots of the same leg.
    Continue(Run),
    /// No more slots will come. Cells that wait after the last one may ask for a restart, at a
    /// multiple of `grid` from this frame's arrival.
    Stop {
        /// The spacing of the moments at which the bridge may wake the link.
        grid: Micros,
    },
}

/// Up to 64 evenly spaced slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Microseconds from the [`Order::Begin`] to the first slot.
    pub offset: u32,
    /// Microseconds between slots.
    pub gap: u32,
    /// Bit `n` is set if slot `n` is the bridge's.
    pub incoming: u64,
}

/// What the bridge tells the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// How many cells still wait at the bridge.
    pub waiting: u16,
    /// The link is stopped, and the bridge wants it to restart.
    pub your_turn: bool,
}

/// A header's bytes are none that a molder writes. Close the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a header of the unknown kind {0}")]
pub struct HeaderError(u8);

impl Order {
    /// The length of its encoding.
    pub const BYTES: usize = 17;

    /// Its kind (0 to 3), then a run's offset, gap and mask, or a stop's grid, and then zeros.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let nothing = Run { offset: 0, gap: 0, incoming: 0 };
        let (kind, run) = match self {
            Self::None => (0, nothing),
            Self::Begin(run) => (1, run),
            Self::Continue(run) => (2, run),
            Self::Stop { grid } => (3, Run { offset: grid.0 as u32, ..nothing }),
        };
        let mut bytes = [kind; Self::BYTES];
        bytes[1..5].copy_from_slice(&run.offset.to_be_bytes());
        bytes[5..9].copy_from_slice(&run.gap.to_be_bytes());
        bytes[9..].copy_from_slice(&run.incoming.to_be_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Result<Self, HeaderError> {
        let [kind, a, b, c, d, e, f, g, h, mask @ ..] = bytes;
        let (offset, gap) = (u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes([e, f, g, h]));
        let run = Run { offset, gap, incoming: u64::from_be_bytes(mask) };
        match kind {
            0 => Ok(Self::None),
            1 => Ok(Self::Begin(run)),
            2 => Ok(Self::Continue(run)),
            3 => Ok(Self::Stop { grid: Micros(offset.into()) }),
            _ => Err(HeaderError(kind)),
        }
    }
}

impl Report {
    /// The length of its encoding.
    pub const BYTES: usize = 3;

    /// 1 for a wake-up or else 0, and then the cells that wait.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let [high, low] = self.waiting.to_be_bytes();
        [self.your_turn.into(), high, low]
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes([kind, waiting @ ..]: [u8; Self::BYTES]) -> Result<Self, HeaderError> {
        match kind {
            0 | 1 => Ok(Self { your_turn: kind == 1, waiting: u16::from_be_bytes(waiting) }),
            _ => Err(HeaderError(kind)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_have_the_documented_bytes() {
        let run = Run { offset: 0x0102, gap: 0x0304, incoming: 0x0506 };
        let bytes = [2, 0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0, 5, 6];
        assert_eq!(Order::Continue(run).to_bytes(), bytes);
        let stop = Order::Stop { grid: Micros(7) };
        for order in [Order::None, Order::Begin(run), Order::Continue(run), stop] {
            assert_eq!(Order::from_bytes(order.to_bytes()), Ok(order));
        }
        for (report, bytes) in [
            (Report { waiting: 0x0102, your_turn: true }, [1, 1, 2]),
            (Report { waiting: 3, your_turn: false }, [0, 0, 3]),
        ] {
            assert_eq!((report.to_bytes(), Report::from_bytes(bytes)), (bytes, Ok(report)));
        }
        assert!(Order::from_bytes([4; 17]).is_err() && Report::from_bytes([2; 3]).is_err());
    }
}
