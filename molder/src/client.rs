//! The client's end, which makes every decision.

use std::collections::VecDeque;

use crate::queue::Queue;
use crate::slots::Slots;
use crate::{
    Batch, Choice, Decision, Direction, Frame, Micros, Moment, Order, Pacer, QueueFull, Report,
    Run, Schedule, State, Unpaced, VisitId,
};

/// A caller that polls this late has been suspended, and the slots that it missed are dropped.
const SUSPENDED: Micros = Micros::from_secs(2);

/// The client's end of a molded link, for cells of any type `T`.
///
/// Give it real cells with [`push`](Self::push) and the bridge's frames with
/// [`receive`](Self::receive). After those, and at [`next_poll`](Self::next_poll), call
/// [`poll`](Self::poll) until it gives `None`, and send each frame. One molder serves a link for
/// its whole life, and needs to be told nothing of pages. Times may count from any origin, and must
/// not go back.
#[derive(Debug)]
pub struct ClientMolder<T> {
    pacer: Pacer,
    queue: Queue<T>,
    /// As of the bridge's last report.
    waiting_at_bridge: u32,
    /// When the next leg is planned.
    due: Moment,
    /// When the link last stopped, which is the origin of its grid.
    stopped_at: Moment,
    /// Whether the link must start whatever its queue holds.
    woken: bool,
    /// Frames to send at once, and since when.
    opening_frames: (u32, Moment),
    slots: Slots,
    /// Each frame takes the oldest.
    orders: VecDeque<Order>,
    decision: Option<Decision>,
}

impl<T> ClientMolder<T> {
    /// Starts a link, in a murmur. The first frame is due at `now`.
    pub fn new(schedule: Schedule, now: Moment) -> Result<Self, Unpaced> {
        Ok(Self {
            pacer: Pacer::new(schedule)?,
            queue: Queue::new(),
            waiting_at_bridge: 0,
            due: now,
            stopped_at: now,
            woken: true,
            opening_frames: (0, now),
            slots: Slots::new(),
            orders: VecDeque::new(),
            decision: None,
        })
    }

    /// Sets the round trip to the bridge. Each decision is made that much ahead of its slots, so
    /// that on the client's link the bursts fall in the walk's order.
    pub fn set_round_trip(&mut self, round_trip: Micros) {
        self.pacer.set_round_trip(round_trip);
    }

    /// Caps the slots a second, outgoing and incoming, from the next tick on, for a network or a
    /// bridge that cannot carry more. The wire shows the cap, so it must not depend on real cells.
    /// A murmur, and the frame or two that start each tick, are not capped.
    pub fn set_ceiling(&mut self, ceiling: [u32; 2]) {
        self.pacer.ceiling = ceiling;
    }

    /// Gives a long-lived link a schedule from a newer bundle. It takes over between pages, and
    /// wakes nothing.
    pub fn renew(&mut self, schedule: Schedule) -> Result<(), Unpaced> {
        self.pacer.renew(schedule)
    }

    /// Says that a page starts, so that its surge need not wait for cells. Nobody has to.
    pub fn begin_visit(&mut self, now: Moment) -> VisitId {
        self.want_restart(now);
        self.pacer.demand.visits.begin()
    }

    /// Says that a page is over. Once all are, the surge ends at its next stop point without
    /// waiting for quiet. An id that has ended already changes nothing.
    pub fn end_visit(&mut self, visit: VisitId) {
        self.pacer.demand.visits.end(visit);
    }

    /// What the link is doing.
    pub fn state(&self) -> State {
        self.pacer.state()
    }

    /// A random number of the schedule's, to seed what else the caller's wire leaves to chance.
    pub fn seed(&self) -> u64 {
        self.pacer.schedule.draw
    }

    /// How many more cells [`push`](Self::push) takes.
    pub fn room(&self) -> usize {
        self.queue.room()
    }

    /// Queues a real cell for the bridge.
    #[inline]
    pub fn push(&mut self, now: Moment, cell: T) -> Result<(), QueueFull<T>> {
        self.queue.push(cell)?;
        self.want_restart(now);
        Ok(())
    }

    /// Drops the cells that wait, once nobody is left to take them. The slots stay.
    pub fn clear(&mut self) {
        self.queue.clear();
    }

    /// Takes a frame from the bridge, and gives back its real cell, if any.
    #[inline]
    pub fn receive(&mut self, now: Moment, frame: Frame<Report, T>) -> Option<T> {
        self.pacer.count(Direction::Incoming, 1, frame.cell.is_some().into());
        self.waiting_at_bridge = frame.header.waiting.into();
        if frame.header.your_turn {
            // A wake-up that crossed the client's own restart changes nothing, but it was seen.
            self.woken = self.state() == State::Stopped;
            self.want_restart(now);
            self.decision = Some(Decision { at: now, choice: Choice::Wake });
        }
        frame.cell
    }

    /// When [`poll`](Self::poll) next has work, or [`Moment::NEVER`] until a cell or frame comes.
    #[inline]
    pub fn next_poll(&self) -> Moment {
        match self.opening_frames {
            (0, _) => self.slots.next().min(self.due),
            (_, since) => since,
        }
    }

    /// The next frame that is due. After a late timer it gives every missed frame, so the count
    /// on the wire stays the schedule's. When none is due, it makes the next surge's walk.
    #[inline]
    pub fn poll(&mut self, now: Moment) -> Option<Frame<Order, T>> {
        if now.since(self.slots.next()) > SUSPENDED {
            self.slots = Slots::new();
            self.orders.clear();
        }
        if self.opening_frames.0 == 0 && self.due <= now && self.due < self.slots.next() {
            self.plan(now);
        }
        if self.opening_frames.0 > 0 {
            self.opening_frames.0 -= 1;
        } else if self.slots.next() <= now {
            self.slots.pop();
        } else {
            self.pacer.schedule.walk_ahead();
            return None;
        }
        let cell = self.queue.pop();
        self.pacer.count(Direction::Outgoing, 1, cell.is_some().into());
        Some(Frame { header: self.orders.pop_front().unwrap_or(Order::None), cell })
    }

    /// The latest decision, once. A caller that records them asks after each frame.
    #[inline]
    pub fn take_decision(&mut self) -> Option<Decision> {
        self.decision.take()
    }

    #[inline]
    fn want_restart(&mut self, now: Moment) {
        if self.due == Moment::NEVER {
            self.due = now.next_on_grid(self.stopped_at, self.pacer.grid());
        }
    }

    #[cold]
    fn plan(&mut self, now: Moment) {
        let waiting = self.queue.len() + self.waiting_at_bridge;
        let wanted = waiting > 0 || self.pacer.demand.visits.want_surge();
        if !std::mem::take(&mut self.woken) && !wanted && self.state() == State::Stopped {
            self.due = Moment::NEVER;
            return;
        }
        let (unsent, ordered_at) = (self.orders.len(), now + self.pacer.round_trip);
        let leg = self.pacer.plan(now, waiting, |Batch { start, gap, masks }| {
            self.slots.add(start, gap, masks[0]);
            let run = Run { offset: start.since(ordered_at).0 as u32, gap, incoming: masks[1] };
            let is_first = self.orders.len() == unsent;
            self.orders.push_back(if is_first { Order::Begin(run) } else { Order::Continue(run) });
        });
        // The runs are timed from their `Begin`, so it must leave now, behind any order left over.
        (self.opening_frames, self.due) =
            ((unsent as u32 + leg.opening_frames, now), self.pacer.due());
        if self.state() == State::Stopped {
            self.orders.push_back(Order::Stop { grid: self.pacer.grid() });
            (self.stopped_at, self.due) = (now, Moment::NEVER);
        }
        if let Some(choice) = leg.choice {
            self.decision = Some(Decision { at: now, choice });
        }
    }
}
