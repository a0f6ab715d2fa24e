//! Fetching and verifying bundles.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use mockingbird_client::{Bundle, Directory, Fetcher, History, Installed, Refreshed};
use mockingbird_plumbing::read_bounded;
use mockingbird_schema::Trust;

use crate::{Terminal, now};

#[derive(Args)]
pub(crate) struct TrustFile {
    /// The trust file, which lists the authorities
    #[arg(long, value_name = "FILE")]
    pub(crate) trust: PathBuf,
}

impl TrustFile {
    pub(crate) fn read(&self) -> Result<Trust> {
        let read = || anyhow::Ok(String::from_utf8_lossy(&read_bounded(&self.trust)?).parse()?);
        read().with_context(|| format!("trust file {}", self.trust.display()))
    }

    pub(crate) fn load(&self, bundle: &Path) -> Result<Bundle> {
        Bundle::load(&mut History::default(), &read_bundle(bundle)?, &self.read()?, now())
            .with_context(|| bundle.display().to_string())
    }
}

pub(crate) fn read_bundle(path: &Path) -> Result<Vec<u8>> {
    read_bounded(path).with_context(|| path.display().to_string())
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, as in 127.0.0.1:8443 or [::]:443")
}

#[derive(Args)]
pub(crate) struct Route {
    /// Connect only through this SOCKS5 port, such as tor's 127.0.0.1:9050
    #[arg(long, value_name = "ADDR", value_parser = address)]
    socks: Option<SocketAddr>,
}

impl Route {
    pub(crate) fn to(&self, mirrors: &[String]) -> Result<Fetcher> {
        use mockingbird_client::Route::{Direct, Socks};
        Ok(Fetcher::new(mirrors, self.socks.map_or(Direct, Socks))?)
    }
}

#[derive(Args)]
pub(crate) struct Fetch {
    /// The server's base, such as https://localhost:8443, with ?pin=SHA256 for a self-signed mirror. Several are tried in random order
    #[arg(required = true)]
    url: Vec<String>,
    #[command(flatten)]
    trust: TrustFile,
    /// The cache folder
    #[arg(long, value_name = "DIR")]
    cache: PathBuf,
    #[command(flatten)]
    route: Route,
}

impl Fetch {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(self, terminal: &Terminal) -> Result<()> {
        let directory = Directory::open(self.trust.read()?, self.cache)?;
        let Refreshed { installed, epoch, downloaded, .. } =
            directory.refresh(&self.route.to(&self.url)?).await?;
        let validity = directory.current()?.manifest().validity;
        if validity.is_overdue(now()) {
            terminal.warn(format_args!(
                "the next bundle is overdue since {}, and this one ends at {}\nTry another mirror, or tell the directory's operator.",
                validity.fresh_until, validity.valid_until
            ));
        }
        let outcome =
            if installed == Installed::New { "Verified and cached" } else { "Already had" };
        terminal.result(format_args!("{outcome} epoch {epoch} ({downloaded} bytes downloaded)."))
    }
}

#[derive(Args)]
pub(crate) struct BundleFile {
    /// The bundle's file
    pub(crate) bundle: PathBuf,
    #[command(flatten)]
    pub(crate) trust: TrustFile,
}

impl BundleFile {
    pub(crate) fn verify(self, terminal: &Terminal) -> Result<()> {
        let bundle = self.trust.load(&self.bundle)?;
        let manifest = bundle.manifest();
        terminal
            .result(format_args!("Good: epoch {}, valid {}.", manifest.epoch, manifest.validity))
    }
}
