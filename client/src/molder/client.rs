//! The client's end, which makes every decision.

use mockingbird_schema::{Direction, Micros};

use super::decide::{Choice, Decision, Demand, Ending};
use super::queue::{Queue, QueueFull};
use super::slots::Slots;
use super::{Frame, HOLD, Order, Report, Run, on_grid};
use crate::Schedule;

/// The `paper` profile has no pace to take these from.
const PAPER_IDLE: Micros = Micros::from_secs(2);
const PAPER_GRID: Micros = Micros::from_millis(250);

/// The client's end of a molded link, for cells of any type `T`.
///
/// Give it real cells with [`push`](Self::push) and the bridge's frames with
/// [`receive`](Self::receive). After those, and at [`next_poll`](Self::next_poll), call
/// [`poll`](Self::poll) until it gives `None`, and send each frame. One molder serves a link for
/// its whole life. Times may count from any origin, and must not go back.
#[derive(Debug)]
pub struct ClientMolder<T> {
    queue: Queue<T>,
    demand: Demand,
    schedule: Schedule,
    /// A visit's schedule, until it takes over at a decision.
    announced: Option<Schedule>,
    /// The common flock's schedule from a newer bundle.
    renewed: Option<Schedule>,
    round_trip: Micros,
    congested: bool,
    stage: Stage,
    /// When the stage next has something to do.
    due: Micros,
    /// Frames to send at once, and since when.
    burst: (u32, Micros),
    slots: Slots,
    progress: Progress,
    decision: Option<Decision>,
}

#[derive(Debug)]
enum Stage {
    /// The first decision is due.
    Unstarted,
    /// No slot follows `stop_point`. `woken` means that a restart is wanted whatever the queue.
    Stopped {
        stop_point: Micros,
        grid: Micros,
        woken: bool,
    },
    Paced(Stretch),
    /// The `paper` profile: collecting an outgoing burst.
    Holding,
    /// The `paper` profile: it is the bridge's turn to send this many cells.
    Waiting(u32),
}

#[derive(Debug)]
struct Stretch {
    /// When the `Begin` order left.
    begun: Micros,
    /// The first slot that has not been ordered.
    cursor: Micros,
    end: Micros,
    /// How much earlier than on the client's link the bridge's slots are ordered.
    advance: Micros,
    first_order: bool,
}

/// How far a visit has come along its pace.
#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    stretches: usize,
    elapsed: Micros,
    rate: u8,
}

impl<T> ClientMolder<T> {
    /// Starts a link with its first visit. The first frame is due at `now`.
    pub fn new(schedule: Schedule, ending: Ending, now: Micros) -> Self {
        let mut demand = Demand::default();
        demand.begin_visit(ending, now);
        let (stage, due) = if schedule.flock().is_some() {
            (Stage::Unstarted, now)
        } else {
            (Stage::Holding, now + HOLD)
        };
        Self {
            queue: Queue::new(),
            demand,
            schedule,
            announced: None,
            renewed: None,
            round_trip: Micros::ZERO,
            congested: false,
            stage,
            due,
            burst: (0, now),
            slots: Slots::new(),
            progress: Progress::default(),
            decision: None,
        }
    }

    /// Sets the round trip to the bridge. The bridge's slots are ordered that much earlier, up to
    /// the pace's lead, so that on the client's link the bursts fall in the walk's order.
    pub fn set_round_trip(&mut self, round_trip: Micros) {
        self.round_trip = round_trip;
    }

    /// Says whether the network is failing to carry the present rate. While it is, each decision
    /// lowers the rate, or the backlog of frames would grow without end.
    pub fn set_congested(&mut self, congested: bool) {
        self.congested = congested;
    }

    /// Gives a long-lived link the common flock's schedule from a newer bundle. It takes over when
    /// unannounced traffic next starts afresh, and wakes nothing.
    pub fn renew(&mut self, common: Schedule) {
        self.renewed = Some(common);
    }

    /// Announces another visit. Its schedule takes over at the next stop point or, on a stopped
    /// link, at the next moment of the grid.
    pub fn begin_visit(&mut self, schedule: Schedule, ending: Ending, now: Micros) {
        self.demand.begin_visit(ending, now);
        self.announced = Some(schedule);
        self.want_restart(now);
    }

    /// Signals the end of one visit that was begun with [`Ending::Signalled`].
    pub fn end_visit(&mut self) {
        // Starting the schedule of a visit that is over would only pad, and show its flock.
        if self.demand.end_visit() {
            self.announced = None;
        }
    }

    /// How many more cells [`push`](Self::push) takes.
    pub fn room(&self) -> usize {
        self.queue.room()
    }

    /// Queues a real cell for the bridge.
    #[inline]
    pub fn push(&mut self, now: Micros, cell: T) -> Result<(), QueueFull<T>> {
        self.queue.push(cell)?;
        match self.stage {
            Stage::Holding => self.due = now + HOLD,
            _ => self.want_restart(now),
        }
        Ok(())
    }

    /// Drops the cells that wait, once nobody is left to take them. The slots stay.
    pub fn clear(&mut self) {
        self.queue.clear();
    }

    /// Takes a frame from the bridge, and gives back its real cell, if any.
    #[inline]
    pub fn receive(&mut self, now: Micros, frame: Frame<Report, T>) -> Option<T> {
        self.demand.count(Direction::Incoming, frame.cell.is_some(), now);
        self.demand.waiting_at_bridge = frame.header.waiting.into();
        if frame.header.your_turn {
            self.take_turn(now);
        }
        frame.cell
    }

    /// When [`poll`](Self::poll) next has work, or [`Micros::NEVER`] until a cell or frame comes.
    #[inline]
    pub fn next_poll(&self) -> Micros {
        match self.burst {
            (0, _) => self.slots.next().min(self.due),
            (_, since) => since,
        }
    }

    /// The next frame that is due. After a late timer it gives every missed frame, so the count
    /// on the wire stays the schedule's.
    #[inline]
    pub fn poll(&mut self, now: Micros) -> Option<Frame<Order, T>> {
        let mut header = Order::None;
        if self.burst.0 == 0 && self.due <= now && self.due < self.slots.next() {
            header = self.act(now);
        }
        if self.burst.0 > 0 {
            self.burst.0 -= 1;
            if let (0, &Stage::Waiting(size)) = (self.burst.0, &self.stage) {
                header = Order::Burst(size);
            }
        } else if self.slots.next() <= now {
            self.slots.pop();
        } else {
            return None;
        }
        if matches!(&self.stage, Stage::Paced(stretch) if stretch.cursor < stretch.end) {
            header = self.order_slots();
        }
        let cell = self.queue.pop();
        self.demand.count(Direction::Outgoing, cell.is_some(), now);
        Some(Frame { header, cell })
    }

    /// The latest decision, once. A caller that records them asks after each frame.
    #[inline]
    pub fn take_decision(&mut self) -> Option<Decision> {
        self.decision.take()
    }

    #[inline]
    fn want_restart(&mut self, now: Micros) {
        if let Stage::Stopped { stop_point, grid, .. } = self.stage {
            self.due = self.due.min(on_grid(stop_point, grid, now));
        }
    }

    fn take_turn(&mut self, now: Micros) {
        match &mut self.stage {
            Stage::Stopped { woken, .. } => {
                *woken = true;
                self.want_restart(now);
            }
            Stage::Waiting(_) if self.schedule.walk_is_used_up() => self.due = now,
            Stage::Waiting(_) => (self.stage, self.due) = (Stage::Holding, now + HOLD),
            // A wake-up that crossed the client's own restart changes nothing, but it was seen.
            Stage::Unstarted | Stage::Paced(_) | Stage::Holding => {}
        }
        if matches!(self.stage, Stage::Stopped { .. } | Stage::Paced(_)) {
            self.decision = Some(Decision { at: now, choice: Choice::Wake });
        }
    }

    /// Does what the stage has due, and gives the header for the next frame.
    #[cold]
    fn act(&mut self, now: Micros) -> Order {
        let waiting = self.queue.len() + self.demand.waiting_at_bridge;
        let wanted = waiting > 0 || self.announced.is_some();
        let pace = self.schedule.flock().map(|(_, pace)| pace);
        let (idle, grid) = pace.map_or((PAPER_IDLE, PAPER_GRID), |pace| (pace.idle, pace.grid));
        let stop_point = match &self.stage {
            Stage::Holding => {
                let (outgoing, incoming) = self.schedule.next_turn();
                self.burst = (outgoing.max(self.queue.len()).max(1), now);
                (self.stage, self.due) = (Stage::Waiting(incoming), Micros::NEVER);
                return Order::None;
            }
            // The last slots before the stop point took the cell that asked for this.
            Stage::Stopped { woken: false, .. } if !wanted => {
                self.due = Micros::NEVER;
                return Order::None;
            }
            &Stage::Stopped { stop_point, .. } => {
                self.restart(now, self.demand.may_resume(idle, now.since(stop_point)), waiting);
                return Order::None;
            }
            Stage::Unstarted => {
                self.go_on(now, Micros::ZERO, 0);
                return Order::None;
            }
            Stage::Paced(stretch) => stretch.end,
            Stage::Waiting(_) => now,
        };
        if wanted || !self.demand.is_over(idle, now) {
            self.go_on(now, stop_point, waiting);
            return Order::None;
        }
        self.stage = Stage::Stopped { stop_point, grid, woken: false };
        (self.burst, self.due) = ((1, now), Micros::NEVER);
        self.decision = Some(Decision { at: now, choice: Choice::Stop });
        Order::Stop { grid }
    }

    fn restart(&mut self, now: Micros, resume: bool, waiting: u32) {
        if self.announced.is_none() {
            if !resume {
                match self.renewed.take() {
                    Some(renewed) => self.schedule = renewed,
                    None => self.schedule.leave_flock(),
                }
                self.progress = Progress::default();
            }
            self.demand.restart(now);
        }
        self.go_on(now, Micros::ZERO, waiting);
    }

    /// Starts the stretch that follows `stop_point`.
    fn go_on(&mut self, now: Micros, stop_point: Micros, waiting: u32) {
        if let Some(schedule) = self.announced.take() {
            (self.schedule, self.progress) = (schedule, Progress::default());
        }
        let Some((flock, pace)) = self.schedule.flock() else {
            (self.stage, self.due) = (Stage::Holding, now + HOLD);
            return;
        };
        let Progress { stretches, elapsed, rate } = self.progress;
        let rate = match stretches {
            0 => pace.usual,
            _ if self.congested => rate.saturating_sub(1),
            _ => self.demand.choose_rate(pace, rate, elapsed, waiting),
        };
        self.demand.start_counting();
        let length = pace.stretch(stretches, rate);
        self.progress = Progress { stretches: stretches + 1, elapsed: elapsed + length, rate };

        // A timer that is a little late eats into the lead. One that is later moves the schedule.
        let on_time = now + Micros(pace.lead.0 / 2) <= stop_point;
        let start = if on_time { stop_point } else { stop_point.max(now + pace.lead) };
        // These frames order the slots that the stretch's own frames would order too late.
        let in_lead = start.since(now).0 * u64::from(pace.rates[usize::from(rate)]) / 1_000_000;
        let unordered = in_lead + u64::from(pace.longest_incoming_run) + 2;
        self.burst = (unordered.div_ceil(64) as u32, now);
        self.due = (start + length).since(pace.lead);
        let choice = Choice::Go { flock, rate, stretch: stretches as u32 };
        self.decision = Some(Decision { at: now, choice });
        self.stage = Stage::Paced(Stretch {
            begun: now,
            cursor: start,
            end: start + length,
            advance: self.round_trip.min(start.since(now)),
            first_order: true,
        });
    }

    /// Takes the next run of slots from the schedule: its own share, and an order for the rest.
    fn order_slots(&mut self) -> Order {
        let (Stage::Paced(stretch), Some((_, pace))) = (&mut self.stage, self.schedule.flock())
        else {
            return Order::None;
        };
        let (start, left) = (stretch.cursor, stretch.end.since(stretch.cursor));
        let gap = pace.gap(self.progress.elapsed.since(left), self.progress.rate);
        let count = left.0.div_ceil(gap.into()).min(64);
        let runs = [pace.shortest_incoming_run, pace.longest_incoming_run];
        let incoming = self.schedule.next_slots(count as u32, runs);
        self.slots.add(start, gap, !incoming & (u64::MAX >> (64 - count)));
        stretch.cursor += Micros(count * u64::from(gap));
        let offset = start.since(stretch.begun + stretch.advance).0 as u32;
        let run = Run { offset, gap, incoming };
        if std::mem::take(&mut stretch.first_order) {
            Order::Begin(run)
        } else {
            Order::Continue(run)
        }
    }
}
