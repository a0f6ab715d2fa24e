//! Asking a running transport how it is doing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use mockingbird_transport::{CONTROL_SOCKET, Controller};

use crate::Terminal;

/// Where Debian's tor service keeps its data. A user's own tor keeps it in `~/.tor`.
const SYSTEM_TOR: &str = "/var/lib/tor";

#[derive(Args)]
pub(crate) struct ControlSocket {
    /// The transport's control socket, which tor's log names. Without it, the one in
    /// ~/.tor/pt_state or else in /var/lib/tor/pt_state
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
}

impl ControlSocket {
    pub(crate) fn connect(&self) -> Result<Controller> {
        let within = |data: &Path| data.join("pt_state").join(CONTROL_SOCKET);
        let own = std::env::home_dir().map(|home| within(&home.join(".tor")));
        let path = self.control.clone().or(own.filter(|own| own.exists()));
        Ok(Controller::connect(&path.unwrap_or_else(|| within(SYSTEM_TOR.as_ref())))?)
    }
}

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    control: ControlSocket,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let status = self.control.connect()?.status()?;
        match self.json {
            true => terminal.result(serde_json::to_string_pretty(&status)?),
            false => terminal.result(status),
        }
    }
}
