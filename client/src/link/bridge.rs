//! The bridge's side of a link: it obeys within its cap, packs its slots, and hands out a bundle.

use std::fmt;
use std::sync::Arc;

use mockingbird_molder::{BridgeMolder, Direction, Frame, Micros, Moment, Order, Report};

use super::allowance::Allowance;
use super::frame::{BridgeHead, ClientHead, Head, Piece};
use super::sealed::{Molding, Progress};
use super::{Link, LinkError, RECORD_OVERHEAD, SLOT_BYTES, Side};

/// Closing is up to the client. One that has not, this long after the bridge's tor hung up and the
/// last byte crossed, loses its place. Every pace has stopped by then.
const OVERSTAY: Micros = Micros::from_secs(600);
/// A frame that is not full waits for a slot that is at most this far off. A murmur's never is.
const NEAR: Micros = Micros::from_millis(30);

/// The bridge's side of a [`Link`].
pub struct Bridge {
    molder: BridgeMolder<()>,
    /// Whether the client's last order was to stop.
    stopped: bool,
    /// The payload of a frame that fills a packet.
    full: usize,
    /// The bytes that slots have earned and no frame has used.
    credit: usize,
    /// The slots since the last frame.
    slots: u8,
    cap: u16,
    allowance: Allowance,
    /// The client's clock minus the bridge's, as of the latest frame's arrival.
    skew: u32,
    heard: u16,
    /// A bundle, and how much of it has been sent.
    offered: Option<(Arc<[u8]>, usize)>,
}

impl Link<Bridge> {
    /// Starts a link, which sends nothing until the client orders it.
    ///
    /// The client has been told that it may have `cap` slots a second. `segment` is the most bytes
    /// that TCP puts in a packet, and `seed` is a random number.
    pub fn bridge(cap: u16, segment: usize, seed: u64, now: Moment) -> Self {
        let full = segment.saturating_sub(RECORD_OVERHEAD + BridgeHead::BYTES);
        let side = Bridge {
            molder: BridgeMolder::default(),
            stopped: false,
            full: full.clamp(SLOT_BYTES, BridgeHead::LARGEST_PAYLOAD),
            credit: 0,
            slots: 0,
            cap,
            allowance: Allowance::new(cap, now),
            skew: 0,
            heard: 0,
            offered: None,
        };
        Self::new(side, seed, now)
    }

    /// Changes the cap. The client hears of it with the next frame, and decides on a rate within it.
    pub fn set_cap(&mut self, cap: u16) {
        self.side.cap = cap;
    }

    /// Sends a bundle in frames that would be dummies, in place of any that is under way. It wakes
    /// nothing, and the client's molder does not see it.
    pub fn offer_bundle(&mut self, bundle: Arc<[u8]>) {
        self.side.offered = Some((bundle, 0));
    }
}

impl Side for Bridge {}

impl Molding for Bridge {
    type Sent = BridgeHead;
    type Received = ClientHead;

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
        self.molder.next_poll()
    }

    /// The sizes and times of frames follow from the times of slots alone.
    fn poll(
        &mut self,
        now: Moment,
        unsent: usize,
    ) -> Result<Option<(BridgeHead, usize)>, LinkError> {
        let Some(Frame { header, .. }) = self.molder.poll(now) else { return Ok(None) };
        self.allowance.spend(now, Direction::Incoming)?;
        (self.credit, self.slots) = (self.credit + SLOT_BYTES, self.slots + 1);
        // After a stop, what comes next may be a wake-up, and real bytes decide that.
        if self.credit < self.full && !self.stopped && self.molder.next_poll() <= now + NEAR {
            return Ok(None);
        }
        let room = self.credit.min(self.full);
        self.credit -= room;
        self.allowance.tell(now, self.cap);
        let waiting = unsent.saturating_sub(room).div_ceil(SLOT_BYTES) as u16;
        let head = BridgeHead {
            clock: now.0 as u32,
            echo: self.skew.wrapping_add(now.0 as u32),
            heard: self.heard,
            cap: self.cap,
            slots: std::mem::take(&mut self.slots),
            report: Report { waiting, ..header },
        };
        Ok(Some((head, room)))
    }

    fn receive(&mut self, now: Moment, head: ClientHead, _: usize) -> Result<(), LinkError> {
        self.allowance.spend(now, Direction::Outgoing)?;
        (self.skew, self.heard) =
            (head.clock.wrapping_sub(now.0 as u32), self.heard.wrapping_add(1));
        match head.order {
            Order::Begin(_) => self.stopped = false,
            Order::Stop { .. } => self.stopped = true,
            Order::None | Order::Continue(_) => {}
        }
        self.molder.receive(now, Frame { header: head.order, cell: None })?;
        Ok(())
    }

    fn next_piece(&mut self, room: usize) -> Option<(Piece, Vec<u8>)> {
        let (bundle, from) = self.offered.take()?;
        let to = bundle.len().min(from + room);
        let piece = Piece { is_first: from == 0, is_last: to == bundle.len() };
        let bytes = bundle[from..to].to_vec();
        self.offered = (!piece.is_last).then_some((bundle, to));
        Some((piece, bytes))
    }

    fn closes_at(&self, progress: Progress, active_at: Moment) -> Moment {
        match progress {
            Progress::Open => Moment::NEVER,
            // On a grid, or the close would show when the last real byte crossed.
            _ => (active_at + OVERSTAY).next_on_grid(Moment::ZERO, OVERSTAY),
        }
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bridge").field("cap", &self.cap).finish_non_exhaustive()
    }
}
