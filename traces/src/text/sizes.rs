//! Turns rows of sizes into cells.

use mockingbird_schema::{Direction, FEWEST_CELLS, Micros};

use crate::cell_count::{Batch, SMALLEST_CELL, cells_by_segment, trace_of, whole_cells};
use crate::finding::Content;
use crate::{Fault, Format};

/// Ethernet, IPv4 and TCP headers with timestamps, for sets that count those.
const LARGEST_BARE_ACK: u32 = 66;

pub(super) struct Packet {
    pub(super) time: Micros,
    pub(super) direction: Direction,
    pub(super) bytes: u32,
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
    Ok(Content::unlabelled(format, trace_of(&batches)?))
}

fn estimate(packets: &[Packet]) -> Vec<u32> {
    let mut counts = vec![0; packets.len()];
    for direction in [Direction::Outgoing, Direction::Incoming] {
        let (places, lengths): (Vec<_>, Vec<_>) = (packets.iter().enumerate())
            .filter(|(_, packet)| packet.direction == direction && packet.bytes > LARGEST_BARE_ACK)
            .map(|(at, packet)| (at, packet.bytes))
            .unzip();
        for (at, cells) in places.into_iter().zip(cells_by_segment(&lengths)) {
            counts[at] = cells;
        }
    }
    counts
}
