//! What ends a run, and what only spoils a visit.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Why a run ended early. The visits that it wrote are whole, and the next run goes on from them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CollectError {
    /// A file or folder could not be read or written.
    #[error("{0}: {1}")]
    File(PathBuf, io::Error),
    /// Another run holds the folder.
    #[error("another `collect` is writing to {0}")]
    Busy(PathBuf),
    /// A program could not be run at all.
    #[error("cannot run {0}: {1}")]
    Program(PathBuf, io::Error),
    /// The torrc has an option under which the link would not show the collector's visits alone.
    #[error("the torrc sets {option}, which {effect}")]
    Torrc {
        /// The option.
        option: String,
        /// What it would do.
        effect: &'static str,
    },
    /// tor stopped, refused a command or found no way into the network.
    #[error("tor failed: {0}")]
    Tor(String),
    /// Chromium has no sandbox for root.
    #[error("as root, the browser would run strangers' code without its sandbox")]
    Root,
    /// The browser did not start.
    #[error("the browser failed: {0}")]
    Browser(String),
    /// This machine gave no socket or no thread.
    #[error("the collector's local proxy failed: {0}")]
    Proxy(#[from] io::Error),
}

impl CollectError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Busy(_) => "Wait for it to end, or give --out another folder.",
            Self::Root => "Run it as another user. For pages that you trust, add --no-sandbox.",
            Self::Program(..) => "Install tor, or give its path with --tor.",
            Self::Torrc { .. } => "Give the collector a torrc of its own, without that line.",
            Self::Tor(_) => "Check the torrc, the clock and the network, and run it again.",
            Self::Browser(_) => "Install Chromium, or give its path with --browser.",
            Self::Proxy(_) => "Check the limit on open files, or lower --parallel.",
            Self::File(..) => "Check the path, its permissions and the free space, and try again.",
        }
    }
}

/// Why a visit must not become a reference.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The page did not finish loading in this time.
    #[error("not loaded after {0:?}")]
    TimedOut(Duration),
    /// The browser could not load it, and gave this reason.
    #[error("{0}")]
    Load(String),
    /// The server answered with an error.
    #[error("HTTP status {0}")]
    Status(u64),
    /// The browser broke down.
    #[error("the browser failed: {0}")]
    Browser(String),
    /// A circuit broke under the page, which may then be incomplete.
    #[error("the circuit broke")]
    CircuitBroke,
    /// tor used the link for something else, on every try.
    #[error("tor kept using the link for directory downloads or handshakes")]
    Disturbed,
    /// It is too short to say anything of the site.
    #[error("only {0} cells")]
    TooFewCells(usize),
    /// It is longer than any page should be.
    #[error("more than {0} cells")]
    TooManyCells(usize),
}
