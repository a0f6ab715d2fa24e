//! The link beneath a molded stream, as a state machine, for those who bring their own sockets
//! and encryption.
//!
//! A [`Link`] turns a byte stream into frames that follow a molder, with flow control, closing and
//! a ceiling that follows the network. It does no I/O and takes the time as an argument.
//!
//! ```
//! use mockingbird_client::link::{LARGEST_SEGMENT, Link};
//! use mockingbird_client::rand::RngExt;
//! use mockingbird_client::{Micros, Moment, Schedule, fresh_rng};
//!
//! fn first_frames(schedule: Schedule, now: Moment) -> Result<(), Box<dyn std::error::Error>> {
//!     let (round_trip, cap) = (Micros::from_millis(80), 4_000);
//!     let mut client = Link::client(schedule, round_trip, cap, now)?;
//!     let mut bridge = Link::bridge(cap, LARGEST_SEGMENT, fresh_rng().random(), now);
//!     client.write(now, b"tor's bytes");
//!     while let Some(departure) = client.poll(now)? {
//!         bridge.receive(departure.at, &departure.frame)?;
//!     }
//!     assert_eq!(bridge.output(), b"tor's bytes");
//!     // Poll each again at its `next_poll()`.
//!     Ok(())
//! }
//! ```

mod allowance;
mod bridge;
mod client;
mod frame;
mod path;
mod recent;
mod window;

use std::fmt;
use std::ops::{AddAssign, Sub};

pub use bridge::Bridge;
pub use client::Client;
use mockingbird_molder::{HeaderError, Micros, Moment, OrderError, QUEUE_LIMIT};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use self::frame::Frame;
pub use self::frame::{LARGEST_SEGMENT, RECORD_OVERHEAD, SLOT_BYTES, SLOT_COST};
use self::sealed::{Molding, Progress};
pub use self::window::WINDOW_BYTES;
use self::window::Window;

/// How long the network, the other end or a reader may stand still. After an outage of a minute,
/// TCP's backoff can take another minute to notice that it is over.
pub const OUTAGE: Micros = Micros::from_secs(180);

/// A frame leaves at least this long after its slot, so that it is ready even if its maker is late.
const PREPARATION: Micros = Micros(2_500);
/// Then it waits for two random spans of up to this length. A busy machine sends some 30 µs sooner
/// than an idle one, and their sum has no sharp edge against which that would show.
const DITHER: u64 = 2_000;
/// A caller that polls later than this has missed its slots, and the molder is told the true time.
const MISSED: Micros = Micros::from_millis(50);

/// One end of a molded link.
///
/// Give it the stream's bytes with [`write`](Self::write), and the other end's with
/// [`receive`](Self::receive). Hand [`output`](Self::output) to the stream's reader. At
/// [`next_poll`](Self::next_poll), and before any other call with a later time, call
/// [`poll`](Self::poll) until it gives `None`. Times may count from any origin, and must not go
/// back.
pub struct Link<S> {
    side: S,
    stream: Window,
    /// The start of a frame whose end has not come.
    arriving: Vec<u8>,
    dither: StdRng,
    /// The latest time that the molder has been told.
    clock: Moment,
    last_departure: Moment,
    traffic: Traffic,
    /// When output began to wait, or the reader last took some.
    waiting_since: Moment,
    /// When the stream last moved or changed.
    active_at: Moment,
    reader_stalled: bool,
    closed: bool,
}

/// [`Client`] or [`Bridge`].
pub trait Side: Molding {}

/// A frame to send as one encrypted record.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Departure {
    /// When it must leave, which is a few milliseconds after its slot.
    pub at: Moment,
    /// Its bytes.
    pub frame: Vec<u8>,
}

/// Bytes in both directions together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// The stream's own.
    pub real_bytes: u64,
    /// Those of all frames, in their TLS records. TCP's and IP's headers are left out.
    pub wire_bytes: u64,
}

/// Why a link must be closed at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The other end breaks the protocol.
    #[error("the other end sent {0}")]
    Malformed(&'static str),
    /// The other end's order or report is of no known kind.
    #[error("the other end sent {0}")]
    Header(#[from] HeaderError),
    /// The client asks for more than any bridge gives.
    #[error(transparent)]
    Order(#[from] OrderError),
    /// The client ignores this bridge's cap.
    #[error("the client went faster than the cap that it was told")]
    OverCap,
    /// The bridge or the network has failed.
    #[error("the bridge has sent none of its frames for 3 minutes")]
    Silent,
}

mod sealed {
    use super::frame::{Head, Piece};
    use super::{LinkError, Moment};

    /// What differs between the ends.
    pub trait Molding {
        type Sent: Head;
        type Received: Head;

        fn room(&self) -> usize;
        fn push(&mut self, now: Moment);
        fn clear(&mut self);
        fn next_poll(&self) -> Moment;
        /// If a frame is due, its head and the room for its payload. `unsent` bytes of the stream
        /// wait, and may change only the head.
        fn poll(
            &mut self,
            now: Moment,
            unsent: usize,
        ) -> Result<Option<(Self::Sent, usize)>, LinkError>;
        /// The frame brought `real` bytes of the stream.
        fn receive(
            &mut self,
            now: Moment,
            head: Self::Received,
            real: usize,
        ) -> Result<(), LinkError>;
        /// Some of a bundle, for a frame that the stream has left empty.
        fn next_piece(&mut self, _room: usize) -> Option<(Piece, Vec<u8>)> {
            None
        }
        fn receive_piece(&mut self, _piece: Piece, _bytes: &[u8]) -> Result<(), LinkError> {
            Err(LinkError::Malformed("a bundle to the bridge"))
        }
        /// When to close the wire, given how far the stream is and when it last moved.
        fn closes_at(&self, progress: Progress, active_at: Moment) -> Moment;
        /// Nothing more will cross.
        fn finish(&mut self) {}
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Progress {
        Open,
        InputEnded,
        Finished,
    }
}

impl<S: Side> Link<S> {
    /// How many more bytes [`write`](Self::write) takes.
    pub fn room(&self) -> usize {
        self.stream.room()
    }

    /// Queues bytes for the other end, and says how many it took.
    pub fn write(&mut self, now: Moment, bytes: &[u8]) -> usize {
        let taken = self.stream.write(bytes);
        self.settle(now);
        taken
    }

    /// No more bytes will be written. Those that wait are still sent.
    pub fn end_input(&mut self, now: Moment) {
        self.stream.end_input();
        self.active_at = now;
        self.settle(now);
    }

    /// Whether the input was ended, or has nobody left to read it.
    pub fn input_has_ended(&self) -> bool {
        self.stream.input_has_ended()
    }

    /// The next of the other end's bytes. Empty only if none wait.
    pub fn output(&self) -> &[u8] {
        self.stream.output()
    }

    /// The reader took `count` bytes of the output.
    pub fn consume(&mut self, now: Moment, count: usize) {
        self.stream.consume(count);
        self.waiting_since = if count > 0 { now } else { self.waiting_since };
        self.settle(now);
    }

    /// The reader is gone. Output is dropped from now on, and the other end stops sending any.
    pub fn drop_output(&mut self, now: Moment) {
        self.stream.drop_output();
        self.settle(now);
    }

    /// Whether the reader has had all that it will get.
    pub fn output_has_ended(&self) -> bool {
        self.stream.output_has_ended()
    }

    /// Whether the reader took nothing for an [`OUTAGE`], which ended the stream both ways.
    pub fn reader_stalled(&self) -> bool {
        self.reader_stalled
    }

    /// Whether the output lacks bytes, because the reader at either end stalled.
    pub fn output_was_cut_short(&self) -> bool {
        self.reader_stalled || self.stream.output_was_cut_short()
    }

    /// Whether the last byte has crossed in each direction. Frames go on until the link stops.
    pub fn is_finished(&self) -> bool {
        self.stream.is_finished()
    }

    /// Whether a poll has found it time to close the wire. Output may still wait.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// What has crossed so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// Takes bytes from the wire, which need not be whole frames.
    pub fn receive(&mut self, now: Moment, bytes: &[u8]) -> Result<(), LinkError> {
        let (mut arriving, mut taken) = (std::mem::take(&mut self.arriving), 0);
        arriving.extend(bytes);
        while let Some((frame, size)) = Frame::decode(&arriving[taken..])? {
            self.receive_frame(now, frame, size)?;
            taken += size;
        }
        arriving.drain(..taken);
        self.arriving = arriving;
        self.settle(now);
        Ok(())
    }

    /// When [`poll`](Self::poll) next has work, or [`Moment::NEVER`] until something comes.
    pub fn next_poll(&self) -> Moment {
        let wire = self.side.next_poll().min(self.closes_at());
        if self.closed { self.stalls_at() } else { wire.min(self.stalls_at()) }
    }

    /// The next frame that is due. Its bytes and its time are the same if the call is a little late.
    pub fn poll(&mut self, now: Moment) -> Result<Option<Departure>, LinkError> {
        if self.stalls_at() <= now {
            self.reader_stalled = true;
            self.stream.cut_input_short();
            self.drop_output(now);
        }
        self.closed |= self.closes_at() <= now;
        while !self.closed {
            let due = self.side.next_poll();
            let slot = if now.since(due) > MISSED { now } else { due.min(now).max(self.clock) };
            self.clock = slot;
            match self.side.poll(slot, self.stream.unsent())? {
                Some((head, room)) => return Ok(Some(self.depart(slot, head, room))),
                None if due > now => break,
                None => self.settle(slot),
            }
        }
        Ok(None)
    }

    fn new(side: S, seed: u64, now: Moment) -> Self {
        Self {
            side,
            stream: Window::default(),
            arriving: Vec::new(),
            dither: StdRng::seed_from_u64(seed),
            clock: now,
            last_departure: now,
            traffic: Traffic::default(),
            waiting_since: now,
            active_at: now,
            reader_stalled: false,
            closed: false,
        }
    }

    fn depart(&mut self, slot: Moment, head: S::Sent, room: usize) -> Departure {
        let (standing, real) = self.stream.send(room);
        let piece = if real.is_empty() { self.side.next_piece(room) } else { None };
        let (piece, payload) = match &piece {
            Some((piece, bytes)) => (Some(*piece), bytes),
            None => (None, &real),
        };
        let frame = Frame { standing, piece, head, payload }.encode(room);
        self.count(slot, real.len(), frame.len());
        self.settle(slot);
        let dither = self.dither.random_range(0..DITHER) + self.dither.random_range(0..DITHER);
        self.last_departure = self.last_departure.max(slot + PREPARATION + Micros(dither));
        Departure { at: self.last_departure, frame }
    }

    fn receive_frame(
        &mut self,
        now: Moment,
        Frame { standing, piece, head, payload }: Frame<'_, S::Received>,
        size: usize,
    ) -> Result<(), LinkError> {
        let was_finished = self.is_finished();
        if self.output().is_empty() {
            self.waiting_since = now;
        }
        let real = match piece {
            Some(piece) => self.side.receive_piece(piece, payload).map(|()| &[][..])?,
            None => payload,
        };
        self.stream.receive(standing, real)?;
        self.side.receive(now, head, real.len())?;
        self.count(now, real.len(), size);
        if self.is_finished() != was_finished {
            self.active_at = now;
        }
        Ok(())
    }

    fn count(&mut self, now: Moment, real: usize, size: usize) {
        let wire_bytes = (size + RECORD_OVERHEAD) as u64;
        self.traffic += Traffic { real_bytes: real as u64, wire_bytes };
        self.active_at = if real > 0 { now } else { self.active_at };
    }

    fn stalls_at(&self) -> Moment {
        if self.output().is_empty() { Moment::NEVER } else { self.waiting_since + OUTAGE }
    }

    fn closes_at(&self) -> Moment {
        let progress = match (self.is_finished(), self.input_has_ended()) {
            (true, _) => Progress::Finished,
            (false, true) => Progress::InputEnded,
            (false, false) => Progress::Open,
        };
        self.side.closes_at(progress, self.active_at)
    }

    /// Gives the molder one token for each slot that the stream needs. The bytes stay with the
    /// stream, so those that come later still fill a frame that has not left.
    fn settle(&mut self, now: Moment) {
        self.clock = now;
        let tokens = |side: &S| QUEUE_LIMIT as usize - side.room();
        let wanted = self.stream.slots_wanted();
        if wanted < tokens(&self.side) {
            self.side.clear();
        }
        (tokens(&self.side)..wanted).for_each(|_| self.side.push(now));
        if self.is_finished() {
            self.side.finish();
        }
    }
}

/// Shows none of the stream's bytes.
impl<S> fmt::Debug for Link<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("closed", &self.closed).finish_non_exhaustive()
    }
}

/// Shows none of the stream's bytes.
impl fmt::Debug for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Departure").field("at", &self.at).finish_non_exhaustive()
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        self.real_bytes += more.real_bytes;
        self.wire_bytes += more.wire_bytes;
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            real_bytes: self.real_bytes - earlier.real_bytes,
            wire_bytes: self.wire_bytes - earlier.wire_bytes,
        }
    }
}
