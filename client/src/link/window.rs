//! One end's share of the byte stream: its two queues, flow control and half-closing.
//!
//! Flow control holds bytes back and never frames, so a slow reader turns data into dummies and
//! leaves the wire as it was.

use std::collections::VecDeque;

use super::frame::Standing;
use super::{LinkError, SLOT_BYTES};

/// The most bytes between one end's writer and the other end's reader. It carries 20 Mbit/s over a
/// round trip of 0.8 s.
pub const WINDOW_BYTES: usize = 2 << 20;

/// A queue that has emptied keeps this much memory.
const KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Window {
    outbox: VecDeque<u8>,
    inbox: VecDeque<u8>,
    /// How many bytes have been written, modulo 2³².
    written: u32,
    /// `ended` is set as soon as the input ends, and is told only once the outbox is empty.
    own: Standing,
    told: Standing,
    peer: Standing,
}

impl Window {
    pub(crate) fn room(&self) -> usize {
        // The outbox counts too, in case the peer claims bytes that it was never sent.
        let undelivered = self.written.wrapping_sub(self.peer.delivered) as usize;
        let room = WINDOW_BYTES.saturating_sub(undelivered.max(self.outbox.len()));
        if self.own.ended { 0 } else { room }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.room());
        self.outbox.extend(&bytes[..taken]);
        self.written = self.written.wrapping_add(taken as u32);
        taken
    }

    pub(crate) fn end_input(&mut self) {
        self.own.ended = true;
    }

    /// Ends the input, and drops what has not been sent.
    fn drop_input(&mut self) {
        (self.own.ended, self.outbox) = (true, VecDeque::new());
    }

    /// The same, and the peer is told that this is no orderly end.
    pub(crate) fn cut_input_short(&mut self) {
        self.own.cut_short = !self.told.ended;
        self.drop_input();
    }

    pub(crate) fn output_was_cut_short(&self) -> bool {
        self.peer.cut_short
    }

    pub(crate) fn input_has_ended(&self) -> bool {
        self.own.ended
    }

    pub(crate) fn output(&self) -> &[u8] {
        self.inbox.as_slices().0
    }

    pub(crate) fn consume(&mut self, count: usize) {
        let count = discard(&mut self.inbox, count);
        self.own.delivered = self.own.delivered.wrapping_add(count as u32);
    }

    pub(crate) fn drop_output(&mut self) {
        (self.own.reader_gone, self.inbox) = (true, VecDeque::new());
    }

    pub(crate) fn output_has_ended(&self) -> bool {
        self.own.reader_gone || self.peer.ended && self.inbox.is_empty()
    }

    /// Whether the last byte has crossed in each direction.
    pub(crate) fn is_finished(&self) -> bool {
        self.told.ended && self.peer.ended
    }

    pub(crate) fn unsent(&self) -> usize {
        self.outbox.len()
    }

    /// How many slots it needs. News that the other end may be waiting for takes one, or both
    /// could wait on a stopped link for ever.
    pub(crate) fn slots_wanted(&self) -> usize {
        let (own, told) = (self.own, self.told);
        let freed = own.delivered.wrapping_sub(told.delivered) as usize;
        let awaited = own.reader_gone != told.reader_gone || freed >= WINDOW_BYTES / 4;
        let has_news = own.ended != told.ended || awaited && !self.peer.ended;
        self.outbox.len().div_ceil(SLOT_BYTES).max(has_news.into())
    }

    /// What the next frame carries, if it has room for this many bytes.
    pub(crate) fn send(&mut self, room: usize) -> (Standing, Vec<u8>) {
        let (front, back) = self.outbox.as_slices();
        let front = &front[..front.len().min(room)];
        let payload = [front, &back[..back.len().min(room - front.len())]].concat();
        discard(&mut self.outbox, payload.len());
        self.told = Standing { ended: self.own.ended && self.outbox.is_empty(), ..self.own };
        (self.told, payload)
    }

    pub(crate) fn receive(&mut self, standing: Standing, payload: &[u8]) -> Result<(), LinkError> {
        if self.peer.ended && !(standing.ended && payload.is_empty()) {
            return Err(LinkError::Malformed("more of a stream that it had ended"));
        }
        if self.inbox.len() + payload.len() > WINDOW_BYTES {
            return Err(LinkError::Malformed("more bytes than the window allows"));
        }
        if !self.own.reader_gone {
            self.inbox.extend(payload);
        }
        if standing.reader_gone {
            self.drop_input();
        }
        self.peer = standing;
        Ok(())
    }
}

fn discard(queue: &mut VecDeque<u8>, count: usize) -> usize {
    let count = queue.drain(..count.min(queue.len())).len();
    if queue.is_empty() {
        queue.shrink_to(KEPT_BYTES);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_writes_share_a_slot() {
        let mut stream = Window::default();
        [536, 536, 14].into_iter().for_each(|size| _ = stream.write(&vec![1; size]));
        assert_eq!(stream.slots_wanted(), 2);
        assert_eq!([0; 3].map(|_| stream.send(SLOT_BYTES).1.len()), [SLOT_BYTES, SLOT_BYTES, 0]);
    }

    #[test]
    fn a_peer_cannot_overrun_the_window_or_go_on_after_its_end() {
        let mut stream = Window::default();
        let mut full_frame = || stream.receive(Standing::default(), &[0; SLOT_BYTES]).ok();
        assert_eq!(std::iter::from_fn(&mut full_frame).count(), WINDOW_BYTES / SLOT_BYTES);

        let ended = Standing { ended: true, ..Standing::default() };
        let mut stream = Window::default();
        assert_eq!(stream.receive(ended, b"last"), Ok(()));
        assert!(stream.receive(ended, b"more").is_err());
    }

    #[test]
    fn a_peer_can_tell_a_stream_that_is_cut_short_from_one_that_ends() {
        let is_cut_short = |end: fn(&mut Window)| {
            let [mut writer, mut reader]: [Window; 2] = Default::default();
            writer.write(b"unsent");
            end(&mut writer);
            let (standing, payload) = writer.send(SLOT_BYTES);
            reader.receive(standing, &payload).unwrap();
            reader.output_was_cut_short()
        };
        assert!(is_cut_short(Window::cut_input_short) && !is_cut_short(Window::end_input));
    }

    #[test]
    fn a_peer_that_claims_unsent_bytes_gets_no_more_room() {
        let mut stream = Window::default();
        let delivered = stream.write(&vec![0; WINDOW_BYTES]) as u32;
        stream.receive(Standing { delivered, ..Standing::default() }, &[]).unwrap();
        assert_eq!(stream.room(), 0);
    }
}
