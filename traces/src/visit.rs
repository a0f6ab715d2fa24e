//! A trace with its label.

use mockingbird_schema::{FEWEST_CELLS, Site, Trace, UnixTime};

/// One recorded page load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    /// The file's path below the folder that was read, with `/` between its parts.
    pub name: String,
    /// The site, or `None` for a visit to the open world.
    pub site: Option<Site>,
    /// Orders the visits to one site: a higher number is a later visit.
    pub number: u64,
    /// When the file was last written.
    pub recorded: UnixTime,
    /// The cells.
    pub trace: Trace,
}

impl Visit {
    /// Whether the page failed to load, so that the trace says nothing of the site.
    pub fn failed(&self) -> bool {
        self.trace.len() < FEWEST_CELLS
    }
}
