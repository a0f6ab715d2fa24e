//! A link's schedules. It can outlive its bundle, and then moves to a newer one or closes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};

use super::unblock;
use crate::{
    Bundle, Directory, Epoch, InstallError, Installed, Level, PlanError, PlanOptions, Schedule,
    StreamError, Subject,
};

/// How often a link checks that it still has a usable bundle.
const CHECK: Duration = Duration::from_mins(1);
/// A link moves to a newer bundle only at every so many checks. One that came in spare slots
/// would otherwise show, by the moment of the change, how many slots were spare.
const CHECKS_TO_A_RENEWAL: u64 = 60;

pub(super) type Callback = Arc<dyn Fn(Result<Epoch, InstallError>) + Send + Sync>;

pub(super) struct Planner {
    pub(super) directory: Directory,
    pub(super) level: Option<Level>,
    pub(super) seed: Option<u64>,
    pub(super) callback: Callback,
}

impl Planner {
    /// A schedule, and the bundle that it is from.
    pub(super) async fn plan(&self) -> io::Result<Result<(Schedule, Bundle), PlanError>> {
        let (directory, seed) = (self.directory.clone(), self.seed);
        let options = PlanOptions::default().with_level(self.level);
        let plan = move || {
            let (bundle, now) = (directory.current()?, directory.now());
            let schedule = match seed.map(StdRng::seed_from_u64) {
                Some(mut rng) => bundle.plan(Subject::Unnamed, options, now, &mut rng),
                None => bundle.plan_afresh(Subject::Unnamed, options, now),
            };
            Ok((schedule?, bundle))
        };
        unblock(plan).await
    }

    /// A bridge's bundle gets the same checks as a mirror's.
    pub(super) async fn install(&self, bytes: Vec<u8>) -> io::Result<Result<(), InstallError>> {
        let directory = self.directory.clone();
        Ok(unblock(move || directory.install(&bytes)).await?.map(|installed| {
            if let (Installed::New, Some(bundle)) = (installed, self.directory.bundle()) {
                (self.callback)(Ok(bundle.manifest().epoch));
            }
        }))
    }

    pub(super) async fn keep_current(
        &self,
        mut in_use: Bundle,
        mut arrivals: mpsc::Receiver<Vec<u8>>,
        renew: mpsc::Sender<Schedule>,
    ) -> Result<!, StreamError> {
        let (mut clock, mut checks) = (interval_at(Instant::now() + CHECK, CHECK), 0u64);
        loop {
            tokio::select! {
                Some(bytes) = arrivals.recv() => {
                    // A bridge may well lag behind this client, or follow other authorities.
                    if let Err(cause) = self.install(bytes).await? {
                        (self.callback)(Err(cause));
                    }
                }
                _ = clock.tick() => {
                    checks += 1;
                    let (schedule, latest) = self.plan().await??;
                    if checks.is_multiple_of(CHECKS_TO_A_RENEWAL) && latest.digest() != in_use.digest() {
                        let _ = renew.try_send(schedule);
                        in_use = latest;
                    }
                }
            }
        }
    }
}
