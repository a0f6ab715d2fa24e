//! Replay: drives both molders with a recorded visit, on a virtual clock.
//!
//! A directory fits its paces with it, and an audit measures with it.

use std::collections::VecDeque;
use std::iter::Sum;
use std::ops::AddAssign;
use std::sync::Arc;

use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Bursts, Cell, Cost, Direction, FlockId, Micros, Pace, Trace};
use rand::Rng;

use crate::schedule::Rehearsed;
use crate::{BridgeMolder, Choice, ClientMolder, Decision, Ending, Order, Schedule};

/// The round trip between client and bridge that replay assumes.
pub const ROUND_TRIP: Micros = Micros::from_millis(100);
/// An incoming cell cannot answer an outgoing one sooner than this.
const QUICKEST_ANSWER: Micros = Micros::from_millis(300);

/// When a real cell is ready to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// At its recorded time. Papers use this, and it flatters.
    Recorded,
    /// Later by the delay of the cell that it depended on: for an outgoing cell, the last incoming
    /// one before it; for an incoming cell, the last outgoing one at least 300 ms before it.
    /// The visit also finds the link stopped, and waits half a step of the grid for it to start.
    Causal,
}

/// A recorded visit, laid out for replay.
#[derive(Clone, Debug)]
pub struct Page {
    /// For each direction, each cell's time and how many cells the other way it must wait for.
    cells: [Vec<(Micros, u32)>; 2],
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

    /// Sends the page over a link that follows `schedule`. `wire` gets each frame as the client's
    /// link shows it, and whether it is real. An end signal comes at the last real cell.
    ///
    /// Times are the client's throughout. A recorded incoming cell has already made its way from
    /// the bridge, so its frame takes no more time, and orders take the whole [`ROUND_TRIP`].
    pub fn replay(
        &self,
        schedule: Schedule,
        model: Model,
        ending: Ending,
        mut wire: impl FnMut(Cell, bool),
    ) -> Replayed {
        let start = match (model, schedule.flock()) {
            (Model::Causal, Some((_, pace))) => Micros(pace.grid.0 / 2),
            _ => Micros::ZERO,
        };
        let mut client = ClientMolder::new(schedule, ending, start);
        client.set_round_trip(ROUND_TRIP);
        let mut bridge = BridgeMolder::default();
        let mut orders = VecDeque::new();
        let mut feed = Feed::new(self, model);
        let real_cells = self.cells.iter().map(Vec::len).sum::<usize>() as u64;
        let mut tally = Tally { real_cells, recorded_time: self.duration, ..Tally::default() };
        let (mut decisions, mut undelivered, mut now) = (Vec::new(), real_cells, Micros::ZERO);
        if real_cells == 0 {
            client.end_visit();
        }
        loop {
            let order_arrives = orders.front().map_or(Micros::NEVER, |&(time, _)| time);
            let (client_due, bridge_due) = (client.next_poll(), bridge.next_poll());
            let due = client_due.min(bridge_due).min(order_arrives);
            let outgoing_ready = if client.room() > 0 { feed.ready[0] } else { Micros::NEVER };
            let incoming_ready = if bridge.room() > 0 { feed.ready[1] } else { Micros::NEVER };
            let ready = outgoing_ready.min(incoming_ready);
            // A cell misses a slot in its own microsecond, so that rounding never makes it early.
            // Only the first, at time zero, is exact.
            if ready < due.max(Micros(1)) {
                now = now.max(ready);
                // Neither push can fail, since there is room.
                if ready == outgoing_ready {
                    feed.advance(Outgoing);
                    let _ = client.push(now, ());
                } else {
                    feed.advance(Incoming);
                    let _ = bridge.push(now, ());
                }
                continue;
            }
            if due == Micros::NEVER {
                return Replayed { tally, decisions };
            }
            now = due;
            let (direction, real) = if order_arrives == now {
                // The client's molder gives no order that the bridge's refuses.
                let _ = orders.pop_front().map(|(_, frame)| bridge.receive(now, frame));
                continue;
            } else if bridge_due == now {
                let Some(frame) = bridge.poll(now) else { continue };
                (Incoming, client.receive(now, frame).is_some())
            } else {
                let Some(frame) = client.poll(now) else { continue };
                if frame.header != Order::None {
                    orders.push_back((now + ROUND_TRIP, frame));
                }
                (Outgoing, frame.cell.is_some())
            };
            wire(Cell::new(now, direction), real);
            tally.frames += 1;
            decisions.extend(client.take_decision());
            if real {
                feed.sent(direction, now);
                (tally.defended_time, undelivered) = (now, undelivered - 1);
                if undelivered == 0 {
                    client.end_visit();
                }
            }
        }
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

/// What came of one replay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replayed {
    /// Its cost.
    pub tally: Tally,
    /// Its decisions, in order.
    pub decisions: Vec<Decision>,
}

impl Replayed {
    /// How many numbers [`observed`](Self::observed) gives.
    pub const OBSERVED: usize = 7 + 2 * Self::FIRST_DECISIONS;
    const FIRST_DECISIONS: usize = 20;

    /// The flock and the decisions as a row for a classifier: all that the wire gives away.
    pub fn observed(&self) -> [f32; Self::OBSERVED] {
        let mut row = [0.0; Self::OBSERVED];
        let (summary, firsts) = row.split_at_mut(7);
        for (index, decision) in self.decisions.iter().enumerate() {
            let seconds = decision.at.as_secs_f64() as f32;
            let code = match decision.choice {
                Choice::Go { flock, rate, .. } => {
                    summary[0] = flock.0 as f32;
                    summary[4] = summary[4].max(rate.into());
                    summary[5] += f32::from(rate);
                    summary[6] = rate.into();
                    f32::from(rate) + 1.0
                }
                Choice::Stop => {
                    summary[3] += 1.0;
                    -1.0
                }
                Choice::Wake => -2.0,
            };
            (summary[1], summary[2]) = (seconds, index as f32);
            if let Some(pair) = firsts.get_mut(2 * index..2 * index + 2) {
                pair.copy_from_slice(&[code, seconds]);
            }
        }
        row
    }
}

/// Sums over one visit or many, from which the cost follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Real cells.
    pub real_cells: u64,
    /// Real cells and dummies.
    pub frames: u64,
    /// The time of the last cell, undefended.
    pub recorded_time: Micros,
    /// The time of the last real cell, defended.
    pub defended_time: Micros,
}

impl Tally {
    /// Extra cells and extra time.
    pub fn cost(self) -> Cost {
        // Traces without timing have no time to add to.
        let extra = |after: u64, before: u64| match before {
            0 => 0.0,
            _ => (after as f64 / before as f64 - 1.0) as f32,
        };
        Cost {
            extra_cells: extra(self.frames, self.real_cells),
            extra_time: extra(self.defended_time.0, self.recorded_time.0),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.real_cells += other.real_cells;
        self.frames += other.frames;
        self.recorded_time += other.recorded_time;
        self.defended_time += other.defended_time;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut total, tally| {
            total += tally;
            total
        })
    }
}

/// Schedules from walks made ahead of time, for trying a pace that no bundle has yet.
///
/// They repeat their walks, so they are for measuring and not for a live link.
#[derive(Clone, Debug)]
pub struct Rehearsal(Arc<Rehearsed>);

impl Rehearsal {
    /// Refuses a pace that a client would refuse, and walks without cells.
    pub fn new(flock: FlockId, pace: Pace, walks: Arc<[Bursts]>) -> Result<Self, &'static str> {
        pace.check()?;
        if walks.is_empty() || walks.iter().any(|walk| walk.iter().all(|&size| size == 0)) {
            return Err("a rehearsal needs walks, each with cells");
        }
        Ok(Self(Arc::new(Rehearsed { flock, pace, walks })))
    }

    /// A schedule that draws from the walks at random.
    pub fn schedule(&self, rng: &mut impl Rng) -> Schedule {
        Schedule::rehearsed(self.0.clone(), rng)
    }
}
