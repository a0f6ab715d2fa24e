//! What the name of a file says about it.

use mockingbird_schema::Site;

use crate::Reason;

/// Extensions that nothing but a trace has.
const TRACE_EXTENSIONS: &[&str] =
    &["cap", "cell", "cells", "hdf5", "pcap", "pcapng", "trace", "wfcells"];
const TEXT_EXTENSIONS: &[&str] = &["csv", "dat", "log", "tsv", "txt"];
const PACKED_EXTENSIONS: &[&str] = &["gz", "npz", "tar", "tgz", "txz", "xz", "zip", "zst"];
/// What crawlers and editors leave beside a trace, often under the same name.
const OTHER_EXTENSIONS: &[&str] = &[
    "bak", "docx", "har", "htm", "html", "ipynb", "jpeg", "jpg", "json", "md", "orig", "part",
    "pdf", "png", "pt", "pth", "py", "pyc", "sh", "svg", "tmp", "toml", "xlsx", "yaml", "yml",
];
const DOCUMENTS: &[&str] = &["changelog", "copying", "licence", "license", "notes", "readme"];
/// Keeps the visits of one batch or page together when both numbers are made one.
const VISITS_A_GROUP: u64 = 10_000;

/// The label in a file's name.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Name {
    SiteAndNumber(Site, u64),
    Number(u64),
    /// No number, and perhaps not even something that can stand for a site.
    Word(Option<Site>),
}

impl Name {
    pub(crate) fn of(path: &str) -> Self {
        let name = without(last_part(without_stage(path)), PACKED_EXTENSIONS);
        let stem = name.rsplit_once('.').filter(|(_, extension)| is_extension(extension));
        numbered(name).or_else(|| numbered(stem?.0)).unwrap_or_else(|| {
            Self::Word(site(without(without(name, TEXT_EXTENSIONS), TRACE_EXTENSIONS)))
        })
    }
}

/// A capture's path without the words after its extension, as in `capture.pcap.original`.
pub(crate) fn without_stage(path: &str) -> &str {
    let mut stem = path;
    while !has_extension(stem, &["pcap", "pcapng"]) {
        match stem.rsplit_once('.') {
            Some((shorter, stage)) if is_extension(stage) => stem = shorter,
            _ => return path,
        }
    }
    stem
}

pub(crate) fn may_be_log(path: &str) -> bool {
    has_extension(without(path, PACKED_EXTENSIONS), &["log", "txt"])
}

/// Dot-files, and the folder in which macOS zips its own.
pub(crate) fn is_hidden(part: &str) -> bool {
    part.starts_with('.') || part == "__MACOSX"
}

pub(crate) fn is_marked_failed(path: &str) -> bool {
    has_extension(path, &["failed"])
}

/// Why a file need not be opened.
pub(crate) fn reason_to_skip(path: &str) -> Option<Reason> {
    if is_marked_failed(path) {
        return Some(Reason::MarkedFailed);
    }
    (has_extension(path, OTHER_EXTENSIONS) || path.ends_with('~')).then_some(Reason::NotATrace)
}

/// Whether a file of this name is broken if it holds no trace.
pub(crate) fn promises_trace(path: &str) -> bool {
    match Name::of(path) {
        Name::SiteAndNumber(site, _) => !DOCUMENTS.contains(&site.as_str()),
        Name::Number(_) => true,
        Name::Word(_) => {
            let unpacked = without(without_stage(path), &["gz", "xz", "zst"]);
            has_extension(unpacked, TRACE_EXTENSIONS) || is_packed(unpacked)
        }
    }
}

pub(crate) fn is_packed(path: &str) -> bool {
    has_extension(path, PACKED_EXTENSIONS)
}

pub(crate) fn has_extension(path: &str, extensions: &[&str]) -> bool {
    without(path, extensions).len() < path.len()
}

pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// [`Site`] also takes URLs, and would drop parts of a name such as `a@b` or `a#b`.
pub(crate) fn site(text: &str) -> Option<Site> {
    let is_host = text.chars().all(|c| c.is_alphanumeric() || "-._:[]".contains(c));
    is_host.then(|| text.parse().ok())?
}

/// Whether a site is a number or has a top-level domain, where others are just a word.
pub(crate) fn is_host_or_number(site: &Site) -> bool {
    match site.as_str().rsplit_once('.') {
        Some((_, domain)) => domain.starts_with("xn--") || domain.chars().all(char::is_alphabetic),
        None => number(site.as_str()).is_some(),
    }
}

fn numbered(stem: &str) -> Option<Name> {
    if let Some(number) = number(stem) {
        return Some(Name::Number(number));
    }
    let (label, visit) = stem.rsplit_once(['-', '_'])?;
    let visit = number(visit)?;
    let grouped = |label, group: u64| {
        let number = group.checked_mul(VISITS_A_GROUP)?.checked_add(visit)?;
        Some(Name::SiteAndNumber(site(label)?, number))
    };
    // BigEnough has SITE-PAGE-VISIT, and tor-browser-crawler has BATCH_SITE_VISIT.
    if let Some((label, page)) = label.split_once('-')
        && let (Some(_), Some(page)) = (number(label), number(page))
    {
        return grouped(label, page);
    }
    if let Some((batch, label)) = label.split_once('_')
        && let Some(batch) = number(batch)
        && stem.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('_')
    {
        return grouped(label, batch);
    }
    Some(Name::SiteAndNumber(site(label)?, visit))
}

fn number(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn is_extension(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.chars().all(char::is_alphanumeric)
}

fn without<'a>(name: &'a str, extensions: &[&str]) -> &'a str {
    match name.rsplit_once('.') {
        Some((stem, own)) if extensions.iter().any(|known| own.eq_ignore_ascii_case(known)) => stem,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_their_site_and_number() {
        for (name, label, number) in [
            ("set/7-12", "7", 12),
            ("7-12.cell", "7", 12),
            ("7_12.txt.gz", "7", 12),
            ("my-site-2.example.org-3", "my-site-2.example.org", 3),
            ("www.Example.org-3.pcap", "example.org", 3),
            ("0030-0002-0005.log", "30", 20_005),
            ("1_example.org_4.pcap", "example.org", 10_004),
        ] {
            assert_eq!(Name::of(name), Name::SiteAndNumber(site(label).unwrap(), number), "{name}");
        }
        assert_eq!(Name::of("41.log"), Name::Number(41));
        assert_eq!(Name::of("eff.org.trace"), Name::Word(site("eff.org")));
        assert_eq!(Name::of("copy of 7-12"), Name::Word(None));
    }
}
