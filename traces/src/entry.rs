//! A file in a folder or in an archive, and the limits that it is read under.

use std::io::{Read, Seek};

use crate::Fault;
use crate::expansion::Expansion;
use crate::finding::Finding;
use crate::limits::{DEEPEST_NESTING, LARGEST_FILE_MIB, Tally};

/// Enough for a tar header, and for some dozens of lines.
const HEAD_LENGTH: u64 = 4096;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Whether this is the very file that was asked for.
    pub(crate) is_root: bool,
}

/// The limits that a file is read under.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) tally: &'a Tally,
    pub(crate) expansion: &'a Expansion,
    pub(crate) depth: usize,
    /// Reads a file that an archive holds.
    pub(crate) examine: fn(&Entry, &mut dyn Source, Scope) -> Vec<Finding>,
}

pub(crate) trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

impl Entry {
    /// The name of something inside this file.
    pub(crate) fn name_of(&self, member: &str) -> String {
        if self.is_root { member.to_owned() } else { format!("{}/{member}", self.name) }
    }
}

impl Scope<'_> {
    pub(crate) fn inner(self) -> Result<Self, Fault> {
        let depth = self.depth + 1;
        if depth > DEEPEST_NESTING { Err(Fault::NestedTooDeep) } else { Ok(Self { depth, ..self }) }
    }
}

pub(crate) fn head_of(source: &mut dyn Read) -> Result<Vec<u8>, Fault> {
    let mut head = Vec::with_capacity(HEAD_LENGTH as usize);
    source.take(HEAD_LENGTH).read_to_end(&mut head)?;
    Ok(head)
}

/// Reads a file whole. Its `stated` size only saves work, since an archive may lie about it.
pub(crate) fn load(source: &mut dyn Read, stated: u64) -> Result<Vec<u8>, Fault> {
    let limit = LARGEST_FILE_MIB << 20;
    if stated > limit {
        return Err(Fault::FileTooLarge);
    }
    let mut bytes = Vec::with_capacity(stated as usize);
    source.take(limit).read_to_end(&mut bytes)?;
    if source.read(&mut [0])? > 0 { Err(Fault::FileTooLarge) } else { Ok(bytes) }
}
