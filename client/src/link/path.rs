//! What the network can carry, judged from how late frames come.
//!
//! It sees only the clocks and counts in frames' heads, which are the same for dummies and data.
//! So the ceiling that it sets tells an observer nothing that the wire had not.

use std::cmp::Reverse;

use mockingbird_molder::{Micros, Moment};

use super::frame::BridgeHead;
use super::recent::RecentMax;

/// How long the shortest round trip is remembered. A route can get longer.
const MEMORY: Micros = Micros::from_secs(60);
/// Delays are judged over this long, or a round trip if that is longer. A lost packet holds up
/// those behind it for about that long, and is no queue.
const INTERVAL: Micros = Micros::from_millis(400);
/// An interval this many times too long holds an outage, and says nothing of rates.
const INTERRUPTED: u64 = 4;
/// Frames that all wait this many seconds are in a queue.
const QUEUE: f64 = 0.15;
/// The ceiling is this share of the capacity, less a share that drains the queue in `DRAIN` seconds.
const SHARE: f64 = 0.7;
const DRAIN: f64 = 2.0;
const LEAST_SHARE: f64 = 0.3;
/// Each calm interval raises the capacity by this much more than the one before did, so a true limit
/// is approached gently.
const PROBE: f64 = 0.0075;
/// Once the capacity is this many times what was measured and still no queue forms, the limit was
/// false. It then grows by `LEAP` in each interval, unless the round trip is longer than one: TCP's
/// window would not follow, and the news of a queue would come late.
const DISPROVED: f64 = 2.4;
const LEAP: f64 = 1.5;
/// Below this capacity a short interval has few frames, and a machine that is busy for a moment makes
/// them all late. Taking that for a limit would keep a slowed link slow for good.
const SLOWED: f64 = 100.0;
/// A capacity this many times what is carried has not been tried, and grows no further.
const UNTRIED: f64 = 4.0;
/// It gives a ceiling of a murmur's rate, which a link must carry in any case.
const LEAST_CAPACITY: f64 = 12.0;

#[derive(Debug)]
pub(super) struct Path {
    shortest: RecentMax<Reverse<Micros>>,
    /// The client's clock at a frame's arrival minus the bridge's at its slot, with no queue.
    offset: u32,
    heard: u16,
    interval_began: Moment,
    /// Outgoing and incoming.
    lanes: [Lane; 2],
}

/// One direction. Delays are in seconds, and rates in slots a second.
#[derive(Clone, Copy, Debug)]
struct Lane {
    /// In this interval.
    carried: u32,
    least_delay: f64,
    /// The least delay of the last interval, and the highest such since the queue formed.
    queue: f64,
    longest_queue: f64,
    capacity: f64,
    /// The capacity when the last queue was seen.
    measured: f64,
    calm_intervals: u32,
}

impl Path {
    pub(super) fn new(round_trip: Micros, now: Moment) -> Self {
        let lane = Lane {
            carried: 0,
            least_delay: 0.0,
            queue: 0.0,
            longest_queue: 0.0,
            capacity: f64::INFINITY,
            measured: f64::INFINITY,
            calm_intervals: 0,
        };
        let shortest = RecentMax::new(MEMORY, now, Reverse(round_trip));
        Self { shortest, offset: 0, heard: 0, interval_began: now, lanes: [lane; 2] }
    }

    pub(super) fn round_trip(&self) -> Micros {
        self.shortest.get().0
    }

    pub(super) fn ceiling(&self) -> [u32; 2] {
        self.lanes
            .map(|lane| (lane.capacity * (SHARE - lane.queue / DRAIN).max(LEAST_SHARE)) as u32)
    }

    /// Only a link that `is_paced`, in a surge or a stream, sends enough to show a limit.
    pub(super) fn observe(&mut self, now: Moment, head: &BridgeHead, is_paced: bool) {
        let (length, usual) = (now.since(self.interval_began), INTERVAL.max(self.round_trip()));
        if length >= usual {
            for lane in &mut self.lanes {
                if length.0 < INTERRUPTED * usual.0 {
                    lane.judge(length.as_secs_f64(), is_paced, usual == INTERVAL);
                }
                lane.queue = if lane.least_delay > QUEUE { lane.least_delay } else { 0.0 };
                (lane.carried, lane.least_delay) = (0, f64::INFINITY);
            }
            self.interval_began = now;
        }
        let outgoing = head.heard.wrapping_sub(std::mem::replace(&mut self.heard, head.heard));
        let (carried, delays) = ([outgoing, head.slots.into()], self.delays(now, head));
        for (side, lane) in self.lanes.iter_mut().enumerate() {
            lane.carried = lane.carried.saturating_add(carried[side].into());
            lane.least_delay = lane.least_delay.min(delays[side].as_secs_f64());
        }
    }

    /// How long the client's latest frame and this one were held up.
    fn delays(&mut self, now: Moment, head: &BridgeHead) -> [Micros; 2] {
        let since = |clock: u32| (now.0 as u32).wrapping_sub(clock);
        // Negative if the client's clock stood still, as it may in a suspend.
        let Ok(round_trip) = u64::try_from(since(head.echo).cast_signed()).map(Micros) else {
            return [Micros::ZERO; 2];
        };
        self.shortest.note(now, Reverse(round_trip));
        let both = round_trip.since(self.round_trip());
        // Neither delay can be negative, which corrects the offset as the two clocks drift.
        let incoming = since(head.clock).wrapping_sub(self.offset).cast_signed().max(0);
        let incoming = Micros(incoming as u64).min(both);
        self.offset = since(head.clock).wrapping_sub(incoming.0 as u32);
        [both.since(incoming), incoming]
    }
}

impl Lane {
    /// The bridge `is_near` if the round trip is within an [`INTERVAL`].
    fn judge(&mut self, seconds: f64, is_paced: bool, is_near: bool) {
        let rate = (f64::from(self.carried) / seconds).max(LEAST_CAPACITY);
        if self.least_delay <= QUEUE {
            self.longest_queue = 0.0;
            if self.capacity < UNTRIED * rate {
                self.calm_intervals += 1;
                let gentle = 1.0 + PROBE * f64::from(self.calm_intervals);
                let leaps = is_near && self.capacity > DISPROVED * self.measured;
                self.capacity *= if leaps { LEAP } else { gentle };
            }
            return;
        }
        let is_unconfirmed = is_near && self.capacity < SLOWED && self.queue == 0.0;
        if !is_paced || is_unconfirmed {
            return;
        }
        // Behind a growing queue the network carries all that it can. One that stays as it is may be
        // somebody else's, and yielding to it again and again would starve the link.
        let is_growing = self.least_delay > self.longest_queue + QUEUE / 2.0;
        self.capacity = if is_growing { rate } else { self.capacity.max(rate) };
        if is_growing {
            self.longest_queue = self.least_delay;
        }
        (self.measured, self.calm_intervals) = (self.capacity, 0);
    }
}
