//! Shell completions and man pages, made from the command's own definition.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Arguments, Terminal};

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that will load them
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "mockingbird", &mut script);
        terminal.result(str::from_utf8(&script)?.trim_end())
    }
}

#[derive(Args)]
pub(crate) struct Man {
    /// The folder to write to, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Man {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Arguments::command(), &self.dir))
            .with_context(|| self.dir.display().to_string())?;
        terminal.result(format_args!("Wrote the man pages to {}", self.dir.display()))
    }
}
