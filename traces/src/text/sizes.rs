//! Turns rows of sizes into cells.

use std::collections::HashMap;
use std::net::SocketAddr;

use mockingbird_schema::{Cell, Direction, FEWEST_CELLS, Micros};

use crate::capture::{self, Connections};
use crate::cell_count::{
    Batch, SMALLEST_CELL, cells_by_segment, cells_of, is_telltale, whole_cells,
};
use crate::finding::Content;
use crate::{Fault, Format};

/// Ethernet, IPv4 and TCP headers with timestamps, for sets that count those.
const LARGEST_BARE_ACK: u32 = 66;
/// What a size may count besides the payload: nothing, or TCP with and without timestamps, over
/// IPv4 or IPv6, in Ethernet, in nothing or in Linux's two cooked headers.
const HEADERS: [u32; 13] = [0, 66, 54, 52, 40, 68, 56, 72, 60, 86, 74, 88, 92];
/// What the options of a SYN or of a selective acknowledgement add to those headers.
const OPTIONS: [u32; 5] = [8, 12, 20, 28, 36];

pub(super) struct Packet {
    pub(super) time: Micros,
    pub(super) direction: Direction,
    pub(super) bytes: u32,
}

pub(super) struct Segment {
    pub(super) time: Micros,
    pub(super) from: SocketAddr,
    pub(super) to: SocketAddr,
    pub(super) sequence: Option<u32>,
    pub(super) bytes: u32,
}

/// The cells in a table of packets, which are found as in the capture that it was made from.
pub(super) fn between_addresses(segments: &[Segment]) -> Result<Vec<Cell>, Fault> {
    let (mut connections, mut sent) = (Connections::default(), HashMap::<_, u32>::new());
    let lengths = payloads(&segments.iter().map(|segment| segment.bytes).collect::<Vec<_>>());
    for (&Segment { time, from, to, sequence, .. }, length) in segments.iter().zip(lengths) {
        if from == to {
            return Err(Fault::SameEnds);
        }
        let sent = sent.entry((from, to)).or_default();
        let sequence = sequence.unwrap_or(std::mem::replace(sent, sent.wrapping_add(length)));
        let segment = capture::Segment {
            sequence,
            length,
            header_length: Some(0),
            starts_tls_handshake: false,
        };
        connections.add_segment(time, from, to, false, segment);
    }
    Some(connections.into_cells()?).filter(|cells| !cells.is_empty()).ok_or(Fault::NoTorLink)
}

pub(super) fn content(format: Format, packets: &[Packet]) -> Result<Content, Fault> {
    if let Some(first) = packets.first()
        && packets.iter().all(|packet| packet.bytes < SMALLEST_CELL)
    {
        return Err(Fault::SmallSizes(first.bytes));
    }
    let is_one_way = packets.iter().all(|packet| packet.direction == Direction::Outgoing);
    if is_one_way && format != Format::Maybenot && packets.len() >= FEWEST_CELLS {
        return Err(Fault::UnsignedSizes);
    }
    let exact: Option<_> = packets.iter().map(|packet| whole_cells(packet.bytes)).collect();
    let (format, counts) = match exact {
        Some(counts) => (format, counts),
        None => (Format::PacketSizes, estimate(packets)),
    };
    let batch = |(&Packet { time, direction, .. }, cells)| Batch { time, direction, cells };
    let batches: Vec<_> = packets.iter().zip(counts).map(batch).collect();
    Ok(Content::of(format, cells_of(&batches)?))
}

fn estimate(packets: &[Packet]) -> Vec<u32> {
    let mut counts = vec![0; packets.len()];
    let payloads = payloads(&packets.iter().map(|packet| packet.bytes).collect::<Vec<_>>());
    for direction in [Direction::Outgoing, Direction::Incoming] {
        let (places, lengths): (Vec<_>, Vec<_>) = (packets.iter().enumerate())
            .filter(|(_, packet)| packet.direction == direction && packet.bytes > LARGEST_BARE_ACK)
            .map(|(at, _)| (at, payloads[at]))
            .unzip();
        for (at, cells) in places.into_iter().zip(cells_by_segment(&lengths)) {
            counts[at] = cells;
        }
    }
    counts
}

/// Takes from `sizes` those headers that leave the most of them with the exact length of cells.
fn payloads(sizes: &[u32]) -> Vec<u32> {
    let exact = |headers: &u32| {
        sizes.iter().filter(|size| is_telltale(size.saturating_sub(*headers))).count()
    };
    let headers = HEADERS.into_iter().rev().max_by_key(exact).unwrap_or_default();
    let is_payload = |length: &u32| headers == 0 || !OPTIONS.contains(length);
    sizes.iter().map(|size| size.checked_sub(headers).filter(is_payload).unwrap_or(0)).collect()
}
