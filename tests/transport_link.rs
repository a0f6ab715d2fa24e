//! What a link carries, and what its wire shows, on a virtual clock.

use mockingbird_client::link::{
    Bridge, LARGEST_SEGMENT, Link, LinkError, OUTAGE, SLOT_BYTES, WINDOW_BYTES,
};
use mockingbird_client::{Bursts, Choice, Micros, Moment, Order, OrderError, Run, Schedule, State};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::ends::noise;
use crate::support::pair::{CAP, Pair, pace, schedule};
use crate::support::tcp::Conditions;

const SECOND: Micros = Micros::from_secs(1);

/// A pair whose surge starts at once, whatever it has to carry.
fn surging(conditions: Conditions, seed: u64) -> Pair {
    let mut pair = Pair::with(pace(), conditions, seed);
    pair.client.link.begin_visit(pair.now);
    pair
}

#[test]
fn a_last_short_payload_is_sent_even_on_a_stopped_link() {
    for direction in [Outgoing, Incoming] {
        let (mut pair, mut sent) = (Pair::new(1), Vec::new());
        for size in [1, SLOT_BYTES - 1, SLOT_BYTES, SLOT_BYTES + 1, 50 * SLOT_BYTES + 1] {
            pair.write(direction, &noise(size));
            sent.extend(noise(size));
            pair.settle();
            assert!(pair.read(direction) == sent, "{size} bytes, {direction:?}");
        }
    }
}

#[test]
fn no_byte_is_delivered_twice_or_lost_whatever_the_writes_the_pauses_and_the_network() {
    for seed in 0..60 {
        let mut rng = StdRng::seed_from_u64(seed);
        let conditions = Conditions {
            kilobits: [0; 2].map(|_| 10f64.powf(rng.random_range(1.8..5.0)) as u64),
            one_way: Micros::from_millis(rng.random_range(0..400)),
            loss: [0.0, 0.03][rng.random_range(0..2)],
            segment: rng.random_range(500..=LARGEST_SEGMENT),
            outage: Moment(SECOND.0 * rng.random_range(0..99))..Moment(SECOND.0 * 50),
        };
        let (mut pair, mut sent) = (Pair::with(pace(), conditions, seed), [Vec::new(), Vec::new()]);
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

        let traffic = pair.client.link.traffic();
        let wire_bytes: usize = pair.wire().iter().map(|record| record.size).sum();
        assert_eq!(traffic.real_bytes as usize, sent.concat().len());
        assert_eq!(traffic.wire_bytes as usize, wire_bytes);
    }
}

#[test]
fn the_ends_do_not_wait_for_each_other_when_a_full_window_opens_on_a_stopped_link() {
    for direction in [Outgoing, Incoming] {
        let (mut pair, bytes) = (Pair::new(1), noise(WINDOW_BYTES + 100_000));
        (pair.client.reads, pair.bridge.reads) = (false, false);
        pair.write(direction, &bytes);
        while pair.client.link.state() != State::Stopped || pair.now == Moment::ZERO {
            pair.run_for(SECOND);
        }
        pair.run_for(SECOND);
        assert_eq!(pair.client.unwritten.len() + pair.bridge.unwritten.len(), 100_000);
        (pair.client.reads, pair.bridge.reads) = (true, true);
        pair.settle();
        assert!(pair.read(direction) == bytes);
    }
}

#[test]
fn a_close_leaves_no_pattern_of_its_own() {
    let mut stays_open = surging(Conditions::GOOD, 1);
    stays_open.settle();
    let last_sent = stays_open.wire().into_iter().rfind(|record| !record.is_incoming).unwrap();
    let closings = [(0, 200, 0), (300, 0, 1), (90, 90, 3_000)].map(|(client, bridge, size)| {
        let mut pair = surging(Conditions::GOOD, 1);
        pair.write(Incoming, &noise(size));
        for millis in 0..=300 {
            pair.run_for(Micros::from_millis(1));
            if millis == client {
                pair.client.link.end_input(pair.now);
            }
            if millis == bridge {
                pair.bridge.link.end_input(pair.now);
            }
        }
        pair.settle();
        assert!(pair.wire() == stays_open.wire());
        pair.closed_at.unwrap()
    });
    assert_eq!(closings, [closings[0]; 3]);
    assert_eq!(closings[0].since(last_sent.at).0 / 10_000, 99, "a second after the last slot");
    assert_eq!(stays_open.closed_at, None);
}

#[test]
fn two_streams_give_one_wire_up_to_their_first_differing_decision_on_any_network() {
    let slow = Conditions { kilobits: [64, 500], ..Conditions::GOOD };
    let lossy = Conditions { loss: 0.02, segment: 1_200, ..Conditions::GOOD };
    for (seed, conditions) in (0..21).zip([Conditions::GOOD, slow, lossy].iter().cycle()) {
        let [small, large] = [10, 900_000].map(|size| {
            let mut pair = surging(conditions.clone(), seed);
            pair.write(Outgoing, &noise(size / 10));
            pair.write(Incoming, &noise(size));
            pair.settle();
            pair
        });
        assert_ne!(small.assert_looks_like(&large), Moment::NEVER);
    }
}

#[test]
fn a_stalled_reader_fills_one_window_at_most_and_then_ends_the_stream() {
    let [reading, stalled] = [true, false].map(|reads| {
        let mut pair = Pair::new(1);
        pair.client.reads = reads;
        pair.write(Incoming, &noise(3 * WINDOW_BYTES));
        pair.run_for(OUTAGE);
        assert!(!pair.client.link.reader_stalled());
        pair.run_for(SECOND + SECOND);
        assert_eq!(pair.client.link.reader_stalled(), !reads);
        assert_eq!(pair.bridge.link.input_has_ended(), !reads);
        pair.settle();
        pair
    });
    assert_eq!(stalled.bridge.unwritten.len(), 2 * WINDOW_BYTES);
    assert!(stalled.closed_at.is_some() && stalled.bridge.link.output_has_ended());
    stalled.assert_looks_like(&reading);
}

#[test]
fn a_bundle_comes_in_spare_slots_and_leaves_the_wire_as_it_was() {
    let (page, bundle) = (noise(300_000), noise(200_001));
    let [mut plain, mut offered] = [false, true].map(|is_offered| {
        let mut pair = surging(Conditions::GOOD, 1);
        if is_offered {
            pair.bridge.link.offer_bundle(noise(900_000).into());
        }
        pair.run_for(SECOND);
        pair.write(Incoming, &page);
        if is_offered {
            pair.bridge.link.offer_bundle(bundle.as_slice().into());
        }
        pair.settle();
        assert!(pair.read(Incoming) == page);
        pair
    });
    assert!(plain.wire() == offered.wire());
    assert_eq!(plain.client.link.take_bundle(), None);
    assert!(offered.client.link.take_bundle() == Some(bundle));

    offered.bridge.link.offer_bundle(noise(10).into());
    offered.settle();
    assert!(plain.wire() == offered.wire(), "it woke a stopped link");
}

#[test]
fn a_newer_schedule_wakes_nothing_and_serves_the_next_page() {
    let [old, new] = [164, 328].map(|rate| {
        let (mut pair, mut newer) = (Pair::new(1), pace());
        pair.settle();
        let sent = pair.wire().len();
        newer.surge.rates = vec![rate];
        pair.client.link.renew(schedule(newer, 2)).unwrap();
        pair.run_for(Micros::from_secs(100));
        assert_eq!(pair.wire().len(), sent);
        pair.send(Incoming, 300_000).as_secs_f64()
    });
    assert!(new < 0.75 * old, "{new} s against {old} s");
}

/// A timer's lateness depends on what the machine is doing, and so on the page.
#[test]
fn a_late_timer_moves_no_frame() {
    let [prompt, late] = [0, 2_400].map(|lateness| {
        let mut pair = surging(Conditions::GOOD, 1);
        (pair.client.lateness, pair.bridge.lateness) = (Micros(lateness), Micros(lateness));
        pair.settle();
        pair.wire()
    });
    assert!(prompt.len() > 500 && prompt == late);
}

#[test]
fn a_murmur_is_dithered_by_the_schedules_draw_and_is_not_held_back() {
    let delays = |seed| {
        let mut pair = Pair::new(seed);
        pair.settle();
        let wire = pair.wire();
        let (beat, one_way) = (pace().murmur.beat.0, pair.tcp.conditions.one_way.0);
        // The bridge's slot is 20 ms after its order comes, and its frame a dither later.
        for beat in wire.as_chunks::<2>().0 {
            assert!(beat[1].is_incoming && beat[1].size < 600);
            assert!(beat[1].at.since(beat[0].at).0 < one_way + 27_000);
        }
        let outgoing = wire.iter().filter(|record| !record.is_incoming);
        outgoing.take(16).map(|record| record.at.0 % beat).collect::<Vec<_>>()
    };
    assert_eq!(delays(1), delays(1));
    assert_ne!(delays(1), delays(2));
    let all: Vec<_> = (0..100).flat_map(delays).collect();
    assert!(all.iter().all(|delay| (2_500..6_500).contains(delay)));
    // Two even draws from 2 ms each have a deviation of 816 µs.
    let variance = all.iter().map(|&delay| (delay as f64 - 4_500.0).powi(2)).sum::<f64>() / 1_600.0;
    assert!((770.0..860.0).contains(&variance.sqrt()), "{}", variance.sqrt());
}

#[test]
fn the_paper_profile_is_refused() {
    let unpaced = Schedule::new(None, || Bursts(vec![1, 1]), 0);
    assert!(Link::client(unpaced, SECOND, CAP, Moment::ZERO).is_err());
}

#[test]
fn a_client_keeps_to_a_cap_that_falls_and_rises() {
    let mut pair = Pair::new(1);
    pair.write(Incoming, &vec![0; 200_000_000]);
    pair.write(Outgoing, &vec![0; 50_000_000]);
    for cap in [1_000, 21, 300] {
        pair.bridge.link.set_cap(cap);
        pair.run_for(Micros::from_secs(40));
        let since = pair.now - Micros::from_secs(10);
        for is_incoming in [false, true] {
            let recent =
                pair.wire().into_iter().filter(|r| r.at > since && r.is_incoming == is_incoming);
            let share = recent.map(|record| record.size as f64).sum::<f64>()
                / 595.0
                / 10.0
                / f64::from(cap);
            assert!((0.7..1.01).contains(&share), "{share} of {cap}");
        }
    }
    assert!(pair.decisions.iter().any(|decision| matches!(decision.choice, Choice::Stream { .. })));
}

fn frame_with(order: Order) -> Vec<u8> {
    let mut frame = [&573u16.to_be_bytes()[..], &[0; 11], &order.to_bytes()].concat();
    frame.resize(573, 0);
    frame
}

fn bridge(cap: u16) -> Link<Bridge> {
    Link::bridge(cap, LARGEST_SEGMENT, 0, Moment::ZERO)
}

#[test]
fn a_client_that_ignores_the_cap_loses_its_link() {
    let (mut link, mut sent) = (bridge(100), 0);
    let run = |number: u32| Run { offset: number * 6_400, gap: 100, incoming: u64::MAX };
    link.receive(Moment::ZERO, &frame_with(Order::Begin(run(0)))).unwrap();
    for number in 1..100 {
        link.receive(Moment::ZERO, &frame_with(Order::Continue(run(number)))).unwrap();
    }
    let error = loop {
        match link.poll(link.next_poll()) {
            Ok(departure) => sent += departure.map_or(0, |departure| departure.frame.len()),
            Err(error) => break error,
        }
    };
    assert!(error == LinkError::OverCap && sent < 300_000, "{error} after {sent} bytes");

    let flood = frame_with(Order::None).repeat(600);
    assert_eq!(bridge(100).receive(Moment::ZERO, &flood), Err(LinkError::OverCap));
}

#[test]
fn the_bridge_refuses_an_order_past_its_limits_and_any_garbage_without_a_panic() {
    let order = |offset, gap| {
        bridge(CAP)
            .receive(Moment::ZERO, &frame_with(Order::Begin(Run { offset, gap, incoming: 1 })))
    };
    assert_eq!(order(120_000_000, 100), Ok(()));
    assert_eq!(order(0, 99), Err(OrderError::Rate.into()));
    assert_eq!(order(120_000_001, 100), Err(OrderError::Length.into()));

    let (mut rng, mut taken) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..2_000 {
        let (mut link, mut now) = (bridge(CAP), Moment::ZERO);
        loop {
            let mut frame = frame_with(Order::None);
            frame[2..30].fill_with(|| [0, 0, 0, 0, 1, 2, 3, 255][rng.random_range(0..8)]);
            if link.receive(now, &frame).is_err() {
                break;
            }
            (now, taken) = (now + SECOND, taken + 1);
            while link.poll(now).unwrap().is_some() {}
        }
    }
    assert!(taken > 500, "{taken}");
}

#[test]
fn a_client_that_never_closes_loses_its_place() {
    let mut link = bridge(CAP);
    assert_eq!(link.next_poll(), Moment::NEVER);
    link.end_input(Moment::ZERO);
    assert_eq!(link.poll(link.next_poll()), Ok(None));
    assert!(link.is_closed());
}
