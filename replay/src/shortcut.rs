//! Causal replay that skips the dummies, for a search that tries a thousand paces.
//!
//! It drives the molder's own pacer, and puts each real cell straight into its slot. A test holds
//! its decisions and its cost to those of the replay that goes frame by frame.

use std::collections::VecDeque;

use mockingbird_molder::{Batch, Choice, Decision, Pacer, Schedule, State, Unpaced};
use mockingbird_schema::{Direction, Micros, Moment};

use crate::link::start;
use crate::{Model, Page, ROUND_TRIP, Replayed};

impl Page {
    /// What [`replay`](Self::replay) gives under [`Model::Causal`] with no hints, several times
    /// sooner and without the wire.
    pub fn rehearse(&self, schedule: Schedule) -> Result<Replayed, Unpaced> {
        let mut now = start(&schedule, Model::Causal)?;
        let mut link = Shortcut {
            page: self,
            pacer: Pacer::new(schedule)?,
            batches: VecDeque::new(),
            delays: self.cells.each_ref().map(|cells| Vec::with_capacity(cells.len())),
            reported_at: Moment::ZERO,
            replayed: Replayed { tally: self.tally(), decisions: Vec::new() },
        };
        link.pacer.set_round_trip(ROUND_TRIP);
        loop {
            let waiting = link.waiting(0, now) + link.waiting(1, link.reported_at);
            let leg = link.pacer.plan(now, waiting, |batch| link.batches.push_back(batch));
            link.replayed.decisions.extend(leg.choice.map(|choice| Decision { at: now, choice }));
            (0..leg.opening_frames).for_each(|_| link.send(0, now));
            if link.pacer.state() != State::Stopped {
                now = link.pacer.due();
                link.fill_until(now);
            } else if let Some(restart) = link.restart_after(now) {
                now = restart;
            } else {
                return Ok(link.replayed);
            }
        }
    }
}

/// A side is a direction as an index: 0 is outgoing.
struct Shortcut<'a> {
    page: &'a Page,
    pacer: Pacer,
    batches: VecDeque<Batch>,
    /// For each side, the delay of each cell that has left.
    delays: [Vec<Micros>; 2],
    /// When the bridge last sent a frame, and so reported its queue.
    reported_at: Moment,
    replayed: Replayed,
}

impl Shortcut<'_> {
    /// Fills the slots up to and including `end`.
    fn fill_until(&mut self, end: Moment) {
        while let Some(batch) = self.batches.front_mut().filter(|batch| batch.start <= end) {
            let Batch { start, gap, masks, .. } = *batch;
            let due = !first_after(end, start, gap);
            batch.masks = masks.map(|mask| mask & !due);
            let is_done = batch.masks == [0; 2];
            self.fill(start, gap, masks.map(|mask| mask & due));
            if !is_done {
                break;
            }
            self.batches.pop_front();
        }
    }

    fn fill(&mut self, start: Moment, gap: u32, slots: [u64; 2]) {
        let time = |slot: u32| Moment(start.0 + u64::from(slot * gap));
        let (sent, mut free) = (self.delays.each_ref().map(Vec::len), slots);
        // A cell waits only for cells that go the other way, so the sides can take turns.
        let (mut side, mut stuck) = (0, 0);
        while stuck < 2 {
            stuck += 1;
            while free[side] != 0
                && let Some((recorded, ready)) = self.cell(side, self.delays[side].len())
            {
                if ready >= time(free[side].trailing_zeros()) {
                    free[side] &= first_after(ready, start, gap);
                    if free[side] == 0 {
                        break;
                    }
                }
                self.leave(side, recorded, time(free[side].trailing_zeros()));
                (free[side], stuck) = (free[side] & (free[side] - 1), 1);
            }
            side = 1 - side;
        }
        for side in 0..2 {
            self.count(side, slots[side].count_ones(), self.delays[side].len() - sent[side]);
        }
        self.reported_at = slots[1].checked_ilog2().map_or(self.reported_at, time);
    }

    /// Sends one frame outside the batches.
    fn send(&mut self, side: usize, now: Moment) {
        let cell = self.cell(side, self.delays[side].len()).filter(|&(_, ready)| ready < now);
        cell.into_iter().for_each(|(recorded, _)| self.leave(side, recorded, now));
        self.count(side, 1, cell.is_some().into());
    }

    /// When a link that stopped at `stop` starts again, if any cell is left.
    fn restart_after(&mut self, stop: Moment) -> Option<Moment> {
        let grid = self.pacer.grid();
        let on_grid = |link: &Self, side: usize, origin: Moment| {
            let (_, ready) = link.cell(side, link.delays[side].len())?;
            Some(ready.max(origin).next_on_grid(origin, grid))
        };
        let own = on_grid(self, 0, stop).unwrap_or(Moment::NEVER);
        let wake = on_grid(self, 1, stop + ROUND_TRIP).filter(|&wake| wake <= own);
        let Some(at) = wake else { return (own != Moment::NEVER).then_some(own) };
        self.send(1, at);
        self.replayed.decisions.push(Decision { at, choice: Choice::Wake });
        self.reported_at = at;
        Some(own.min(at.next_on_grid(stop, grid)))
    }

    fn waiting(&self, side: usize, at: Moment) -> u32 {
        let unsent = (self.delays[side].len()..).take(Pacer::LONG_QUEUE as usize);
        unsent.map_while(|index| self.cell(side, index).filter(|&(_, ready)| ready < at)).count()
            as u32
    }

    /// A cell's recorded time and when it is ready, unless it waits for one that has not left.
    #[inline]
    fn cell(&self, side: usize, index: usize) -> Option<(Moment, Moment)> {
        let &(recorded, awaited) = self.page.cells[side].get(index)?;
        let recorded = Moment::at(recorded);
        let Some(awaited) = (awaited as usize).checked_sub(1) else {
            return Some((recorded, recorded));
        };
        Some((recorded, recorded + *self.delays[1 - side].get(awaited)?))
    }

    #[inline]
    fn leave(&mut self, side: usize, recorded: Moment, now: Moment) {
        self.delays[side].push(now.since(recorded));
        self.replayed.tally.defended_time =
            self.replayed.tally.defended_time.max(now.since_origin());
    }

    fn count(&mut self, side: usize, slots: u32, real: usize) {
        self.pacer.count(Direction::of_burst(side), slots, real as u32);
        self.replayed.tally.frames += u64::from(slots);
    }
}

/// A mask of a batch's slots that come after `time`, which is not before its `start`.
#[inline]
fn first_after(time: Moment, start: Moment, gap: u32) -> u64 {
    let passed = time.since(start).0 / u64::from(gap) + 1;
    if passed < 64 { u64::MAX << passed } else { 0 }
}
