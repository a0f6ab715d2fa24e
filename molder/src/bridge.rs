//! The bridge's end, which needs no bundle and follows orders within limits.

use crate::queue::Queue;
use crate::slots::Slots;
use crate::{Frame, Micros, Moment, Order, Pace, QueueFull, Report, Run};

const SHORTEST_GAP: u32 = 1_000_000 / Pace::FASTEST;
const LONGEST_GAP: u32 = Pace::TICKS.end().0 as u32;
/// The orders of a long outage arrive all at once. At the fastest rate this is [`MOST_RUNS`].
const HORIZON: Micros = Micros::from_secs(120);
const MOST_RUNS: usize = (HORIZON.0 / SHORTEST_GAP as u64 / 64) as usize;
/// How far a run may reach back, to catch up after an order that the network held up.
const CATCHING_UP: Micros = Micros::from_secs(1);

/// The bridge's end of a molded link. It is driven as a [`ClientMolder`](crate::ClientMolder) is.
#[derive(Debug)]
pub struct BridgeMolder<T> {
    queue: Queue<T>,
    slots: Slots,
    /// When the latest `Begin` order came.
    begun: Moment,
    /// No new slot may come before this, which caps the rate.
    free_from: Moment,
    /// While the link is stopped, the origin and the spacing of its grid.
    grid: Option<(Moment, Micros)>,
    /// When to ask for a restart.
    wake_at: Moment,
}

/// The client asked for more than any bundle allows. Close the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OrderError {
    /// Slots are too close or too far apart.
    #[error("the client ordered a rate outside 1 to 10,000 cells a second")]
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
            begun: Moment::ZERO,
            free_from: Moment::ZERO,
            grid: None,
            wake_at: Moment::NEVER,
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
    pub fn push(&mut self, now: Moment, cell: T) -> Result<(), QueueFull<T>> {
        self.queue.push(cell)?;
        self.want_wake(now);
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
        now: Moment,
        frame: Frame<Order, T>,
    ) -> Result<Option<T>, OrderError> {
        if frame.header != Order::None {
            self.obey(now, frame.header)?;
        }
        Ok(frame.cell)
    }

    /// When [`poll`](Self::poll) next has work, or [`Moment::NEVER`] until a cell or frame comes.
    #[inline]
    pub fn next_poll(&self) -> Moment {
        self.slots.next().min(self.wake_at)
    }

    /// The next frame that is due.
    #[inline]
    pub fn poll(&mut self, now: Moment) -> Option<Frame<Report, T>> {
        let your_turn = if self.slots.next() <= now {
            self.slots.pop();
            false
        } else if self.wake_at <= now {
            self.wake_at = Moment::NEVER;
            // The last slots before the stop may have taken the cell that asked for this.
            self.grid.take_if(|_| self.queue.len() > 0)?;
            true
        } else {
            return None;
        };
        let cell = self.queue.pop();
        Some(Frame { header: Report { waiting: self.queue.len() as u16, your_turn }, cell })
    }

    fn obey(&mut self, now: Moment, order: Order) -> Result<(), OrderError> {
        match order {
            Order::None => {}
            Order::Begin(run) => {
                (self.begun, self.grid, self.wake_at) = (now, None, Moment::NEVER);
                self.add_slots(now, run)?;
            }
            Order::Continue(run) => self.add_slots(now, run)?,
            Order::Stop { grid: Micros::ZERO } => return Err(OrderError::Rate),
            Order::Stop { grid } => {
                (self.grid, self.wake_at) = (Some((now, grid)), Moment::NEVER);
                if self.queue.len() > 0 {
                    self.want_wake(now);
                }
            }
        }
        Ok(())
    }

    fn add_slots(&mut self, now: Moment, run: Run) -> Result<(), OrderError> {
        if !(SHORTEST_GAP..=LONGEST_GAP).contains(&run.gap) {
            return Err(OrderError::Rate);
        }
        // Slots in the past go out at once, so they may not reach back further than a late order
        // explains. Otherwise a client could save up time and spend it as a flood.
        let earliest = self.free_from.max(now - CATCHING_UP);
        let start = (self.begun + Micros(run.offset.into())).max(earliest);
        if start.since(now) > HORIZON || self.slots.runs() >= MOST_RUNS {
            return Err(OrderError::Length);
        }
        if let Some(last) = run.incoming.checked_ilog2() {
            let at_the_fastest = Micros(u64::from(run.incoming.count_ones() * SHORTEST_GAP));
            let end = start + Micros(u64::from(last * run.gap));
            self.free_from = (start + at_the_fastest).max(end - CATCHING_UP);
        }
        self.slots.add(start, run.gap, run.incoming);
        Ok(())
    }

    #[inline]
    fn want_wake(&mut self, now: Moment) {
        if let Some((origin, grid)) = self.grid {
            self.wake_at = self.wake_at.min(now.max(self.free_from).next_on_grid(origin, grid));
        }
    }
}
