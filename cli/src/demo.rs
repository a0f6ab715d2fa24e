//! The whole path in one command.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use mockingbird_client::{Directory, Fetcher, Route};
use mockingbird_lab::{AuditError, AuditOptions, audit};
use mockingbird_server::{Home, Server, Summary, Upkeep};
use mockingbird_traces::{Visit, read_archive};

use crate::plan::describe;
use crate::signals::stop_request;
use crate::traces::read_traces;
use crate::{Terminal, now};

/// `sample/record` makes it.
const SAMPLE: &[u8] = include_bytes!("../sample/visits.tar.xz");
/// A site's earlier half goes into the bundle, but no fewer visits than this.
const FEWEST_TO_PUBLISH: usize = 10;

#[derive(Args)]
pub(crate) struct Demo {
    /// Recorded visits to use [default: a built-in sample]
    #[arg(long, value_name = "PATH")]
    traces: Option<PathBuf>,
    /// Make the directory in this new folder, and keep it
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Go on serving it on a local port until Ctrl-C, and print curl lines to try
    #[arg(long)]
    serve: bool,
}

impl Demo {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let visits = match &self.traces {
            Some(path) => read_traces(path, terminal)?,
            None => {
                terminal.result(
                    "The sample holds visits to Debian's manuals over a private Tor network. They vary less than\nvisits to the open web, so take the figures as an illustration.\n",
                )?;
                read_archive("sample.tar.xz", SAMPLE)?
            }
        };
        let (earlier, later) = halves(visits);
        let scratch = tempfile::tempdir()?;
        let folder = self.keep.clone().unwrap_or_else(|| scratch.path().join("directory"));
        let home = Home::init(folder, &[], now())?;
        let mut config = home.config()?;
        config.force = true;
        let published = home.publish(&earlier, &config, now(), &|work, done, steps| {
            terminal.progress(work, done, steps)
        })?;
        terminal.result(format_args!(
            "1. Trained and signed a bundle from {}.\n{}",
            published.selection,
            Summary::of(&published.bundle)
        ))?;

        let directory = fetch_over_tls(&home, &scratch.path().join("cache"), terminal)?;
        let bundle = directory.current()?;
        if bundle.manifest().paces.is_empty() {
            terminal.result("\n3. These traces have no timing, and the flock profile needs a pace. Only `--profile paper` can plan from them.")?;
        } else {
            terminal.result("\n3. Planned two visits. Every site, listed or not, gets the same pace and a walk from any listed site.")?;
            for site in
                [bundle.references().listings[0].site.as_str(), "https://unlisted.example/page"]
            {
                let started = Instant::now();
                let schedule = directory.plan(site)?;
                terminal.result(format_args!(
                    "{site}, in {} µs: {}",
                    started.elapsed().as_micros(),
                    describe(&schedule, 20)
                ))?;
            }
        }

        let options = AuditOptions {
            defenses: ["paper", "flock", "flock-session"].map(String::from).into(),
            level: None,
            repeats: 2,
            seed: 0,
        };
        match audit(&bundle, &later, &options, &|done, steps| {
            terminal.progress("defending and attacking", done, steps)
        }) {
            Err(AuditError::TooFewVisits) => {
                terminal.result("\n4. No visits are left over for an audit.")
            }
            report => terminal.result(format_args!(
                "\n4. Audited it on visits that it has not seen.\n{}",
                report?.brief()
            )),
        }?;

        if self.serve {
            serve(&home, terminal)
        } else if self.keep.is_some() {
            let (program, folder) = (program()?, quoted(home.root())?);
            let examples = examples(&home, &format!("https://{}", config.listen))?;
            terminal.result(format_args!(
                "\n5. Kept the directory. Serve it with `{program} serve {folder}`, and try:\n{examples}"
            ))
        } else {
            terminal.result(
                "\nTo try the directory with curl, add --serve. To keep it, add --keep DIR.",
            )
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn fetch_over_tls(home: &Home, cache: &Path, terminal: &Terminal) -> Result<Directory> {
    let (directory, server) = (Directory::open(home.trust()?, cache)?, bind_locally(home)?);
    let url = server.url();
    tokio::spawn(server.run(Upkeep::None, std::future::pending()));
    let bytes = directory.refresh(&Fetcher::new([&url], Route::Direct)?).await?.downloaded;
    terminal.result(format_args!(
        "\n2. Served it at {url}, fetched its {bytes} bytes over TLS, and verified them."
    ))?;
    Ok(directory)
}

#[tokio::main(flavor = "current_thread")]
async fn serve(home: &Home, terminal: &Terminal) -> Result<()> {
    let (stop, server) = (stop_request()?, bind_locally(home)?);
    let examples = examples(home, &server.url())?;
    terminal
        .result(format_args!("\n5. Serving until Ctrl-C. In another terminal, try:\n{examples}"))?;
    server.run(Upkeep::None, stop).await;
    Ok(())
}

fn bind_locally(home: &Home) -> Result<Server> {
    let mut config = home.config()?;
    config.listen = (Ipv4Addr::LOCALHOST, 0).into();
    Ok(Server::bind(home.clone(), config)?)
}

/// Lines for a shell.
fn examples(home: &Home, url: &str) -> Result<String> {
    let (program, folder) = (program()?, quoted(home.root())?);
    let curl = format!("curl --cacert {folder}/tls/cert.pem");
    Ok(format!(
        "  {curl} {url}/\n  \
         {curl} {url}/v1/status\n  \
         {curl} -o demo.bundle {url}/v1/bundle\n  \
         {program} inspect demo.bundle --trust {folder}/trust.toml\n  \
         {program} plan example.org --bundle demo.bundle --trust {folder}/trust.toml"
    ))
}

/// By its path, since after `cargo run` it is not installed.
fn program() -> Result<String> {
    quoted(&std::env::current_exe()?)
}

/// As one word for a shell in any folder.
fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&std::path::absolute(path)?.to_string_lossy())?.into_owned())
}

/// The visits to publish from, and the later visits to listed sites, for the audit.
fn halves(visits: Vec<Visit>) -> (Vec<Visit>, Vec<Visit>) {
    let mut by_site = BTreeMap::<_, Vec<_>>::new();
    visits.into_iter().for_each(|visit| by_site.entry(visit.site.clone()).or_default().push(visit));
    let (mut earlier, mut later) = (by_site.remove(&None).unwrap_or_default(), Vec::new());
    for mut visits in by_site.into_values() {
        later.extend(visits.split_off((visits.len() / 2).max(FEWEST_TO_PUBLISH).min(visits.len())));
        earlier.extend(visits);
    }
    (earlier, later)
}
