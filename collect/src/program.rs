//! A child program, and what it has to say when it fails.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::CollectError;

const TIME_TO_EXIT: Duration = Duration::from_secs(3);
const LINES_OF_LOG: usize = 3;

/// It is killed when this is dropped.
pub(crate) struct Program {
    pub(crate) child: Child,
    log: PathBuf,
}

impl Program {
    /// `command` gets the file that is its stderr, in case it logs to stdout.
    pub(crate) fn start(
        name: &Path,
        log: PathBuf,
        command: impl FnOnce(File) -> Command,
    ) -> Result<Self, CollectError> {
        let files = File::create(&log).and_then(|file| Ok((file.try_clone()?, file)));
        let (output, errors) = files.map_err(|cause| CollectError::File(log.clone(), cause))?;
        // In a group of its own, Ctrl-C does not reach it first and pass for a failed visit.
        let child = command(output).stderr(errors).process_group(0).kill_on_drop(true).spawn();
        Ok(Self { child: child.map_err(|cause| CollectError::Program(name.into(), cause))?, log })
    }

    /// `cause`, with the end of the log.
    pub(crate) fn explain(&self, cause: impl std::fmt::Display) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(LINES_OF_LOG)..];
        let heading = format!("{cause}\nThe end of {}:", self.log.display());
        if last.is_empty() { cause.to_string() } else { [&[&*heading], last].concat().join("\n  ") }
    }

    /// Gives a program that was asked to exit the time to save its state.
    pub(crate) async fn wait(mut self) {
        let _ = timeout(TIME_TO_EXIT, self.child.wait()).await;
    }
}
