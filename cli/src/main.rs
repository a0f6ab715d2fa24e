//! The `mockingbird` command. It only wires the libraries to arguments, files and the terminal.

mod advice;
mod authority;
mod bundles;
mod collect;
mod demo;
mod lab;
mod manual;
#[cfg(feature = "onion")]
mod onion;
mod plan;
mod serve;
mod signals;
mod status;
mod terminal;
mod traces;
mod transport;
mod trial;

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};
use std::time::SystemTime;

use clap::{Parser, Subcommand};
use mockingbird_schema::UnixTime;

use crate::terminal::Terminal;

/// A website-fingerprinting defense for Tor: directory server, client and audit.
#[derive(Parser)]
#[command(name = "mockingbird", version, after_help = "Start with `mockingbird demo`.")]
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
    Demo(demo::Demo),
    /// Make a directory's folder: keys, a TLS certificate, a trust file and a configuration
    Init(authority::Init),
    /// Record visits to a list of sites through tor, to publish from
    Collect(collect::Collect),
    /// Make and sign the next bundle from traces
    Publish(authority::Publish),
    /// Serve a directory over HTTPS, and republish if it has traces configured
    Serve(serve::Serve),
    /// Serve another directory's verified bundles, without keys
    Mirror(serve::Mirror),
    /// Replace a directory's signing key
    #[command(subcommand)]
    Keys(authority::Keys),
    /// Check another authority's bundle and add this one's signature
    Cosign(authority::Cosign),
    /// Make a bundle live once it has enough signatures
    Release(authority::Release),
    /// Download and verify the latest bundle into a cache
    Fetch(bundles::Fetch),
    /// Check a bundle as a client would
    Verify(bundles::BundleFile),
    /// Show what a bundle holds
    Inspect(bundles::Inspect),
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
    Defend(lab::Defend),
    /// Measure a bundle's cost and protection against retrained attackers
    Audit(lab::Audit),
    /// Measure one defense, ours or a rival, at one setting
    Trial(trial::Trial),
    /// Show what is read from a set of traces and what is left out, or convert it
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
    if let Command::Demo(_) | Command::Publish(_) | Command::Audit(_) | Command::Trial(_) = command
    {
        restart_without_candles_threads();
    }
    let terminal = &Terminal::new(quiet);
    let outcome = match command {
        Command::Demo(demo) => demo.run(terminal),
        Command::Init(init) => init.run(terminal),
        Command::Collect(collect) => collect.run(terminal),
        Command::Publish(publish) => publish.run(terminal),
        Command::Serve(serve) => serve.run(terminal),
        Command::Mirror(mirror) => mirror.run(terminal),
        Command::Keys(keys) => keys.run(terminal),
        Command::Cosign(cosign) => cosign.run(terminal),
        Command::Release(release) => release.run(terminal),
        Command::Fetch(fetch) => fetch.run(terminal),
        Command::Verify(file) => file.verify(terminal),
        Command::Inspect(inspect) => inspect.run(terminal),
        Command::Plan(plan) => plan.run(terminal),
        Command::Transport(transport) => transport.run(),
        Command::Status(status) => status.run(terminal),
        Command::Announce(announce) => announce.run(),
        #[cfg(feature = "onion")]
        Command::Onion(onion) => onion.run(terminal),
        Command::Defend(defend) => defend.run(terminal),
        Command::Audit(audit) => audit.run(terminal),
        Command::Trial(trial) => trial.run(terminal),
        Command::Traces(traces) => traces.run(terminal),
        Command::Completions(completions) => completions.run(terminal),
        Command::Man(man) => man.run(terminal),
    };
    match outcome {
        Err(error) if !error.is::<terminal::ReaderLeft>() => {
            let _ = writeln!(io::stderr(), "error: {}", advice::explain(&error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// From 256 sites on, candle trains with threads that spin while they wait, which is several times
/// slower beside other work. Only the environment turns them off, and safe Rust can set that only
/// for a new program. If that does not start, this one goes on.
fn restart_without_candles_threads() {
    const THREADS: &str = "CANDLE_NUM_THREADS";
    if let (None, Ok(program)) = (env::var_os(THREADS), env::current_exe()) {
        let _ =
            process::Command::new(program).args(env::args_os().skip(1)).env(THREADS, "1").exec();
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place where the command reads a clock")]
fn now() -> UnixTime {
    SystemTime::now().into()
}
