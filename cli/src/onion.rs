//! Padding an onion service's pages.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{ArgGroup, Args, ValueEnum};
use mockingbird_client::{Directory, Installed};
use mockingbird_onion::{Padding, Proxy, Upstream};
use tokio::net::TcpListener;

use crate::Terminal;
use crate::bundles::{Route, TrustFile, read_bundle};
use crate::signals::stop_request;

const LOOK_AT_THE_FILE_EVERY: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(group = ArgGroup::new("way").args(["socks", "fetch_directly"]))]
pub(crate) struct Onion {
    /// The web server, such as http://127.0.0.1:8080
    #[arg(long, value_name = "URL")]
    upstream: Upstream,
    /// The address that tor's HiddenServicePort leads to
    #[arg(long, value_name = "ADDR", value_parser = crate::bundles::address)]
    listen: SocketAddr,
    /// The bundle's file. A newer bundle that is put there is taken up
    #[arg(long, value_name = "FILE")]
    bundle: PathBuf,
    #[command(flatten)]
    trust: TrustFile,
    /// How each load's padding is chosen
    #[arg(long, value_enum, default_value_t)]
    padding: PaddingName,
    /// The base URL of a directory or mirror to refresh the bundle from. Give it again for more
    #[arg(long, value_name = "URL", requires = "way")]
    from: Vec<String>,
    #[command(flatten)]
    route: Route,
    /// Refresh without Tor, which shows the mirror this server's address
    #[arg(long)]
    fetch_directly: bool,
    /// Keeps the latest bundle between runs [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum PaddingName {
    /// An amount that does not depend on the page
    #[default]
    Random,
    /// The paper's walk, from the page's own bursts
    Walk,
}

impl Onion {
    #[tokio::main]
    pub(crate) async fn run(self, terminal: &Terminal) -> Result<()> {
        let (stop, scratch) = (stop_request()?, tempfile::tempdir()?);
        let mirrors = (!self.from.is_empty()).then(|| self.route.to(&self.from)).transpose()?;
        let cache = self.cache.as_deref().unwrap_or(scratch.path());
        let directory = Directory::open(self.trust.read()?, cache)?;
        let first = read_bundle(&self.bundle)?;
        // The cache may be ahead of the file.
        match self.install(&first, &directory, terminal) {
            Err(cause) if directory.current().is_err() => return Err(cause),
            outcome => outcome.unwrap_or_else(|cause| terminal.warn(format_args!("{cause:#}"))),
        }
        let listener = TcpListener::bind(self.listen).await.map_err(|cause| {
            anyhow!(
                "cannot listen on {}: {cause}\nChoose another address with --listen.",
                self.listen
            )
        })?;
        // Serving is the job, so it goes on if nobody reads this.
        let _ = terminal.result(format_args!("Serving http://{}", listener.local_addr()?));

        let padding = match self.padding {
            PaddingName::Random => Padding::Random,
            PaddingName::Walk => Padding::Walk,
        };
        tokio::spawn(Proxy::new(self.upstream.clone(), directory.clone(), padding).serve(listener));
        let refresh = async {
            let report = |outcome: Result<_, _>| {
                outcome
                    .map(drop)
                    .unwrap_or_else(|cause| terminal.warn(format_args!("got no bundle: {cause}")));
            };
            if let Some(mirrors) = mirrors {
                directory.clone().keep_fresh(mirrors, report).await
            }
            std::future::pending::<!>().await
        };
        tokio::select! {
            () = stop => Ok(()),
            never = refresh => never,
            never = self.follow_file(first, &directory, terminal) => never,
        }
    }

    async fn follow_file(
        &self,
        mut seen: Vec<u8>,
        directory: &Directory,
        terminal: &Terminal,
    ) -> ! {
        loop {
            tokio::time::sleep(LOOK_AT_THE_FILE_EVERY).await;
            if let Some(bytes) = read_bundle(&self.bundle).ok().filter(|bytes| *bytes != seen) {
                if let Err(cause) = self.install(&bytes, directory, terminal) {
                    terminal.warn(format_args!("{cause:#}"));
                }
                seen = bytes;
            }
        }
    }

    fn install(&self, bytes: &[u8], directory: &Directory, terminal: &Terminal) -> Result<()> {
        let installed = directory.install(bytes);
        if installed.with_context(|| self.bundle.display().to_string())? == Installed::New {
            let epoch = directory.current()?.manifest().epoch;
            terminal.note(format_args!("using the bundle of epoch {epoch}"));
        }
        Ok(())
    }
}
