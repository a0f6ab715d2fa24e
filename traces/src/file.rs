//! Tells what a file is from its first bytes, and hands it to its reader.
//!
//! Extensions do not decide the format, because `defend` writes text under the name of any input.

use std::io::{Read, Seek};

use mockingbird_schema::UnixTime;

use crate::archive::{self, Compression};
use crate::expansion::{Expansion, Packed};
use crate::finding::{Content, Finding};
use crate::limits::{DEEPEST_NESTING, LARGEST_FILE_MIB, Tally};
use crate::{Fault, Reason, capture, name, text};

/// Enough for a tar header, and for some dozens of lines.
const HEAD_LENGTH: u64 = 4096;

/// A file in a folder or in an archive.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) recorded: UnixTime,
    pub(crate) size: u64,
    /// Whether this is the very file that was asked for.
    pub(crate) is_root: bool,
}

/// The limits that a file is read under.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) tally: &'a Tally,
    pub(crate) expansion: &'a Expansion,
    depth: usize,
}

pub(crate) trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub(crate) enum Kind {
    Tar,
    Zip,
    Compressed(Compression),
    Pcap,
    Pcapng,
    Text,
    Binary,
    Refused(Fault),
}

/// All that a file holds, for one that is in no archive.
pub(crate) fn examine(entry: &Entry, source: impl Source, tally: &Tally) -> Vec<Finding> {
    let expansion = &Expansion::of(entry.size);
    examine_within(entry, &mut Packed(source, expansion), Scope { tally, expansion, depth: 0 })
}

pub(crate) fn examine_within(entry: &Entry, source: &mut dyn Source, scope: Scope) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(fault) = add_findings(entry, source, scope, &mut findings) {
        // A checksum comes last, so what a damaged archive gave before is in doubt as well.
        return vec![Finding::broken(entry.name.clone(), fault)];
    }
    findings
}

fn add_findings(
    entry: &Entry,
    source: &mut dyn Source,
    scope: Scope,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    scope.tally.add(0, 0)?;
    let head = head_of(source)?;
    let is_expected = entry.is_root || name::promises_trace(&entry.name);
    let parse: fn(&[u8]) -> Result<Content, Fault> = match Kind::of(&head, &entry.name) {
        Kind::Tar => return archive::tar(entry, &mut head.chain(source), scope.inner()?, findings),
        Kind::Zip => return archive::zip(entry, source, scope.inner()?, findings),
        Kind::Compressed(compression) => {
            let packed = &mut head.chain(source);
            return archive::compressed(entry, compression, packed, scope.inner()?, findings);
        }
        Kind::Refused(fault) => return Err(fault),
        Kind::Pcap => capture::parse_pcap,
        Kind::Pcapng => capture::parse_pcapng,
        Kind::Text if is_expected || text::resembles_trace(&head) => text::parse,
        Kind::Binary if is_expected => return Err(Fault::Binary),
        Kind::Text | Kind::Binary => {
            findings.push(Finding::left_out(entry.name.clone(), Reason::NotATrace));
            return Ok(());
        }
    };
    let content = parse(&load(&mut head.chain(source), entry.size)?)?;
    scope.tally.add(0, content.trace.len())?;
    findings.push(Finding {
        name: entry.name.clone(),
        recorded: entry.recorded,
        content: Ok(content),
    });
    Ok(())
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

impl Entry {
    /// The name of something inside this file.
    pub(crate) fn name_of(&self, member: &str) -> String {
        if self.is_root { member.to_owned() } else { format!("{}/{member}", self.name) }
    }
}

impl Scope<'_> {
    fn inner(self) -> Result<Self, Fault> {
        let depth = self.depth + 1;
        if depth > DEEPEST_NESTING { Err(Fault::NestedTooDeep) } else { Ok(Self { depth, ..self }) }
    }
}

impl Kind {
    pub(crate) fn of(head: &[u8], path: &str) -> Self {
        match head {
            _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => Self::Tar,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Compressed(Compression::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Compressed(Compression::Xz),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Compressed(Compression::Zstd)
            }
            // Microseconds and nanoseconds, in either byte order.
            [0xd4, 0xc3, 0xb2, 0xa1, ..]
            | [0x4d, 0x3c, 0xb2, 0xa1, ..]
            | [0xa1, 0xb2, 0xc3, 0xd4, ..]
            | [0xa1, 0xb2, 0x3c, 0x4d, ..] => Self::Pcap,
            [0x0a, 0x0d, 0x0d, 0x0a, ..] => Self::Pcapng,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Refused(Fault::Bzip2),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Refused(Fault::LoneArray),
            // Pickles have a mark only from protocol 2 on.
            [0x80, 2..=5, ..] => Self::Refused(Fault::Pickle),
            _ if name::has_extension(path, &["pkl", "pickle"]) => Self::Refused(Fault::Pickle),
            _ if head.contains(&0) && encoding_rs::Encoding::for_bom(head).is_none() => {
                Self::Binary
            }
            _ => Self::Text,
        }
    }
}
