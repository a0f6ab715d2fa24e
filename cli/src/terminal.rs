//! Results go to stdout, and progress to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};

pub(crate) struct Terminal {
    quiet: bool,
}

/// Whoever read stdout has had enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub(crate) struct ReaderLeft;

/// The command has failed, and has said why in its result.
#[derive(Debug, thiserror::Error)]
#[error("see stdout")]
pub(crate) struct Reported;

impl Terminal {
    pub(crate) fn new(quiet: bool) -> Self {
        Self { quiet }
    }

    pub(crate) fn result(&self, text: impl Display) -> Result<()> {
        match writeln!(io::stdout(), "{text}") {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
            written => written.context("cannot write the result"),
        }
    }

    pub(crate) fn note(&self, text: impl Display) {
        if !self.quiet {
            let _ = writeln!(io::stderr(), "{text}");
        }
    }

    /// Unlike a note, it shows under `--quiet` too.
    pub(crate) fn warn(&self, text: impl Display) {
        let _ = writeln!(io::stderr(), "warning: {text}");
    }

    /// Redraws one line on a terminal. A log gets a line for each fifth of the work.
    pub(crate) fn progress(&self, work: &str, done: usize, steps: usize) {
        let fifths = |done: usize| 5 * done / steps.max(1);
        if self.quiet {
        } else if io::stderr().is_terminal() {
            let end = if done == steps { "\n" } else { "" };
            let _ = write!(io::stderr(), "\r{work}: {done}/{steps}{end}");
        } else if fifths(done) > fifths(done.saturating_sub(1)) {
            self.note(format_args!("{work}: {done}/{steps}"));
        }
    }
}
