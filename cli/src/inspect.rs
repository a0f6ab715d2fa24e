//! Showing what a bundle holds.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use mockingbird_client::LoadError;
use mockingbird_schema::{References, Unverified};
use mockingbird_server::{Contents, Summary};
use serde::Serialize;

use crate::Terminal;
use crate::bundles::{TrustFile, read_bundle};

const UNVERIFIED: &str = "UNVERIFIED: anyone may have made this bundle, and it may have expired. Add --trust FILE to check.\n";

#[derive(Args)]
pub(crate) struct Inspect {
    /// The bundle's file
    bundle: PathBuf,
    /// The trust file. Without it, the bundle is shown as unverified
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// Print everything as JSON, references included
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Head {
    verified: bool,
    #[serde(flatten)]
    summary: Summary,
}

impl Inspect {
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        if let Some(trust) = self.trust.clone() {
            let bundle = TrustFile { trust }.load(&self.bundle)?;
            let head = Head { verified: true, summary: Summary::of(&bundle) };
            return self.show(head, Contents::of(&bundle), bundle.references(), terminal);
        }
        let bundle = Unverified::read(&read_bundle(&self.bundle)?)
            .map_err(LoadError::from)
            .with_context(|| self.bundle.display().to_string())?;
        let head = Head { verified: false, summary: Summary::of_unverified(&bundle) };
        self.show(head, Contents::of_unverified(&bundle), &bundle.references, terminal)
    }

    fn show(
        &self,
        head: Head,
        contents: Contents<'_>,
        references: &References,
        terminal: &Terminal,
    ) -> Result<()> {
        if self.json {
            let mut everything = object(head)?;
            everything.extend(object(contents)?);
            return terminal.result(serde_json::to_string(&everything)?);
        }
        if !head.verified {
            terminal.result(UNVERIFIED)?;
        }
        terminal.result(head.summary)?;
        let sites = references.listings.iter().map(|listing| listing.site.as_str());
        terminal.result(format_args!("\nSites: {}", sites.collect::<Vec<_>>().join(" ")))
    }
}

fn object(value: impl Serialize) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
    // By way of text, since `to_value` would widen each f32 to a long f64.
    serde_json::from_str(&serde_json::to_string(&value)?)
}
