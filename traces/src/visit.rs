//! A trace with its label.

use mockingbird_schema::{FEWEST_CELLS, Micros, Site, Trace, UnixTime};

/// One recorded page load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    /// A relative path that no other visit of the set has, with `/` between its parts and no `..`.
    ///
    /// It is the file's path below the folder that was read. Archives and arrays count as folders.
    pub name: String,
    /// The site, or `None` for a visit to the open world.
    pub site: Option<Site>,
    /// Orders the visits to one site: a higher number is a later visit.
    pub number: u64,
    /// When it began, if its cells are timed by the calendar. A file's own date is that of a copy.
    pub recorded: Option<UnixTime>,
    /// Whether the file marks cells as real or dummy, so that it is a defense's output.
    pub defended: bool,
    /// The cells. In a set without timing, all are at time zero.
    pub trace: Trace,
}

impl Visit {
    /// Whether the page failed to load, so that the trace says nothing of the site.
    pub fn failed(&self) -> bool {
        self.trace.len() < FEWEST_CELLS
    }

    /// Whether the trace tells when its cells passed, and not only in which order.
    pub fn has_timing(&self) -> bool {
        self.trace.duration() > Micros::ZERO
    }
}
