//! The status of a directory, as JSON, as text and as a page.

use std::fmt;
use std::time::Duration;

use maud::{DOCTYPE, PreEscaped, html};
use mockingbird_client::Bundle;
use mockingbird_schema::{Digest, Epoch, Estimate, Level, PublicKey, UnixTime, Validity};
use serde::{Serialize, Serializer};

/// Health fails this long before a signing key can no longer cover a new bundle.
const KEY_WARNING: Duration = Duration::from_hours(30 * 24);

const ENDPOINTS: [(&str, &str); 6] = [
    ("v1/bundle", "the latest signed bundle"),
    ("v1/status", "this status, as JSON"),
    ("v1/references.json", "the bundle's references and paces"),
    ("v1/detector.onnx", "the bundle's detector"),
    ("v1/bundles/SHA256", "a recent bundle by its hash; it never changes"),
    ("v1/delta/SHA256", "a zstd delta from that bundle to the latest"),
];

/// A bundle in brief. It displays as a table and serializes as the JSON of `/v1/status`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    epoch: Epoch,
    valid_after: Date,
    fresh_until: Date,
    valid_until: Date,
    oldest_reference: Option<Date>,
    newest_reference: Option<Date>,
    sites: usize,
    level: Level,
    /// The default level's.
    estimate: Option<Estimate>,
    levels: Vec<LevelSummary>,
    signers: Vec<SignerSummary>,
    sha256: Digest,
    bytes: usize,
}

#[derive(Clone, Debug, Serialize)]
struct LevelSummary {
    level: Level,
    cells_per_second: u32,
    least_surge_seconds: f64,
    estimate: Option<Estimate>,
}

#[derive(Clone, Debug, Serialize)]
struct SignerSummary {
    identity: PublicKey,
    serial: u32,
    expires: Date,
}

#[derive(Clone, Copy, Debug)]
struct Date(UnixTime);

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl Summary {
    /// The summary of `bundle`.
    pub fn of(bundle: &Bundle) -> Self {
        let manifest = bundle.manifest();
        let levels = manifest.paces.iter().map(|offer| LevelSummary {
            level: offer.level,
            cells_per_second: offer.pace.surge.usual_rate(),
            least_surge_seconds: offer.pace.least_surge().as_secs_f64(),
            estimate: offer.estimate,
        });
        let signers = bundle.certificates().iter().map(|certificate| SignerSummary {
            identity: certificate.identity,
            serial: certificate.grant.serial,
            expires: Date(certificate.grant.expires),
        });
        Self {
            epoch: manifest.epoch,
            valid_after: Date(manifest.validity.valid_after),
            fresh_until: Date(manifest.validity.fresh_until),
            valid_until: Date(manifest.validity.valid_until),
            oldest_reference: manifest.collected.map(|collected| Date(collected.oldest)),
            newest_reference: manifest.collected.map(|collected| Date(collected.newest)),
            sites: bundle.references().listings.len(),
            level: manifest.level,
            estimate: manifest.offer(None).and_then(|offer| offer.estimate),
            levels: levels.collect(),
            signers: signers.collect(),
            sha256: bundle.digest(),
            bytes: bundle.bytes().len(),
        }
    }

    /// Gauges for Prometheus.
    pub(crate) fn gauges(&self) -> [(&'static str, u64); 4] {
        [
            ("epoch", self.epoch.0),
            ("valid_until_timestamp_seconds", self.valid_until.0.0),
            (
                "oldest_reference_timestamp_seconds",
                self.oldest_reference.map_or(0, |date| date.0.0),
            ),
            ("signing_key_expiry_timestamp_seconds", self.first_expiry().0),
        ]
    }

    fn first_expiry(&self) -> UnixTime {
        self.signers.iter().map(|signer| signer.expires.0).min().unwrap_or_default()
    }

    fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![
            ("Epoch", self.epoch.to_string()),
            ("Valid", format!("from {} to {}", self.valid_after.0, self.valid_until.0)),
            ("Next bundle", format!("due at {}", self.fresh_until.0)),
            (
                "References",
                match self.oldest_reference.zip(self.newest_reference) {
                    Some((oldest, newest)) => format!("recorded from {} to {}", oldest.0, newest.0),
                    None => "recorded at an unknown time".into(),
                },
            ),
            ("Sites", self.sites.to_string()),
        ];
        rows.push(("Default level", self.level.to_string()));
        for LevelSummary { level, cells_per_second, least_surge_seconds, estimate } in &self.levels
        {
            let pace = format!(
                "about {cells_per_second} cells a second for {least_surge_seconds:.1} s or more"
            );
            let estimate = estimate.map_or(String::new(), |estimate| format!("; {estimate}"));
            rows.push(("Level", format!("{level}: {pace}{estimate}")));
        }
        if self.levels.is_empty() {
            rows.push(("Level", "no pace, since the traces have no timing".into()));
        }
        rows.extend(self.estimate.map(|Estimate { visits, .. }| {
            (
                "Estimates",
                format!(
                    "causal replay of {visits} visits kept out of the fitting, nothing announced"
                ),
            )
        }));
        rows.extend(self.signers.iter().map(|SignerSummary { identity, expires, .. }| {
            ("Signed by", format!("{identity}, whose signing key expires at {}", expires.0))
        }));
        rows.push(("Bundle", format!("{} bytes, SHA-256 {}", self.bytes, self.sha256)));
        rows
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&table(&self.rows()))
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Status {
    #[serde(flatten)]
    bundle: Option<Summary>,
    /// Absent from static files, which cannot know the time.
    #[serde(flatten)]
    health: Option<Health>,
}

#[derive(Debug, Serialize)]
struct Health {
    healthy: bool,
    problems: Vec<String>,
    reference_age_seconds: Option<u64>,
}

impl Status {
    pub(crate) fn as_published(bundle: &Bundle) -> Self {
        Self { bundle: Some(Summary::of(bundle)), health: None }
    }

    /// The status at `now`, given the `problems` that the server itself has met.
    pub(crate) fn at(
        now: UnixTime,
        bundle: Option<Summary>,
        mut problems: Vec<String>,
        max_age: Duration,
    ) -> Self {
        let age = bundle.as_ref().and_then(|bundle| Some(now.since(bundle.oldest_reference?.0)));
        match &bundle {
            None => problems.push("there is no bundle to serve".into()),
            Some(bundle) if now > bundle.valid_until.0 => {
                problems.push(format!("the bundle expired at {}", bundle.valid_until.0));
            }
            Some(bundle) if now + Validity::CLOCK_SKEW < bundle.valid_after.0 => {
                problems.push(format!("the bundle is not valid until {}", bundle.valid_after.0));
            }
            Some(bundle) if bundle.first_expiry() < bundle.valid_until.0 + KEY_WARNING => {
                problems.push(format!("a signing key expires at {}", bundle.first_expiry()));
            }
            Some(bundle) if bundle.levels.is_empty() => {
                problems.push("the bundle has no pace, so default clients cannot plan".into());
            }
            Some(_) => {}
        }
        if let Some(age) = age.filter(|&age| age > max_age) {
            problems.push(format!(
                "the oldest reference is {} old, past max_reference_age",
                days(age.as_secs())
            ));
        }
        let (healthy, reference_age_seconds) = (problems.is_empty(), age.map(|age| age.as_secs()));
        Self { bundle, health: Some(Health { healthy, problems, reference_age_seconds }) }
    }

    pub(crate) fn problems(&self) -> &[String] {
        self.health.as_ref().map_or(&[], |health| &health.problems)
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub(crate) fn to_text(&self) -> String {
        let endpoints = ENDPOINTS.map(|(path, what)| (format!("GET /{path}"), what.to_owned()));
        format!("Mockingbird directory\n\n{}\n\n{}\n", table(&endpoints), table(&self.rows()))
    }

    pub(crate) fn to_html(&self) -> String {
        const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:56rem;margin:2rem auto;padding:0 1rem}\
            th,td{text-align:left;vertical-align:top;padding:.2rem 1rem .2rem 0}th{white-space:nowrap}\
            td{overflow-wrap:anywhere}.Problem{color:#c22}:root{color-scheme:light dark}";
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Mockingbird directory" }
                style { (PreEscaped(STYLE)) }
                h1 { "Mockingbird directory" }
                p { "Signed reference bursts and a detector, for clients that defend Tor traffic against website fingerprinting." }
                table { @for (label, value) in self.rows() { tr class=(label) { th { (label) } td { (value) } } } }
                h2 { "Files" }
                table { @for (path, what) in ENDPOINTS { tr {
                    th { @if path.ends_with("SHA256") { "/" (path) } @else { a href=(path) { "/" (path) } } }
                    td { (what) }
                } } }
            }
        };
        page.into_string()
    }

    fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = Vec::new();
        if let Some(health) = &self.health {
            rows.push(("Health", if health.healthy { "good" } else { "failing" }.into()));
            rows.extend(health.problems.iter().map(|problem| ("Problem", problem.clone())));
            rows.extend(
                health.reference_age_seconds.map(|age| ("Oldest reference", days(age) + " old")),
            );
        }
        rows.extend(self.bundle.iter().flat_map(Summary::rows));
        rows
    }
}

fn days(seconds: u64) -> String {
    format!("{:.1} days", seconds as f64 / 86_400.0)
}

fn table(rows: &[(impl fmt::Display, String)]) -> String {
    rows.iter().map(|(label, value)| format!("{label:<25}{value}")).collect::<Vec<_>>().join("\n")
}
