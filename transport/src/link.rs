//! A molded link, as a state machine.
//!
//! The molder queues only a token for each frame that the stream needs, and the bytes stay with
//! the stream. So bytes that come later still fill a frame that has not left.

mod bridge;
mod client;

use std::fmt;

pub use bridge::Bridge;
pub use client::Client;
use mockingbird_client::{Micros, OrderError};
use mockingbird_schema::Pace;

use self::sealed::Molding;
use crate::FRAME_BYTES;
use crate::frame::Frame;
use crate::stream::Stream;

/// How long a reader may take nothing, a bridge may send nothing, or a handshake may last.
/// The slowest pace leaves 7.5 s between the client's frames.
pub const PATIENCE: Micros = Micros::from_secs(15);

/// One end of a molded link.
///
/// Give it the stream's bytes with [`write`](Self::write), and the other end's frames with
/// [`receive`](Self::receive). Hand [`output`](Self::output) to the stream's reader. At
/// [`next_poll`](Self::next_poll), call [`poll`](Self::poll) until it gives `None`, and send each
/// frame as one encrypted record. Times may count from any origin, and must not go back.
pub struct Link<S> {
    side: S,
    stream: Stream,
    /// When output began to wait, or the reader last took some.
    waiting_since: Micros,
    /// When the stream last moved or changed.
    active_at: Micros,
    reader_stalled: bool,
    closed: bool,
}

/// [`Client`] or [`Bridge`].
pub trait Side: Molding {}

/// Why a link must be closed at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The other end speaks another version of the frame format.
    #[error("the other end sends frames of version {0}; upgrade the older end")]
    Version(u8),
    /// The other end breaks the protocol.
    #[error("the other end sent {0}")]
    Malformed(&'static str),
    /// The client asks for more than a bridge gives.
    #[error(transparent)]
    Order(#[from] OrderError),
    /// The bridge or the network has failed.
    #[error("the bridge has sent none of its frames for 15 s")]
    Silent,
    /// The caller's fault: the schedule has no pace.
    #[error("the transport does not carry the paper profile")]
    PaperProfile,
}

mod sealed {
    use super::{LinkError, Micros};
    use crate::frame::Note;

    /// What differs between the ends.
    pub trait Molding {
        fn room(&self) -> usize;
        fn push(&mut self, now: Micros);
        fn clear(&mut self);
        fn next_poll(&self) -> Micros;
        /// The note and the clock of the next frame that is due.
        fn poll(&mut self, now: Micros) -> Result<Option<(Note, u32)>, LinkError>;
        fn receive(
            &mut self,
            now: Micros,
            note: &Note,
            clock: u32,
            real: bool,
        ) -> Result<(), LinkError>;
        /// When to close the wire, given how far the stream is and when it last moved.
        fn closes_at(&self, progress: Progress, active_at: Micros) -> Micros;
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
    pub fn write(&mut self, now: Micros, bytes: &[u8]) -> usize {
        let taken = self.stream.write(bytes);
        self.settle(now);
        taken
    }

    /// No more bytes will be written. Those that wait are still sent.
    pub fn end_input(&mut self, now: Micros) {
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
    pub fn consume(&mut self, now: Micros, count: usize) {
        self.stream.consume(count);
        self.waiting_since = if count > 0 { now } else { self.waiting_since };
        self.settle(now);
    }

    /// The reader is gone. Output is dropped from now on, and the other end stops sending any.
    pub fn drop_output(&mut self, now: Micros) {
        self.stream.drop_output();
        self.settle(now);
    }

    /// Whether the reader has had all that it will get.
    pub fn output_has_ended(&self) -> bool {
        self.stream.output_has_ended()
    }

    /// Whether the reader took nothing for [`PATIENCE`], which ended the stream both ways.
    pub fn reader_stalled(&self) -> bool {
        self.reader_stalled
    }

    /// Whether the last byte has crossed in each direction. Frames go on to the next stop point.
    pub fn is_finished(&self) -> bool {
        self.stream.is_finished()
    }

    /// Whether a poll has found it time to close the wire. Output may still wait.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Takes a frame from the other end.
    pub fn receive(&mut self, now: Micros, frame: &[u8; FRAME_BYTES]) -> Result<(), LinkError> {
        let Frame { status, clock, note, payload } = Frame::decode(frame)?;
        let was_finished = self.is_finished();
        if self.output().is_empty() {
            self.waiting_since = now;
        }
        self.stream.receive(status, payload)?;
        self.side.receive(now, &note, clock, !payload.is_empty())?;
        if !payload.is_empty() || self.is_finished() != was_finished {
            self.active_at = now;
        }
        self.settle(now);
        Ok(())
    }

    /// When [`poll`](Self::poll) next has work, or [`Micros::NEVER`] until something comes.
    pub fn next_poll(&self) -> Micros {
        let wire = self.side.next_poll().min(self.closes_at());
        if self.closed { self.stalls_at() } else { wire.min(self.stalls_at()) }
    }

    /// The next frame that is due.
    pub fn poll(&mut self, now: Micros) -> Result<Option<[u8; FRAME_BYTES]>, LinkError> {
        if self.stalls_at() <= now {
            self.reader_stalled = true;
            self.stream.drop_input();
            self.drop_output(now);
        }
        self.closed |= self.closes_at() <= now;
        let due = if self.closed { None } else { self.side.poll(now)? };
        let Some((note, clock)) = due else { return Ok(None) };
        let (status, payload) = self.stream.send();
        self.active_at = if payload.is_empty() { self.active_at } else { now };
        self.settle(now);
        Ok(Some(Frame { status, clock, note, payload: &payload }.encode()))
    }

    fn new(side: S, now: Micros) -> Self {
        let (stream, waiting_since, active_at) = (Stream::default(), now, now);
        Self { side, stream, waiting_since, active_at, reader_stalled: false, closed: false }
    }

    fn stalls_at(&self) -> Micros {
        if self.output().is_empty() { Micros::NEVER } else { self.waiting_since + PATIENCE }
    }

    fn closes_at(&self) -> Micros {
        let progress = match (self.is_finished(), self.input_has_ended()) {
            (true, _) => sealed::Progress::Finished,
            (false, true) => sealed::Progress::InputEnded,
            (false, false) => sealed::Progress::Open,
        };
        self.side.closes_at(progress, self.active_at)
    }

    /// Gives the molder one token for each frame that the stream needs.
    fn settle(&mut self, now: Micros) {
        let tokens = |side: &S| Pace::QUEUE_LIMIT as usize - side.room();
        let wanted = self.stream.frames_wanted();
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
