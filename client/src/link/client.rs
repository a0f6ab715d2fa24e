//! The client's side of a link: it decides, keeps within the network and the bridge's cap, and
//! closes.

use std::collections::VecDeque;
use std::fmt;

use mockingbird_molder::{
    ClientMolder, Decision, Frame, Micros, Moment, Order, Run, Schedule, State, Unpaced, VisitId,
};
use mockingbird_schema::LARGEST_BUNDLE;

use super::frame::{BridgeHead, ClientHead, Piece};
use super::path::Path;
use super::sealed::{Molding, Progress};
use super::{Link, LinkError, OUTAGE, SLOT_BYTES, Side};

/// The wire closes a whole number of these after the client's last frame, so the moment says
/// nothing of when the stream ended.
const CLOSING_GRID: Micros = Micros::from_secs(1);
/// While one of the bridge's slots is this much later than the round trip explains, the client
/// sends nothing. Its frames would only pile up in front of the next real cell.
const OVERDUE: Micros = Micros::from_millis(1_000);
/// No network and no bridge gets the ceiling below this many slots a second.
const LOWEST_CEILING: u32 = 4;

/// The client's side of a [`Link`].
pub struct Client {
    molder: ClientMolder<()>,
    /// The frames a second that start ticks, which the molder's ceiling leaves out.
    opening_frames: u32,
    visit: Option<VisitId>,
    path: Path,
    cap: u16,
    /// When the latest `Begin` order left.
    begun: Moment,
    /// The slots that the bridge has been ordered and has not sent, timed as if with no delay.
    owed: VecDeque<Moment>,
    sent_at: Moment,
    heard_at: Moment,
    /// The pieces so far of a bundle, and the last whole one.
    bundle: (Vec<u8>, Option<Vec<u8>>),
}

impl Link<Client> {
    /// Starts a link, in a murmur. `round_trip` is a first estimate, such as the time that the
    /// greeting took, and `cap` is the slots a second that the bridge allows.
    pub fn client(
        schedule: Schedule,
        round_trip: Micros,
        cap: u16,
        now: Moment,
    ) -> Result<Self, Unpaced> {
        let mut side = Client {
            opening_frames: opening_frames(&schedule)?,
            molder: ClientMolder::new(schedule, now)?,
            visit: None,
            path: Path::new(round_trip, now),
            cap,
            begun: now,
            owed: VecDeque::new(),
            sent_at: now,
            heard_at: now,
            bundle: Default::default(),
        };
        side.adapt();
        let seed = side.molder.seed();
        Ok(Self::new(side, seed, now))
    }

    /// Says that a page starts. All that are begun count as one, until
    /// [`end_visits`](Self::end_visits).
    pub fn begin_visit(&mut self, now: Moment) {
        if !self.is_finished() {
            self.end_visits();
            self.side.visit = Some(self.side.molder.begin_visit(now));
            self.settle(now);
        }
    }

    /// Says that every page is over.
    pub fn end_visits(&mut self) {
        self.side.finish();
    }

    /// See [`ClientMolder::renew`].
    pub fn renew(&mut self, schedule: Schedule) -> Result<(), Unpaced> {
        self.side.opening_frames = opening_frames(&schedule)?;
        self.side.molder.renew(schedule)
    }

    /// See [`ClientMolder::take_decision`].
    pub fn take_decision(&mut self) -> Option<Decision> {
        self.side.molder.take_decision()
    }

    /// A bundle that the bridge has sent, unverified, once. When it comes depends on how many slots
    /// were spare, so the wire must not show that moment.
    pub fn take_bundle(&mut self) -> Option<Vec<u8>> {
        self.side.bundle.1.take()
    }

    /// What the link is doing.
    pub fn state(&self) -> State {
        self.side.molder.state()
    }

    /// The shortest round trip of the last minute or two.
    pub fn round_trip(&self) -> Micros {
        self.side.path.round_trip()
    }

    /// The slots a second, outgoing and incoming, that the network and the bridge now allow.
    pub fn ceiling(&self) -> [u32; 2] {
        self.side.ceiling()
    }
}

impl Client {
    fn ceiling(&self) -> [u32; 2] {
        self.path.ceiling().map(|rate| rate.min(self.cap.into()))
    }

    fn adapt(&mut self) {
        let [outgoing, incoming] = self.ceiling();
        let ceiling = [outgoing.saturating_sub(self.opening_frames), incoming];
        self.molder.set_ceiling(ceiling.map(|rate| rate.max(LOWEST_CEILING)));
        self.molder.set_round_trip(self.path.round_trip());
    }

    /// If it is waiting for the bridge, the time at which it gives up. Only frames that have not
    /// come make it wait, whatever they hold, so the wait tells an observer nothing new.
    fn gives_up_at(&self) -> Option<Moment> {
        let expected = *self.owed.front()? + self.path.round_trip();
        let is_waiting = expected + OVERDUE < self.molder.next_poll().max(self.heard_at);
        is_waiting.then(|| expected.max(self.heard_at) + OUTAGE)
    }

    fn expect(&mut self, Run { offset, gap, incoming }: Run) {
        let start = self.begun + Micros(offset.into());
        let slots = (0..64).filter(|slot| incoming >> slot & 1 == 1);
        self.owed.extend(slots.map(|slot| start + Micros(slot * u64::from(gap))));
    }
}

fn opening_frames(schedule: &Schedule) -> Result<u32, Unpaced> {
    Ok(Micros::from_secs(1).0.div_ceil(schedule.checked_pace()?.tick.0) as u32)
}

impl Side for Client {}

impl Molding for Client {
    type Sent = ClientHead;
    type Received = BridgeHead;

    fn room(&self) -> usize {
        self.molder.room()
    }

    fn push(&mut self, now: Moment) {
        // The window is within the molder's limit.
        let _ = self.molder.push(now, ());
    }

    fn clear(&mut self) {
        self.molder.clear();
    }

    fn next_poll(&self) -> Moment {
        self.gives_up_at().unwrap_or_else(|| self.molder.next_poll())
    }

    fn poll(&mut self, now: Moment, _: usize) -> Result<Option<(ClientHead, usize)>, LinkError> {
        if let Some(limit) = self.gives_up_at() {
            return if now < limit { Ok(None) } else { Err(LinkError::Silent) };
        }
        let Some(Frame { header: order, .. }) = self.molder.poll(now) else { return Ok(None) };
        if let Order::Begin(_) = order {
            self.begun = now;
        }
        if let Order::Begin(run) | Order::Continue(run) = order {
            self.expect(run);
        }
        self.sent_at = now;
        Ok(Some((ClientHead { clock: now.0 as u32, order }, SLOT_BYTES)))
    }

    fn receive(&mut self, now: Moment, head: BridgeHead, real: usize) -> Result<(), LinkError> {
        // Nobody ordered a wake-up, and it may come hours after the clock that it echoes.
        if !head.report.your_turn {
            if !(1..=self.owed.len()).contains(&head.slots.into()) {
                return Err(LinkError::Malformed("slots that were not ordered"));
            }
            self.owed.drain(..usize::from(head.slots));
            let is_paced = matches!(self.molder.state(), State::Surge | State::Stream);
            self.path.observe(now, &head, is_paced);
        }
        (self.heard_at, self.cap) = (now, head.cap);
        self.adapt();
        for slot in 0..usize::from(head.slots) {
            let cell = (slot * SLOT_BYTES < real).then_some(());
            self.molder.receive(now, Frame { header: head.report, cell });
        }
        Ok(())
    }

    fn receive_piece(&mut self, piece: Piece, bytes: &[u8]) -> Result<(), LinkError> {
        let (pieces, whole) = &mut self.bundle;
        if piece.is_first {
            pieces.clear();
        }
        if pieces.len() + bytes.len() > LARGEST_BUNDLE {
            return Err(LinkError::Malformed("more than the largest bundle"));
        }
        pieces.extend(bytes);
        if piece.is_last {
            *whole = Some(std::mem::take(pieces));
        }
        Ok(())
    }

    fn closes_at(&self, progress: Progress, active_at: Moment) -> Moment {
        if progress != Progress::Finished || self.molder.next_poll() != Moment::NEVER {
            return Moment::NEVER;
        }
        let steps = active_at.since(self.sent_at).0 / CLOSING_GRID.0 + 1;
        self.sent_at + Micros(steps * CLOSING_GRID.0)
    }

    fn finish(&mut self) {
        if let Some(visit) = self.visit.take() {
            self.molder.end_visit(visit);
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("path", &self.path).finish_non_exhaustive()
    }
}
