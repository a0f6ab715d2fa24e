//! When each recorded cell is ready to be sent.

use mockingbird_schema::Direction::Outgoing;
use mockingbird_schema::{Direction, Micros, Moment, Trace};

use crate::Tally;

/// An incoming cell cannot answer an outgoing one sooner than this.
pub(crate) const QUICKEST_ANSWER: Micros = Micros::from_millis(300);

/// When a real cell is ready to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// At its recorded time. Papers use this, and it flatters.
    Recorded,
    /// Later by the delay of the cell that it depended on: for an outgoing cell, the last incoming
    /// one before it; for an incoming cell, the last outgoing one at least 300 ms before it.
    /// The first cell also finds the link stopped, and waits half a step of the grid.
    Causal,
}

/// A recorded visit or a whole browsing session, laid out for replay.
#[derive(Clone, Debug)]
pub struct Page {
    /// For each direction, each cell's time and how many cells the other way it must wait for.
    pub(crate) cells: [Vec<(Micros, u32)>; 2],
    duration: Micros,
}

impl Page {
    /// Works out what each cell depended on.
    pub fn new(trace: &Trace) -> Self {
        let [mut outgoing, mut incoming]: [Vec<(Micros, u32)>; 2] = Default::default();
        let mut answerable = 0;
        for cell in trace.iter() {
            let time = cell.time();
            if cell.direction() == Outgoing {
                outgoing.push((time, incoming.len() as u32));
                continue;
            }
            while outgoing
                .get(answerable)
                .is_some_and(|&(asked, _)| asked + QUICKEST_ANSWER <= time)
            {
                answerable += 1;
            }
            incoming.push((time, answerable as u32));
        }
        Self { cells: [outgoing, incoming], duration: trace.duration() }
    }

    /// Its tally before any frame has left.
    pub(crate) fn tally(&self) -> Tally {
        let real_cells = self.cells.iter().map(Vec::len).sum::<usize>() as u64;
        Tally { real_cells, recorded_time: self.duration, ..Tally::default() }
    }
}

/// Hands out a page's cells as they become ready. The lab feeds other defenses with it too.
#[derive(Debug)]
pub struct Feed<'a> {
    page: &'a Page,
    model: Model,
    /// For each direction: the next cell, when it is ready, and the delay of each cell sent.
    next: [usize; 2],
    ready: [Micros; 2],
    delays: [Vec<Micros>; 2],
}

impl<'a> Feed<'a> {
    /// Starts at the first cell of each direction.
    pub fn new(page: &'a Page, model: Model) -> Self {
        let (ready, delays) = ([Micros::NEVER; 2], Default::default());
        let mut feed = Self { page, model, next: [0; 2], ready, delays };
        feed.look_at_next(0);
        feed.look_at_next(1);
        feed
    }

    /// When the next cell is ready: never, if there is none or it waits for an unsent one.
    pub fn ready(&self, direction: Direction) -> Micros {
        self.ready[direction as usize]
    }

    /// Takes the next cell.
    #[inline]
    pub fn advance(&mut self, direction: Direction) {
        self.next[direction as usize] += 1;
        self.look_at_next(direction as usize);
    }

    /// Takes the earliest cell that is ready before `due` and has `room` in its direction's queue.
    /// A cell misses a slot in its own microsecond, so that rounding never makes it early.
    #[inline]
    pub(crate) fn take_before(
        &mut self,
        due: Moment,
        room: [usize; 2],
    ) -> Option<(Direction, Moment)> {
        let ready = [0, 1]
            .map(|side| if room[side] > 0 { Moment::at(self.ready[side]) } else { Moment::NEVER });
        let side = usize::from(ready[1] < ready[0]);
        (ready[side] < due).then(|| {
            self.advance(Direction::of_burst(side));
            (Direction::of_burst(side), ready[side])
        })
    }

    /// Hears that the oldest cell taken has left. There must be one.
    #[inline]
    pub fn sent(&mut self, direction: Direction, now: Micros) {
        let side = direction as usize;
        if self.model == Model::Causal {
            let (recorded, _) = self.page.cells[side][self.delays[side].len()];
            self.delays[side].push(now.since(recorded));
            self.look_at_next(1 - side);
        }
    }

    #[inline]
    fn look_at_next(&mut self, side: usize) {
        self.ready[side] = match self.page.cells[side].get(self.next[side]) {
            None => Micros::NEVER,
            Some(&(time, awaited)) if awaited == 0 || self.model == Model::Recorded => time,
            Some(&(time, awaited)) => {
                let delay = self.delays[1 - side].get(awaited as usize - 1);
                delay.map_or(Micros::NEVER, |&delay| time + delay)
            }
        };
    }
}
