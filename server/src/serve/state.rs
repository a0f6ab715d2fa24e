//! What a running server holds: the files that it answers with, and how it is doing.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use mockingbird_plumbing::lock;
use mockingbird_schema::Digest;

use super::metrics::Metrics;
use super::resource::Resource;
use super::{now, tls};
use crate::home::{LIVE_BUNDLE, PENDING_BUNDLE, TLS_CERTIFICATE, TLS_KEY, TRUST};
use crate::status::Status;
use crate::{Config, Home, HomeError, Summary, catalog};

pub(super) const WATCH_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct State {
    pub(super) home: Home,
    pub(super) config: Config,
    pub(super) served: ArcSwap<Served>,
    pub(super) metrics: Metrics,
    tls: Option<tls::Reloadable>,
    /// The last failure of each activity that has not succeeded since.
    problems: Mutex<BTreeMap<&'static str, String>>,
    /// The versions of the live bundle's, TLS's and the pending bundle's files that were last looked at.
    seen: Mutex<[String; 3]>,
}

/// Replaced whole, so that a request sees one epoch.
#[derive(Default)]
pub(super) struct Served {
    pub(super) resources: HashMap<String, Resource>,
    pub(super) summary: Option<Summary>,
}

impl State {
    pub(super) fn load(home: Home, config: Config) -> Result<Self, HomeError> {
        home.trust()?;
        let tls = (!config.plain_http).then(|| tls::load(&home)).transpose()?;
        let state = Self {
            home,
            config,
            served: ArcSwap::default(),
            metrics: Metrics::default(),
            tls: tls.map(|acceptor| Arc::new(ArcSwap::from_pointee(acceptor))),
            problems: Mutex::default(),
            seen: Mutex::default(),
        };
        state.reload_what_changed();
        Ok(state)
    }

    pub(super) fn acceptor(&self) -> Option<tls::Reloadable> {
        self.tls.clone()
    }

    /// For anyone to see. A cause may have local paths and parts of files, so it names none.
    pub(super) fn status(&self) -> Status {
        self.status_as(|activity, _| format!("{activity} failed"))
    }

    /// Each problem stays one line that a terminal only prints, whatever file's name is in it.
    pub(super) fn status_with_causes(&self) -> Status {
        self.status_as(|activity, cause| {
            format!("{activity} failed: {}", cause.replace(char::is_control, " "))
        })
    }

    fn status_as(&self, describe: fn(&str, &str) -> String) -> Status {
        let problems = lock(&self.problems)
            .iter()
            .map(|(activity, cause)| describe(activity, cause))
            .collect();
        Status::at(
            now(),
            self.served.load().summary.clone(),
            problems,
            self.config.max_reference_age,
        )
    }

    /// Records how an activity went, for the log and the admin port.
    pub(super) fn report(&self, activity: &'static str, outcome: Result<(), impl Display>) {
        let Err(cause) = outcome else {
            lock(&self.problems).remove(activity);
            return;
        };
        tracing::error!(activity, %cause, "failed");
        self.metrics.failures.inc();
        lock(&self.problems).insert(activity, cause.to_string());
    }

    /// Picks up bundles and certificates that anyone puts in the folder.
    pub(super) async fn watch_files(self: &Arc<Self>) -> ! {
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            let state = self.clone();
            let _ = tokio::task::spawn_blocking(move || state.reload_what_changed()).await;
        }
    }

    fn reload_what_changed(&self) {
        let mut seen = lock(&self.seen);
        let mut changed = |slot: usize, names: [&str; 2]| {
            let version = format!("{:?}", names.map(|name| self.version_of(name)));
            std::mem::replace(&mut seen[slot], version.clone()) != version
        };
        if changed(0, [LIVE_BUNDLE, TRUST]) {
            self.report("loading the bundle", self.reload_bundle());
        }
        if changed(2, [PENDING_BUNDLE, TRUST]) {
            let pending = self.home.pending_epoch().ok().flatten();
            let waits = |epoch| Err(format!("epoch {epoch} waits for `cosign` and `release`"));
            self.report("releasing", pending.map_or(Ok(()), waits));
        }
        if let Some(tls) = self.tls.as_ref().filter(|_| changed(1, [TLS_CERTIFICATE, TLS_KEY])) {
            let loaded = tls::load(&self.home).map(|acceptor| tls.store(Arc::new(acceptor)));
            self.report("loading the TLS certificate", loaded);
        }
    }

    /// The inode's change time also moves when a file that could not be read gets another owner.
    fn version_of(&self, name: &str) -> Option<(u64, u64, i64, i64)> {
        let file = std::fs::metadata(self.home.path(name)).ok()?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }

    /// Everything is derived from the verified bundle, so no stale file can disagree with it.
    fn reload_bundle(&self) -> Result<(), HomeError> {
        let Some(bundle) = self.home.live()? else { return Ok(()) };
        let earlier = self.home.earlier(&bundle, self.config.keep)?;
        let files = catalog::files(&bundle, earlier)
            .map_err(|cause| self.home.invalid(LIVE_BUNDLE, cause))?;
        let resource = |file: catalog::File| {
            (format!("/{}", file.path), Resource::new(Digest::of(&file.bytes), file))
        };
        let resources = files.into_iter().map(resource).collect();
        self.served.store(Arc::new(Served { resources, summary: Some(Summary::of(&bundle)) }));
        tracing::info!(epoch = bundle.manifest().epoch.0, "serving a bundle");
        Ok(())
    }
}
