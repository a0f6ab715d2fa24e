//! Running a directory or a mirror.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use mockingbird_server::{Home, Server, Upkeep};

use crate::Terminal;
use crate::bundles::{Route, TrustFile};
use crate::signals::stop_request;

#[derive(Args)]
pub(crate) struct Serve {
    /// The directory's folder
    dir: PathBuf,
    /// The public address, in place of the one in mockingbird.toml
    #[arg(long, value_name = "ADDR", value_parser = crate::bundles::address)]
    listen: Option<SocketAddr>,
    /// The address for /health and /metrics, in place of the one in mockingbird.toml
    #[arg(long, value_name = "ADDR", value_parser = crate::bundles::address)]
    admin: Option<SocketAddr>,
    /// Serve plain HTTP, behind an onion service or a proxy
    #[arg(long)]
    plain_http: bool,
}

impl Serve {
    // One thread fills a 10 Gbit/s link, and more would spend a sixth of their time on each other.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(self, terminal: &Terminal) -> Result<()> {
        let home = Home::open(&self.dir)?;
        let upkeep = match home.config()?.traces {
            Some(_) => Upkeep::Publish(std::env::current_exe()?),
            None => Upkeep::None,
        };
        self.until_stopped(home, upkeep, terminal).await
    }

    async fn until_stopped(self, home: Home, upkeep: Upkeep, terminal: &Terminal) -> Result<()> {
        tracing_subscriber::fmt()
            .json()
            .flatten_event(true)
            .with_target(false)
            .with_writer(io::stderr)
            .log_internal_errors(false)
            .init();
        let mut config = home.config()?;
        config.listen = self.listen.unwrap_or(config.listen);
        config.admin = self.admin.or(config.admin);
        config.plain_http |= self.plain_http;
        let stop = stop_request()?;
        let server = Server::bind(home, config)?;
        // Serving is the job, so it goes on if nobody reads these.
        let _ = terminal.result(format_args!("Serving {}", server.url()));
        if let Some(url) = server.admin_url() {
            let _ = terminal.result(format_args!("Health and metrics at {url}"));
        }
        if let Some(pin) = server.pin() {
            let _ =
                terminal.result(format_args!("To pin its certificate, end its address with {pin}"));
        }
        server.run(upkeep, stop).await;
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct Mirror {
    #[command(flatten)]
    serve: Serve,
    /// The base URL of a directory or mirror to copy. Give it again for more
    #[arg(long, value_name = "URL", required = true)]
    from: Vec<String>,
    #[command(flatten)]
    trust: TrustFile,
    #[command(flatten)]
    route: Route,
    /// A name or address for a new folder's TLS certificate, besides localhost
    #[arg(long)]
    host: Vec<String>,
    /// Update DIR/public and exit, for another web server to serve
    #[arg(long)]
    once: bool,
}

impl Mirror {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(self, terminal: &Terminal) -> Result<()> {
        let upstream = self.route.to(&self.from)?;
        let home = Home::init_mirror(&self.serve.dir, self.trust.read()?, &self.host)?;
        let mirror = mockingbird_server::Mirror::new(home.clone(), upstream)?;
        if !self.once {
            return self.serve.until_stopped(home, Upkeep::Mirror(mirror), terminal).await;
        }
        let epoch = mirror.sync().await?;
        terminal
            .result(format_args!("Epoch {epoch} is in {}", home.root().join("public").display()))
    }
}
