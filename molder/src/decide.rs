//! Decisions: the only way in which a page reaches the wire.

use std::cmp::Ordering;
use std::fmt;

use crate::demand::Demand;
use crate::{Micros, Moment, Murmur, Pace};

/// A murmur's beat doubles at each of this many stop points.
const THINNEST: u8 = 2;
/// A settled stream has its stop points this far apart, and looks back twice as far to slow down.
const SETTLED_STRETCH: Micros = Micros::from_secs(4);
/// A stream takes the lowest rung whose slots its traffic would fill to this percentage at most.
const COMFORTABLE: f64 = 0.8;
/// A page opens with round trips that need little more.
const PROBE_RUNGS: [i8; 2] = [-1, -3];
/// A slow probe has this many slots each way in a murmur's beat, which is enough for a handshake.
const SLOW_PROBE_SLOTS: u64 = 3;
/// A beacon never makes this many cells wait.
const PROBE_BACKLOG: u32 = 10;
/// Traffic that takes this many surges without a rest is no page.
const SURGES_A_PAGE: u8 = 3;
const LOWEST_RUNG: i8 = -10;
/// No decision tells longer queues apart. Tor's congestion control seldom lets one form.
pub(crate) const LONG_QUEUE: u32 = 256;

/// What a link is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It sends nothing.
    Stopped,
    /// It has a few slots a second, for stray cells and the ends of a page.
    Murmur,
    /// It follows a walk at the pace, for a page.
    Surge,
    /// Its rate follows the traffic, for a large page, a video or a download.
    Stream,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stopped => "stopped",
            Self::Murmur => "murmur",
            Self::Surge => "surge",
            Self::Stream => "stream",
        })
    }
}

/// A change of state or rate. An observer of the link can work out all of them, and nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// When it was made.
    pub at: Moment,
    /// What was chosen.
    pub choice: Choice,
}

/// What a decision chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Choice {
    /// Stop.
    Stop,
    /// The bridge asks for a restart.
    Wake,
    /// Murmur.
    Murmur {
        /// How many times the beat has doubled.
        thinning: u8,
    },
    /// Stream for a moment, to see whether a page has begun.
    Probe {
        /// Whether it has only the slots for a beacon or a handshake, since few cells have waited.
        is_slow: bool,
    },
    /// Start a fresh surge.
    Surge,
    /// Stream.
    Stream {
        /// The rungs of the ladder, outgoing and incoming.
        rungs: [i8; 2],
    },
}

/// Where a link is in its pace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Course {
    pub(crate) choice: Choice,
    /// The legs since the choice was made.
    pub(crate) legs: u32,
    /// Whether a murmur has carried a real cell since its last stop point.
    heard: bool,
    /// In a murmur's first stretch, the choice before it.
    before: Option<Choice>,
    /// The ticks since the last surge began.
    page: u32,
    /// The tick of that surge's early check.
    early_check: u32,
    /// The ticks since the link last had a rest: a murmur that thinned, or a probe that found no page.
    age: u32,
    /// The surges in that time.
    surges: u8,
}

/// What a decision goes by.
pub(crate) struct Situation<'a> {
    pub(crate) pace: &'a Pace,
    pub(crate) demand: &'a Demand,
    /// The cells that wait at both ends.
    pub(crate) waiting: u32,
    pub(crate) ceiling: [u32; 2],
}

impl Course {
    pub(crate) const STOPPED: Self = Self {
        choice: Choice::Stop,
        legs: 0,
        heard: false,
        before: None,
        page: 0,
        early_check: 0,
        age: 0,
        surges: 0,
    };

    /// Moves on by a leg, and gives the choice if it is a new one.
    pub(crate) fn advance(&mut self, now: &Situation<'_>) -> Option<Choice> {
        self.legs = self.legs.saturating_add(1);
        let is_paging = matches!(self.choice, Choice::Surge | Choice::Stream { .. });
        self.page = self.page.saturating_add(1);
        self.age = self.age.saturating_add(is_paging.into());
        let choice = match self.choice {
            Choice::Stream { rungs } if rungs.iter().any(|&rung| rung > 0) => {
                self.stream(now, rungs)
            }
            _ if now.demand.visits.want_surge() => {
                (self.age, self.surges) = (0, 0);
                Some(Choice::Surge)
            }
            Choice::Stop | Choice::Wake => Some(Choice::Murmur { thinning: 0 }),
            Choice::Murmur { thinning } => self.murmur(now, thinning),
            Choice::Probe { is_slow } => self.probe(now, is_slow),
            Choice::Surge => self.surge(now),
            Choice::Stream { rungs: [0, 0] } if !self.is_settled(now) => {
                (self.legs >= now.pace.stream.tail.into()).then(|| self.surge(now))?
            }
            Choice::Stream { rungs } => self.stream(now, rungs),
        };
        let choice = choice.filter(|&choice| choice != self.choice || choice == Choice::Surge)?;
        let was_probing = matches!(self.choice, Choice::Probe { .. });
        if choice == Choice::Surge {
            // After a restart or a probe, the page's opening has passed.
            let Murmur { beat, grid, .. } = now.pace.murmur;
            let beats =
                if self.before == Some(Choice::Stop) || was_probing { 0 } else { grid.into() };
            let opening = now.pace.ticks(Micros(beat.0 * beats));
            self.surges = self.surges.saturating_add(1);
            (self.page, self.early_check) = (0, opening + u32::from(now.pace.stream.early_check));
        }
        // A probe that speeds up ends when it would have anyway.
        let goes_on = was_probing && matches!(choice, Choice::Probe { .. });
        self.legs = if goes_on { self.legs } else { 0 };
        (self.before, self.choice, self.heard) = (Some(self.choice), choice, false);
        Some(choice)
    }

    fn murmur(&mut self, now: &Situation<'_>, thinning: u8) -> Option<Choice> {
        let rules = now.pace.murmur;
        self.heard |= now.waiting > 0 || now.demand.fill(1).cells() > 0;
        if thinning > 0 || matches!(self.before, Some(Choice::Probe { .. })) {
            (self.age, self.surges) = (0, 0);
        }
        let is_page = match self.before {
            Some(Choice::Surge | Choice::Stream { .. }) => now.waiting >= rules.retrigger.into(),
            // The time from a restart to its surge shows, so it must be the same for most pages.
            // They differ less in how soon a few cells have crossed than in how soon a queue forms.
            Some(Choice::Stop)
                if now.demand.fill(self.legs).cells() + now.waiting >= rules.opening.into() =>
            {
                true
            }
            _ => now.waiting >= rules.trigger.into(),
        };
        if is_page {
            let on_grid =
                matches!(self.before, None | Some(Choice::Murmur { .. } | Choice::Probe { .. }))
                    || self.legs.is_multiple_of(rules.grid.into());
            let probes = now.pace.stream.probe > 0 && self.before != Some(Choice::Stop);
            let probe = Choice::Probe { is_slow: now.waiting < PROBE_BACKLOG };
            return if probes { Some(probe) } else { on_grid.then_some(Choice::Surge) };
        }
        if !self.legs.is_multiple_of(rules.stretch.into()) {
            return None;
        }
        self.before = None;
        // No cell keeps a murmur from thinning or quickens it again, so neither a stray one nor a
        // page's first shows.
        match (thinning, std::mem::take(&mut self.heard)) {
            (THINNEST, true) => None,
            (THINNEST, false) => Some(Choice::Stop),
            _ => Some(Choice::Murmur { thinning: thinning + 1 }),
        }
    }

    fn probe(&self, now: &Situation<'_>, is_slow: bool) -> Option<Choice> {
        let (ticks, few) = (u32::from(now.pace.stream.probe), now.pace.surge.quiet_cells.into());
        let has_died_down =
            || now.demand.fill((2 * ticks).div_ceil(5)).cells() + now.waiting <= few;
        if self.legs < ticks {
            return (now.waiting >= PROBE_BACKLOG).then_some(Choice::Probe { is_slow: false });
        }
        // A beacon has no tail that would need a thick murmur.
        let murmur = Choice::Murmur { thinning: is_slow.into() };
        Some(if has_died_down() { murmur } else { Choice::Surge })
    }

    fn surge(&self, now: &Situation<'_>) -> Option<Choice> {
        let (rules, at_stop_point) = (now.pace.stream, now.pace.surge.is_stop_point(self.page));
        let check = match self.page.cmp(&self.early_check) {
            Ordering::Equal => Some(rules.early_check),
            Ordering::Greater if at_stop_point => Some(rules.late_check),
            _ => None,
        };
        if check.is_some_and(|ticks| now.outgrows([0; 2], ticks.into()).contains(&true)) {
            return Some(Choice::Stream { rungs: [rules.leap as i8; 2] });
        }
        match at_stop_point {
            false => None,
            true if self.is_settled(now) => Some(now.follow([0; 2], self.legs)),
            true => now.is_quiet().then_some(Choice::Murmur { thinning: 0 }),
        }
    }

    fn stream(&mut self, now: &Situation<'_>, rungs: [i8; 2]) -> Option<Choice> {
        let rules = now.pace.stream;
        // A page must not crawl behind slower traffic. More than a second's worth of cells waiting
        // shows it at once, and a whole stretch of full slots where tor keeps the queue too short.
        let is_slow = rungs.iter().all(|&rung| rung < 0);
        let a_second: u32 = now.pace.stream_rates(rungs).iter().sum();
        if is_slow && now.waiting >= a_second.max(now.pace.murmur.retrigger.into()) {
            return Some(Choice::Surge);
        }
        let settled = self.is_settled(now);
        let stretch = if settled { now.pace.ticks(SETTLED_STRETCH) } else { rules.stretch.into() };
        if !self.legs.is_multiple_of(stretch) {
            return None;
        }
        if !settled {
            // While it may be a page, it gets one leap and one way back, since each further choice
            // would tell more pages apart. One leap carries any page that the pace was fitted to,
            // so what still outruns a surge is no page. Its slots need not be full: tor's window
            // takes seconds to grow.
            let (real, usual) = (now.demand.fill(1).real, now.pace.stream_rates([0; 2]));
            let outruns = |side: usize| {
                f64::from(real[side]) > f64::from(usual[side]) * now.pace.tick.as_secs_f64()
            };
            if !outruns(0) && !outruns(1) {
                return Some(Choice::Stream { rungs: [0; 2] });
            }
            self.age = self.age.max(rules.settle.into());
        }
        let (busy, leap) = (now.outgrows(rungs, stretch), rules.leap as i8);
        let rungs = match (busy.contains(&true), settled) {
            (true, _) if is_slow => return Some(Choice::Surge),
            (true, _) => [0, 1].map(|side| rungs[side] + if busy[side] { leap } else { 0 }),
            (false, true) => return Some(now.follow(rungs, self.age)),
            (false, false) => rungs,
        };
        Some(Choice::Stream { rungs })
    }

    fn is_settled(&self, now: &Situation<'_>) -> bool {
        self.age >= now.pace.stream.settle.into() || self.surges >= SURGES_A_PAGE
    }
}

impl Situation<'_> {
    fn is_quiet(&self) -> bool {
        let rules = &self.pace.surge;
        let is_over = self.demand.visits.are_over()
            || self.demand.fill(rules.quiet_ticks.into()).cells() <= rules.quiet_cells.into();
        is_over && self.waiting < self.pace.murmur.trigger.into()
    }

    /// Which directions were busy in the last `ticks`, and can go faster than at `rungs`.
    fn outgrows(&self, rungs: [i8; 2], ticks: u32) -> [bool; 2] {
        let busy = self.demand.fill(ticks).reaches(self.pace.stream.busy_percent);
        let rates = self.pace.stream_rates(rungs);
        [0, 1].map(|side| busy[side] && rates[side] < self.ceiling[side].min(Pace::FASTEST))
    }

    /// The rungs that suit the traffic of the last `ticks` at most, or a murmur if that would do.
    fn follow(&self, rungs: [i8; 2], ticks: u32) -> Choice {
        let stretch = self.pace.ticks(SETTLED_STRETCH).min(ticks);
        let beats = SETTLED_STRETCH.0 / self.pace.murmur.beat.0;
        if u64::from(self.demand.fill(stretch).cells() + self.waiting) <= beats / 2 {
            return Choice::Murmur { thinning: 0 };
        }
        // The longer look spans a video's pauses, and the shorter one keeps up with a download.
        let [long, short] = [2 * stretch, stretch].map(|look| self.rungs_for(look.min(ticks)));
        Choice::Stream {
            rungs: [0, 1].map(|side| long[side].max(short[side]).min(rungs[side] + 1)),
        }
    }

    fn rungs_for(&self, ticks: u32) -> [i8; 2] {
        let (real, seconds) = (self.demand.fill(ticks).real, self.pace.span(ticks).as_secs_f64());
        let rates = self.pace.stream_rates([0; 2]);
        [0, 1].map(|side| {
            let wanted = f64::from(real[side]) / seconds / COMFORTABLE;
            ((2.0 * (wanted / f64::from(rates[side])).log2()).ceil() as i8).max(LOWEST_RUNG)
        })
    }
}

impl Pace {
    /// Slots a second in a probe, outgoing and incoming.
    pub(crate) fn probe_rates(&self, is_slow: bool) -> [u32; 2] {
        let slow = (SLOW_PROBE_SLOTS * Micros::from_secs(1).0 / self.murmur.beat.0) as u32;
        self.stream_rates(PROBE_RUNGS).map(|rate| if is_slow { rate.min(slow) } else { rate })
    }

    /// Slots a second at `rungs`, outgoing and incoming.
    pub(crate) fn stream_rates(&self, rungs: [i8; 2]) -> [u32; 2] {
        let outgoing = f64::from(self.surge.outgoing) / 256.0;
        let rate = |rung: i8, share: f64| {
            (f64::from(self.surge.usual_rate()) * share * (f64::from(rung) / 2.0).exp2()).ceil()
                as u32
        };
        [rate(rungs[0], outgoing), rate(rungs[1], 1.0 - outgoing)]
    }
}
