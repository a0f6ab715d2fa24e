//! Where a client's links post their status, and hear of visits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use mockingbird_client::{Bundle, Level};
use mockingbird_molder::{Micros, State};
use tokio::sync::mpsc;

use super::bundles::summary;
use crate::{BundleStatus, Client, ClientStatus, Link, Traffic, lock};

#[derive(Clone, Default)]
pub(super) struct Board(Arc<Mutex<Posts>>);

#[derive(Default)]
struct Posts {
    /// The oldest first.
    links: BTreeMap<u64, (Post, mpsc::UnboundedSender<Hint>)>,
    open_visits: usize,
    /// Of the links that have closed.
    past_traffic: Traffic,
    bundle: Option<(BundleStatus, Level)>,
    problem: Option<String>,
}

#[derive(Clone, Copy)]
struct Post {
    state: State,
    round_trip: Micros,
    ceiling: [u32; 2],
    traffic: Traffic,
}

enum Hint {
    VisitBegins,
    VisitsAreOver,
}

/// A visit that is open until this is dropped.
pub(super) struct Visit(Board);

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
        posts.links.insert(number, (Post::of(link), sender));
        posts.problem = None;
        Listing { board: self.clone(), number, hints }
    }

    /// Tor does not say which link a visit will take, so all are told.
    pub(super) fn begin_visit(&self) -> Visit {
        let mut posts = lock(&self.0);
        posts.open_visits += 1;
        posts.links.values().for_each(|(_, link)| _ = link.send(Hint::VisitBegins));
        Visit(self.clone())
    }

    pub(super) fn post_bundle(&self, bundle: &Bundle, level: Option<Level>) {
        lock(&self.0).bundle = Some((summary(bundle), level.unwrap_or(bundle.manifest().level)));
    }

    pub(super) fn post_problem(&self, problem: String) {
        lock(&self.0).problem = Some(problem);
    }

    pub(super) fn status(&self) -> ClientStatus {
        let posts = lock(&self.0);
        let (newest, mut traffic) = (posts.links.values().next_back(), posts.past_traffic);
        let newest = newest.map(|(post, _)| post);
        posts.links.values().for_each(|(post, _)| traffic += post.traffic);
        ClientStatus {
            molded: newest.is_some(),
            links: posts.links.len(),
            state: newest.map_or("down".into(), |post| post.state.to_string()),
            level: posts.bundle.map(|(_, level)| level.to_string()),
            round_trip_ms: newest.map(|post| post.round_trip.0 / 1_000),
            ceiling: newest.map(|post| post.ceiling),
            traffic,
            bundle: posts.bundle.map(|(bundle, _)| bundle),
            problem: posts.problem.clone(),
        }
    }
}

impl Listing {
    /// Gives the link its hints, and posts its status.
    pub(super) fn exchange(&mut self, link: &mut Link<Client>, now: Micros, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(hint)) = self.hints.poll_recv(cx) {
            match hint {
                Hint::VisitBegins => link.begin_visit(now),
                Hint::VisitsAreOver => link.end_visits(),
            }
        }
        lock(&self.board.0).links.entry(self.number).and_modify(|entry| entry.0 = Post::of(link));
    }
}

impl Post {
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

impl Drop for Visit {
    fn drop(&mut self) {
        let mut posts = lock(&self.0.0);
        posts.open_visits -= 1;
        if posts.open_visits == 0 {
            posts.links.values().for_each(|(_, link)| _ = link.send(Hint::VisitsAreOver));
        }
    }
}
