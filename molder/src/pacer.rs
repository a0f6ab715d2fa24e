//! From decisions to timed slots, a leg at a time.

use crate::decide::{Course, LONG_QUEUE, Situation};
use crate::demand::Demand;
use crate::weave::{WHOLE, Weave, even_slots};
use crate::{Choice, Direction, Micros, Moment, Pace, Schedule, State, Unpaced};

/// A leg is planned a round trip and this much before it starts.
const MARGIN: Micros = Micros::from_millis(20);
const LONGEST_ROUND_TRIP: Micros = Micros::from_secs(3);
/// Outgoing frames carry the orders, so a stream keeps one for this many incoming ones. Tor
/// acknowledges every 31 cells.
const LEANEST: u32 = 24;

/// The part of a [`ClientMolder`](crate::ClientMolder) that decides and plans slots, without its
/// queue and its orders. A simulator can drive it directly, and so skip the dummies.
#[derive(Debug)]
pub struct Pacer {
    pub(crate) schedule: Schedule,
    pace: Pace,
    /// From a newer bundle, until the link is between pages.
    renewed: Option<(Schedule, Pace)>,
    pub(crate) demand: Demand,
    course: Course,
    weave: Weave,
    pub(crate) round_trip: Micros,
    pub(crate) ceiling: [u32; 2],
    /// The end of the last leg.
    end: Moment,
}

/// One beat of a murmur or one tick of a surge or a stream. It starts with frames from the client,
/// ahead of its slots, that carry its first orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leg {
    /// The choice, if it is a new one.
    pub choice: Option<Choice>,
    /// How many frames the client sends at once.
    pub opening_frames: u32,
}

/// Up to 64 evenly spaced slots, timed as the client's link shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The time of slot 0.
    pub start: Moment,
    /// Microseconds between slots.
    pub gap: u32,
    /// For each direction, bit `n` is set if slot `n` goes that way.
    pub masks: [u64; 2],
}

impl Pacer {
    /// No decision tells apart queues that are longer than this.
    pub const LONG_QUEUE: u32 = LONG_QUEUE;

    /// A stopped pacer.
    pub fn new(schedule: Schedule) -> Result<Self, Unpaced> {
        Ok(Self {
            pace: schedule.checked_pace()?.clone(),
            schedule,
            renewed: None,
            demand: Demand::default(),
            course: Course::STOPPED,
            weave: Weave::default(),
            round_trip: Micros::ZERO,
            ceiling: [u32::MAX; 2],
            end: Moment::ZERO,
        })
    }

    /// See [`ClientMolder::set_round_trip`](crate::ClientMolder::set_round_trip).
    pub fn set_round_trip(&mut self, round_trip: Micros) {
        self.round_trip = round_trip.min(LONGEST_ROUND_TRIP);
    }

    /// What the link is doing.
    pub fn state(&self) -> State {
        match self.course.choice {
            Choice::Stop | Choice::Wake => State::Stopped,
            Choice::Murmur { .. } => State::Murmur,
            Choice::Surge => State::Surge,
            Choice::Probe { .. } | Choice::Stream { .. } => State::Stream,
        }
    }

    /// A stopped link restarts only at a multiple of this after its stop.
    pub fn grid(&self) -> Micros {
        self.pace.murmur.beat
    }

    /// When the next leg must be planned, unless the link is stopped.
    pub fn due(&self) -> Moment {
        self.end - self.lead()
    }

    /// Hears that `slots` have passed, of which real cells filled `real`.
    #[inline]
    pub fn count(&mut self, direction: Direction, slots: u32, real: u32) {
        self.demand.count(direction, slots, real);
    }

    /// Decides, given the cells that wait at both ends, and hands the next leg's slots to `add`.
    pub fn plan(&mut self, now: Moment, waiting: u32, mut add: impl FnMut(Batch)) -> Leg {
        let is_between_pages = matches!(self.state(), State::Stopped | State::Murmur);
        if let Some(renewed) = self.renewed.take_if(|_| is_between_pages) {
            (self.schedule, self.pace) = renewed;
        }
        self.demand.close_leg();
        let (pace, demand, ceiling) = (&self.pace, &self.demand, self.ceiling);
        let situation = Situation { pace, demand, waiting: waiting.min(LONG_QUEUE), ceiling };
        let choice = self.course.advance(&situation);
        if choice == Some(Choice::Surge) {
            self.demand.visits.surge_starts();
            self.weave = Weave::new(self.schedule.take_walk());
        }

        // A timer that is a little late makes this leg's first slots late. One that is later moves
        // the schedule.
        let lead = self.lead();
        let on_time = now + lead <= self.end + Micros(self.pace.murmur.beat.0 / 2);
        let start = if on_time && self.end != Moment::ZERO { self.end } else { now + lead };
        let (rates, walks) = match self.course.choice {
            Choice::Stop | Choice::Wake => {
                self.demand.visits.forget();
                self.end = Moment::ZERO;
                return Leg { choice, opening_frames: 1 };
            }
            Choice::Murmur { thinning } => {
                self.end = start + Micros(self.pace.murmur.beat.0 << thinning);
                add(Batch { start, gap: self.pace.murmur.beat.0 as u32, masks: [0, 1] });
                return Leg { choice, opening_frames: 1 };
            }
            Choice::Surge => {
                let rate = self.pace.surge.rate(self.course.legs);
                let outgoing = rate * u32::from(self.pace.surge.outgoing) / WHOLE as u32;
                let rates = [outgoing, rate - outgoing];
                (rates, rates[0] <= self.ceiling[0] && rates[1] <= self.ceiling[1])
            }
            Choice::Probe { is_slow } => (self.pace.probe_rates(is_slow), false),
            Choice::Stream { rungs } => (self.pace.stream_rates(rungs), false),
        };

        let [outgoing, incoming] = self.slots_in_a_tick(rates);
        let all = outgoing + incoming;
        let gap = (self.pace.tick.0 / u64::from(all)) as u32;
        let share = self.pace.surge.outgoing.into();
        for from in (0..all).step_by(64) {
            let count = (all - from).min(64);
            let incoming = match walks {
                true => self.weave.next_slots(count, share),
                false => even_slots(from, count, outgoing, all),
            };
            let masks = [!incoming & (u64::MAX >> (64 - count)), incoming];
            add(Batch { start: start + Micros(u64::from(from * gap)), gap, masks });
        }
        self.end = start + self.pace.tick;
        // These order the slots that the leg's own frames would order too late: those within the
        // lead, and the longest run of incoming ones after it.
        let unordered = lead.0 as u32 / gap + 2 * all.div_ceil(outgoing) + 2;
        Leg { choice, opening_frames: unordered.min(all).div_ceil(64) }
    }

    pub(crate) fn renew(&mut self, schedule: Schedule) -> Result<(), Unpaced> {
        let pace = schedule.checked_pace()?.clone();
        self.renewed = Some((schedule, pace));
        Ok(())
    }

    fn lead(&self) -> Micros {
        self.round_trip + MARGIN
    }

    fn slots_in_a_tick(&self, [outgoing, incoming]: [u32; 2]) -> [u32; 2] {
        let incoming = incoming.min(self.ceiling[1]).min(self.ceiling[0].saturating_mul(LEANEST));
        let outgoing = outgoing.max(incoming.min(Pace::FASTEST) / LEANEST).min(self.ceiling[0]);
        let rates = [outgoing, incoming].map(|rate| u64::from(rate.min(Pace::FASTEST)));
        let fastest = u64::from(Pace::FASTEST);
        let excess = (rates[0] + rates[1]).max(fastest);
        rates.map(|rate| (rate * fastest / excess * self.pace.tick.0 / 1_000_000).max(1) as u32)
    }
}
