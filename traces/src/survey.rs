//! Reads a whole set, and keeps account of every file in it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use crate::entry::Entry;
use crate::finding::{Finding, Label};
use crate::limits::Tally;
use crate::{Fault, Format, ReadError, Reason, Visit, file, layout, name, tree};

/// What a set holds and what is left out of it. It displays as a report and serializes as one.
#[derive(Debug)]
pub struct Survey {
    visits: Vec<Visit>,
    left_out: Vec<LeftOut>,
    formats: BTreeMap<Format, usize>,
}

/// A file that gives no visit.
#[derive(Debug)]
pub struct LeftOut {
    /// Its path below the folder that was read.
    pub name: String,
    /// Why it gives none.
    pub reason: Reason,
}

/// Reads every visit in a folder, tree, archive or single file.
///
/// Visits are ordered by site, number and name, with the open world first. A broken or ambiguous
/// trace is an error, while files that are plainly no traces are passed over.
pub fn read(path: &Path) -> Result<Vec<Visit>, ReadError> {
    survey(path)?.into_sound_visits(path)
}

/// Like [`read`], for an archive in memory. Errors call it `name`.
pub fn read_archive(name: &str, bytes: &[u8]) -> Result<Vec<Visit>, ReadError> {
    let (path, tally) = (Path::new(name), Tally::default());
    let entry = Entry { name: own_name(path), size: bytes.len() as u64, is_root: true };
    let findings = file::examine(&entry, Cursor::new(bytes), &tally);
    Survey::of(findings, path, &tally)?.into_sound_visits(path)
}

/// Like [`read`], but it goes on past broken files, and a set without traces is no error.
pub fn survey(path: &Path) -> Result<Survey, ReadError> {
    let unreadable = |cause| ReadError::Io(path.to_owned(), cause);
    let tally = Tally::default();
    let findings = if fs::metadata(path).map_err(unreadable)?.is_dir() {
        tree::examine_folder(path, &tally)
    } else if name::is_marked_failed(&own_name(path)) {
        vec![Finding::left_out(own_name(path), Reason::MarkedFailed)]
    } else {
        tree::examine_file(path, own_name(path), true, &tally).map_err(unreadable)?
    };
    Survey::of(findings, path, &tally)
}

impl Survey {
    /// The visits that could be read, short ones included, in the order of [`read`].
    pub fn visits(&self) -> &[Visit] {
        &self.visits
    }

    /// The files that give no visit, in order of name.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// How many visits came in each format.
    pub(crate) fn formats(&self) -> &BTreeMap<Format, usize> {
        &self.formats
    }

    fn of(mut findings: Vec<Finding>, root: &Path, tally: &Tally) -> Result<Self, ReadError> {
        if tally.is_over() {
            return Err(ReadError::Broken(root.to_owned(), Fault::SetTooLarge));
        }
        findings.sort_by(|a, b| a.name.cmp(&b.name));
        refuse_clashing_names(&mut findings);
        leave_out_copies(&mut findings);
        let is_unlabelled =
            |file: &&Finding| file.content.as_ref().is_ok_and(|content| content.label.is_none());
        let unlabelled: Vec<_> =
            findings.iter().filter(is_unlabelled).map(|file| &*file.name).collect();
        let mut labels = layout::labels(&unlabelled).into_iter();
        // A trace on its own cannot be mixed up with another, whatever its name.
        let fallback = (findings.len() == 1).then_some(Label { site: None, number: 0 });

        let mut survey =
            Self { visits: Vec::new(), left_out: Vec::new(), formats: BTreeMap::new() };
        for Finding { name, content } in findings {
            let labelled = content.and_then(|mut content| {
                let label = content.label.take().or_else(|| labels.next()?).or(fallback.clone());
                Ok((label.ok_or(Reason::Broken(Fault::Unlabelled))?, content))
            });
            match labelled {
                Ok((Label { site, number }, content)) => {
                    *survey.formats.entry(content.format).or_default() += 1;
                    survey.visits.push(Visit {
                        name,
                        site,
                        number,
                        recorded: content.recorded,
                        defended: content.defended,
                        trace: content.trace,
                    });
                }
                Err(reason) => survey.left_out.push(LeftOut { name, reason }),
            }
        }
        survey.visits.sort_by(|a, b| (&a.site, a.number).cmp(&(&b.site, b.number)));
        Ok(survey)
    }

    fn into_sound_visits(self, root: &Path) -> Result<Vec<Visit>, ReadError> {
        for LeftOut { name, reason } in self.left_out {
            if let Reason::Broken(fault) = reason {
                return Err(ReadError::Broken(full_path(root, &name), fault));
            }
        }
        if self.visits.is_empty() {
            Err(ReadError::Empty(root.to_owned()))
        } else {
            Ok(self.visits)
        }
    }
}

/// An archive can hold a name twice, or as both a file and a folder. A disk cannot.
fn refuse_clashing_names(findings: &mut [Finding]) {
    let mut seen = HashSet::new();
    let clashes: Vec<_> = (findings.iter())
        .map(|Finding { name, content, .. }| {
            let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
            content.is_ok()
                && (folders.any(|folder| seen.contains(folder)) || !seen.insert(&**name))
        })
        .collect();
    for (finding, _) in findings.iter_mut().zip(clashes).filter(|&(_, clashes)| clashes) {
        finding.content = Err(Reason::Broken(Fault::SameName));
    }
}

/// Crawlers keep `capture.pcap.original` or `7-12.pcap.filtered` beside the capture itself, which
/// sorts first.
fn leave_out_copies(findings: &mut [Finding]) {
    let mut seen = HashSet::new();
    for Finding { name, content } in findings {
        let was_read = matches!(content, Ok(_) | Err(Reason::Broken(_)));
        let capture = name::without_stage(name);
        if was_read && !seen.insert(capture) && capture != name {
            *content = Err(Reason::Copy);
        }
    }
}

fn own_name(path: &Path) -> String {
    path.file_name().map_or("0".into(), |name| name.to_string_lossy().into_owned())
}

fn full_path(root: &Path, name: &str) -> PathBuf {
    let is_root = name.is_empty() || (name == own_name(root) && !root.is_dir());
    if is_root { root.to_owned() } else { root.join(name) }
}
