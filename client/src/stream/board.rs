//! Where a client's links post their status, and hear of visits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use mockingbird_plumbing::lock;
use tokio::sync::mpsc;

use crate::link::{Client, Link, Traffic};
use crate::{Micros, Moment, State};

/// What a [`Connector`](crate::Connector)'s links are doing. None of it names a site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectorStatus {
    /// The links that are up, oldest first.
    pub links: Vec<LinkStatus>,
    /// Of all its links, those that have closed included.
    pub traffic: Traffic,
}

/// What one link is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkStatus {
    /// Its molder's state.
    pub state: State,
    /// The round trip to the bridge.
    pub round_trip: Micros,
    /// The slots a second, outgoing and incoming, that the network and the bridge allow.
    pub ceiling: [u32; 2],
    /// What has crossed it.
    pub traffic: Traffic,
}

/// A visit that is open until this is dropped.
#[derive(Debug)]
#[must_use = "the visit ends when this is dropped"]
pub struct VisitGuard(Board);

#[derive(Clone, Debug, Default)]
pub(super) struct Board(Arc<Mutex<Posts>>);

#[derive(Debug, Default)]
struct Posts {
    /// The oldest first.
    links: BTreeMap<u64, (LinkStatus, mpsc::UnboundedSender<Hint>)>,
    open_visits: usize,
    /// Of the links that have closed.
    past_traffic: Traffic,
}

enum Hint {
    VisitBegins,
    VisitsAreOver,
}

/// A link's place on the board, until this is dropped.
pub(super) struct Listing {
    board: Board,
    number: u64,
    hints: mpsc::UnboundedReceiver<Hint>,
}

impl Board {
    pub(super) fn list(&self, link: &Link<Client>) -> Listing {
        let (mut posts, (sender, hints)) = (lock(&self.0), mpsc::unbounded_channel());
        if posts.open_visits > 0 {
            let _ = sender.send(Hint::VisitBegins);
        }
        let number = posts.links.last_key_value().map_or(0, |(last, _)| last + 1);
        posts.links.insert(number, (LinkStatus::of(link), sender));
        Listing { board: self.clone(), number, hints }
    }

    /// Nobody says which link a visit will take, so all are told.
    pub(super) fn begin_visit(&self) -> VisitGuard {
        let mut posts = lock(&self.0);
        posts.open_visits += 1;
        posts.links.values().for_each(|(_, link)| _ = link.send(Hint::VisitBegins));
        VisitGuard(self.clone())
    }

    pub(super) fn status(&self) -> ConnectorStatus {
        let posts = lock(&self.0);
        let links: Vec<_> = posts.links.values().map(|(status, _)| *status).collect();
        let mut traffic = posts.past_traffic;
        links.iter().for_each(|link| traffic += link.traffic);
        ConnectorStatus { links, traffic }
    }
}

impl Listing {
    /// Gives the link its hints, and posts its status.
    pub(super) fn exchange(&mut self, link: &mut Link<Client>, now: Moment, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(hint)) = self.hints.poll_recv(cx) {
            match hint {
                Hint::VisitBegins => link.begin_visit(now),
                Hint::VisitsAreOver => link.end_visits(),
            }
        }
        lock(&self.board.0)
            .links
            .entry(self.number)
            .and_modify(|entry| entry.0 = LinkStatus::of(link));
    }
}

impl LinkStatus {
    fn of(link: &Link<Client>) -> Self {
        let (state, round_trip) = (link.state(), link.round_trip());
        Self { state, round_trip, ceiling: link.ceiling(), traffic: link.traffic() }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut posts = lock(&self.board.0);
        if let Some((post, _)) = posts.links.remove(&self.number) {
            posts.past_traffic += post.traffic;
        }
    }
}

impl Drop for VisitGuard {
    fn drop(&mut self) {
        let mut posts = lock(&self.0.0);
        posts.open_visits -= 1;
        if posts.open_visits == 0 {
            posts.links.values().for_each(|(_, link)| _ = link.send(Hint::VisitsAreOver));
        }
    }
}
