//! Decisions: the only way in which a page reaches the wire.

use mockingbird_schema::{Direction, FlockId, Micros, Pace};

/// A caller that promised an end signal and fell silent must not be padded for ever.
const FORGOTTEN: Micros = Micros::from_secs(60);

/// After this many idle times, traffic is a new page, which would crawl at the end of a contour.
const LONGEST_PAUSE: u64 = 8;

/// This many waiting cells take a slowed link straight back to the usual rate.
const NO_TRICKLE: u32 = 16;

/// How the molder learns that a visit is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The caller will call [`end_visit`](super::ClientMolder::end_visit).
    Signalled,
    /// The caller cannot tell, so a pause in the real cells ends it.
    Idle,
}

/// One decision. An observer of the link can work out all of them, and nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// When it was made.
    pub at: Micros,
    /// What was chosen.
    pub choice: Choice,
}

/// What a decision chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Choice {
    /// Start, or go on, for one stretch.
    Go {
        /// The flock whose pace applies.
        flock: FlockId,
        /// The index of one of its rates.
        rate: u8,
        /// Which of its stretches this is. Zero starts a visit.
        stretch: u32,
    },
    /// Stop at the coming stop point.
    Stop,
    /// The bridge asks for a restart.
    Wake,
}

/// What the client knows of the real traffic.
#[derive(Debug, Default)]
pub(super) struct Demand {
    /// Visits whose end signal is still to come.
    open_visits: u32,
    /// Whether the traffic is all part of visits with an end signal.
    signalled: bool,
    last_real: Micros,
    /// As of the bridge's last report.
    pub(super) waiting_at_bridge: u32,
    /// Since the last decision, for each direction.
    frames: [u32; 2],
    real: [u32; 2],
}

impl Demand {
    pub(super) fn begin_visit(&mut self, ending: Ending, now: Micros) {
        self.signalled = ending == Ending::Signalled;
        self.open_visits = self.open_visits.saturating_add(self.signalled.into());
        self.last_real = now;
    }

    /// Says whether that was the last one.
    pub(super) fn end_visit(&mut self) -> bool {
        self.open_visits = self.open_visits.saturating_sub(1);
        self.signalled && self.open_visits == 0
    }

    #[inline]
    pub(super) fn count(&mut self, direction: Direction, real: bool, now: Micros) {
        self.frames[direction as usize] = self.frames[direction as usize].wrapping_add(1);
        self.real[direction as usize] = self.real[direction as usize].wrapping_add(real.into());
        self.last_real = if real { now } else { self.last_real };
    }

    pub(super) fn is_over(&self, idle: Micros, now: Micros) -> bool {
        let pause = now.since(self.last_real);
        if self.open_visits > 0 { pause >= FORGOTTEN } else { self.signalled || pause >= idle }
    }

    /// Whether traffic after a stop is likely the rest of a visit that the idle rule cut short.
    pub(super) fn may_resume(&self, idle: Micros, stopped_for: Micros) -> bool {
        !self.signalled && stopped_for.0 < LONGEST_PAUSE * idle.0
    }

    /// Traffic that nobody announced has restarted the link.
    pub(super) fn restart(&mut self, now: Micros) {
        (self.open_visits, self.signalled, self.last_real) = (0, false, now);
    }

    /// The index of the next stretch's rate, given that of the last, the time into the visit, and
    /// the cells that wait at both ends.
    pub(super) fn choose_rate(&self, pace: &Pace, last: u8, elapsed: Micros, waiting: u32) -> u8 {
        let filled = |at: usize| 100 * u64::from(self.real[at]) / u64::from(self.frames[at].max(1));
        let filled = filled(0).max(filled(1));
        let fastest = (pace.rates.len() - 1) as u8;
        let busy = u64::from(pace.busy_percent);
        // Each change of rate tells the observer something, so most visits should see none.
        // Hence the waits, which do not apply once the rate has left the usual one.
        let may_rise = last != pace.usual || elapsed >= pace.speed_up_after;
        let may_fall = last != pace.usual || elapsed >= pace.slow_down_after;
        let slower = last.saturating_sub(1);
        let quiet = if last < pace.usual {
            let [gap, slower_gap] = [last, slower].map(|rate| u64::from(pace.gap(elapsed, rate)));
            filled * slower_gap < busy * gap
        } else {
            filled < pace.quiet_percent.into()
        };
        if waiting >= pace.flood {
            (last.max(pace.usual) + 1).min(fastest)
        } else if last < pace.usual && waiting >= NO_TRICKLE {
            pace.usual
        } else if may_rise && waiting > 0 && filled >= busy {
            (last + 1).min(fastest)
        } else if may_fall && quiet {
            slower
        } else {
            last
        }
    }

    pub(super) fn start_counting(&mut self) {
        (self.frames, self.real) = ([0; 2], [0; 2]);
    }
}
