//! The visits that are open, and the links that must hear of them.
//!
//! A site's name goes no further than this: a link gets only a schedule.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use mockingbird_client::{Ending, Schedule, Site};
use tokio::sync::{Mutex, mpsc};

use super::supply::Supply;

/// How often the links' bundle is compared with the directory's.
const RENEWAL: Duration = Duration::from_secs(60);

/// What a link must do.
pub(super) enum Notice {
    Begin(Schedule),
    EndVisits,
    Downloading(bool),
    Renew(Schedule),
    Close(io::Error),
}

/// What is announced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Page,
    Download,
}

/// Stands for an open visit.
pub(super) struct Ticket(u64);

pub(super) struct Visits {
    supply: Supply,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The oldest first.
    open: BTreeMap<u64, (Kind, Option<Site>)>,
    links: Vec<mpsc::UnboundedSender<Notice>>,
}

impl Visits {
    pub(super) fn new(supply: Supply) -> Self {
        Self { supply, state: Mutex::default() }
    }

    /// A new link's first visit, and its notices from then on.
    pub(super) async fn join(
        &self,
    ) -> io::Result<(Schedule, Ending, mpsc::UnboundedReceiver<Notice>)> {
        let mut state = self.state.lock().await;
        let latest = state.open.values().next_back().map(|(_, site)| site.clone());
        let ending = if latest.is_some() { Ending::Signalled } else { Ending::Idle };
        let schedule = self.supply.plan(latest.flatten()).await?;
        let (link, notices) = mpsc::unbounded_channel();
        let _ = link.send(Notice::Downloading(state.is_downloading()));
        state.links.retain(|link| !link.is_closed());
        state.links.push(link);
        Ok((schedule, ending, notices))
    }

    /// Tor does not say which link a visit will take, so each gets a schedule of its own.
    pub(super) async fn begin(&self, kind: Kind, site: Option<Site>) -> io::Result<Ticket> {
        self.supply.settle().await;
        let mut state = self.state.lock().await;
        // Even with no link, the announcer must learn that there is no bundle.
        let mut schedules = vec![self.supply.plan(site.clone()).await?];
        while schedules.len() < state.links.len() {
            schedules.push(self.supply.plan(site.clone()).await?);
        }
        for (link, schedule) in state.links.iter().zip(schedules) {
            let _ = link.send(Notice::Begin(schedule));
        }
        let number = state.open.last_key_value().map_or(0, |(last, _)| last + 1);
        state.open.insert(number, (kind, site));
        state.tell_of_downloads();
        Ok(Ticket(number))
    }

    pub(super) async fn end(&self, Ticket(number): Ticket) {
        let mut state = self.state.lock().await;
        state.open.remove(&number);
        state.tell_of_downloads();
        if state.open.is_empty() {
            state.links.iter().for_each(|link| _ = link.send(Notice::EndVisits));
        }
    }

    /// A link can outlive its bundle. It moves to a newer one, or closes if there is none to use.
    pub(super) async fn keep_links_current(&self) -> Infallible {
        let mut epoch = self.supply.epoch();
        loop {
            tokio::time::sleep(RENEWAL).await;
            let is_new = std::mem::replace(&mut epoch, self.supply.epoch()) != epoch;
            if !is_new && self.supply.plan(None).await.is_ok() {
                continue;
            }
            let links = self.state.lock().await.links.clone();
            for link in links {
                let planned = self.supply.plan(None).await;
                let _ = link.send(planned.map_or_else(Notice::Close, Notice::Renew));
            }
        }
    }
}

impl State {
    fn is_downloading(&self) -> bool {
        self.open.values().any(|&(kind, _)| kind == Kind::Download)
    }

    fn tell_of_downloads(&self) {
        let downloading = self.is_downloading();
        self.links.iter().for_each(|link| _ = link.send(Notice::Downloading(downloading)));
    }
}
