//! Surveying and converting sets of traces.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use mockingbird_traces::{LeftOut, ReadError, Reason, Visit, survey, write_folder, write_npz};

use crate::Terminal;

#[derive(Args)]
pub(crate) struct Traces {
    /// A folder, an archive or a single file
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write the visits to a new folder, as `seconds<TAB>±1`
    #[arg(long, value_name = "DIR")]
    to_text: Option<PathBuf>,
    /// Write the visits as X and y, as WFlib lays sets out
    #[arg(long, value_name = "FILE")]
    to_npz: Option<PathBuf>,
}

impl Traces {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let survey = survey(&self.path)?;
        let output = self.to_npz.as_ref().and_then(|file| file.canonicalize().ok());
        ensure!(
            output.is_none() || output != self.path.canonicalize().ok(),
            "{} is the input\nGive --to-npz another file.",
            self.path.display()
        );
        let printed = if self.json {
            terminal.result(serde_json::to_string_pretty(&survey)?)
        } else {
            terminal.result(&survey)
        };
        for LeftOut { name, reason } in survey.left_out() {
            if let Reason::Broken(fault) = reason {
                bail!("{}: {fault}\nCorrect or remove each broken file.", name.escape_debug());
            }
        }
        ensure!(
            !survey.visits().is_empty(),
            "{}\nGive a path that holds traces.",
            ReadError::Empty(self.path)
        );
        self.to_text.iter().try_for_each(|folder| write_folder(folder, survey.visits()))?;
        self.to_npz.iter().try_for_each(|file| write_npz(file, survey.visits()))?;
        for written in self.to_text.iter().chain(&self.to_npz) {
            terminal.note(format_args!("wrote {}", written.display()));
        }
        printed
    }
}

pub(crate) fn read_traces(path: &Path, terminal: &Terminal) -> Result<Vec<Visit>> {
    let visits = mockingbird_traces::read(path)?;
    terminal.note(format_args!("read {} visits from {}", visits.len(), path.display()));
    Ok(visits)
}
