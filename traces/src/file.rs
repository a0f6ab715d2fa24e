//! Hands a file to its reader.

use std::io::{BufReader, Read};

use zip::ZipArchive;

use crate::entry::{Entry, Scope, Source, head_of, load};
use crate::expansion::{Expansion, Packed};
use crate::finding::Finding;
use crate::kind::Kind;
use crate::limits::{LARGEST_FILE_MIB, Tally};
use crate::{Fault, Reason, archive, capture, name, npz, text};

/// All that a file holds, for one that is in no archive.
pub(crate) fn examine(entry: &Entry, source: impl Source, tally: &Tally) -> Vec<Finding> {
    let expansion = &Expansion::of(entry.size);
    let scope = Scope { tally, expansion, depth: 0, examine: examine_within };
    examine_within(entry, &mut Packed(source, expansion), scope)
}

fn examine_within(entry: &Entry, source: &mut dyn Source, scope: Scope) -> Vec<Finding> {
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
    let may_be_log = name::may_be_log(&entry.name) && entry.size <= LARGEST_FILE_MIB << 20;
    let mut whole = || load(&mut head.chain(&mut *source), entry.size);
    let content = match Kind::of(&head, &entry.name) {
        Kind::Tar => return archive::tar(entry, &mut head.chain(source), scope.inner()?, findings),
        Kind::Zip => {
            let mut zip = ZipArchive::new(BufReader::new(source))?;
            if zip.has_duplicate_names() {
                return Err(Fault::SameName);
            }
            if zip.is_empty() || !zip.file_names_raw().all(|name| name.ends_with(b".npy")) {
                return archive::zip(entry, zip, scope.inner()?, findings);
            }
            findings.extend(npz::read(entry, &mut zip, scope.inner()?)?);
            return Ok(());
        }
        Kind::Compressed(compression) => {
            let packed = &mut head.chain(source);
            return archive::compressed(entry, compression, packed, scope.inner()?, findings);
        }
        Kind::Refused(fault) => return Err(fault),
        Kind::Pcap => capture::parse_pcap(&whole()?)?,
        Kind::Pcapng => capture::parse_pcapng(&whole()?)?,
        Kind::Text if is_expected || text::resembles_trace(&head) => text::parse(&whole()?)?,
        Kind::Text
            if may_be_log
                && let bytes = whole()?
                && text::has_events(&bytes) =>
        {
            text::parse(&bytes)?
        }
        Kind::Binary(fault) if is_expected => return Err(fault),
        Kind::Text | Kind::Binary(_) => {
            findings.push(Finding::left_out(entry.name.clone(), Reason::NotATrace));
            return Ok(());
        }
    };
    scope.tally.add(0, content.trace.len())?;
    findings.push(Finding { name: entry.name.clone(), content: Ok(content) });
    Ok(())
}
