//! Stops an archive that expands far more than traces do, as soon as it does.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Fault;
use crate::limits::{FREE_EXPANSION_MIB, MOST_EXPANSION};

/// The bytes that went into and came out of one file, with all archives inside it.
pub(crate) struct Expansion {
    file_size: u64,
    packed: AtomicU64,
    unpacked: AtomicU64,
}

/// The file itself. Reading from it earns the right to unpack more.
pub(crate) struct Packed<'a, R>(pub(crate) R, pub(crate) &'a Expansion);

/// A decompressor, which fails once it has given too much.
pub(crate) struct Unpacked<'a, R>(pub(crate) R, pub(crate) &'a Expansion);

impl Expansion {
    pub(crate) fn of(file_size: u64) -> Self {
        Self { file_size, packed: AtomicU64::new(0), unpacked: AtomicU64::new(0) }
    }

    pub(crate) fn add(&self, unpacked: u64) -> Result<(), Fault> {
        let unpacked = self.unpacked.fetch_add(unpacked, Relaxed) + unpacked;
        // The members of a zip can overlap, so that the same bytes are read again and again.
        ensure_ratio(self.packed.load(Relaxed).min(self.file_size), unpacked)
    }

    /// Refuses at once an archive that says that it will expand too far.
    pub(crate) fn check_claim(&self, unpacked: u128) -> Result<(), Fault> {
        ensure_ratio(self.file_size, unpacked.try_into().unwrap_or(u64::MAX))
    }
}

fn ensure_ratio(packed: u64, unpacked: u64) -> Result<(), Fault> {
    let unearned = unpacked.saturating_sub(packed.saturating_mul(MOST_EXPANSION));
    if unearned > FREE_EXPANSION_MIB << 20 { Err(Fault::Expands) } else { Ok(()) }
}

impl<R: Read> Read for Packed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.packed.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

impl<R: Seek> Seek for Packed<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

impl<R: Read> Read for Unpacked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.add(length as u64).map_err(io::Error::other)?;
        Ok(length)
    }
}
