//! The whole path in one command, in a folder that is thrown away.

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

use crate::lab::read_traces;
use crate::plan::describe;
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
        let home = Home::init(scratch.path().join("directory"), &[], now())?;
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

        let directory = fetch_over_tls(home, &scratch.path().join("cache"), terminal)?;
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
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn fetch_over_tls(home: Home, cache: &Path, terminal: &Terminal) -> Result<Directory> {
    let (directory, mut config) = (Directory::open(home.trust()?, cache)?, home.config()?);
    config.listen = (Ipv4Addr::LOCALHOST, 0).into();
    let server = Server::bind(home, config)?;
    let url = server.url();
    tokio::spawn(server.run(Upkeep::None, std::future::pending()));
    let bytes = directory.refresh(&Fetcher::new([&url], Route::Direct)?).await?.downloaded;
    terminal.result(format_args!(
        "\n2. Served it at {url}, fetched its {bytes} bytes over TLS, and verified them."
    ))?;
    Ok(directory)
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
