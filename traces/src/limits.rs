//! The bounds on input, and the count that holds a whole set to them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::Fault;

/// In bytes.
pub(crate) const LONGEST_LINE: usize = 4096;
/// In bytes, for a path inside an archive.
pub(crate) const LONGEST_NAME: usize = 1024;
/// For what a tar says of one member: its name, its attributes and its holes.
pub(crate) const LONGEST_TAR_HEADERS_KIB: u64 = 1024;
/// For a file that is held in memory: text, a capture, or any member of an archive.
pub(crate) const LARGEST_FILE_MIB: u64 = 256;
/// A gigabyte of traffic. Heavy pages have some ten thousand cells.
pub(crate) const MOST_CELLS_A_VISIT: usize = 2_000_000;
/// The most that one IP packet holds.
pub(crate) const LARGEST_PACKET: u32 = 65_535;
/// libpcap's largest snap length. A packet that claims more is damaged, and not just unfinished.
pub(crate) const LARGEST_FRAME: usize = 262_144;
/// Eight gigabytes in memory.
pub(crate) const MOST_CELLS: usize = 1_000_000_000;
/// Files and array rows together.
pub(crate) const MOST_FILES: usize = 4_000_000;
/// The zeros that fill rows included.
pub(crate) const MOST_ARRAY_VALUES: u64 = 1 << 32;
/// An npz in a zip in a tar, say.
pub(crate) const DEEPEST_NESTING: usize = 3;
/// Research sets shrink to between a tenth and a hundredth.
pub(crate) const MOST_EXPANSION: u64 = 500;
/// Small archives may shrink further, at no risk.
pub(crate) const FREE_EXPANSION_MIB: u64 = 16;
/// In KiB. `xz -9` needs 65 MiB.
pub(crate) const XZ_MEMORY: u32 = 256 << 10;

/// How much of a set has been read, on all threads.
#[derive(Default)]
pub(crate) struct Tally {
    files: AtomicUsize,
    cells: AtomicUsize,
}

impl Tally {
    pub(crate) fn add(&self, files: usize, cells: usize) -> Result<(), Fault> {
        self.files.fetch_add(files, Relaxed);
        self.cells.fetch_add(cells, Relaxed);
        if self.is_over() { Err(Fault::SetTooLarge) } else { Ok(()) }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.files.load(Relaxed) > MOST_FILES || self.cells.load(Relaxed) > MOST_CELLS
    }
}
