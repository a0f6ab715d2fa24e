//! The status of a directory, as JSON, as text and as a page.

mod page;

use std::fmt;
use std::time::Duration;

use mockingbird_client::Bundle;
use mockingbird_schema::{
    Certificate, Digest, Epoch, Estimate, Level, Manifest, PublicKey, References, UnixTime,
    Unverified, Validity,
};
use serde::{Serialize, Serializer};

/// Health fails this long before a signing key can no longer cover a new bundle.
const KEY_WARNING: Duration = Duration::from_hours(30 * 24);

const ENDPOINTS: [(&str, &str); 6] = [
    ("v1/bundle", "the latest signed bundle"),
    ("v1/status", "this status, as JSON"),
    ("v1/references.json", "the bundle's references and paces, as JSON"),
    ("v1/detector.onnx", "the small network that checks a client's draws"),
    ("v1/bundles/SHA256", "a recent bundle by its hash; it never changes"),
    ("v1/delta/SHA256", "the changes from that bundle to the latest, for zstd"),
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
        let file = (bundle.digest(), bundle.bytes().len());
        Self::new(bundle.manifest(), bundle.references(), bundle.certificates(), file)
    }

    /// The summary of what `bundle` claims.
    pub fn of_unverified(bundle: &Unverified) -> Self {
        let file = (bundle.digest, bundle.length);
        Self::new(&bundle.manifest, &bundle.references, &bundle.certificates, file)
    }

    fn new(
        manifest: &Manifest,
        references: &References,
        certificates: &[Certificate],
        (sha256, bytes): (Digest, usize),
    ) -> Self {
        let levels = manifest.paces.iter().map(|offer| LevelSummary {
            level: offer.level,
            cells_per_second: offer.pace.surge.usual_rate(),
            least_surge_seconds: offer.pace.least_surge().as_secs_f64(),
            estimate: offer.estimate,
        });
        let signers = certificates.iter().map(|certificate| SignerSummary {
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
            sites: references.listings.len(),
            level: manifest.level,
            estimate: manifest.offer(None).and_then(|offer| offer.estimate),
            levels: levels.collect(),
            signers: signers.collect(),
            sha256,
            bytes,
        }
    }

    fn verdict(&self) -> String {
        match self.estimate {
            Some(Estimate { site_named, site_named_undefended, cost, .. }) => format!(
                "An observer of a user's link names the site in {} of visits, against {} with no \
                 defense. That costs {} more traffic, and pages take {} longer.",
                percent(site_named),
                percent(site_named_undefended),
                percent(cost.extra_cells),
                percent(cost.extra_time)
            ),
            None if self.levels.is_empty() => {
                "This bundle protects nobody, since its traces have no timing to set a pace by."
                    .into()
            }
            None => "This bundle has no estimate of how well it protects.".into(),
        }
    }

    fn recorded(&self) -> String {
        match self.oldest_reference.zip(self.newest_reference) {
            Some((oldest, newest)) => format!("recorded from {} to {}", oldest.0, newest.0),
            None => "recorded at an unknown time".into(),
        }
    }

    fn validity(&self) -> Validity {
        let [valid_after, fresh_until, valid_until] =
            [self.valid_after, self.fresh_until, self.valid_until].map(|date| date.0);
        Validity { valid_after, fresh_until, valid_until }
    }

    fn first_expiry(&self) -> UnixTime {
        self.signers.iter().map(|signer| signer.expires.0).min().unwrap_or_default()
    }

    fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![
            ("Epoch", self.epoch.to_string()),
            ("Valid", self.validity().to_string()),
            ("Next bundle", format!("due at {}", self.fresh_until.0)),
            ("References", self.recorded()),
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
        if let Some(Estimate { visits, site_named_undefended, .. }) = self.estimate {
            let method = format!("from a replay of {visits} visits that the fitting did not see");
            let undefended = format!("site named {:.1}%", 100.0 * site_named_undefended);
            rows.extend([("No defense", undefended), ("Estimates", method)]);
        }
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
            Some(bundle) if bundle.validity().is_overdue(now) => {
                problems.push(format!("the next bundle is overdue since {}", bundle.fresh_until.0));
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

    /// For Prometheus: each one's name, help and value.
    pub(crate) fn gauges(&self) -> Vec<(&'static str, &'static str, u64)> {
        let healthy = self.problems().is_empty().into();
        let mut gauges = vec![("healthy", "1 if /health has no problem", healthy)];
        if let Some(bundle) = &self.bundle {
            let (valid_until, expiry) = (bundle.valid_until.0, bundle.first_expiry());
            gauges.extend([
                ("epoch", "The number of the bundle", bundle.epoch.0),
                ("valid_until_timestamp_seconds", "When the bundle ends", valid_until.0),
                ("signing_key_expiry_timestamp_seconds", "When a signing key ends", expiry.0),
            ]);
            gauges.extend(bundle.oldest_reference.map(|Date(oldest)| {
                ("oldest_reference_timestamp_seconds", "When it was recorded", oldest.0)
            }));
        }
        gauges
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub(crate) fn to_text(&self) -> String {
        let endpoints = ENDPOINTS.map(|(path, what)| (format!("GET /{path}"), what.to_owned()));
        let verdict = self.bundle.as_ref().map_or(String::new(), |bundle| bundle.verdict() + "\n");
        let (endpoints, rows) = (table(&endpoints), table(&self.rows()));
        format!("Mockingbird directory\n{verdict}\n{endpoints}\n\n{rows}\n")
    }

    pub(crate) fn to_html(&self) -> String {
        page::of(self).into_string()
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

fn percent(share: f32) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn days(seconds: u64) -> String {
    format!("{:.1} days", seconds as f64 / 86_400.0)
}

fn table(rows: &[(impl fmt::Display, String)]) -> String {
    rows.iter().map(|(label, value)| format!("{label:<25}{value}")).collect::<Vec<_>>().join("\n")
}
