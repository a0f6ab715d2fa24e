//! Tar and zip archives and compressed files, read without touching the disk.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Component, Path};

use rayon::prelude::*;
use zip::ZipArchive;

use crate::entry::{Entry, Scope, head_of, load};
use crate::error::excerpt;
use crate::expansion::Unpacked;
use crate::finding::Finding;
use crate::kind::{Compression, Kind};
use crate::limits::{LONGEST_NAME, LONGEST_TAR_HEADERS_KIB, XZ_MEMORY};
use crate::{Fault, Reason, name};

/// Members are unpacked one after another until they fill this, then parsed on all cores.
const BATCH_BYTES: usize = 8 << 20;

pub(crate) fn compressed(
    file: &Entry,
    compression: Compression,
    packed: &mut dyn Read,
    scope: Scope,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    let packed = BufReader::new(packed);
    let decoder: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
    };
    let mut unpacked = Unpacked(decoder, scope.expansion);
    let head = head_of(&mut unpacked)?;
    let mut unpacked = head.chain(unpacked);
    if matches!(Kind::of(&head, &file.name), Kind::Tar) {
        tar(file, &mut unpacked, scope, findings)?;
        // The checksum of the stream lies beyond the end of the tar.
        io::copy(&mut unpacked, &mut io::sink())?;
    } else {
        let bytes = load(&mut unpacked, 0)?;
        let entry = Entry { size: bytes.len() as u64, ..file.clone() };
        findings.extend((scope.examine)(&entry, &mut Cursor::new(bytes), scope));
    }
    Ok(())
}

pub(crate) fn tar(
    file: &Entry,
    source: &mut dyn Read,
    scope: Scope,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    let mut members = Members::new(file, scope, findings);
    let members_end = Cell::new(0);
    for member in
        tar::Archive::new(Fenced { source, position: 0, members_end: &members_end }).entries()?
    {
        let mut member = member?;
        let (kind, size) = (member.header().entry_type(), member.size());
        let stored = if kind.is_gnu_sparse() { member.header().entry_size()? } else { size };
        members_end.set(member.raw_file_position().saturating_add(stored));
        if kind.is_dir() || kind.is_pax_global_extensions() {
            continue;
        }
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let is_regular = kind.is_file() || kind.is_contiguous();
        members.add(&path, size, is_regular.then_some(&mut member))?;
    }
    members.parse_batch();
    Ok(())
}

pub(crate) fn zip(
    file: &Entry,
    mut archive: ZipArchive<impl Read + Seek>,
    scope: Scope,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    scope.expansion.check_claim(archive.decompressed_size().unwrap_or_default())?;
    let mut members = Members::new(file, scope, findings);
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        if member.is_dir() {
            continue;
        }
        let (path, size, is_link) =
            (member.name()?.into_owned(), member.size(), member.is_symlink());
        let content = &mut Unpacked(member, scope.expansion);
        members.add(&path, size, (!is_link).then_some(content))?;
    }
    members.parse_batch();
    Ok(())
}

/// The tar crate holds a long name or a pax header in memory, whatever length it claims. This
/// reader ends a little after the last member that has been seen.
struct Fenced<'a> {
    source: &'a mut dyn Read,
    position: u64,
    members_end: &'a Cell<u64>,
}

impl Read for Fenced<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.saturating_sub(self.members_end.get()) > LONGEST_TAR_HEADERS_KIB << 10 {
            return Err(io::Error::other(Fault::TarHeaders));
        }
        let length = self.source.read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

/// The members of one archive, on their way to their readers.
struct Members<'a> {
    archive: &'a Entry,
    scope: Scope<'a>,
    findings: &'a mut Vec<Finding>,
    batch: Vec<(Entry, Vec<u8>)>,
    batch_bytes: usize,
}

impl<'a> Members<'a> {
    fn new(archive: &'a Entry, scope: Scope<'a>, findings: &'a mut Vec<Finding>) -> Self {
        Self { archive, scope, findings, batch: Vec::new(), batch_bytes: 0 }
    }

    /// Links and devices have no `content`.
    fn add(&mut self, path: &str, size: u64, content: Option<&mut impl Read>) -> Result<(), Fault> {
        self.scope.tally.add(1, 0)?;
        let path = relative_path(path).ok_or_else(|| Fault::UnsafeName(excerpt(path)))?;
        if path.split('/').any(name::is_hidden) {
            return Ok(());
        }
        let name = self.archive.name_of(&path);
        let reason = match (name::reason_to_skip(&name), content) {
            (Some(reason), _) => reason,
            (None, None) if name::promises_trace(&name) => Reason::Broken(Fault::Link),
            (None, None) => Reason::NotATrace,
            (None, Some(content)) => match load(content, size) {
                Ok(bytes) if bytes.len() as u64 == size => {
                    self.push(Entry { name, size, is_root: false }, bytes);
                    return Ok(());
                }
                Ok(_) => return Err(Fault::CutShort(name)),
                Err(Fault::FileTooLarge) if !name::promises_trace(&name) => Reason::NotATrace,
                Err(Fault::FileTooLarge) => Reason::Broken(Fault::FileTooLarge),
                Err(fault) => return Err(fault),
            },
        };
        self.findings.push(Finding::left_out(name, reason));
        Ok(())
    }

    fn push(&mut self, entry: Entry, bytes: Vec<u8>) {
        self.batch_bytes += bytes.len();
        self.batch.push((entry, bytes));
        if self.batch_bytes >= BATCH_BYTES {
            self.parse_batch();
        }
    }

    fn parse_batch(&mut self) {
        let scope = self.scope;
        self.findings.par_extend(self.batch.par_drain(..).flat_map_iter(|(entry, bytes)| {
            (scope.examine)(&entry, &mut Cursor::new(bytes), scope)
        }));
        self.batch_bytes = 0;
    }
}

/// Drops a leading `/`, as tar does. Some Windows tools write `\` between the parts.
fn relative_path(path: &str) -> Option<String> {
    if path.len() > LONGEST_NAME || path.contains('\0') {
        return None;
    }
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let is_plain =
        |part: &&str| matches!(Path::new(part).components().next(), Some(Component::Normal(_)));
    (!parts.is_empty() && parts.iter().all(is_plain)).then(|| parts.join("/"))
}
