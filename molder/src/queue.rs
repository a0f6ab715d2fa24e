//! The bounded queue of real cells.

use std::collections::VecDeque;
use std::fmt;

/// The most cells that wait at either end of a link.
pub const QUEUE_LIMIT: u32 = 8_192;

/// The queue is at its limit. Here is the cell back: stop reading, and offer it after a poll.
#[derive(PartialEq, Eq, thiserror::Error)]
#[error("the molder's queue is full")]
pub struct QueueFull<T>(pub T);

/// Shows no cell, whose bytes are the user's.
impl<T> fmt::Debug for QueueFull<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("QueueFull(..)")
    }
}

pub(crate) struct Queue<T>(VecDeque<T>);

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cells", self.len())
    }
}

impl<T> Queue<T> {
    pub(crate) fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(crate) fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub(crate) fn room(&self) -> usize {
        (QUEUE_LIMIT - self.len()) as usize
    }

    pub(crate) fn push(&mut self, cell: T) -> Result<(), QueueFull<T>> {
        if self.room() == 0 {
            return Err(QueueFull(cell));
        }
        self.0.push_back(cell);
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.0.pop_front()
    }
}
