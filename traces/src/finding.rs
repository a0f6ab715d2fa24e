//! What a file turned out to be.

use std::fmt;

use mockingbird_schema::{Site, Trace, UnixTime};

use crate::Fault;

/// The form in which a visit was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// Lines of seconds and ±1.
    TimeAndDirection,
    /// The same with `r` or `d`, as [`write_defended`](crate::write_defended) writes them.
    Defended,
    /// Lines of seconds and signed bytes.
    TimeAndSize,
    /// Lines of ±1.
    Directions,
    /// Lines of signed bytes.
    Sizes,
    /// Lines of nanoseconds, `s` or `r`, and bytes.
    Maybenot,
    /// Lines of nanoseconds and an event of Tor's circuit padding framework.
    Circpad,
    /// Any text whose sizes are not whole cells, so that cells are estimated.
    PacketSizes,
    /// A row of an npz.
    Npz,
    /// A pcap or pcapng file.
    Capture,
    /// A capture that ends in the middle of a packet, read up to that packet.
    UnfinishedCapture,
}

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
    /// It should be a trace, but is broken or ambiguous.
    #[error("{0}")]
    Broken(Fault),
}

/// A file, or a row of an array.
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) recorded: UnixTime,
    pub(crate) content: Result<Content, Reason>,
}

pub(crate) struct Content {
    pub(crate) format: Format,
    pub(crate) trace: Trace,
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
        Self { name, recorded: UnixTime::default(), content: Err(reason) }
    }

    pub(crate) fn broken(name: String, fault: Fault) -> Self {
        Self::left_out(name, Reason::Broken(fault))
    }
}

impl Content {
    pub(crate) fn unlabelled(format: Format, trace: Trace) -> Self {
        Self { format, trace, label: None }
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

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::TimeAndDirection => "time and direction",
            Self::Defended => "time, direction and real or dummy",
            Self::TimeAndSize => "time and size",
            Self::Directions => "directions alone",
            Self::Sizes => "sizes alone",
            Self::Maybenot => "Maybenot log",
            Self::Circpad => "circpad trace",
            Self::PacketSizes => "packet sizes (cells estimated)",
            Self::Npz => "npz",
            Self::Capture => "capture",
            Self::UnfinishedCapture => "capture that ends in mid-packet (read up to there)",
        })
    }
}
