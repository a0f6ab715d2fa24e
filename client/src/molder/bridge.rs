//! The bridge's end, which needs no bundle and follows orders within limits.

use mockingbird_schema::{Micros, Pace};

use super::queue::{Queue, QueueFull};
use super::slots::Slots;
use super::{Frame, HOLD, Order, Report, Run, on_grid};

const SHORTEST_GAP: u32 = 1_000_000 / *Pace::RATES.end();
const LONGEST_GAP: u32 = 1_000_000 / *Pace::RATES.start();
/// Twice the longest stretch. At the fastest rate that is [`MOST_RUNS`].
const HORIZON: Micros = Micros(2 * Pace::STRETCHES.end().0);
const MOST_RUNS: usize = (HORIZON.0 / SHORTEST_GAP as u64 / 64) as usize;
const LARGEST_BURST: u32 = 1 << 22;

/// The bridge's end of a molded link. It is driven as a [`ClientMolder`](super::ClientMolder) is.
#[derive(Debug)]
pub struct BridgeMolder<T> {
    queue: Queue<T>,
    slots: Slots,
    /// When the latest `Begin` order came.
    begun: Micros,
    /// No new slot may come before this, which caps the rate.
    free_from: Micros,
    stage: Stage,
    /// When the stage next has something to do.
    due: Micros,
}

#[derive(Debug)]
enum Stage {
    Obeying,
    Stopped {
        since: Micros,
        grid: Micros,
    },
    /// The `paper` profile: collecting a burst that will be padded to this size.
    Holding(u32),
    /// The `paper` profile: this many frames of the burst are left.
    Sending(u32),
}

/// The client asked for more than any bundle allows. Close the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OrderError {
    /// Slots are too close or too far apart.
    #[error("the client ordered a rate outside 4 to 10,000 cells a second")]
    Rate,
    /// Slots are too many or too far ahead.
    #[error("the client ordered more slots ahead than the bridge keeps")]
    Length,
}

impl<T> Default for BridgeMolder<T> {
    fn default() -> Self {
        Self {
            queue: Queue::new(),
            slots: Slots::new(),
            begun: Micros::ZERO,
            free_from: Micros::ZERO,
            stage: Stage::Obeying,
            due: Micros::NEVER,
        }
    }
}

impl<T> BridgeMolder<T> {
    /// How many more cells [`push`](Self::push) takes.
    pub fn room(&self) -> usize {
        self.queue.room()
    }

    /// Queues a real cell for the client.
    #[inline]
    pub fn push(&mut self, now: Micros, cell: T) -> Result<(), QueueFull<T>> {
        self.queue.push(cell)?;
        match self.stage {
            Stage::Holding(_) => self.hold(now),
            _ => self.want_wake(now),
        }
        Ok(())
    }

    /// Drops the cells that wait, once nobody is left to take them. The slots stay.
    pub fn clear(&mut self) {
        self.queue.clear();
    }

    /// Takes a frame from the client, and gives back its real cell, if any.
    #[inline]
    pub fn receive(
        &mut self,
        now: Micros,
        frame: Frame<Order, T>,
    ) -> Result<Option<T>, OrderError> {
        if frame.header != Order::None {
            self.obey(now, frame.header)?;
        }
        Ok(frame.cell)
    }

    /// When [`poll`](Self::poll) next has work, or [`Micros::NEVER`] until a cell or frame comes.
    #[inline]
    pub fn next_poll(&self) -> Micros {
        self.slots.next().min(self.due)
    }

    /// The next frame that is due.
    #[inline]
    pub fn poll(&mut self, now: Micros) -> Option<Frame<Report, T>> {
        let your_turn = if self.slots.next() <= now {
            self.slots.pop();
            false
        } else if self.due <= now {
            self.act()?
        } else {
            return None;
        };
        let cell = self.queue.pop();
        Some(Frame { header: Report { waiting: self.queue.len() as u16, your_turn }, cell })
    }

    fn obey(&mut self, now: Micros, order: Order) -> Result<(), OrderError> {
        match order {
            Order::None => {}
            Order::Begin(run) => {
                (self.begun, self.stage, self.due) = (now, Stage::Obeying, Micros::NEVER);
                self.add_slots(now, run)?;
            }
            Order::Continue(run) => self.add_slots(now, run)?,
            Order::Stop { grid: Micros::ZERO } => return Err(OrderError::Rate),
            Order::Stop { grid } => {
                (self.stage, self.due) = (Stage::Stopped { since: now, grid }, Micros::NEVER);
                if self.queue.len() > 0 {
                    self.want_wake(now);
                }
            }
            Order::Burst(size) if size > LARGEST_BURST => return Err(OrderError::Length),
            Order::Burst(size) => {
                self.stage = Stage::Holding(size);
                self.hold(now);
            }
        }
        Ok(())
    }

    fn add_slots(&mut self, now: Micros, run: Run) -> Result<(), OrderError> {
        if !(SHORTEST_GAP..=LONGEST_GAP).contains(&run.gap) {
            return Err(OrderError::Rate);
        }
        // Slots in the past go out at once, so they may not reach back further than a late order
        // explains. Otherwise a client could save up time and spend it as a flood.
        let earliest = self.free_from.max(now.since(Micros::from_secs(1)));
        let start = (self.begun + Micros(run.offset.into())).max(earliest);
        if start.since(now) > HORIZON || self.slots.runs() >= MOST_RUNS {
            return Err(OrderError::Length);
        }
        if let Some(last) = run.incoming.checked_ilog2() {
            self.free_from = start + Micros(u64::from(last * run.gap + SHORTEST_GAP));
        }
        self.slots.add(start, run.gap, run.incoming);
        Ok(())
    }

    fn hold(&mut self, now: Micros) {
        self.due = self.free_from.max(now + HOLD);
    }

    #[inline]
    fn want_wake(&mut self, now: Micros) {
        if let Stage::Stopped { since, grid } = self.stage {
            self.due = self.due.min(on_grid(since, grid, now.max(self.free_from)));
        }
    }

    /// Does what the stage has due. If that is a frame, says whether it hands the turn over.
    #[cold]
    fn act(&mut self) -> Option<bool> {
        let left = match self.stage {
            Stage::Holding(size) => size.max(self.queue.len()).max(1),
            Stage::Sending(left) => left,
            Stage::Stopped { .. } if self.queue.len() > 0 => 1,
            // The last slots before the stop point took the cell that asked for a wake-up.
            Stage::Stopped { .. } | Stage::Obeying => {
                self.due = Micros::NEVER;
                return None;
            }
        };
        if left == 1 {
            (self.stage, self.due) = (Stage::Obeying, Micros::NEVER);
        } else {
            // A burst keeps to the fastest rate too, or one order could flood the link.
            self.free_from = self.due + Micros(SHORTEST_GAP.into());
            (self.stage, self.due) = (Stage::Sending(left - 1), self.free_from);
        }
        Some(left == 1)
    }
}
