//! The client's side of a link: it decides, watches the network, and closes.

use mockingbird_client::{ClientMolder, Decision, Ending, Frame, Micros, Order, Schedule};

use super::sealed::{Molding, Progress};
use super::{Link, LinkError, PATIENCE, Side};
use crate::frame::{Note, decode_report, encode_order};

/// The wire closes a whole number of these after the client's last frame, so the moment says
/// nothing of when the stream ended.
const CLOSING_GRID: Micros = Micros::from_secs(1);
/// A round trip this much above the shortest means that frames are piling up in the network.
const CONGESTION: Micros = Micros::from_secs(1);

/// The client's side of a [`Link`].
#[derive(Debug)]
pub struct Client {
    molder: ClientMolder<()>,
    open_visits: usize,
    downloading: bool,
    /// The shortest seen.
    round_trip: Micros,
    sent_at: Micros,
    /// When the bridge last sent a frame, or the link restarted. `None` while it is stopped.
    heard_at: Option<Micros>,
}

impl Link<Client> {
    /// Starts a link with its first visit. `round_trip` is a first estimate, such as the time that
    /// the handshake took.
    pub fn client(schedule: Schedule, ending: Ending, round_trip: Micros, now: Micros) -> Self {
        let mut molder = ClientMolder::new(schedule, ending, now);
        molder.set_round_trip(round_trip);
        let open_visits = (ending == Ending::Signalled).into();
        let (downloading, sent_at, heard_at) = (false, now, None);
        Self::new(Client { molder, open_visits, downloading, round_trip, sent_at, heard_at }, now)
    }

    /// Announces a visit, which lasts until [`end_visits`](Self::end_visits).
    pub fn begin_visit(&mut self, schedule: Schedule, now: Micros) {
        if !self.is_finished() {
            self.side.molder.begin_visit(schedule, Ending::Signalled, now);
            self.side.open_visits += 1;
        }
    }

    /// Every announced visit is over.
    pub fn end_visits(&mut self) {
        self.side.finish();
    }

    /// While a download is announced, any cell that waits at the bridge counts as a flood, so the
    /// rate rises at each stop point. Tor's congestion control never lets a real flood build up.
    pub fn set_downloading(&mut self, downloading: bool) {
        self.side.downloading = downloading;
    }

    /// See [`ClientMolder::renew`].
    pub fn renew(&mut self, common: Schedule) {
        self.side.molder.renew(common);
    }

    /// See [`ClientMolder::take_decision`].
    pub fn take_decision(&mut self) -> Option<Decision> {
        self.side.molder.take_decision()
    }
}

impl Side for Client {}

impl Molding for Client {
    fn room(&self) -> usize {
        self.molder.room()
    }

    fn push(&mut self, now: Micros) {
        // The stream keeps to the molder's limit.
        let _ = self.molder.push(now, ());
    }

    fn clear(&mut self) {
        self.molder.clear();
    }

    fn next_poll(&self) -> Micros {
        self.molder.next_poll()
    }

    fn poll(&mut self, now: Micros) -> Result<Option<(Note, u32)>, LinkError> {
        let Some(Frame { header, .. }) = self.molder.poll(now) else { return Ok(None) };
        self.heard_at = match header {
            Order::Begin(_) => self.heard_at.or(Some(now)),
            Order::Stop { .. } => None,
            _ => self.heard_at,
        };
        if self.heard_at.is_some_and(|heard_at| now.since(heard_at) > PATIENCE) {
            return Err(LinkError::Silent);
        }
        self.sent_at = now;
        Ok(Some((encode_order(header)?, now.0 as u32)))
    }

    fn receive(
        &mut self,
        now: Micros,
        note: &Note,
        echo: u32,
        real: bool,
    ) -> Result<(), LinkError> {
        let mut header = decode_report(note)?;
        if self.downloading && header.waiting > 0 {
            header.waiting = u16::MAX;
        }
        // A wake-up may come hours after the clock that it echoes, and the two clocks drift.
        if !header.your_turn {
            let round_trip = Micros((now.0 as u32).wrapping_sub(echo).cast_signed().max(0) as u64);
            self.round_trip = self.round_trip.min(round_trip);
            self.molder.set_round_trip(self.round_trip);
            self.molder.set_congested(round_trip > self.round_trip + CONGESTION);
        }
        self.heard_at = self.heard_at.and(Some(now));
        self.molder.receive(now, Frame { header, cell: real.then_some(()) });
        Ok(())
    }

    fn closes_at(&self, progress: Progress, active_at: Micros) -> Micros {
        if progress != Progress::Finished || self.molder.next_poll() != Micros::NEVER {
            return Micros::NEVER;
        }
        let steps = active_at.since(self.sent_at).0 / CLOSING_GRID.0 + 1;
        self.sent_at + Micros(steps * CLOSING_GRID.0)
    }

    fn finish(&mut self) {
        (0..std::mem::take(&mut self.open_visits)).for_each(|_| self.molder.end_visit());
    }
}
