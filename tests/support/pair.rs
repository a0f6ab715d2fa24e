//! The transport's two ends against each other, over an emulated network on a virtual clock.

use std::collections::VecDeque;

use mockingbird_client::link::{Bridge, Client, Departure, Link, LinkError, RECORD_OVERHEAD, Side};
use mockingbird_client::{Bursts, Decision, Micros, Moment, Pace, Schedule};
use mockingbird_schema::Direction::{self, Incoming, Outgoing};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::tcp::{Conditions, Tcp};

/// The slots a second of a bridge's default cap.
pub(crate) const CAP: u16 = 4_200;

/// The rate of a `balanced` pace from wang14: 133 slots a second in and 31 out.
pub(crate) fn pace_lasting(least_seconds: u64) -> Pace {
    Pace::plain(164.0, Micros::from_secs(least_seconds), [0.3, 1.3])
}

pub(crate) fn pace() -> Pace {
    pace_lasting(8)
}

pub(crate) fn schedule(pace: Pace, seed: u64) -> Schedule {
    let mut rng = StdRng::seed_from_u64(seed);
    let burst = move |rng: &mut StdRng, index: usize| rng.random_range(1..[5, 40][index % 2]);
    let walk = move || Bursts((0..60).map(|index| burst(&mut rng, index)).collect());
    Schedule::new(Some(pace), walk, seed)
}

/// One end, with the tor beside it.
pub(crate) struct End<S> {
    pub(crate) link: Link<S>,
    pub(crate) unwritten: VecDeque<u8>,
    pub(crate) read: Vec<u8>,
    pub(crate) reads: bool,
    /// How long after its time each poll comes.
    pub(crate) lateness: Micros,
    /// What the wire has brought of a record.
    arriving: Vec<u8>,
}

impl<S: Side> End<S> {
    fn new(link: Link<S>) -> Self {
        let (unwritten, read, lateness, arriving) = Default::default();
        Self { link, unwritten, read, reads: true, lateness, arriving }
    }

    pub(crate) fn take(&mut self, now: Moment, count: usize) {
        self.read.extend(&self.link.output()[..count]);
        self.link.consume(now, count);
    }

    /// Does what a pump does when it wakes, and gives the frames that were due.
    fn wake(&mut self, now: Moment) -> Result<Vec<Departure>, LinkError> {
        let due =
            std::iter::from_fn(|| self.link.poll(now).transpose()).collect::<Result<_, _>>()?;
        // A record is read only once it is all there. Its frame starts with its size.
        while let Some(&size) = self.arriving.first_chunk()
            && let size = usize::from(u16::from_be_bytes(size))
            && self.arriving.len() >= size + RECORD_OVERHEAD
        {
            self.link.receive(now, &self.arriving[..size])?;
            self.arriving.drain(..size + RECORD_OVERHEAD);
        }
        while self.reads && !self.link.output().is_empty() {
            self.take(now, self.link.output().len());
        }
        while let taken @ 1.. = self.link.write(now, self.unwritten.as_slices().0) {
            self.unwritten.drain(..taken);
        }
        Ok(due)
    }
}

/// A record as it leaves its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    pub(crate) at: Moment,
    pub(crate) is_incoming: bool,
    pub(crate) size: usize,
}

pub(crate) struct Pair {
    pub(crate) client: End<Client>,
    pub(crate) bridge: End<Bridge>,
    pub(crate) tcp: Tcp,
    pub(crate) now: Moment,
    /// How long the client's clock has stood still.
    client_lag: Micros,
    is_suspended: bool,
    records: Vec<Record>,
    pub(crate) closed_at: Option<Moment>,
    pub(crate) decisions: Vec<Decision>,
}

impl Pair {
    pub(crate) fn new(seed: u64) -> Self {
        Self::with(pace(), Conditions::GOOD, seed)
    }

    pub(crate) fn with(pace: Pace, conditions: Conditions, seed: u64) -> Self {
        let (now, round_trip) = (Moment::ZERO, conditions.one_way + conditions.one_way);
        Self {
            client: End::new(Link::client(schedule(pace, seed), round_trip, CAP, now).unwrap()),
            bridge: End::new(Link::bridge(CAP, conditions.segment, seed + 1, now)),
            tcp: Tcp::new(conditions, seed),
            now,
            client_lag: Micros::ZERO,
            is_suspended: false,
            records: Vec::new(),
            closed_at: None,
            decisions: Vec::new(),
        }
    }

    pub(crate) fn write(&mut self, direction: Direction, bytes: &[u8]) {
        match direction {
            Outgoing => self.client.unwritten.extend(bytes),
            Incoming => self.bridge.unwritten.extend(bytes),
        }
    }

    pub(crate) fn read(&self, direction: Direction) -> &[u8] {
        if direction == Outgoing { &self.bridge.read } else { &self.client.read }
    }

    /// All that an observer sees.
    pub(crate) fn wire(&self) -> Vec<Record> {
        let mut records = self.records.clone();
        records.sort();
        records
    }

    pub(crate) fn run_for(&mut self, span: Micros) {
        self.try_run_until(self.now + span).unwrap();
    }

    /// Runs until neither end has anything to do.
    pub(crate) fn settle(&mut self) {
        while self.step(Moment::NEVER).unwrap() {
            assert!(self.now < Moment::at(Micros::from_secs(10_000)), "it never stops");
        }
    }

    pub(crate) fn try_run_until(&mut self, end: Moment) -> Result<(), LinkError> {
        while self.step(end)? {}
        self.now = end;
        self.wake_both()
    }

    /// The client's machine sleeps, and its clock with it if `clock_stops`.
    pub(crate) fn suspend(&mut self, span: Micros, clock_stops: bool) {
        (self.tcp.conditions.outage, self.is_suspended) = (self.now..self.now + span, true);
        self.run_for(span);
        self.client_lag += if clock_stops { span } else { Micros::ZERO };
        self.is_suspended = false;
    }

    /// How long `size` bytes take to cross, behind any that wait.
    pub(crate) fn send(&mut self, direction: Direction, size: usize) -> Micros {
        let (started, goal) = (self.now, self.read(direction).len() + size);
        self.write(direction, &vec![0; size]);
        self.wake_both().unwrap();
        while self.read(direction).len() < goal {
            assert!(self.step(started + Micros::from_secs(600)).unwrap(), "they never arrive");
        }
        self.now.since(started)
    }

    /// Checks that the wires are one up to the first differing decision, and gives that time.
    #[track_caller]
    pub(crate) fn assert_looks_like(&self, other: &Self) -> Moment {
        let alike = self.decisions.iter().zip(&other.decisions).take_while(|(a, b)| a == b).count();
        let parting = [self, other].map(|pair| pair.decisions.get(alike));
        let parting = parting.iter().flatten().map(|first| first.at).min().unwrap_or(Moment::NEVER);
        let [one, other] = [self, other].map(|pair| {
            pair.wire().into_iter().take_while(|record| record.at < parting).collect::<Vec<_>>()
        });
        assert!(one.len() > 50, "they part after {} records", one.len());
        assert!(one == other);
        parting
    }

    fn step(&mut self, end: Moment) -> Result<bool, LinkError> {
        self.wake_both()?;
        let client = self.client.link.next_poll() + self.client.lateness + self.client_lag;
        let bridge = self.bridge.link.next_poll() + self.bridge.lateness;
        let ends = if self.is_suspended { bridge } else { client.min(bridge) };
        let next = ends.min(self.tcp.next_event());
        if next >= end {
            return Ok(false);
        }
        self.now = self.now.max(next);
        if self.tcp.next_event() == next {
            let [outgoing, incoming] = self.tcp.step();
            self.bridge.arriving.extend(outgoing);
            self.client.arriving.extend(incoming);
        }
        self.wake_both().map(|()| true)
    }

    fn wake_both(&mut self) -> Result<(), LinkError> {
        let incoming = self.bridge.wake(self.now)?;
        self.transmit(Incoming, incoming, Micros::ZERO);
        if !self.is_suspended {
            let outgoing = self.client.wake(self.now - self.client_lag)?;
            self.transmit(Outgoing, outgoing, self.client_lag);
        }
        self.closed_at = self.closed_at.or(self.client.link.is_closed().then_some(self.now));
        self.decisions.extend(self.client.link.take_decision());
        Ok(())
    }

    fn transmit(&mut self, direction: Direction, departures: Vec<Departure>, lag: Micros) {
        for Departure { at, mut frame, .. } in departures {
            frame.extend([0; RECORD_OVERHEAD]);
            let at = self.now.max(at + lag);
            self.records.push(Record { at, is_incoming: direction == Incoming, size: frame.len() });
            self.tcp.write(at, direction, frame);
        }
    }
}
