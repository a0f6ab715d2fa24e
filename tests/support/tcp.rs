//! A TCP connection over a bad network, on a virtual clock.
//!
//! Each direction has a bottleneck with an endless queue, a delay, random loss and outages. TCP has
//! slow start, CUBIC's decrease, delayed acknowledgements, fast retransmission and a timeout that
//! doubles. It delivers in order, so a lost packet holds up those behind it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use mockingbird_client::{Micros, Moment};
use mockingbird_schema::Direction;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// IPv4's and TCP's headers, with timestamps.
const HEADER_BYTES: usize = 52;
const LEAST_TIMEOUT: Micros = Micros::from_millis(200);

#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    /// Outgoing and incoming.
    pub(crate) kilobits: [u64; 2],
    pub(crate) one_way: Micros,
    pub(crate) loss: f64,
    /// The most payload in a packet.
    pub(crate) segment: usize,
    pub(crate) outage: Range<Moment>,
}

impl Conditions {
    pub(crate) const GOOD: Self = Self {
        kilobits: [1_000_000; 2],
        one_way: Micros::from_millis(25),
        loss: 0.0,
        segment: 1448,
        outage: Moment::ZERO..Moment::ZERO,
    };
}

pub(crate) struct Tcp {
    pub(crate) conditions: Conditions,
    /// All packets so far, with their headers.
    pub(crate) bytes: usize,
    flows: [Flow; 2],
    events: BTreeMap<(Moment, u64), (usize, Event)>,
    scheduled: u64,
    rng: StdRng,
}

#[derive(Default)]
struct Flow {
    unsent: VecDeque<u8>,
    numbered: u64,
    /// Lost packets by number, to send again.
    lost: BTreeMap<u64, Packet>,
    in_flight: usize,
    window: f64,
    threshold: f64,
    /// Losses before this packet have been answered already.
    recovery: u64,
    bottleneck_free_at: Moment,
    arrived: BTreeMap<u64, Vec<u8>>,
    delivered: u64,
    owes_acknowledgement: bool,
}

struct Packet {
    number: u64,
    bytes: Vec<u8>,
    timeouts: u32,
}

enum Event {
    Write(Vec<u8>),
    Arrival(Packet),
    Acknowledgement,
    Loss(Packet),
    Timeout(Packet),
}

impl Tcp {
    pub(crate) fn new(conditions: Conditions, seed: u64) -> Self {
        let flows = [0; 2].map(|_| Flow { window: 10.0, threshold: f64::MAX, ..Flow::default() });
        let rng = StdRng::seed_from_u64(seed);
        Self { conditions, bytes: 0, flows, events: BTreeMap::new(), scheduled: 0, rng }
    }

    pub(crate) fn write(&mut self, at: Moment, direction: Direction, bytes: Vec<u8>) {
        self.schedule(at, direction as usize, Event::Write(bytes));
    }

    pub(crate) fn next_event(&self) -> Moment {
        self.events.first_key_value().map_or(Moment::NEVER, |(key, _)| key.0)
    }

    /// Acts on the next event, and gives what it lets each direction's receiver read.
    pub(crate) fn step(&mut self) -> [Vec<u8>; 2] {
        let ((now, _), (side, event)) = self.events.pop_first().unwrap();
        let (flow, mut read) = (&mut self.flows[side], [Vec::new(), Vec::new()]);
        let timed_out = matches!(event, Event::Timeout(_));
        match event {
            Event::Write(bytes) => flow.unsent.extend(bytes),
            Event::Arrival(packet) => {
                flow.arrived.insert(packet.number, packet.bytes);
                while let Some(bytes) = flow.arrived.remove(&flow.delivered) {
                    read[side].extend(bytes);
                    flow.delivered += 1;
                }
                let is_second = std::mem::take(&mut flow.owes_acknowledgement);
                flow.owes_acknowledgement = !is_second;
                let size = if is_second { HEADER_BYTES } else { 0 };
                let arrival = self.cross(now, 1 - side, size);
                self.schedule(arrival, side, Event::Acknowledgement);
            }
            Event::Acknowledgement => {
                let is_starting = flow.window < flow.threshold;
                if (1 + usize::from(is_starting)) * flow.in_flight >= flow.window as usize {
                    flow.window += if is_starting { 1.0 } else { 0.5 / flow.window };
                }
                flow.in_flight -= 1;
            }
            Event::Loss(packet) | Event::Timeout(packet) => {
                if packet.number >= flow.recovery {
                    flow.threshold = (0.7 * flow.window).max(2.0);
                    (flow.window, flow.recovery) = (flow.threshold, flow.numbered);
                }
                flow.window = if timed_out { 1.0 } else { flow.window };
                flow.in_flight -= 1;
                flow.lost.insert(packet.number, packet);
            }
        }
        while self.flows[side].in_flight < self.flows[side].window as usize
            && let Some(packet) = self.flows[side].next_packet(self.conditions.segment)
        {
            self.transmit(now, side, packet);
        }
        read
    }

    fn transmit(&mut self, now: Moment, side: usize, packet: Packet) {
        self.flows[side].in_flight += 1;
        self.flows[1 - side].owes_acknowledgement = false;
        let arrival = self.cross(now, side, HEADER_BYTES + packet.bytes.len());
        let Conditions { one_way, loss, outage, .. } = self.conditions.clone();
        let answered = arrival + one_way;
        if outage.contains(&arrival) {
            let timeout = (one_way + one_way + LEAST_TIMEOUT).0 << packet.timeouts;
            let packet = Packet { timeouts: packet.timeouts + 1, ..packet };
            self.schedule(answered.max(now + Micros(timeout)), side, Event::Timeout(packet));
        } else if self.rng.random_bool(loss) {
            self.schedule(answered + Micros(one_way.0 / 2), side, Event::Loss(packet));
        } else {
            self.schedule(arrival, side, Event::Arrival(packet));
        }
    }

    /// When a packet of `size` bytes reaches the other end.
    fn cross(&mut self, now: Moment, side: usize, size: usize) -> Moment {
        let free_at = &mut self.flows[side].bottleneck_free_at;
        *free_at = now.max(*free_at) + Micros(size as u64 * 8_000 / self.conditions.kilobits[side]);
        self.bytes += size;
        *free_at + self.conditions.one_way
    }

    fn schedule(&mut self, at: Moment, side: usize, event: Event) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), (side, event));
    }
}

impl Flow {
    fn next_packet(&mut self, segment: usize) -> Option<Packet> {
        if let Some((_, packet)) = self.lost.pop_first() {
            return Some(packet);
        }
        self.unsent.front()?;
        let bytes = self.unsent.drain(..segment.min(self.unsent.len())).collect();
        self.numbered += 1;
        Some(Packet { number: self.numbered - 1, bytes, timeouts: 0 })
    }
}
