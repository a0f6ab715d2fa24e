//! One end's share of the byte stream: its two queues, flow control and half-closing.
//!
//! Flow control holds bytes back and never frames, so a slow reader turns data into dummies and
//! leaves the wire as it was.

use std::collections::VecDeque;

use mockingbird_schema::Pace;

use crate::frame::Status;
use crate::{LinkError, PAYLOAD_BYTES};

/// The most bytes between one end's writer and the other end's reader. It covers a full queue,
/// which a flood must be able to reach, and a third of a second in flight at the fastest rate.
pub const WINDOW_BYTES: usize = 6 << 20;

/// A queue that has emptied keeps this many places.
const KEPT_PLACES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Stream {
    /// Payloads, all full but the last.
    outbox: VecDeque<Vec<u8>>,
    inbox: VecDeque<u8>,
    /// How many bytes have been written, modulo 2³².
    written: u32,
    /// `ended` is set as soon as the input ends, and is told only once the outbox is empty.
    own: Status,
    told: Status,
    peer: Status,
}

impl Stream {
    pub(crate) fn room(&self) -> usize {
        let places = Pace::QUEUE_LIMIT as usize - self.outbox.len();
        let undelivered = self.written.wrapping_sub(self.peer.delivered) as usize;
        let room = WINDOW_BYTES.saturating_sub(undelivered).min(places * PAYLOAD_BYTES);
        if self.own.ended { 0 } else { room }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.room());
        let mut rest = &bytes[..taken];
        if let Some(last) = self.outbox.back_mut() {
            let (top_up, others) = rest.split_at(rest.len().min(PAYLOAD_BYTES - last.len()));
            last.extend(top_up);
            rest = others;
        }
        self.outbox.extend(rest.chunks(PAYLOAD_BYTES).map(<[u8]>::to_vec));
        self.written = self.written.wrapping_add(taken as u32);
        taken
    }

    pub(crate) fn end_input(&mut self) {
        self.own.ended = true;
    }

    /// Ends the input, and drops what has not been sent.
    pub(crate) fn drop_input(&mut self) {
        (self.own.ended, self.outbox) = (true, VecDeque::new());
    }

    pub(crate) fn input_has_ended(&self) -> bool {
        self.own.ended
    }

    pub(crate) fn output(&self) -> &[u8] {
        self.inbox.as_slices().0
    }

    pub(crate) fn consume(&mut self, count: usize) {
        let count = self.inbox.drain(..count.min(self.inbox.len())).len();
        self.own.delivered = self.own.delivered.wrapping_add(count as u32);
        if self.inbox.is_empty() {
            self.inbox.shrink_to(KEPT_PLACES);
        }
    }

    pub(crate) fn drop_output(&mut self) {
        (self.own.deaf, self.inbox) = (true, VecDeque::new());
    }

    pub(crate) fn output_has_ended(&self) -> bool {
        self.own.deaf || self.peer.ended && self.inbox.is_empty()
    }

    /// Whether the last byte has crossed in each direction.
    pub(crate) fn is_finished(&self) -> bool {
        self.told.ended && self.peer.ended
    }

    /// How many frames it needs. News that the other end may be waiting for takes one, or both
    /// could wait on a stopped link for ever.
    pub(crate) fn frames_wanted(&self) -> usize {
        let (own, told) = (self.own, self.told);
        let freed = own.delivered.wrapping_sub(told.delivered) as usize;
        let awaited = own.deaf != told.deaf || freed >= WINDOW_BYTES / 4;
        let has_news = own.ended != told.ended || awaited && !self.peer.ended;
        self.outbox.len().max(has_news.into())
    }

    /// What the next frame carries.
    pub(crate) fn send(&mut self) -> (Status, Vec<u8>) {
        let payload = self.outbox.pop_front().unwrap_or_default();
        self.told = Status { ended: self.own.ended && self.outbox.is_empty(), ..self.own };
        (self.told, payload)
    }

    pub(crate) fn receive(&mut self, status: Status, payload: &[u8]) -> Result<(), LinkError> {
        if self.peer.ended && !(status.ended && payload.is_empty()) {
            return Err(LinkError::Malformed("more of a stream that it had ended"));
        }
        if self.inbox.len() + payload.len() > WINDOW_BYTES {
            return Err(LinkError::Malformed("more bytes than the window allows"));
        }
        if !self.own.deaf {
            self.inbox.extend(payload);
        }
        if status.deaf {
            self.drop_input();
        }
        self.peer = status;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_writes_share_a_frame() {
        let mut stream = Stream::default();
        [536, 536, 14].into_iter().for_each(|size| _ = stream.write(&vec![1; size]));
        assert_eq!(stream.frames_wanted(), 2);
        assert_eq!([stream.send().1.len(), stream.send().1.len()], [PAYLOAD_BYTES; 2]);
    }

    #[test]
    fn a_peer_cannot_overrun_the_window_or_go_on_after_its_end() {
        let mut stream = Stream::default();
        let mut full_frame = || stream.receive(Status::default(), &[0; PAYLOAD_BYTES]).ok();
        assert_eq!(std::iter::from_fn(&mut full_frame).count(), WINDOW_BYTES / PAYLOAD_BYTES);

        let (mut stream, ended) = (Stream::default(), Status { ended: true, ..Status::default() });
        assert_eq!(stream.receive(ended, b"last"), Ok(()));
        assert!(stream.receive(ended, b"more").is_err());
    }
}
