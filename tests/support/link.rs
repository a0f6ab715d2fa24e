//! Both molders against each other, over a delayed link, on a virtual clock.

use std::collections::VecDeque;

use mockingbird_client::{BridgeMolder, ClientMolder, Decision, Frame, Order, Report, Schedule};
use mockingbird_schema::{Cell, Direction, Micros, Moment};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// How a link behaves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Network {
    pub(crate) one_way: Micros,
    /// A frame takes up to this much longer, and keeps its place.
    pub(crate) jitter: Micros,
    /// Timers fire only at multiples of this.
    pub(crate) tick: Micros,
}

impl Network {
    pub(crate) const STEADY: Self =
        Self { one_way: Micros::from_millis(50), jitter: Micros::ZERO, tick: Micros(1) };

    pub(crate) fn random(rng: &mut StdRng) -> Self {
        let mut one_of = |micros: [u64; 4]| Micros(micros[rng.random_range(0..4)]);
        Self {
            one_way: one_of([0, 10_000, 50_000, 700_000]),
            jitter: one_of([0, 0, 5_000, 300_000]),
            tick: one_of([1, 1, 4_000, 900_000]),
        }
    }
}

/// A real cell is its number in its direction.
pub(crate) struct Link {
    pub(crate) client: ClientMolder<usize>,
    bridge: BridgeMolder<usize>,
    network: Network,
    rng: StdRng,
    pub(crate) now: Moment,
    up: VecDeque<(Moment, Frame<Order, usize>)>,
    down: VecDeque<(Moment, Frame<Report, usize>)>,
    /// For each direction: when each cell is ready, how many were taken, and how many came out.
    ready: [Vec<Moment>; 2],
    taken: [usize; 2],
    delivered: [usize; 2],
    /// What an observer beside the client sees.
    pub(crate) wire: Vec<Cell>,
    pub(crate) orders: Vec<Order>,
    pub(crate) decisions: Vec<Decision>,
    pub(crate) last_delivery: Moment,
    /// Whether a full queue has held a cell back.
    pub(crate) pushed_back: bool,
}

impl Link {
    pub(crate) fn new(schedule: Schedule, network: Network) -> Self {
        let mut client = ClientMolder::new(schedule, Moment::ZERO).unwrap();
        client.set_round_trip(network.one_way + network.one_way);
        Self {
            client,
            bridge: BridgeMolder::default(),
            network,
            rng: StdRng::seed_from_u64(0),
            now: Moment::ZERO,
            up: VecDeque::new(),
            down: VecDeque::new(),
            ready: Default::default(),
            taken: [0; 2],
            delivered: [0; 2],
            wire: Vec::new(),
            orders: Vec::new(),
            decisions: Vec::new(),
            last_delivery: Moment::ZERO,
            pushed_back: false,
        }
    }

    /// Makes `cells` ready at their times, counted from now.
    pub(crate) fn offer(&mut self, cells: &[Cell]) {
        cells
            .iter()
            .for_each(|cell| self.ready[cell.direction() as usize].push(self.now + cell.time()));
        self.ready.iter_mut().for_each(|times| times.sort());
    }

    /// Delivers every cell, and runs until both ends are silent.
    pub(crate) fn finish(&mut self) {
        while self.delivered != self.ready.each_ref().map(Vec::len) {
            assert!(self.step(Moment::NEVER), "both ends wait, with cells undelivered");
        }
        self.run_until(Moment::NEVER);
        assert_eq!([self.client.next_poll(), self.bridge.next_poll()], [Moment::NEVER; 2]);
    }

    pub(crate) fn run_until(&mut self, end: Moment) {
        while self.step(end) {}
        self.now = if end == Moment::NEVER { self.now } else { end };
    }

    fn step(&mut self, end: Moment) -> bool {
        let timer = self.client.next_poll().min(self.bridge.next_poll());
        let timer =
            Moment(timer.0.checked_next_multiple_of(self.network.tick.0).unwrap_or(u64::MAX));
        let arrivals =
            [self.up.front().map(|frame| frame.0), self.down.front().map(|frame| frame.0)];
        let rooms = [self.client.room(), self.bridge.room()];
        let ready = [0, 1].map(|side| {
            self.ready[side].get(self.taken[side]).copied().filter(|_| rooms[side] > 0)
        });
        let next = arrivals.into_iter().chain(ready).flatten().fold(timer, Moment::min);
        if next >= end {
            return false;
        }
        assert!(next < Moment::at(Micros::from_secs(200_000)), "it never ends");
        let now = self.now.max(next);
        self.now = now;
        self.pushed_back |= rooms.contains(&0);

        if ready[0] == Some(next) {
            self.client.push(now, self.taken[0]).unwrap();
            self.taken[0] += 1;
        } else if ready[1] == Some(next) {
            self.bridge.push(now, self.taken[1]).unwrap();
            self.taken[1] += 1;
        } else if let Some((_, frame)) = self.up.pop_front_if(|frame| frame.0 == next) {
            let cell = self.bridge.receive(now, frame).unwrap();
            self.deliver(Direction::Outgoing, cell);
        } else if let Some((_, frame)) = self.down.pop_front_if(|frame| frame.0 == next) {
            self.wire.push(Cell::new(now.since_origin(), Direction::Incoming));
            let cell = self.client.receive(now, frame);
            self.deliver(Direction::Incoming, cell);
        } else if let Some(frame) = self.client.poll(now) {
            self.wire.push(Cell::new(now.since_origin(), Direction::Outgoing));
            self.orders.push(frame.header);
            let arrival = self.arrival(self.up.back().map(|frame| frame.0));
            self.up.push_back((arrival, frame));
        } else if let Some(frame) = self.bridge.poll(now) {
            let arrival = self.arrival(self.down.back().map(|frame| frame.0));
            self.down.push_back((arrival, frame));
        }
        self.decisions.extend(self.client.take_decision());
        true
    }

    fn arrival(&mut self, ahead: Option<Moment>) -> Moment {
        let delay = self.network.one_way + Micros(self.rng.random_range(0..=self.network.jitter.0));
        (self.now + delay).max(ahead.unwrap_or_default())
    }

    /// Each cell comes out once, in order, and not before it could have crossed the link.
    fn deliver(&mut self, direction: Direction, cell: Option<usize>) {
        let (Some(number), side) = (cell, direction as usize) else { return };
        assert_eq!(number, self.delivered[side]);
        assert!(self.now >= self.ready[side][number] + self.network.one_way);
        (self.delivered[side], self.last_delivery) = (number + 1, self.now);
    }
}
