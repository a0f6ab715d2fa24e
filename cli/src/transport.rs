//! Running as tor's pluggable transport, and announcing visits to it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, value_parser};
use mockingbird_client::{Fetcher, Level, Route};
use mockingbird_transport::{Environment, Limits, Options, Parent, Role, SetupError};
use tokio::sync::oneshot;

use crate::advice;
use crate::bundles::{TrustFile, address};
use crate::signals::stop_request;
use crate::status::ControlSocket;

const LINKS_PER_ADDRESS: u16 = Limits::DEFAULT.links_per_address as u16;
const LINK_MBIT: f64 = Limits::DEFAULT.link_rate as f64 * 8.0 / 1e6;
const TOTAL_MBIT: f64 = Limits::DEFAULT.total_rate as f64 * 8.0 / 1e6;
const MONTHLY_GB: f64 = Limits::DEFAULT.monthly_quota as f64 / 1e9;

#[derive(Args)]
#[command(after_help = "Neither end needs options. docs/transport.md has the torrc lines.")]
pub(crate) struct Transport {
    /// The trust file. A bridge names its authorities in the Bridge line, and a client takes it in
    /// place of the line's
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// A bundle's file. A bridge hands it out, and a client prefers it to the bridge's
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// The base URL of a directory or mirror to refresh from. Give it again for more
    #[arg(long, value_name = "URL", requires = "trust")]
    mirror: Vec<String>,
    /// The SOCKS port through which mirrors are asked. A client asks none without it
    #[arg(long, value_name = "ADDR", value_parser = address)]
    socks: Option<SocketAddr>,
    /// The control socket, in place of mockingbird.sock in tor's pt_state folder
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// How often tor's log gets the status
    #[arg(long, value_name = "SECONDS", default_value_t = 3_600, value_parser = value_parser!(u32).range(1..))]
    heartbeat: u32,
    #[command(flatten)]
    client: ClientOptions,
    #[command(flatten)]
    bridge: BridgeOptions,
}

#[derive(Args)]
#[command(next_help_heading = "For a client")]
struct ClientOptions {
    /// The level of the pace, in place of the bundle's own: light, balanced, strong or fast
    #[arg(long)]
    level: Option<Level>,
    /// While there is no usable bundle, ask a mirror without Tor. That shows it your address
    #[arg(long, requires = "mirror")]
    fetch_directly: bool,
    /// Give every link the same random draws. For tests only
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Args, PartialEq)]
#[command(next_help_heading = "For a bridge, counting dummies")]
struct BridgeOptions {
    /// The most links from one address
    #[arg(long, value_name = "N", default_value_t = LINKS_PER_ADDRESS, value_parser = value_parser!(u16).range(1..=1024))]
    links_per_address: u16,
    /// The most Mbit/s for one link, each way
    #[arg(long, value_name = "MBIT", default_value_t = LINK_MBIT, value_parser = megabits)]
    link_rate: f64,
    /// The most Mbit/s for all links, each way
    #[arg(long, value_name = "MBIT", default_value_t = TOTAL_MBIT, value_parser = megabits)]
    total_rate: f64,
    /// The most GB in a calendar month, both ways together
    #[arg(long, value_name = "GB", default_value_t = MONTHLY_GB, value_parser = gigabytes)]
    monthly_quota: f64,
    /// Serve Prometheus metrics at this address
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics: Option<SocketAddr>,
}

impl Transport {
    pub(crate) fn run(self) -> Result<()> {
        run_managed(|role| {
            self.options(role).map_err(|cause| SetupError::Launch(advice::explain(&cause)))
        })
    }

    fn options(self, role: Role) -> Result<Options> {
        let Self { trust, bundle, mirror, socks, control, heartbeat, client, bridge } = self;
        match role {
            Role::Client => ensure!(
                bridge == BridgeOptions::DEFAULT,
                "caps and --metrics are a bridge's options, and this is a client"
            ),
            Role::Bridge => {
                ensure!(client.level.is_none(), "each client chooses its own --level");
                ensure!(
                    bundle.is_none() || trust.is_some(),
                    "a bridge's --bundle needs --trust FILE"
                );
            }
        }
        // A mistake in an address is reported even if no route leads there.
        if !mirror.is_empty() {
            Fetcher::new(&mirror, Route::Direct)?;
        }
        let mut options = Options::default();
        options.trust = trust.map(|trust| TrustFile { trust }.read()).transpose()?;
        (options.bundle, options.mirrors, options.socks) = (bundle, mirror, socks);
        (options.control, options.metrics) = (control, bridge.metrics);
        options.heartbeat = Duration::from_secs(heartbeat.into());
        (options.level, options.seed) = (client.level, client.seed);
        options.fetch_directly = client.fetch_directly;
        options.limits.links_per_address = bridge.links_per_address.into();
        options.limits.link_rate = (bridge.link_rate * 1e6 / 8.0) as u64;
        options.limits.total_rate = (bridge.total_rate * 1e6 / 8.0) as u64;
        options.limits.monthly_quota = (bridge.monthly_quota * 1e9) as u64;
        Ok(options)
    }
}

impl BridgeOptions {
    const DEFAULT: Self = Self {
        links_per_address: LINKS_PER_ADDRESS,
        link_rate: LINK_MBIT,
        total_rate: TOTAL_MBIT,
        monthly_quota: MONTHLY_GB,
        metrics: None,
    };
}

fn megabits(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.1..=1e6).contains(rate));
    rate.ok_or("give a number of Mbit/s, from 0.1 to 1000000")
}

fn gigabytes(text: &str) -> Result<f64, &'static str> {
    let size = text.parse().ok().filter(|size| (1e-6..=1e9).contains(size));
    size.ok_or("give a number of GB, from 0.000001 to 1000000000")
}

/// Reports a mistake in the arguments. Tor drops what a transport writes to stderr before it
/// speaks pt-spec, so under tor the mistake goes to stdout as a failure to start.
pub(crate) fn reject_arguments(mistake: &clap::Error) -> ExitCode {
    if !environment().is_managed() {
        mistake.exit();
    }
    // Without a subcommand, clap has only its help to give.
    let text = mistake.to_string();
    let cause = text.strip_prefix("error: ").and_then(|text| text.split("\n\n").next());
    let cause = cause.unwrap_or("`transport` must follow the program's path");
    let _ = run_managed(|_| {
        Err(SetupError::Launch(format!(
            "The torrc's TransportPlugin line has a mistake: {cause}. After `exec`, it takes the \
             program's path, `transport`, and only the options in `mockingbird transport --help`"
        )))
    });
    ExitCode::from(2)
}

fn run_managed(options: impl FnOnce(Role) -> Result<Options, SetupError>) -> Result<()> {
    // Threads that hand small frames to each other would spend more than they save.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (environment, stop) = (environment(), stop_request()?);
        let parent = Parent::new(|message| _ = writeln!(io::stdout(), "{message}"));
        tokio::select! {
            // The parent gets its answer even if stdin is closed from the start.
            biased;
            Err(cause) = mockingbird_transport::run(&environment, options, parent) => Err(cause)?,
            () = stdin_closed(), if environment.exits_on_stdin_close() => Ok(()),
            () = stop => Ok(()),
        }
    });
    // Tor kills a transport that lingers, and the cache is safe at any moment.
    runtime.shutdown_background();
    outcome
}

fn environment() -> Environment {
    Environment::new(
        std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }),
    )
}

async fn stdin_closed() {
    let (closed, is_closed) = oneshot::channel();
    std::thread::spawn(|| closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = is_closed.await;
}

#[derive(Args)]
pub(crate) struct Announce {
    #[command(flatten)]
    control: ControlSocket,
    /// The command. The visit lasts as long as it runs, and its exit status is passed on
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Announce {
    pub(crate) fn run(self) -> Result<()> {
        let mut controller = self.control.connect()?;
        controller.begin_visit()?;
        let (program, arguments) = self.command.split_first().context("no command was given")?;
        let status = Command::new(program).args(arguments).status().map_err(|cause| {
            anyhow!("cannot run {}: {cause}\nCheck the command after `--`.", program.display())
        })?;
        std::process::exit(
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1),
        )
    }
}
