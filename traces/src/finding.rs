//! What a file turned out to be.

use std::collections::HashMap;
use std::fmt;

use mockingbird_schema::{Cell, Site, Trace, UnixTime};

use crate::{Fault, Format};

/// The start of 2003, before Tor had users. Earlier times count from a visit's start, from a
/// machine's boot, or from the year 2000 as the Shadow simulator's do.
const EARLIEST_RECORDING: u64 = 1_041_379_200;

/// Why a file gives no visit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// Its name ends in `.failed`.
    #[error("marked as a failed load")]
    MarkedFailed,
    /// It is a README, a picture or the like.
    #[error("not a trace")]
    NotATrace,
    /// It is the same capture as another file, before or after filtering.
    #[error("another copy of a capture")]
    Copy,
    /// It should be a trace, but is broken or ambiguous.
    #[error("{0}")]
    Broken(Fault),
}

/// A file, or a row of an array.
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) content: Result<Content, Reason>,
}

pub(crate) struct Content {
    pub(crate) format: Format,
    pub(crate) trace: Trace,
    pub(crate) recorded: Option<UnixTime>,
    pub(crate) defended: bool,
    /// Only arrays state labels. A file gets its own from its name and folder.
    pub(crate) label: Option<Label>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) site: Option<Site>,
    pub(crate) number: u64,
}

impl Finding {
    pub(crate) fn left_out(name: String, reason: Reason) -> Self {
        Self { name, content: Err(reason) }
    }

    pub(crate) fn broken(name: String, fault: Fault) -> Self {
        Self::left_out(name, Reason::Broken(fault))
    }
}

impl Content {
    /// `cells` have the times that the file gives them.
    pub(crate) fn of(format: Format, cells: Vec<Cell>) -> Self {
        let start = cells.first().map(|cell| cell.time().0 / 1_000_000);
        let recorded = start.filter(|&start| start >= EARLIEST_RECORDING).map(UnixTime);
        Self { format, trace: Trace::new(cells), recorded, defended: false, label: None }
    }
}

/// The usual name of a file with this label.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.site {
            Some(site) => write!(f, "{site}-{}", self.number),
            None => self.number.fmt(f),
        }
    }
}

/// Gives each visit a file name of its own that reads back as its label.
#[derive(Default)]
pub(crate) struct FileNames(HashMap<String, usize>);

impl FileNames {
    pub(crate) fn next(&mut self, label: &Label) -> String {
        let uses = self.0.entry(label.to_string()).or_default();
        *uses += 1;
        if *uses == 1 { label.to_string() } else { format!("{label}.copy{uses}") }
    }
}
