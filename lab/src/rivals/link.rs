//! A link for defenses that hold cells back. Cells become ready just as for our own molders.

use std::collections::VecDeque;

use mockingbird_replay::{Feed, Model, Page};
use mockingbird_schema::{Cell, Direction, Micros, Trace};

use crate::Defended;

pub(super) struct Link<'a> {
    feed: Feed<'a>,
    /// For each direction, when each waiting cell became ready.
    queues: [VecDeque<Micros>; 2],
    unsent: usize,
    wire: Vec<(Cell, bool)>,
}

impl Link<'_> {
    /// Has `defense` send `trace`, which it must do in order of time.
    pub(super) fn run(
        trace: &Trace,
        model: Model,
        defense: impl FnOnce(&mut Link<'_>),
    ) -> Defended {
        let page = Page::new(trace);
        let (feed, queues) = (Feed::new(&page, model), Default::default());
        let mut link = Link { feed, queues, unsent: trace.len(), wire: Vec::new() };
        defense(&mut link);
        Defended::of(trace, link.wire)
    }

    /// Whether every real cell has left. A rival learns this at once and for free.
    pub(super) fn is_done(&self) -> bool {
        self.unsent == 0
    }

    pub(super) fn last_sent(&self) -> Micros {
        self.wire.last().map_or(Micros::ZERO, |(cell, _)| cell.time())
    }

    /// When the next real cell is or was ready: never, while that depends on an unsent cell.
    pub(super) fn ready(&self, direction: Direction) -> Micros {
        let waiting = self.queues[direction as usize].front();
        waiting.copied().unwrap_or_else(|| self.feed.ready(direction))
    }

    /// How many real cells wait at `now`.
    pub(super) fn waiting(&mut self, direction: Direction, now: Micros) -> usize {
        let queue = &mut self.queues[direction as usize];
        while self.feed.ready(direction) <= now {
            queue.push_back(self.feed.ready(direction));
            self.feed.advance(direction);
        }
        queue.len()
    }

    /// Sends a real cell if one waits, and otherwise a dummy.
    pub(super) fn send(&mut self, direction: Direction, now: Micros) {
        let real = self.waiting(direction, now) > 0;
        if real {
            self.queues[direction as usize].pop_front();
            self.feed.sent(direction, now);
            self.unsent -= 1;
        }
        self.wire.push((Cell::new(now, direction), real));
    }
}
