//! The molders' properties, with both ends running.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::LazyLock;

use mockingbird_client::{
    BridgeMolder, Bundle, Choice, ClientMolder, Level, PlanOptions, Profile, QUEUE_LIMIT,
    QueueFull, Schedule, State, Subject,
};
use mockingbird_replay::{Hints, Model, Page, Session};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Bursts, Cell, Micros, Moment, Trace};
use mockingbird_traces::synthetic;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::authority::{LARGE, START, loaded};
use crate::support::link::{Link, Network};

static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| loaded(&LARGE));

/// The seed picks the level too.
fn schedule(seed: u64) -> Schedule {
    let level = Some(Level::ALL[seed as usize % 4]);
    let options = PlanOptions::default().with_level(level);
    BUNDLE.plan(Subject::Unnamed, options, *START, &mut StdRng::seed_from_u64(seed)).unwrap()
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
            10f64.powf(rng.random_range(0.0..4.0)) as usize
        ]);
        now += Micros::from_secs_f64(10f64.powf(rng.random_range(-2.0..2.0)));
    }
    cells
}

fn molded(schedule: Schedule, network: Network, cells: &[Cell]) -> Link {
    let mut link = Link::new(schedule, network);
    link.offer(cells);
    link.finish();
    link
}

fn surges(link: &Link) -> usize {
    link.decisions.iter().filter(|decision| decision.choice == Choice::Surge).count()
}

/// The link itself checks each cell as it comes out.
#[test]
fn every_cell_comes_out_once_in_order_and_every_link_that_falls_quiet_stops() {
    let (mut kinds, mut pushed_back) = (HashSet::new(), false);
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut link = Link::new(schedule(seed), Network::random(rng));
        link.offer(&page(rng));
        for _ in 0..rng.random_range(0..3) {
            link.run_until(link.now + Micros::from_secs_f64(rng.random_range(0.0..20.0)));
            link.client.renew(schedule(rng.random())).unwrap();
            let visit = link.client.begin_visit(link.now);
            if rng.random() {
                link.client.end_visit(visit);
            }
            link.offer(&page(rng));
        }
        link.finish();
        assert_eq!(link.client.state(), State::Stopped);
        assert!(
            link.now < link.last_delivery + Micros::from_secs(240),
            "seed {seed} pads on and on"
        );
        kinds.extend(link.decisions.iter().map(|decision| discriminant(&decision.choice)));
        pushed_back |= link.pushed_back;
    }
    assert!(
        kinds.len() >= 5 && pushed_back,
        "some kind of decision or a full queue was never tried"
    );
}

#[test]
fn two_pages_give_one_wire_up_to_their_first_differing_decision() {
    let (mut wholly_alike, mut compared, mut kinds) = (0, 0, HashSet::new());
    for seed in 0..600 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (network, first) = (Network::random(rng), page(rng));
        // Unrelated pages soon part, so every other pair differs in a few cells only.
        let second = match seed % 2 {
            0 => page(rng),
            _ => first.iter().copied().filter(|_| rng.random_bool(0.97)).collect(),
        };
        let [one, other] = [first, second].map(|cells| molded(schedule(seed / 2), network, &cells));
        let alike = one.decisions.iter().zip(&other.decisions).take_while(|(a, b)| a == b).count();
        let partings = [&one, &other].map(|link| link.decisions.get(alike));
        let parting =
            partings.iter().flatten().map(|decision| decision.at).min().unwrap_or(Moment::NEVER);
        let [shown, other_shown] = [&one, &other].map(|link| {
            &link.wire[..link.wire.partition_point(|cell| Moment::at(cell.time()) < parting)]
        });
        assert!(shown == other_shown, "seed {seed}");
        wholly_alike += usize::from(parting == Moment::NEVER);
        compared += shown.len();
        kinds.extend(one.decisions[..alike].iter().map(|decision| discriminant(&decision.choice)));
    }
    assert!(wholly_alike > 10 && compared > 100_000, "{wholly_alike} alike, {compared} frames");
    assert!(kinds.len() >= 5, "some state was never compared");
}

#[test]
fn a_stray_cell_never_starts_a_surge() {
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut link = Link::new(schedule(seed), Network::STEADY);
        link.offer(&synthetic::load(seed, 0));
        link.run_until(link.now + Micros::from_secs(60));
        let before = surges(&link);
        for _ in 0..20 {
            let stray: &[_] = match rng.random_range(0..4) {
                0 => &[Outgoing],
                1 => &[Incoming],
                2 => &[Outgoing, Incoming],
                _ => &[Outgoing, Outgoing, Incoming],
            };
            link.offer(&stray.iter().map(|&way| Cell::new(Micros::ZERO, way)).collect::<Vec<_>>());
            link.run_until(link.now + Micros::from_secs_f64(rng.random_range(4.0..60.0)));
        }
        link.finish();
        assert!(before > 0 && surges(&link) == before, "seed {seed}");
    }
}

#[test]
fn a_stopped_link_is_silent_and_restarts_only_on_the_grid() {
    let grid = schedule(1).pace().unwrap().murmur.beat;
    for (direction, delay) in
        [(Outgoing, 1), (Outgoing, 333_333), (Incoming, 1), (Incoming, 333_333)]
    {
        let mut link = molded(schedule(1), Network::STEADY, &[]);
        let (sent, stop) = (link.wire.len(), link.decisions.last().unwrap().at);
        link.run_until(link.now + Micros::from_secs(100) + Micros(delay));
        assert_eq!(link.wire.len(), sent);
        link.offer(&[Cell::new(Micros::ZERO, direction)]);
        link.finish();
        let origin = stop + Micros::from_millis(if direction == Outgoing { 0 } else { 100 });
        assert_eq!(Moment::at(link.wire[sent].time()).since(origin).0 % grid.0, 0);
    }
}

#[test]
fn a_late_timer_sends_every_missed_frame() {
    let [on_time, late] = [1, 30_000].map(|tick| {
        let mut link = Link::new(schedule(1), Network { tick: Micros(tick), ..Network::STEADY });
        link.client.begin_visit(link.now);
        link.finish();
        link
    });
    assert_eq!(on_time.wire.len(), late.wire.len());
    assert_ne!(on_time.wire, late.wire);
}

#[test]
fn the_replay_that_skips_dummies_agrees_with_the_molders() {
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let pages: Vec<_> = (0..=seed % 3).map(|_| Trace::new(page(rng))).collect();
        let page = Page::new(Session::new(&pages, rng).trace());
        let frame_by_frame = page.replay(schedule(seed), Model::Causal, Hints::None, |_, _| {});
        assert!(page.rehearse(schedule(seed)) == frame_by_frame, "seed {seed}");
    }
}

#[test]
fn the_paper_profile_holds_each_burst_and_pads_it_to_the_walk() {
    let options = PlanOptions::default().with_profile(Profile::Paper);
    let site = Subject::Site(&BUNDLE.references().listings[0].site);
    let schedule = BUNDLE.plan(site, options, *START, &mut StdRng::seed_from_u64(1)).unwrap();
    let (walk, mut wire) = (schedule.bursts().clone(), Vec::new());
    let overflow = (0..500).map(|at| Cell::new(Micros::from_millis(30 * at.min(1)), Outgoing));
    let page = Page::new(&Trace::new(overflow.collect()));
    page.replay_in_turns(&walk, Model::Recorded, |cell, _| wire.push(cell));
    let seen: Bursts = wire.iter().map(|cell| cell.direction()).collect();
    assert_eq!((wire[0].time(), seen[0]), (Micros::from_millis(80), 500));
    assert_eq!(seen[1..walk.len()], walk[1..]);
    assert!(ClientMolder::<()>::new(schedule, Moment::ZERO).is_err());
}

#[test]
fn a_full_queue_hands_the_cell_back() {
    let mut bridge = BridgeMolder::default();
    (0..QUEUE_LIMIT).for_each(|cell| bridge.push(Moment::ZERO, cell).unwrap());
    assert_eq!((bridge.room(), bridge.push(Moment::ZERO, 7)), (0, Err(QueueFull(7))));
}
