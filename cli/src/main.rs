//! The `mockingbird` command. It only wires the libraries to arguments, files and the terminal.

#![cfg_attr(not(feature = "lab"), allow(dead_code, reason = "fewer commands use what they share"))]

mod advice;
#[cfg(feature = "directory")]
mod authority;
mod bundles;
#[cfg(feature = "collect")]
mod collect;
#[cfg(feature = "lab")]
mod demo;
#[cfg(feature = "directory")]
mod inspect;
#[cfg(feature = "lab")]
mod lab;
mod manual;
#[cfg(feature = "onion")]
mod onion;
mod plan;
#[cfg(feature = "directory")]
mod serve;
mod signals;
mod status;
mod terminal;
#[cfg(feature = "directory")]
mod traces;
mod transport;
#[cfg(feature = "lab")]
mod trial;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::{Parser, Subcommand};
use mockingbird_schema::UnixTime;

use crate::terminal::Terminal;

/// A website-fingerprinting defense for Tor: directory server, client and audit.
#[derive(Parser)]
#[command(name = "mockingbird", version)]
#[cfg_attr(feature = "lab", command(after_help = "Start with `mockingbird demo`."))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Show no progress
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Train, sign, serve, fetch, verify, plan and audit, with no set-up
    #[cfg(feature = "lab")]
    Demo(demo::Demo),
    /// Make a directory's folder: keys, a TLS certificate, a trust file and a configuration
    #[cfg(feature = "directory")]
    Init(authority::Init),
    /// Record visits to a list of sites through tor, to publish from
    #[cfg(feature = "collect")]
    Collect(collect::Collect),
    /// Make and sign the next bundle from traces
    #[cfg(feature = "directory")]
    Publish(authority::Publish),
    /// Serve a directory over HTTPS, and republish if it has traces configured
    #[cfg(feature = "directory")]
    Serve(serve::Serve),
    /// Serve another directory's verified bundles, without keys
    #[cfg(feature = "directory")]
    Mirror(serve::Mirror),
    /// Replace a directory's signing key
    #[command(subcommand)]
    #[cfg(feature = "directory")]
    Keys(authority::Keys),
    /// Check another authority's bundle and add this one's signature
    #[cfg(feature = "directory")]
    Cosign(authority::Cosign),
    /// Make a bundle live once it has enough signatures
    #[cfg(feature = "directory")]
    Release(authority::Release),
    /// Download and verify the latest bundle into a cache
    Fetch(bundles::Fetch),
    /// Check a bundle as a client would
    Verify(bundles::BundleFile),
    /// Show what a bundle holds
    #[cfg(feature = "directory")]
    Inspect(inspect::Inspect),
    /// Make the burst schedule for a visit
    Plan(plan::Plan),
    /// Run as tor's pluggable transport, client or bridge. Tor starts it
    Transport(transport::Transport),
    /// Show whether the running transport's link is up, and what it has cost
    Status(status::Status),
    /// Run a command as one visit, announced to the transport
    Announce(transport::Announce),
    /// Pad an onion service's pages, as a reverse proxy before its web server
    #[cfg(feature = "onion")]
    Onion(Box<onion::Onion>),
    /// Replay recorded visits through the defense, and write what the link would show
    #[cfg(feature = "lab")]
    Defend(lab::Defend),
    /// Measure a bundle's cost and protection against retrained attackers
    #[cfg(feature = "lab")]
    Audit(lab::Audit),
    /// Measure one defense, ours or a rival, at one setting
    #[cfg(feature = "lab")]
    Trial(trial::Trial),
    /// Show what is read from a set of traces and what is left out, or convert it
    #[cfg(feature = "directory")]
    Traces(traces::Traces),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
}

fn main() -> ExitCode {
    let Arguments { command, quiet } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(mistake) => return transport::reject_arguments(&mistake),
    };
    let terminal = &Terminal::new(quiet);
    let outcome = match command {
        #[cfg(feature = "lab")]
        Command::Demo(demo) => demo.run(terminal),
        #[cfg(feature = "directory")]
        Command::Init(init) => init.run(terminal),
        #[cfg(feature = "collect")]
        Command::Collect(collect) => collect.run(terminal),
        #[cfg(feature = "directory")]
        Command::Publish(publish) => publish.run(terminal),
        #[cfg(feature = "directory")]
        Command::Serve(serve) => serve.run(terminal),
        #[cfg(feature = "directory")]
        Command::Mirror(mirror) => mirror.run(terminal),
        #[cfg(feature = "directory")]
        Command::Keys(keys) => keys.run(terminal),
        #[cfg(feature = "directory")]
        Command::Cosign(cosign) => cosign.run(terminal),
        #[cfg(feature = "directory")]
        Command::Release(release) => release.run(terminal),
        Command::Fetch(fetch) => fetch.run(terminal),
        Command::Verify(file) => file.verify(terminal),
        #[cfg(feature = "directory")]
        Command::Inspect(inspect) => inspect.run(terminal),
        Command::Plan(plan) => plan.run(terminal),
        Command::Transport(transport) => transport.run(),
        Command::Status(status) => status.run(terminal),
        Command::Announce(announce) => announce.run(),
        #[cfg(feature = "onion")]
        Command::Onion(onion) => onion.run(terminal),
        #[cfg(feature = "lab")]
        Command::Defend(defend) => defend.run(terminal),
        #[cfg(feature = "lab")]
        Command::Audit(audit) => audit.run(terminal),
        #[cfg(feature = "lab")]
        Command::Trial(trial) => trial.run(terminal),
        #[cfg(feature = "directory")]
        Command::Traces(traces) => traces.run(terminal),
        Command::Completions(completions) => completions.run(terminal),
        Command::Man(man) => man.run(terminal),
    };
    match outcome {
        Err(error) if error.is::<terminal::Reported>() => ExitCode::FAILURE,
        Err(error) if !error.is::<terminal::ReaderLeft>() => {
            let _ = writeln!(io::stderr(), "error: {}", advice::explain(&error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place where the command reads a clock")]
fn now() -> UnixTime {
    SystemTime::now().into()
}
