//! A link for defenses that hold cells back. Cells become ready just as for our own molders.

use std::collections::VecDeque;

use mockingbird_molder::{Choice, Decision, Moment};
use mockingbird_replay::{Feed, Page};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Direction, Micros, Trace};

use super::Rules;
use crate::Defended;

pub(super) struct Link<'a> {
    feed: Feed<'a>,
    quiet: Option<Micros>,
    /// For each direction, when each waiting cell became ready.
    queues: [VecDeque<Micros>; 2],
    cells: usize,
    delivered: usize,
    last_real: Micros,
    wire: Vec<(Cell, bool)>,
    decisions: Vec<Decision>,
}

impl Link<'_> {
    /// Has a defense send `trace`. Whenever a cell finds the link stopped, `run_from` gets the
    /// time, sends frames in order, and gives the time at which it stopped again.
    pub(super) fn run(
        trace: &Trace,
        rules: Rules,
        mut run_from: impl FnMut(&mut Link<'_>, Micros) -> Micros,
    ) -> Defended {
        let page = Page::new(trace);
        let mut link = Link {
            feed: Feed::new(&page, rules.model),
            quiet: rules.quiet,
            queues: Default::default(),
            cells: trace.len(),
            delivered: 0,
            last_real: Micros::ZERO,
            wire: Vec::with_capacity(3 * trace.len()),
            decisions: Vec::new(),
        };
        let mut stopped = Micros::ZERO;
        while link.delivered < link.cells {
            let start = stopped.max(link.next_ready());
            stopped = run_from(&mut link, start);
            link.decide(stopped, Choice::Stop);
        }
        Defended::of(trace, link.wire).with_decisions(link.decisions)
    }

    /// Whether the page counts as over. Both ends learn this at once and for free.
    pub(super) fn is_over(&self, now: Micros) -> bool {
        match self.quiet {
            Some(quiet) => self.last_real + quiet <= now && self.next_ready() > now,
            None => self.delivered == self.cells,
        }
    }

    /// How many real cells have left.
    pub(super) fn delivered(&self) -> usize {
        self.delivered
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
    #[inline]
    pub(super) fn waiting(&mut self, direction: Direction, now: Micros) -> usize {
        let queue = &mut self.queues[direction as usize];
        while self.feed.ready(direction) <= now {
            queue.push_back(self.feed.ready(direction));
            self.feed.advance(direction);
        }
        queue.len()
    }

    /// Sends a real cell if one waits, and otherwise a dummy.
    #[inline]
    pub(super) fn send(&mut self, direction: Direction, now: Micros) {
        let real = self.waiting(direction, now) > 0;
        if real {
            self.queues[direction as usize].pop_front();
            self.feed.sent(direction, now);
            (self.delivered, self.last_real) = (self.delivered + 1, now);
        }
        self.wire.push((Cell::new(now, direction), real));
    }

    /// Notes a change that shows on the wire, so that the same attackers apply as to our molders.
    pub(super) fn decide(&mut self, at: Micros, choice: Choice) {
        self.decisions.push(Decision { at: Moment::at(at), choice });
    }

    fn next_ready(&self) -> Micros {
        self.ready(Outgoing).min(self.ready(Incoming))
    }
}
