//! One direction of a TCP connection, as its receiver would hand it on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Range, RangeInclusive};

use mockingbird_schema::Micros;

use super::segment::Segment;
use crate::cell_count::{SMALLEST_FULL_SEGMENT, most_common};

const HEADER_LENGTHS: RangeInclusive<u32> = 20..=60;

/// When a packet was captured. Its place in the file orders those of the same microsecond.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrival {
    pub(super) time: Micros,
    pub(super) packet: usize,
}

/// Bytes that the receiver had not seen before and could hand on.
pub(super) struct Delivery {
    pub(super) arrival: Arrival,
    pub(super) length: u32,
}

struct Payload {
    arrival: Arrival,
    bytes: Range<i64>,
    starts_tls_handshake: bool,
}

#[derive(Default)]
pub(super) struct Stream(Vec<(Arrival, Segment)>);

impl Stream {
    pub(super) fn push(&mut self, arrival: Arrival, segment: Segment) {
        self.0.push((arrival, segment));
    }

    /// Each byte after the TLS handshake once, in order: a retransmission adds nothing, and a
    /// segment that overtook another waits for it.
    pub(super) fn deliveries(&self) -> Vec<Delivery> {
        let payloads = self.payloads();
        let mut captured = captured_ranges(&payloads).into_iter();
        let mut awaited = captured.next().unwrap_or_default();
        let mut waiting = BinaryHeap::new();
        let mut deliveries = Vec::new();
        let (mut handshake_goes_on, mut handshake_is_over) = (false, false);
        for Payload { arrival, bytes, starts_tls_handshake } in payloads {
            waiting.push(Reverse((bytes.start, bytes.end, starts_tls_handshake)));
            while let Some(&Reverse((start, end, starts_handshake))) = waiting.peek()
                && start <= awaited.start
            {
                waiting.pop();
                if end <= awaited.start {
                    continue;
                }
                let length = (end - awaited.start) as u32;
                if !handshake_is_over && (starts_handshake || handshake_goes_on) {
                    handshake_goes_on = length >= SMALLEST_FULL_SEGMENT;
                } else {
                    handshake_is_over = true;
                    deliveries.push(Delivery { arrival, length });
                }
                awaited.start = end;
                if awaited.is_empty() {
                    // What the capture dropped will never come, so nothing waits for it.
                    awaited = captured.next().unwrap_or(awaited);
                }
            }
        }
        deliveries
    }

    fn payloads(&self) -> Vec<Payload> {
        let usual_header = self.usual_header_length();
        let mut start = 0_i64;
        let payloads = self.0.iter().filter_map(|&(arrival, ref segment)| {
            // Sequence numbers wrap, so each is placed by its distance from the one before.
            start += i64::from(segment.sequence.wrapping_sub(start as u32).cast_signed());
            let may_be_all_header = HEADER_LENGTHS.contains(&segment.length);
            let header = segment.header_length.or((!may_be_all_header).then_some(usual_header))?;
            let length = segment.length.checked_sub(header).filter(|&length| length > 0)?;
            let (bytes, starts_tls_handshake) =
                (start..start + i64::from(length), segment.starts_tls_handshake);
            Some(Payload { arrival, bytes, starts_tls_handshake })
        });
        payloads.collect()
    }

    /// The header is the part of a segment that does not advance the sequence number.
    fn usual_header_length(&self) -> u32 {
        let lengths = self.0.array_windows().map(|[(_, this), (_, next)]| {
            this.length.wrapping_sub(next.sequence.wrapping_sub(this.sequence))
        });
        most_common(lengths.filter(|length| HEADER_LENGTHS.contains(length)))
            .unwrap_or(*HEADER_LENGTHS.start())
    }
}

fn captured_ranges(payloads: &[Payload]) -> Vec<Range<i64>> {
    let mut ranges: Vec<_> = payloads.iter().map(|payload| payload.bytes.clone()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let touches = next.start <= joined.end;
        if touches {
            joined.end = joined.end.max(next.end);
        }
        touches
    });
    ranges
}
