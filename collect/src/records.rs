//! Counts the cells in one direction of a Tor link, from the headers of its TLS records.

/// A cell under link protocol 4 and later (tor-spec, "Cells").
const CELL: usize = 514;
const HEADER: usize = 5;
const CHANGE_CIPHER_SPEC: u8 = 20;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
/// The content type and the tag in a TLS 1.3 record (RFC 8446, 5.2).
const TLS13_OVERHEAD: usize = 17;
/// A TLS 1.2 Finished message, which is the first that the cipher protects (RFC 5246, 7.4.9).
const FINISHED: usize = 16;
/// A second hello under TLS 1.3 comes in the same place as Finished, and is longer than this.
const LARGEST_FINISHED: usize = 64;

/// tor cuts records without regard to cells, so their contents are summed.
pub(crate) struct CellCounter {
    header: Vec<u8>,
    /// Bytes of the current record that are still to come.
    left: usize,
    overhead: usize,
    previous_kind: u8,
    /// Bytes of a cell that is not complete yet.
    partial_cell: usize,
}

impl CellCounter {
    pub(crate) fn new() -> Self {
        let header = Vec::with_capacity(HEADER);
        Self { header, left: 0, overhead: TLS13_OVERHEAD, previous_kind: 0, partial_cell: 0 }
    }

    /// Takes the next bytes of the stream, and says how many cells their records complete.
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> usize {
        while !bytes.is_empty() {
            let in_header = self.header.len() < HEADER;
            let wanted = if in_header { HEADER - self.header.len() } else { self.left };
            let taken;
            (taken, bytes) = bytes.split_at(wanted.min(bytes.len()));
            if in_header {
                self.header.extend(taken);
            }
            let [kind, _, _, high, low] = self.header[..] else { continue };
            let length = u16::from_be_bytes([high, low]).into();
            self.left = if in_header { length } else { self.left - taken.len() };
            if self.left == 0 {
                self.end_record(kind, length);
            }
        }
        let cells = self.partial_cell / CELL;
        self.partial_cell %= CELL;
        cells
    }

    /// Marks a boundary between cells, which a silent link is at. The handshake's messages have
    /// other sizes, and would leave the count out of step.
    pub(crate) fn align(&mut self) {
        self.partial_cell = 0;
    }

    fn end_record(&mut self, kind: u8, length: usize) {
        match (self.previous_kind, kind) {
            (_, APPLICATION_DATA) => self.partial_cell += length.saturating_sub(self.overhead),
            (CHANGE_CIPHER_SPEC, HANDSHAKE) if length <= LARGEST_FINISHED => {
                self.overhead = length.saturating_sub(FINISHED);
            }
            _ => {}
        }
        self.previous_kind = kind;
        self.header.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u8, length: usize) -> Vec<u8> {
        [&[kind, 3, 3][..], &(length as u16).to_be_bytes(), &vec![APPLICATION_DATA; length]]
            .concat()
    }

    #[test]
    fn every_cell_counts_once_however_records_and_reads_are_cut() {
        let tls13_with_retry = (17, [(22, 300), (20, 1), (22, 330), (23, 53)]);
        let tls12_gcm = (24, [(22, 300), (22, 70), (20, 1), (22, 40)]);
        let tls12_chacha = (16, [(22, 300), (22, 70), (20, 1), (22, 32)]);
        for (overhead, handshake) in [tls13_with_retry, tls12_gcm, tls12_chacha] {
            for read in [1, 3, 536, 1448, 65_536] {
                let mut counter = CellCounter::new();
                for (kind, length) in handshake.into_iter().chain([(23, 2_000)]) {
                    counter.feed(&record(kind, length));
                }
                counter.align();
                let lone = record(23, CELL + overhead);
                let (most, last) = lone.split_at(lone.len() - 1);
                assert_eq!([counter.feed(most), counter.feed(last)], [0, 1]);

                let cells = vec![0; 1_000 * CELL];
                let records = cells.chunks(4_064).map(|part| record(23, part.len() + overhead));
                let stream = records.collect::<Vec<_>>().concat();
                let counted: usize = stream.chunks(read).map(|part| counter.feed(part)).sum();
                assert_eq!((counted, counter.partial_cell), (1_000, 0), "{overhead} {read}");
            }
        }
    }
}
