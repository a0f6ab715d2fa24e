//! Recording visits through tor.

use std::fs;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use mockingbird_collect::{Options, Progress, SiteList, Summary, collect};
use mockingbird_schema::UnixTime;

use crate::signals::stop_request;
use crate::{Terminal, now};

#[derive(Args)]
pub(crate) struct Collect {
    /// A file with a host name or URL on each line
    sites: PathBuf,
    /// The folder to add visits to, such as the one that `traces` names in mockingbird.toml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Go round the list until each site has this many good visits in the folder
    #[arg(long, value_name = "N", default_value_t = Options::default().visits as u16, value_parser = clap::value_parser!(u16).range(1..))]
    visits: u16,
    /// Count only the visits of the last HOURS towards that
    #[arg(long, value_name = "HOURS")]
    max_age: Option<NonZeroU32>,
    /// Mark a visit as failed if its page has not loaded in this time
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().timeout.as_secs(), value_parser = clap::value_parser!(u64).range(1..=3_600))]
    timeout: u64,
    /// How many visits to make at once, each with a tor and a browser of its own
    #[arg(long, value_name = "N", default_value_t = Options::default().stations)]
    parallel: NonZeroUsize,
    /// The tor to run
    #[arg(long, value_name = "PROGRAM", default_value_os_t = Options::default().tor)]
    tor: PathBuf,
    /// Its configuration, such as bridges or a private network [default: none, so the public network]
    #[arg(long, value_name = "FILE")]
    torrc: Option<PathBuf>,
    /// The Chromium to run
    #[arg(long, value_name = "PROGRAM", default_value_os_t = Options::default().browser)]
    browser: PathBuf,
    /// Run the browser without its sandbox, as root needs. Only for pages that you trust
    #[arg(long)]
    no_sandbox: bool,
    /// Print each site's name and pages, and visit nothing
    #[arg(long)]
    dry_run: bool,
}

impl Collect {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let name = || self.sites.display().to_string();
        let sites =
            SiteList::parse(&fs::read(&self.sites).with_context(name)?).with_context(name)?;
        if self.dry_run {
            let mut pages = sites.pages();
            return pages
                .try_for_each(|(site, page)| terminal.result(format_args!("{site}\t{page}")));
        }
        let Summary { recorded, failed, abandoned, .. } = self.until_stopped(sites, terminal)?;
        let out = self.out.display();
        terminal
            .result(format_args!("Added {recorded} good visits and {failed} failed to {out}."))?;
        if !abandoned.is_empty() {
            let sites: Vec<_> = abandoned.iter().map(|site| site.as_str()).collect();
            let sites = sites.join(", ");
            // On any long list some sites are down, which is no failure of the run.
            ensure!(
                recorded > 0,
                "no page loaded, of {sites}\nCheck the addresses, or allow more time with --timeout."
            );
            terminal.result(format_args!("Left short, after three failures in a row: {sites}."))?;
        }
        Ok(())
    }

    #[tokio::main(worker_threads = 2)]
    async fn until_stopped(&self, sites: SiteList, terminal: &Terminal) -> Result<Summary> {
        let earliest = |hours: NonZeroU32| now().0.saturating_sub(3_600 * u64::from(hours.get()));
        let options = Options {
            visits: self.visits.into(),
            since: UnixTime(self.max_age.map_or(0, earliest)),
            timeout: Duration::from_secs(self.timeout),
            stations: self.parallel,
            tor: self.tor.clone(),
            torrc: self.torrc.clone(),
            browser: self.browser.clone(),
            sandbox: !self.no_sandbox,
        };
        let stop = stop_request()?;
        tokio::select! {
            summary = collect(sites, &self.out, options, |progress| show(progress, terminal)) => {
                return Ok(summary?);
            }
            () = stop => {}
        }
        bail!("interrupted\nRun the same command again to go on from here.")
    }
}

fn show(Progress { done, wanted, visit }: Progress<'_>, terminal: &Terminal) {
    let news = match visit {
        None => "starting tor".to_owned(),
        Some((name, Ok(trace))) => {
            format!("{name}: {} cells in {:.1} s", trace.len(), trace.duration().as_secs_f64())
        }
        Some((name, Err(failure))) => format!("{name}: {failure}"),
    };
    terminal.note(format_args!("[{done}/{wanted}] {news}"));
}
