//! The bounded queue of real cells.

use std::collections::VecDeque;
use std::fmt;

use mockingbird_schema::Pace;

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

pub(super) struct Queue<T>(VecDeque<T>);

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cells", self.len())
    }
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(super) fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub(super) fn room(&self) -> usize {
        (Pace::QUEUE_LIMIT - self.len()) as usize
    }

    pub(super) fn push(&mut self, cell: T) -> Result<(), QueueFull<T>> {
        if self.room() == 0 {
            return Err(QueueFull(cell));
        }
        self.0.push_back(cell);
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.0.pop_front()
    }
}
