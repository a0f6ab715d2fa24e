//! Running as tor's pluggable transport, and announcing visits to it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use mockingbird_client::{Fetcher, PlanError};
use mockingbird_transport::{Announcer, ClientOptions, Environment, Parent, Request, SetupError};
use tokio::sync::oneshot;

use crate::advice;
use crate::bundles::TrustFile;
use crate::signals::stop_request;

/// Where tor takes SOCKS connections by default.
pub(crate) const TOR_SOCKS: &str = "127.0.0.1:9050";

#[derive(Args)]
#[command(after_help = "A bridge takes no options. docs/transport.md has the torrc lines.")]
pub(crate) struct Transport {
    /// The trust file, which lists the authorities. A client needs it
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// A bundle to start from, read whenever the cache has no usable one
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// The base URL of a directory or mirror to refresh from, through Tor. Give it again for more
    #[arg(long, value_name = "URL")]
    mirror: Vec<String>,
    /// Tor's SOCKS port, for refreshes
    #[arg(long, value_name = "ADDR", value_parser = crate::bundles::address, default_value = TOR_SOCKS)]
    socks: SocketAddr,
    /// While there is no usable bundle, ask a mirror without Tor. That shows it your address
    #[arg(long, requires = "mirror")]
    fetch_directly: bool,
    /// The control socket, in place of mockingbird.sock in tor's pt_state folder
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// Give every visit the same random draws. For tests only
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Transport {
    pub(crate) fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.until_stopped());
        // Tor kills a transport that lingers, and the cache is safe at any moment.
        runtime.shutdown_background();
        outcome
    }

    async fn until_stopped(self) -> Result<()> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let environment = Environment::new(variables);
        let parent = Parent::new(|message| _ = writeln!(io::stdout(), "{message}"));
        let options =
            || self.client_options().map_err(|cause| SetupError::Launch(advice::explain(&cause)));
        let stop = stop_request()?;
        tokio::select! {
            // The parent gets its answer even if stdin is closed from the start.
            biased;
            Err(cause) = mockingbird_transport::run(&environment, options, parent) => Err(cause)?,
            () = stdin_closed(), if environment.exits_on_stdin_close() => {}
            () = stop => {}
        }
        Ok(())
    }

    fn client_options(self) -> Result<ClientOptions> {
        let Self { trust, bundle, mirror, socks, fetch_directly, control, seed } = self;
        let trust = TrustFile { trust: trust.context("a client needs --trust FILE")? }.read()?;
        let mirrors = (!mirror.is_empty()).then(|| Fetcher::new(mirror)).transpose()?;
        Ok(ClientOptions { trust, bundle, mirrors, socks, fetch_directly, control, seed })
    }
}

async fn stdin_closed() {
    let (closed, is_closed) = oneshot::channel();
    std::thread::spawn(|| closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = is_closed.await;
}

#[derive(Args)]
pub(crate) struct ControlSocket {
    /// The transport's control socket: mockingbird.sock in tor's pt_state folder, unless moved
    #[arg(long, value_name = "PATH")]
    pub(crate) control: PathBuf,
}

impl ControlSocket {
    pub(crate) fn connect(&self) -> Result<Announcer> {
        Ok(Announcer::connect(&self.control)?)
    }
}

#[derive(Args)]
pub(crate) struct Announce {
    /// The site that the command visits. Without one, the visit takes the common flock
    site: Option<String>,
    #[command(flatten)]
    control: ControlSocket,
    /// Speed up as soon as the pace allows. An observer can see that
    #[arg(long)]
    download: bool,
    /// The command. The visit lasts as long as it runs, and its exit status is passed on
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Announce {
    pub(crate) fn run(self) -> Result<()> {
        let site = self.site.map(|site| site.parse()).transpose().map_err(PlanError::Site)?;
        let mut announcer = self.control.connect()?;
        let begin = if self.download { Request::Download } else { Request::Visit };
        announcer.announce(&begin(site))?;
        let (program, arguments) = self.command.split_first().context("no command was given")?;
        let status = Command::new(program).args(arguments).status().map_err(|cause| {
            anyhow!("cannot run {}: {cause}\nCheck the command after `--`.", program.display())
        })?;
        std::process::exit(
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1),
        )
    }
}
