//! The commands that use a directory's keys.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use mockingbird_schema::Level;
use mockingbird_server::{Home, PublishFailure, Published, Rotation, Summary};

use crate::bundles::{BundleFile, read_bundle};
use crate::terminal::Reported;
use crate::traces::read_traces;
use crate::{Terminal, advice, now};

#[derive(Args)]
pub(crate) struct Init {
    /// The folder to make
    dir: PathBuf,
    /// A name or address for the TLS certificate, besides localhost
    #[arg(long)]
    host: Vec<String>,
}

impl Init {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let identity = Home::init(&self.dir, &self.host, now())?.signer()?.certificate.identity;
        let dir = self.dir.display();
        terminal.result(format_args!(
            "Made {dir} for authority {identity}.\n\
             Give {dir}/trust.toml to clients, and move {dir}/keys/identity.key offline.\n\
             Next: mockingbird publish {dir} --traces PATH"
        ))
    }
}

#[derive(Args)]
pub(crate) struct Publish {
    /// The directory's folder
    dir: PathBuf,
    /// The traces, in place of those in mockingbird.toml
    #[arg(long, value_name = "PATH")]
    traces: Option<PathBuf>,
    /// Clients' default level (light, balanced, strong or fast), in place of the one in mockingbird.toml
    #[arg(long)]
    level: Option<Level>,
    /// Confirm a drastic change, a first list of under 25 sites, or a clock that was set back
    #[arg(long)]
    force: bool,
    /// Print the bundle's summary as JSON, or on a failure {"error", "advice"}
    #[arg(long)]
    json: bool,
}

impl Publish {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let outcome = self.publish(terminal);
        if self.json {
            return print_json(outcome, terminal);
        }
        let published = outcome?;
        let kept =
            if published.retrained { "" } else { " The detector and the paces are unchanged." };
        terminal.result(format_args!(
            "Used {}.{kept}\n{}\nWrote {}",
            published.selection,
            Summary::of(&published.bundle),
            published.path.display()
        ))?;
        if published.bundle.manifest().paces.is_empty() {
            terminal.result("Without a pace, only the paper profile can plan from it. The default, flock, needs traces with timing.")?;
        }
        if published.pending {
            terminal.result("It needs more signatures: run `mockingbird cosign` at other authorities, then `mockingbird release` here.")?;
        }
        Ok(())
    }

    fn publish(&self, terminal: &Terminal) -> Result<Published> {
        let home = open(&self.dir, terminal)?;
        let mut config = home.config()?;
        config.level = self.level.unwrap_or(config.level);
        config.force = self.force;
        let traces = self.traces.clone().or(config.traces.take());
        let traces = traces.context("there are no traces to publish from\nGive --traces PATH, or set `traces` in mockingbird.toml.")?;
        let visits = read_traces(&traces, terminal)?;
        Ok(home.publish(&visits, &config, now(), &|work, done, steps| {
            terminal.progress(work, done, steps)
        })?)
    }
}

fn print_json(outcome: Result<Published>, terminal: &Terminal) -> Result<()> {
    match outcome {
        Ok(published) => terminal.result(serde_json::to_string(&Summary::of(&published.bundle))?),
        Err(error) => {
            let advice = advice::advice(&error).unwrap_or_default().into();
            let failure = PublishFailure { error: advice::cause(&error), advice };
            terminal.result(serde_json::to_string(&failure)?)?;
            Err(Reported.into())
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum Keys {
    /// Replace the signing key. Bundles that the old one signed stay good
    Rotate(NewKey),
    /// Replace a stolen signing key. Clients that see the next bundle refuse every earlier key
    Revoke(NewKey),
}

#[derive(Args)]
pub(crate) struct NewKey {
    /// The directory's folder
    dir: PathBuf,
    /// The identity key, if it is kept outside the folder
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
}

impl Keys {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let (NewKey { dir, identity }, rotation) = match self {
            Self::Rotate(key) => (key, Rotation::Routine),
            Self::Revoke(key) => (key, Rotation::Revoke),
        };
        let grant = open(&dir, terminal)?.rotate(identity.as_deref(), rotation, now())?.grant;
        let revoked =
            if grant.revoked_below == grant.serial { " Every earlier key is revoked." } else { "" };
        terminal.result(format_args!(
            "The signing key is now {}, until {}.{revoked}\nClients learn of it from the next bundle: mockingbird publish {}",
            grant.signing_key,
            grant.expires,
            dir.display()
        ))
    }
}

#[derive(Args)]
pub(crate) struct Cosign {
    /// This authority's folder
    dir: PathBuf,
    #[command(flatten)]
    file: BundleFile,
    /// Where to write the bundle with the added signature
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Cosign {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let signed = open(&self.dir, terminal)?.cosign(
            &read_bundle(&self.file.bundle)?,
            &self.file.trust.read()?,
            now(),
        )?;
        std::fs::write(&self.out, signed).with_context(|| self.out.display().to_string())?;
        terminal.result(format_args!("Checked and signed. Wrote {}", self.out.display()))
    }
}

#[derive(Args)]
pub(crate) struct Release {
    /// The directory's folder
    dir: PathBuf,
    /// The bundle, with enough signatures for the folder's trust file
    bundle: PathBuf,
}

impl Release {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let bundle = open(&self.dir, terminal)?.release(&read_bundle(&self.bundle)?, now())?;
        terminal.result(format_args!("Epoch {} is live.", bundle.manifest().epoch))
    }
}

fn open(dir: &Path, terminal: &Terminal) -> Result<Home> {
    let home = Home::open(dir)?;
    if home.is_locked() {
        terminal.note(format_args!("waiting for another command that writes in {}", dir.display()));
    }
    Ok(home)
}
