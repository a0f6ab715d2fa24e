//! The molders' properties, with both ends running.

use std::collections::HashSet;
use std::sync::LazyLock;

use mockingbird_client::{
    BridgeMolder, Bundle, Choice, Ending, FlockSecret, Frame, Order, OrderError, PlanOptions,
    Profile, QueueFull, Run, Schedule, Subject,
};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Bursts, Cell, Micros, Pace};
use mockingbird_traces::synthetic;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::authority::{START, TWO_FLOCKS, loaded};
use crate::support::link::{Link, Network};

static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| loaded(&TWO_FLOCKS));

/// A schedule for the site that is number `member` of flock number `flock`.
fn schedule(flock: usize, member: usize, profile: Profile, seed: u64) -> Schedule {
    let site = &BUNDLE.references().listings
        [BUNDLE.manifest().flocks[flock].members[member] as usize]
        .site;
    let options = PlanOptions { profile, ..PlanOptions::default() };
    BUNDLE
        .plan(
            Subject::Site(site, &FlockSecret([0; 32])),
            options,
            *START,
            &mut StdRng::seed_from_u64(seed),
        )
        .unwrap()
}

fn pace(flock: usize) -> &'static Pace {
    BUNDLE.manifest().flocks[flock].pace.as_ref().unwrap()
}

/// A page load, or bursts of any size with pauses of any length.
fn page(rng: &mut StdRng) -> Vec<Cell> {
    if rng.random_bool(0.4) {
        return synthetic::load(rng.random(), 0).to_vec();
    }
    let (mut cells, mut now) = (Vec::new(), Micros::ZERO);
    for _ in 0..rng.random_range(0..12) {
        let direction = if rng.random_bool(0.6) { Incoming } else { Outgoing };
        cells.extend(vec![
            Cell::new(now, direction);
            10f64.powf(rng.random_range(0.0..3.3)) as usize
        ]);
        now += Micros::from_secs_f64(10f64.powf(rng.random_range(-2.0..2.0)));
    }
    cells
}

fn ending(rng: &mut StdRng) -> Ending {
    if rng.random() { Ending::Signalled } else { Ending::Idle }
}

fn molded(schedule: Schedule, ending: Ending, network: Network, cells: &[Cell]) -> Link {
    let mut link = Link::new(schedule, ending, network);
    link.offer(cells);
    link.finish();
    link
}

/// The link itself checks each cell as it comes out.
#[test]
fn every_cell_comes_out_once_in_order_and_both_ends_finish() {
    let mut kinds = HashSet::new();
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut any_schedule = {
            let mut rng = StdRng::from_rng(rng);
            move || {
                let profile = if rng.random_bool(0.25) { Profile::Paper } else { Profile::Flock };
                schedule(rng.random_range(0..2), 0, profile, rng.random())
            }
        };
        let mut link = Link::new(any_schedule(), ending(rng), Network::random(rng));
        link.offer(&page(rng));
        for _ in 0..rng.random_range(0..3) {
            link.run_until(link.now + Micros::from_secs_f64(rng.random_range(0.0..20.0)));
            link.client.begin_visit(any_schedule(), ending(rng), link.now);
            link.client.end_visit();
            link.offer(&page(rng));
        }
        link.finish();
        assert!(
            link.now < link.last_delivery + Micros::from_secs(300),
            "seed {seed} pads on and on"
        );
        kinds
            .extend(link.decisions.iter().map(|decision| std::mem::discriminant(&decision.choice)));
    }
    assert_eq!(kinds.len(), 3, "some kind of decision was never tried");
}

#[test]
fn two_pages_give_one_wire_up_to_their_first_differing_decision() {
    let (mut wholly_alike, mut compared) = (0, 0);
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (network, ending, flock) = (Network::random(rng), ending(rng), seed as usize % 2);
        let [one, other] = [0, 7].map(|member| {
            molded(schedule(flock, member, Profile::Flock, seed), ending, network, &page(rng))
        });
        let alike = one.decisions.iter().zip(&other.decisions).take_while(|(a, b)| a == b).count();
        let parting = [&one, &other]
            .iter()
            .filter_map(|link| link.decisions.get(alike))
            .map(|decision| decision.at)
            .min();
        let until = |link: &Link| {
            link.wire
                .iter()
                .copied()
                .take_while(|cell| parting.is_none_or(|at| cell.time() < at))
                .collect::<Vec<_>>()
        };
        assert!(until(&one) == until(&other), "seed {seed}");
        wholly_alike += usize::from(parting.is_none());
        compared += until(&one).len();
    }
    assert!(wholly_alike > 10 && compared > 100_000, "{wholly_alike} alike, {compared} frames");
}

#[test]
fn the_wire_has_the_walks_bursts_in_order_and_only_adds_slots() {
    let walk = schedule(1, 0, Profile::Flock, 1).bursts().clone();
    let long = [Cell::new(Micros::ZERO, Outgoing), Cell::new(Micros::from_secs(50), Outgoing)];
    let link = molded(schedule(1, 0, Profile::Flock, 1), Ending::Signalled, Network::STEADY, &long);
    let [shortest, longest] = [pace(1).shortest_incoming_run, pace(1).longest_incoming_run];
    let (mut expected, mut run) = (Vec::new(), shortest);
    for (position, &size) in walk.iter().enumerate() {
        for _ in 0..size {
            if position % 2 == 0 || run == longest {
                expected.extend((run..shortest).map(|_| Incoming).chain([Outgoing]));
                run = 0;
            }
            if position % 2 == 1 {
                expected.push(Incoming);
                run += 1;
            }
        }
    }
    // The frames that carry a stretch's first orders leave ahead of it.
    let first_stretch = pace(1).lead..pace(1).stretch(0, pace(1).usual);
    let seen: Vec<_> = link
        .wire
        .iter()
        .filter(|cell| first_stretch.contains(&cell.time()))
        .map(|cell| cell.direction())
        .collect();
    let shared = seen.len().min(expected.len());
    assert!(shared > 100);
    assert_eq!(seen[..shared], expected[..shared]);
}

#[test]
fn a_late_timer_sends_every_missed_frame() {
    let [on_time, late] = [1, 30_000].map(|tick| {
        let network = Network { tick: Micros(tick), ..Network::STEADY };
        molded(schedule(0, 0, Profile::Flock, 1), Ending::Signalled, network, &[])
    });
    assert_eq!(on_time.wire.len(), late.wire.len());
    assert_ne!(on_time.wire, late.wire);
}

#[test]
fn a_second_visit_takes_over_at_a_stop_point_and_keeps_the_link_up() {
    let mut link = Link::new(schedule(0, 0, Profile::Flock, 1), Ending::Signalled, Network::STEADY);
    link.run_until(Micros::from_millis(200));
    link.client.begin_visit(schedule(1, 0, Profile::Flock, 2), Ending::Signalled, link.now);
    link.client.end_visit();
    link.run_until(Micros::from_secs(30));
    let takeover = link.decisions[1];
    let flock = BUNDLE.manifest().flocks[1].id;
    assert_eq!(takeover.choice, Choice::Go { flock, rate: pace(1).usual, stretch: 0 });
    assert_eq!(takeover.at, pace(0).stretches[0]);
    assert!(link.decisions.iter().all(|decision| decision.choice != Choice::Stop));
    link.finish();
}

#[test]
fn a_visit_that_ends_before_it_takes_over_starts_no_stretch() {
    let mut link = Link::new(schedule(0, 0, Profile::Flock, 1), Ending::Idle, Network::STEADY);
    link.run_until(Micros::from_millis(200));
    link.client.begin_visit(schedule(1, 0, Profile::Flock, 2), Ending::Signalled, link.now);
    link.finish();
    assert_eq!(link.decisions[1].choice, Choice::Stop);
}

#[test]
fn a_stopped_link_is_silent_and_restarts_only_on_the_grid() {
    for (direction, delay) in
        [(Outgoing, 1), (Outgoing, 333_333), (Incoming, 1), (Incoming, 333_333)]
    {
        let mut link =
            molded(schedule(0, 0, Profile::Flock, 1), Ending::Idle, Network::STEADY, &[]);
        let (sent, stop) = (link.wire.len(), link.decisions.last().unwrap().at);
        link.run_until(link.now + Micros::from_secs(100) + Micros(delay));
        assert_eq!(link.wire.len(), sent);
        link.offer(&[Cell::new(Micros::ZERO, direction)]);
        link.finish();
        let origin =
            stop + if direction == Outgoing { pace(0).lead } else { Micros::from_millis(100) };
        assert_eq!(link.wire[sent].time().since(origin).0 % pace(0).grid.0, 0);
        let restart = link.decisions.iter().find_map(|decision| match decision.choice {
            Choice::Go { stretch, .. } if decision.at > stop => Some(stretch),
            _ => None,
        });
        assert_eq!(restart, Some(0), "traffic after a long pause is a new visit");
        let last_flock = link.decisions.iter().rev().find_map(|decision| match decision.choice {
            Choice::Go { flock, .. } => Some(flock),
            _ => None,
        });
        assert_eq!(last_flock, Some(BUNDLE.manifest().common_flock));
    }
}

#[test]
fn a_hundred_times_the_usual_size_takes_under_ten_times_the_usual_time() {
    for flock in 0..2 {
        let members = &BUNDLE.manifest().flocks[flock].members;
        let sites = members
            .iter()
            .map(|&class| &BUNDLE.references().listings[class as usize].site)
            .collect::<HashSet<_>>();
        let mut visits = synthetic::visits(50, 3, *START);
        visits.retain(|visit| sites.contains(visit.site.as_ref().unwrap()));
        visits.sort_by_key(|visit| visit.trace.len());
        let usual = &visits[visits.len() / 2].trace;
        let large: Vec<_> = usual.iter().flat_map(|&cell| [cell; 100]).collect();
        let [usual, large] = [&usual[..], &large].map(|cells| {
            molded(schedule(flock, 0, Profile::Flock, 1), Ending::Signalled, Network::STEADY, cells)
        });
        assert!(
            large.last_delivery.0 < 10 * usual.last_delivery.0,
            "{:?} for {:?}",
            large.last_delivery,
            usual.last_delivery
        );
        assert!(large.pushed_back && !usual.pushed_back);
    }
}

#[test]
fn a_trickle_falls_to_the_slowest_rate() {
    let gap = pace(1).idle.0.min(1_000_000) * 9 / 10;
    let trickle: Vec<_> = (0..300).map(|at| Cell::new(Micros(at * gap), Incoming)).collect();
    let link =
        molded(schedule(1, 0, Profile::Flock, 1), Ending::Signalled, Network::STEADY, &trickle);
    let late = link
        .decisions
        .iter()
        .filter(|decision| decision.at > Micros::from_secs(60))
        .collect::<Vec<_>>();
    assert!(late.len() > 3);
    assert!(
        late.iter()
            .all(|decision| matches!(decision.choice, Choice::Go { rate: 0, .. } | Choice::Stop))
    );
}

#[test]
fn a_trickle_that_keeps_restarting_the_link_slows_down_too_and_a_page_ends_that() {
    let pace = BUNDLE
        .manifest()
        .flocks
        .iter()
        .position(|flock| flock.id == BUNDLE.manifest().common_flock)
        .unwrap();
    let mut link = Link::new(schedule(pace, 0, Profile::Flock, 1), Ending::Idle, Network::STEADY);
    let trickle: Vec<_> =
        (0..30).map(|at| Cell::new(Micros::from_secs(at * 7), Outgoing)).collect();
    link.offer(&trickle);
    link.run_until(Micros::from_secs(204));
    let rates = |link: &Link, from| -> Vec<u8> {
        let late = link.decisions.iter().filter(|decision| decision.at > Micros::from_secs(from));
        late.filter_map(|decision| {
            if let Choice::Go { rate, .. } = decision.choice { Some(rate) } else { None }
        })
        .collect()
    };
    assert!(link.decisions.iter().filter(|decision| decision.choice == Choice::Stop).count() > 10);
    assert_eq!(rates(&link, 100).iter().max(), Some(&0));
    link.offer(&synthetic::load(1, 1));
    link.run_until(Micros::from_secs(209));
    assert!(rates(&link, 204).iter().max() >= Some(&self::pace(pace).usual));
}

#[test]
fn the_paper_profile_holds_each_burst_and_pads_it_to_the_walk() {
    let walk = schedule(0, 0, Profile::Paper, 1).bursts().clone();
    let overflow = vec![Cell::new(Micros::from_millis(30), Outgoing); 500];
    let link =
        molded(schedule(0, 0, Profile::Paper, 1), Ending::Signalled, Network::STEADY, &overflow);
    let seen: Bursts = link.wire.iter().map(|cell| cell.direction()).collect();
    assert_eq!((link.wire[0].time(), seen[0]), (Micros::from_millis(80), 500));
    assert_eq!(seen[1..walk.len() - 1], walk[1..walk.len() - 1]);
}

#[test]
fn a_full_queue_hands_the_cell_back() {
    let mut bridge = BridgeMolder::default();
    (0..Pace::QUEUE_LIMIT).for_each(|cell| bridge.push(Micros::ZERO, cell).unwrap());
    assert_eq!((bridge.room(), bridge.push(Micros::ZERO, 7)), (0, Err(QueueFull(7))));
}

#[test]
fn the_bridge_caps_what_a_client_can_order() {
    let order = |bridge: &mut BridgeMolder<()>, header| {
        bridge.receive(Micros::ZERO, Frame { header, cell: None })
    };
    let run = Run { offset: 0, gap: 100, incoming: u64::MAX };
    for (header, refusal) in [
        (Order::Begin(Run { gap: 99, ..run }), OrderError::Rate),
        (Order::Begin(Run { offset: u32::MAX, ..run }), OrderError::Length),
        (Order::Stop { grid: Micros::ZERO }, OrderError::Rate),
        (Order::Burst(u32::MAX), OrderError::Length),
    ] {
        assert_eq!(order(&mut BridgeMolder::default(), header), Err(refusal));
    }
    let mut bridge = BridgeMolder::default();
    order(&mut bridge, Order::Burst(1 << 22)).unwrap();
    assert!((9_000..10_000).contains(&std::iter::from_fn(|| bridge.poll(Micros(999_999))).count()));
    // Runs that overlap are laid end to end.
    let mut bridge = BridgeMolder::default();
    assert_eq!(
        (0..100_000).find_map(|_| order(&mut bridge, Order::Begin(run)).err()),
        Some(OrderError::Length)
    );
    assert_eq!(std::iter::from_fn(|| bridge.poll(Micros(999_999))).count(), 10_000);
}
