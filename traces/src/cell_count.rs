//! Counts the cells in a stream of TLS records, from the lengths of its segments alone.
//!
//! Lengths are all that a short snap length leaves. Going by them always means that a capture
//! reads the same however much of each packet it kept.

use std::collections::BTreeMap;

use mockingbird_schema::{Cell, Direction, Micros};

use crate::Fault;
use crate::limits::MOST_CELLS_A_VISIT;

/// A cell under link protocol 4 and later (tor-spec, "Cells").
const CELL: u64 = 514;
/// A cell under earlier link protocols.
pub(crate) const SMALLEST_CELL: u32 = 512;
/// A cell alone in a TLS 1.2 record.
pub(crate) const LARGEST_CELL: u32 = 543;
/// What AES-GCM adds to a record in TLS 1.2 (RFC 5288) and in TLS 1.3 (RFC 8446).
const RECORD_OVERHEADS: [u64; 2] = [29, 22];
/// The part of that overhead which comes after the last cell.
const RECORD_TAG: u128 = 16;
/// A cell of 512 bytes under the CBC suites of older links, without and with an empty record.
const CBC_CELLS: [u32; 2] = [565, 586];
/// The most that one write adds to its cells: an empty CBC record, or a packet's headers.
const LARGEST_OVERHEAD: u32 = 86;
/// A cell and its share of a record's overhead in bulk, where Tor writes about 4 KiB a record.
const CELL_IN_BULK: u64 = 518;
/// Any path carries segments of this length, so a shorter one is never full.
pub(crate) const SMALLEST_FULL_SEGMENT: u32 = 1200;
/// Beyond this many cells, most lengths could be some number of records.
const MOST_TELLING_CELLS: u32 = 8;

/// Cells that passed together.
pub(crate) struct Batch {
    pub(crate) time: Micros,
    pub(crate) direction: Direction,
    pub(crate) cells: u32,
}

pub(crate) fn cells_of(batches: &[Batch]) -> Result<Vec<Cell>, Fault> {
    let total: u64 = batches.iter().map(|batch| u64::from(batch.cells)).sum();
    if total > MOST_CELLS_A_VISIT as u64 {
        return Err(Fault::VisitTooLarge);
    }
    let cells = batches.iter().flat_map(|batch| {
        std::iter::repeat_n(Cell::new(batch.time, batch.direction), batch.cells as usize)
    });
    Ok(cells.collect())
}

/// The cells in `length` bytes, if those are whole cells with or without their TLS records.
pub(crate) fn whole_cells(length: u32) -> Option<u32> {
    let few = length / SMALLEST_CELL;
    if (1..=MOST_TELLING_CELLS).contains(&few) && length <= few * LARGEST_CELL {
        return Some(few);
    }
    let cell = [512, 514, 536, 543].into_iter().find(|&cell| length.is_multiple_of(cell))?;
    Some(length / cell)
}

/// Whether `length` is exactly that of a few cells, which other traffic seldom is.
pub(crate) fn is_telltale(length: u32) -> bool {
    let in_records = |&overhead: &u64| cells_in_records(length.into(), overhead).is_some();
    length == CELL as u32
        || CBC_CELLS.contains(&length)
        || (length <= MOST_TELLING_CELLS * LARGEST_CELL && RECORD_OVERHEADS.iter().any(in_records))
}

/// How many cells each segment completes, given the segments of one direction in order.
///
/// Segments are gathered into runs that end where a record ends. The length of such a run has only
/// one likely split into cells and overhead, so errors do not add up along the stream.
pub(crate) fn cells_by_segment(lengths: &[u32]) -> Vec<u32> {
    let (overhead, full) = (record_overhead(lengths), full_segment(lengths));
    let estimate = |bytes: u64| (bytes + CELL / 4) / CELL_IN_BULK;
    let mut counts = Vec::with_capacity(lengths.len());
    let mut run = 0;
    for (at, &length) in lengths.iter().enumerate() {
        let before = run;
        run += u64::from(length);
        if full.is_some_and(|full| length.is_multiple_of(full)) {
            continue;
        }
        if let Some(cells) = cells_in_records(run, overhead) {
            spread(cells, &lengths[counts.len()..=at], &mut counts);
            run = 0;
        } else if let Some(cells) = cells_in_one_write(length) {
            // The run began in mid-record or lost a segment, and this one gets back in step.
            spread(estimate(before), &lengths[counts.len()..at], &mut counts);
            counts.push(cells);
            run = 0;
        }
    }
    let rest = cells_in_records(run, overhead).unwrap_or(estimate(run));
    spread(rest, &lengths[counts.len()..], &mut counts);
    counts
}

/// Solves `bytes = cells × 514 + records × overhead`, with at least a cell for each record.
fn cells_in_records(bytes: u64, overhead: u64) -> Option<u64> {
    (1..=(bytes / (CELL + overhead)).min(CELL))
        .map(|records| bytes - records * overhead)
        .find(|payload| payload.is_multiple_of(CELL))
        .map(|payload| payload / CELL)
}

fn cells_in_one_write(length: u32) -> Option<u32> {
    let few = length / SMALLEST_CELL;
    let fits = length <= few * LARGEST_CELL || length % SMALLEST_CELL <= LARGEST_OVERHEAD;
    ((1..=MOST_TELLING_CELLS).contains(&few) && fits).then_some(few)
}

/// Gives each of a run's cells to the segment that holds its last byte.
fn spread(cells: u64, lengths: &[u32], counts: &mut Vec<u32>) {
    let total: u128 = lengths.iter().copied().map(u128::from).sum();
    let (mut bytes, mut given) = (0, 0);
    for &length in lengths {
        bytes += u128::from(length);
        let complete = (bytes + RECORD_TAG).min(total) * u128::from(cells) / total.max(1);
        counts.push((complete - given) as u32);
        given = complete;
    }
}

fn record_overhead(lengths: &[u32]) -> u64 {
    let lone_records =
        |overhead| lengths.iter().filter(|&&length| u64::from(length) % CELL == overhead).count();
    let [older, newer] = RECORD_OVERHEADS;
    if lone_records(newer) > lone_records(older) { newer } else { older }
}

/// The length at which TCP cuts the stream without regard to records.
fn full_segment(lengths: &[u32]) -> Option<u32> {
    let could_be_full = |&length: &u32| length >= SMALLEST_FULL_SEGMENT && !is_telltale(length);
    most_common(lengths.iter().copied().filter(could_be_full))
}

/// The smallest of the values that occur most often.
pub(crate) fn most_common(values: impl Iterator<Item = u32>) -> Option<u32> {
    let mut counts = BTreeMap::<u32, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn records_cut_into_segments_keep_their_cells() {
        let mut random = StdRng::seed_from_u64(1);
        for (overhead, full) in [(29, 1448), (22, 1448), (29, 1460), (22, 1380)] {
            let (mut lengths, mut cells) = (Vec::new(), 0);
            for _ in 0..300 {
                let records = random.random_range(1..12);
                let written = records + random.random_range(0..=6 * records);
                let bytes = written * 514 + records * overhead;
                lengths.extend(std::iter::repeat_n(full, (bytes / full) as usize));
                lengths.extend(Some(bytes % full).filter(|&rest| rest > 0));
                cells += written;
            }
            assert_eq!(cells_by_segment(&lengths).iter().sum::<u32>(), cells, "{overhead} {full}");
        }
    }

    #[test]
    fn a_stream_that_starts_in_mid_record_gets_back_in_step() {
        assert_eq!(cells_by_segment(&[100, 543, 300, 243, 1057]), [0, 1, 0, 1, 2]);
    }
}
