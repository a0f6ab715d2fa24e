//! The paper's molding (its section 6.2): hold a burst, pad it to the walk's size, and send it.
//!
//! This **leaks the site**, and exists to study the paper.

use crate::queue::Queue;
use crate::{Frame, Micros, Moment, QueueFull};

/// A burst is held until no cell has come for this long.
const HOLD: Micros = Micros::from_millis(50);

/// One end of a half-duplex link. The ends take turns, and a burst that outgrows its size goes out
/// whole. A frame's header says whether it is the last of its burst, which hands the turn over.
#[derive(Debug)]
pub struct TurnMolder<T> {
    queue: Queue<T>,
    turn: Turn,
}

#[derive(Clone, Copy, Debug)]
enum Turn {
    Other,
    Holding { size: u32, until: Moment },
    Sending { left: u32, since: Moment },
}

impl<T> Default for TurnMolder<T> {
    fn default() -> Self {
        Self { queue: Queue::new(), turn: Turn::Other }
    }
}

impl<T> TurnMolder<T> {
    /// Starts this end's turn, whose burst is padded to `size` cells.
    pub fn take_turn(&mut self, now: Moment, size: u32) {
        self.turn = Turn::Holding { size, until: now + HOLD };
    }

    /// Queues a real cell for the other end.
    pub fn push(&mut self, now: Moment, cell: T) -> Result<(), QueueFull<T>> {
        self.queue.push(cell)?;
        if let Turn::Holding { size, .. } = self.turn {
            self.take_turn(now, size);
        }
        Ok(())
    }

    /// How many more cells [`push`](Self::push) takes.
    pub fn room(&self) -> usize {
        self.queue.room()
    }

    /// When [`poll`](Self::poll) next has work, or [`Moment::NEVER`] in the other end's turn.
    pub fn next_poll(&self) -> Moment {
        match self.turn {
            Turn::Other => Moment::NEVER,
            Turn::Holding { until: due, .. } | Turn::Sending { since: due, .. } => due,
        }
    }

    /// The next frame that is due.
    pub fn poll(&mut self, now: Moment) -> Option<Frame<bool, T>> {
        let left = match self.turn {
            Turn::Holding { size, until } if until <= now => size.max(self.queue.len()).max(1) - 1,
            Turn::Sending { left, .. } => left - 1,
            _ => return None,
        };
        self.turn = if left == 0 { Turn::Other } else { Turn::Sending { left, since: now } };
        Some(Frame { header: left == 0, cell: self.queue.pop() })
    }
}
