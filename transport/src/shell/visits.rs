//! The visits that are open, and the links that must hear of them.
//!
//! A site's name goes no further than this: a link gets only a schedule.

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

pub(super) struct Visits {
    supply: Supply,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    /// How many of those are downloads.
    downloads: usize,
    /// The site of the latest visit, while any is open.
    site: Option<Site>,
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
        let schedule = self.supply.plan(state.site.clone()).await?;
        let (link, notices) = mpsc::unbounded_channel();
        let _ = link.send(Notice::Downloading(state.downloads > 0));
        state.links.retain(|link| !link.is_closed());
        state.links.push(link);
        Ok((schedule, if state.open > 0 { Ending::Signalled } else { Ending::Idle }, notices))
    }

    /// Tor does not say which link a visit will take, so each gets a schedule of its own.
    pub(super) async fn begin(&self, kind: Kind, site: Option<Site>) -> io::Result<()> {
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
        (state.open, state.site) = (state.open + 1, site);
        state.downloads += usize::from(kind == Kind::Download);
        state.tell_of_downloads();
        Ok(())
    }

    /// Ends one visit that [`begin`](Self::begin) opened.
    pub(super) async fn end(&self, kind: Kind) {
        let mut state = self.state.lock().await;
        state.open -= 1;
        state.downloads -= usize::from(kind == Kind::Download);
        state.tell_of_downloads();
        if state.open == 0 {
            state.site = None;
            state.links.iter().for_each(|link| _ = link.send(Notice::EndVisits));
        }
    }

    /// A link can outlive its bundle. It moves to a newer one, or closes if there is none to use.
    pub(super) async fn keep_links_current(&self) -> Infallible {
        let mut epoch = self.supply.epoch();
        loop {
            tokio::time::sleep(RENEWAL).await;
            let is_new = std::mem::replace(&mut epoch, self.supply.epoch()) != epoch;
            let links = self.state.lock().await.links.clone();
            for link in links {
                match self.supply.plan(None).await {
                    Ok(schedule) if is_new => _ = link.send(Notice::Renew(schedule)),
                    Ok(_) => {}
                    Err(cause) => _ = link.send(Notice::Close(cause)),
                }
            }
        }
    }
}

impl State {
    fn tell_of_downloads(&self) {
        self.links.iter().for_each(|link| _ = link.send(Notice::Downloading(self.downloads > 0)));
    }
}
