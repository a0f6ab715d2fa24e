//! The transport's two ends against each other, on a virtual clock.

use std::collections::VecDeque;
use std::sync::LazyLock;

use mockingbird_client::{
    Bundle, Choice, Decision, Ending, OrderError, PlanOptions, Profile, Schedule, Subject,
};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Direction, Micros, Pace};
use mockingbird_transport::{
    Bridge, Client, FRAME_BYTES, Link, LinkError, PATIENCE, PAYLOAD_BYTES, Side, WINDOW_BYTES,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::authority::{START, TWO_FLOCKS, loaded};
use crate::support::ends::noise;
use crate::support::link::{Link as Molders, Network};

static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| loaded(&TWO_FLOCKS));
const ONE_WAY: Micros = Network::STEADY.one_way;

fn schedule(bundle: &Bundle, seed: u64) -> Schedule {
    let rng = &mut StdRng::seed_from_u64(seed);
    bundle.plan(Subject::Unnamed, PlanOptions::default(), *START, rng).unwrap()
}

fn pace() -> Pace {
    schedule(&BUNDLE, 0).flock().unwrap().1.clone()
}

/// One end, with the tor beside it.
struct End<S> {
    link: Link<S>,
    unwritten: VecDeque<u8>,
    read: Vec<u8>,
    reads: bool,
    arriving: VecDeque<(Micros, [u8; FRAME_BYTES])>,
}

impl<S: Side> End<S> {
    fn new(link: Link<S>) -> Self {
        let (unwritten, arriving) = Default::default();
        Self { link, unwritten, read: Vec::new(), reads: true, arriving }
    }

    fn next(&self) -> Micros {
        self.arriving.front().map_or(Micros::NEVER, |frame| frame.0).min(self.link.next_poll())
    }

    fn serve_tor(&mut self, now: Micros) {
        while let taken @ 1.. = self.link.write(now, self.unwritten.as_slices().0) {
            self.unwritten.drain(..taken);
        }
        while self.reads && !self.link.output().is_empty() {
            self.take(now, self.link.output().len());
        }
    }

    fn take(&mut self, now: Micros, count: usize) {
        self.read.extend(&self.link.output()[..count]);
        self.link.consume(now, count);
    }

    fn receive(&mut self, now: Micros) -> bool {
        let frame = self.arriving.pop_front_if(|frame| frame.0 <= now);
        frame.map(|(_, frame)| self.link.receive(now, &frame).unwrap()).is_some()
    }
}

struct Pair {
    client: End<Client>,
    bridge: End<Bridge>,
    now: Micros,
    /// The least time between two of the bridge's frames that the network allows.
    bottleneck: Micros,
    /// What an observer beside the client sees.
    wire: Vec<Cell>,
    closed_at: Option<Micros>,
    decisions: Vec<Decision>,
}

impl Pair {
    fn new(seed: u64, ending: Ending) -> Self {
        let now = Micros::ZERO;
        Self {
            client: End::new(Link::client(schedule(&BUNDLE, seed), ending, ONE_WAY + ONE_WAY, now)),
            bridge: End::new(Link::bridge(now)),
            now,
            bottleneck: Micros::ZERO,
            wire: Vec::new(),
            closed_at: None,
            decisions: Vec::new(),
        }
    }

    fn write(&mut self, direction: Direction, bytes: &[u8]) {
        match direction {
            Outgoing => self.client.unwritten.extend(bytes),
            Incoming => self.bridge.unwritten.extend(bytes),
        }
    }

    fn read(&self, direction: Direction) -> &[u8] {
        if direction == Outgoing { &self.bridge.read } else { &self.client.read }
    }

    fn run_for(&mut self, span: Micros) {
        let end = self.now + span;
        while self.step(end) {}
        self.now = end;
    }

    /// Runs until neither end has anything to do.
    fn settle(&mut self) {
        while self.step(Micros::NEVER) {
            assert!(self.now < Micros::from_secs(10_000), "it never stops");
        }
    }

    fn step(&mut self, end: Micros) -> bool {
        self.client.serve_tor(self.now);
        self.bridge.serve_tor(self.now);
        let next = self.client.next().min(self.bridge.next());
        if next >= end {
            return false;
        }
        let now = self.now.max(next);
        self.now = now;
        if self.bridge.receive(now) {
        } else if self.client.receive(now) {
            self.wire.push(Cell::new(now, Incoming));
        } else if let Some(frame) = self.client.link.poll(now).unwrap() {
            self.wire.push(Cell::new(now, Outgoing));
            self.bridge.arriving.push_back((now + ONE_WAY, frame));
        } else if let Some(frame) = self.bridge.link.poll(now).unwrap() {
            let ahead = self.client.arriving.back().map(|frame| frame.0 + self.bottleneck);
            self.client.arriving.push_back(((now + ONE_WAY).max(ahead.unwrap_or(now)), frame));
        }
        self.closed_at = self.closed_at.or(self.client.link.is_closed().then_some(now));
        self.decisions.extend(self.client.link.take_decision());
        true
    }

    /// Checks that the wires are one up to the first differing decision, and gives that time.
    #[track_caller]
    fn assert_looks_like(&self, other: &Self) -> Micros {
        let alike = self.decisions.iter().zip(&other.decisions).take_while(|(a, b)| a == b).count();
        let parting = [self, other].map(|pair| pair.decisions.get(alike));
        let parting = parting.iter().flatten().map(|first| first.at).min().unwrap_or(Micros::NEVER);
        let [one, other] = [self, other]
            .map(|pair| &pair.wire[..pair.wire.partition_point(|cell| cell.time() < parting)]);
        assert!(one.len() > 50 && one == other);
        parting
    }
}

#[test]
fn a_last_short_payload_is_sent_even_on_a_stopped_link() {
    for direction in [Outgoing, Incoming] {
        let (mut pair, mut sent) = (Pair::new(1, Ending::Idle), Vec::new());
        for size in [1, PAYLOAD_BYTES - 1, PAYLOAD_BYTES, PAYLOAD_BYTES + 1, 50 * PAYLOAD_BYTES + 1]
        {
            pair.write(direction, &noise(size));
            sent.extend(noise(size));
            pair.settle();
            assert!(pair.read(direction) == sent, "{size} bytes, {direction:?}");
        }
    }
}

#[test]
fn no_byte_is_delivered_twice_or_lost_whatever_the_writes_and_pauses() {
    for seed in 0..60 {
        let (mut pair, mut rng) = (Pair::new(seed, Ending::Idle), StdRng::seed_from_u64(seed));
        let mut sent = [Vec::new(), Vec::new()];
        for _ in 0..rng.random_range(1..20) {
            let direction = if rng.random() { Outgoing } else { Incoming };
            let bytes = noise(10f64.powf(rng.random_range(0.0..5.5)) as usize);
            pair.write(direction, &bytes);
            sent[direction as usize].extend(bytes);
            pair.run_for(Micros::from_secs_f64(10f64.powf(rng.random_range(-3.0..1.5))));
        }
        pair.client.link.end_input(pair.now);
        pair.bridge.link.end_input(pair.now);
        pair.settle();
        assert!([pair.read(Outgoing), pair.read(Incoming)] == sent, "seed {seed}");
        assert!(pair.client.link.output_has_ended() && pair.bridge.link.output_has_ended());
        assert!(pair.closed_at.is_some());
    }
}

/// The molders alone have no bytes, frames or flow control that could put one end behind.
#[test]
fn the_ends_are_never_a_burst_apart() {
    for seed in 0..10 {
        let mut molders = Molders::new(schedule(&BUNDLE, seed), Ending::Signalled, Network::STEADY);
        molders.run_until(Micros::from_secs(30));
        let mut pair = Pair::new(seed, Ending::Signalled);
        pair.write(Outgoing, &noise(1_000));
        pair.write(Incoming, &noise(3_000));
        pair.run_for(Micros::from_secs(30));
        assert_eq!(pair.decisions, molders.decisions);
        // Frames of one microsecond may be noted in either order.
        for wire in [&mut pair.wire, &mut molders.wire] {
            wire.sort_by_key(|cell| (cell.time(), cell.direction() == Incoming));
        }
        assert!(pair.wire.len() > 300 && pair.wire == molders.wire);
    }
}

#[test]
fn the_ends_do_not_wait_for_each_other_when_a_full_window_opens_on_a_stopped_link() {
    for direction in [Outgoing, Incoming] {
        let (mut pair, bytes) = (Pair::new(1, Ending::Idle), noise(WINDOW_BYTES + 100_000));
        (pair.client.reads, pair.bridge.reads) = (false, false);
        pair.write(direction, &bytes);
        // A byte now and then keeps the reader from counting as stalled.
        while pair.decisions.last().is_none_or(|last| last.choice != Choice::Stop) {
            pair.run_for(Micros::from_secs(10));
            pair.client.take(pair.now, pair.client.link.output().len().min(1));
            pair.bridge.take(pair.now, pair.bridge.link.output().len().min(1));
        }
        pair.run_for(Micros::from_secs(1));
        assert!(pair.client.unwritten.len() + pair.bridge.unwritten.len() > 99_000);
        (pair.client.reads, pair.bridge.reads) = (true, true);
        pair.settle();
        assert!(pair.read(direction) == bytes);
    }
}

#[test]
fn a_close_leaves_no_pattern_of_its_own() {
    let mut stays_open = Pair::new(1, Ending::Signalled);
    stays_open.client.link.end_visits();
    stays_open.settle();
    let last_sent = stays_open.wire.iter().rfind(|cell| cell.direction() == Outgoing).unwrap();
    for (client_ends, bridge_ends, size) in [(0, 200, 0), (300, 0, 1), (90, 90, 3_000)] {
        let mut pair = Pair::new(1, Ending::Signalled);
        pair.write(Incoming, &noise(size));
        for millis in 0..=300 {
            if millis == client_ends {
                pair.client.link.end_input(pair.now);
            }
            if millis == bridge_ends {
                pair.bridge.link.end_input(pair.now);
            }
            pair.run_for(Micros::from_millis(1));
        }
        pair.settle();
        assert!(pair.wire == stays_open.wire);
        assert_eq!(pair.closed_at, Some(last_sent.time() + Micros::from_secs(1)));
    }
    assert_eq!(stays_open.closed_at, None);
}

#[test]
fn two_streams_give_one_wire_up_to_their_first_differing_decision() {
    for seed in 0..20 {
        let [small, large] = [10, 900_000].map(|size| {
            let mut pair = Pair::new(seed, Ending::Idle);
            pair.write(Outgoing, &noise(size / 10));
            pair.write(Incoming, &noise(size));
            pair.settle();
            pair
        });
        assert_ne!(small.assert_looks_like(&large), Micros::NEVER);
    }
}

#[test]
fn a_stalled_reader_fills_one_window_at_most_and_then_ends_the_stream() {
    let [reading, stalled] = [true, false].map(|reads| {
        let mut pair = Pair::new(1, Ending::Idle);
        pair.client.reads = reads;
        pair.write(Incoming, &noise(3 * WINDOW_BYTES));
        pair.run_for(PATIENCE);
        assert!(!pair.client.link.reader_stalled());
        pair.run_for(Micros::from_secs(1));
        assert_eq!(pair.client.link.reader_stalled(), !reads);
        assert_eq!(pair.bridge.link.input_has_ended(), !reads);
        pair.settle();
        pair
    });
    assert!(stalled.bridge.unwritten.len() >= 2 * WINDOW_BYTES);
    assert!(stalled.closed_at.is_some() && stalled.bridge.link.output_has_ended());
    stalled.assert_looks_like(&reading);
}

/// Otherwise the rate would climb to the top, and dummies would pile up behind the download.
#[test]
fn a_network_that_cannot_carry_the_rate_lowers_it() {
    let (mut pair, size) = (Pair::new(1, Ending::Idle), 20_000_000);
    pair.bottleneck = Micros((1_000_000 / (2 * pace().usual_rate())).into());
    pair.write(Incoming, &noise(size));
    pair.settle();
    assert_eq!(pair.read(Incoming).len(), size);
    assert!(pair.wire.len() < 2 * size / PAYLOAD_BYTES, "{} frames", pair.wire.len());
}

/// Like tor, the sender keeps fewer cells under way than any flood has.
#[test]
fn an_announced_download_speeds_up_without_a_long_queue_and_a_page_does_not() {
    let [page, download] = [false, true].map(|downloading| {
        let (mut pair, mut written) = (Pair::new(1, Ending::Signalled), 0);
        pair.client.link.set_downloading(downloading);
        while pair.decisions.len() < 2 {
            let more = pair.read(Incoming).len() + 99 * PAYLOAD_BYTES - written;
            pair.write(Incoming, &noise(more));
            written += more;
            pair.run_for(Micros::from_millis(5));
        }
        let Choice::Go { rate, .. } = pair.decisions[1].choice else { panic!("it stopped") };
        rate
    });
    assert_eq!(download, pace().usual + 1);
    assert!(page == pace().usual || pace().speed_up_after <= pace().stretches[0]);
}

#[test]
fn a_newer_bundle_wakes_nothing_and_serves_the_next_unannounced_traffic() {
    let mut draft = TWO_FLOCKS.clone();
    let ids = draft.manifest.flocks.iter().map(|flock| flock.id);
    let other = ids.into_iter().find(|&id| id != draft.manifest.common_flock).unwrap();
    draft.manifest.common_flock = other;
    let mut pair = Pair::new(1, Ending::Idle);
    pair.settle();
    let sent = (pair.wire.len(), pair.decisions.len());
    pair.client.link.renew(schedule(&loaded(&draft), 2));
    pair.run_for(Micros::from_secs(100));
    assert_eq!(pair.wire.len(), sent.0);
    pair.write(Outgoing, b"x");
    pair.settle();
    assert!(matches!(pair.decisions[sent.1].choice, Choice::Go { flock, .. } if flock == other));
}

fn poll_alone(mut link: Link<Client>) -> (Micros, LinkError) {
    loop {
        let now = link.next_poll();
        if let Err(error) = link.poll(now) {
            return (now, error);
        }
    }
}

#[test]
fn the_client_gives_up_on_a_silent_bridge() {
    let link = Link::client(schedule(&BUNDLE, 1), Ending::Signalled, ONE_WAY, Micros::ZERO);
    let (when, error) = poll_alone(link);
    assert_eq!(error, LinkError::Silent);
    assert!(when > PATIENCE && when < PATIENCE + PATIENCE);
}

#[test]
fn the_paper_profile_is_refused() {
    let options = PlanOptions { profile: Profile::Paper, ..PlanOptions::default() };
    let subject = Subject::Trace(&BUNDLE.references().listings[0].references[0], None);
    let schedule = BUNDLE.plan(subject, options, *START, &mut StdRng::seed_from_u64(1)).unwrap();
    let link = Link::client(schedule, Ending::Idle, ONE_WAY, Micros::ZERO);
    assert_eq!(poll_alone(link).1, LinkError::PaperProfile);
}

#[test]
fn the_bridge_refuses_an_order_past_its_caps_and_any_garbage_without_a_panic() {
    let order = |offset: u32, gap: u32| {
        let mut frame = [0; FRAME_BYTES];
        (frame[0], frame[12], frame[28]) = (1, 1, 1);
        frame[13..21].copy_from_slice(&[offset.to_be_bytes(), gap.to_be_bytes()].concat());
        Link::bridge(Micros::ZERO).receive(Micros::ZERO, &frame)
    };
    assert_eq!(order(120_000_000, 100), Ok(()));
    assert_eq!(order(0, 99), Err(OrderError::Rate.into()));
    assert_eq!(order(120_000_001, 100), Err(OrderError::Length.into()));

    let (mut rng, mut taken) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..2_000 {
        let (mut bridge, mut now) = (Link::bridge(Micros::ZERO), Micros::ZERO);
        loop {
            let mut frame = [0; FRAME_BYTES];
            frame[..29].fill_with(|| [0, 0, 0, 0, 1, 2, 3, 255][rng.random_range(0..8)]);
            frame[0] = 1;
            if bridge.receive(now, &frame).is_err() {
                break;
            }
            (now, taken) = (now + Micros::from_secs(1), taken + 1);
            while bridge.poll(now).unwrap().is_some() {}
        }
    }
    assert!(taken > 500, "{taken}");
}

#[test]
fn a_client_that_never_closes_loses_its_place() {
    let mut bridge = Link::bridge(Micros::ZERO);
    assert_eq!(bridge.next_poll(), Micros::NEVER);
    bridge.end_input(Micros::ZERO);
    assert_eq!(bridge.poll(bridge.next_poll()), Ok(None));
    assert!(bridge.is_closed());
}
