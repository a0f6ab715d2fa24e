//! Why a set, or one file of it, cannot be read.

use std::io;
use std::path::PathBuf;

use crate::Format;
use crate::limits::{
    DEEPEST_NESTING, FREE_EXPANSION_MIB, LARGEST_FILE_MIB, LARGEST_PACKET, LONGEST_LINE,
    LONGEST_NAME, LONGEST_TAR_HEADERS_KIB, MOST_ARRAY_VALUES, MOST_CELLS, MOST_CELLS_A_VISIT,
    MOST_EXPANSION, MOST_FILES,
};

/// Why traces could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The path that was given could not be opened.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// A file is broken or ambiguous, or the set is past a limit.
    #[error("{name}: {1}", name = .0.to_string_lossy().escape_debug())]
    Broken(PathBuf, Fault),
    /// There are no traces.
    #[error("{0} holds no traces, such as a file example.org-0 with lines of seconds and 1 or -1")]
    Empty(PathBuf),
}

impl ReadError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Io(..) => "Check the path and its permissions.",
            Self::Broken(..) | Self::Empty(_) => {
                "Run `mockingbird traces PATH` to see what is read and what is left out."
            }
        }
    }
}

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("line {0}: {1}")]
    Line(usize, Box<Fault>),
    #[error("X[{0}]: {1}")]
    Row(usize, Box<Fault>),

    #[error("the file is larger than the limit of {LARGEST_FILE_MIB} MiB")]
    FileTooLarge,
    #[error(
        "the line is longer than the limit of {LONGEST_LINE} bytes; a line holds one cell, and a table of whole visits is read only as an npz"
    )]
    LineTooLong,
    #[error("the visit has more than the limit of {MOST_CELLS_A_VISIT} cells")]
    VisitTooLarge,
    #[error("the set is past the limit of {MOST_FILES} files or {MOST_CELLS} cells; read a part")]
    SetTooLarge,
    #[error(
        "it expands past the limit of {FREE_EXPANSION_MIB} MiB plus {MOST_EXPANSION} times its \
         size; if you trust it, store it uncompressed"
    )]
    Expands,
    #[error("a member's name and attributes are past the limit of {LONGEST_TAR_HEADERS_KIB} KiB")]
    TarHeaders,
    #[error("archives are nested deeper than the limit of {DEEPEST_NESTING}")]
    NestedTooDeep,

    #[error(
        "{0:?} is not a time: expected a number, zero or more, or a date as 2025-03-02 09:15:01.25"
    )]
    Time(String),
    #[error("{0:?} is not whole nanoseconds, which this format counts in")]
    Nanoseconds(String),
    #[error("time goes back by {0:.3} s; a file holds one visit, in order of time")]
    TimeGoesBack(f64),
    #[error(
        "the times are too large for a visit in seconds, and may be milliseconds; convert them, or name the unit in a \
         header line, as time_s, time_ms, time_us or time_ns"
    )]
    UnknownUnit,
    #[error(
        "most times are below an earlier one; give each cell's time since the start, and not since the cell before"
    )]
    Gaps,
    #[error("its cells span over a day: a packet's time is damaged, or it holds many visits")]
    CaptureSpan,
    #[error("{0:?} is neither a direction (1 or -1) nor a size of up to {LARGEST_PACKET} bytes")]
    Direction(String),
    #[error(
        "expected a time and a direction (1 or -1) or signed size, but found {0:?}; other columns need a header line that names them"
    )]
    Columns(String),
    #[error("a quote is not closed")]
    OpenQuote,
    #[error(
        "{0:?} does not have the header's columns; put quotes around a field that has the separator, as `tshark -E quote=d` does"
    )]
    FieldCount(String),
    #[error("{0:?} is not an IP address or a port; export the packets without name resolution")]
    Address(String),
    #[error("a packet goes from an address to itself; add columns with the ports")]
    SameEnds,
    #[error(
        "the column {0:?} changes, so the file holds several visits. Give each a file named SITE-VISIT, \
         as with: python3 -c \"import pandas; [rows.to_csv(f'{{site}}-{{visit}}.csv') for (site, visit), \
         rows in pandas.read_csv('table.csv').groupby(['site', 'visit'])]\""
    )]
    SeveralVisits(String),
    #[error(
        "the line holds a whole visit, and not one cell. If each starts with its label, convert the table: \
         python3 -c \"import numpy, pandas; table = pandas.read_csv('table.csv', header=None).fillna(0); \
         numpy.savez('set.npz', X=table.iloc[:, 1:], y=list(table[0]))\""
    )]
    VisitInALine,
    #[error("{0:?} is cut short, or is not an event as this log has them")]
    LogLine(String),
    #[error("the log has only a relay's events; give the client's")]
    RelayLog,
    #[error("{text:?} does not fit the format that line {since} began: {format}")]
    MixedFormats { text: String, since: usize, format: Format },
    #[error("{0} is not a direction (1 or -1), and no size in the file is as large as a cell")]
    SmallSizes(u32),
    #[error("no size is negative, so directions are unknown; give incoming sizes a minus sign")]
    UnsignedSizes,
    #[error("it is not text, a capture, an npz, or a tar or zip archive")]
    Binary,

    #[error("the capture is damaged at packet {0}: {1}")]
    Capture(usize, String),
    #[error("link type {0} is not supported; capture on Ethernet, loopback or `any`")]
    LinkType(u32),
    #[error("the packets carry no times; save the capture with enhanced packet blocks")]
    UntimedPackets,
    #[error("packets are cut off before their TCP sequence numbers; use a snap length of 96")]
    SnapLength,
    #[error("no TCP connection in the capture carries Tor's cell sizes")]
    NoTorLink,
    #[error("it has the Tor links of several clients, {0} and {1}; filter it to one")]
    SeveralClients(std::net::IpAddr, std::net::IpAddr),

    #[error(
        "a pickle can run code, so it is not read. If you trust it, convert it: python3 -c \
         \"import numpy, pickle; load = lambda name: pickle.load(open(name, 'rb'), \
         encoding='latin1'); numpy.savez('set.npz', X=load('X.pkl'), y=load('y.pkl'))\""
    )]
    Pickle,
    #[error(
        "the array holds pickled objects, which can run code. If you trust it, load it with \
         allow_pickle=True, and save its rows filled with zeros to one length, and its labels \
         `.astype(str)`"
    )]
    PickledArray,
    #[error(
        "HDF5 is not read. Convert it to an npz, as for a part of GTT23: python3 -c \"import h5py, \
         numpy; rows = h5py.File('set.hdf5')['circuits'][:10000]; cells = rows['cells']; \
         numpy.savez('set.npz', X=(cells['time'] + 1e-6) * cells['direction'], y=rows['domain'])\""
    )]
    Hdf5,
    #[error("row {0} of the labels does not have a single 1 among zeros, so it names no one site")]
    OneHot(usize),
    #[error(
        "an npy file has no labels; join it with them: python3 -c \"import numpy; \
         numpy.savez('set.npz', X=numpy.load('X.npy'), y=numpy.load('y.npy'))\""
    )]
    LoneArray,
    #[error("it has no array named {0}; a set has X or data, with a row a visit, and y or labels")]
    MissingArray(&'static str),
    #[error("the array's header is not that of a plain numpy array")]
    ArrayHeader,
    #[error("the array claims more than the limit of {MOST_ARRAY_VALUES} values")]
    ArrayTooLarge,
    #[error("the array's shape claims {claimed} bytes, but it has {held}")]
    ArrayLength { claimed: u64, held: u64 },
    #[error("the array's type {0} is not supported; save it as integers, float32 or float64")]
    ArrayType(String),
    #[error("shapes {0:?} and {1:?} do not give a row of X and one label in y for each visit")]
    Shapes(Vec<u64>, Vec<u64>),
    #[error("{0:?} is not a label: expected a whole number, a host name, or -1 for the open world")]
    Label(String),
    #[error("a zero stands before the last cell, so its direction is unknown; zeros fill the end")]
    ZeroBeforeCell,
    #[error("{0} is neither a direction (1 or -1) nor signed seconds")]
    ArrayValue(f64),

    #[error("the zip archive cannot be read: {0}")]
    Zip(String),
    #[error("the archive is cut short in {0:?}")]
    CutShort(String),
    #[error("bzip2 is not supported; unpack it, or pack it with gzip, xz or zstd")]
    Bzip2,
    #[error("the member {0:?} leads out of the archive, or is over {LONGEST_NAME} bytes long")]
    UnsafeName(String),
    #[error("it is a link or a special file in its archive; pack the file itself")]
    Link,
    #[error("two files in the archive have the same name")]
    SameName,
    #[error("it holds a trace, but its name gives no site; name it SITE-VISIT")]
    Unlabelled,
}

impl Fault {
    pub(crate) fn at_line(self, line: usize) -> Self {
        Self::Line(line, Box::new(self))
    }

    pub(crate) fn in_row(self, row: usize) -> Self {
        Self::Row(row, Box::new(self))
    }
}

impl From<zip::result::ZipError> for Fault {
    fn from(cause: zip::result::ZipError) -> Self {
        Self::Zip(cause.to_string())
    }
}

/// Enough of `text` to find it by, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}
