//! A link on bad networks, and what it costs in packets. The network and TCP are emulated.
//!
//! With `--nocapture`, these print the figures that `docs/link.md` gives.

#![expect(clippy::print_stdout, reason = "they report figures")]

use mockingbird_client::link::{LinkError, OUTAGE};
use mockingbird_client::{Micros, Moment, Pace, State};
use mockingbird_schema::Direction::{Incoming, Outgoing};

use crate::support::ends::noise;
use crate::support::pair::{CAP, Pair, pace, pace_lasting};
use crate::support::tcp::{Conditions, Tcp};

/// A lone cell in tor's TLS.
const CELL: usize = 536;
const MINUTE: Micros = Micros::from_secs(60);
const SLOW: Conditions = Conditions { kilobits: [64, 500], ..Conditions::GOOD };
const LOSSY: Conditions =
    Conditions { one_way: Micros::from_millis(400), loss: 0.02, ..Conditions::GOOD };

/// Their ticks are the shortest, a middling one and the longest.
fn paces() -> [Pace; 3] {
    [4, 8, 16].map(pace_lasting)
}

fn load_page(pair: &mut Pair) {
    for _ in 0..4 {
        pair.send(Outgoing, 5 * CELL);
        pair.send(Incoming, 100_000);
    }
}

/// Seconds until a cell's answer is back.
fn ping(pair: &mut Pair) -> f64 {
    (pair.send(Outgoing, CELL) + pair.send(Incoming, CELL)).as_secs_f64()
}

/// The pings of the ten seconds after each of three pages, for many links. Gives them in order.
fn pings_after_pages(name: &str, conditions: &Conditions) -> Vec<f64> {
    let mut pings = Vec::new();
    for (seed, pace) in (0..30).zip(paces().iter().cycle()) {
        let mut pair = Pair::with(pace.clone(), conditions.clone(), seed);
        for _ in 0..3 {
            load_page(&mut pair);
            for _ in 0..3 {
                pings.push(ping(&mut pair));
                pair.run_for(Micros::from_secs(2));
            }
            pair.run_for(MINUTE);
        }
    }
    pings.sort_by(f64::total_cmp);
    let [median, high, most] = [50, 95, 100].map(|rank| pings[(pings.len() - 1) * rank / 100]);
    println!("{name}: {median:.2} s (median), {high:.2} s (95th percentile), {most:.2} s (most)");
    pings
}

#[test]
fn on_a_slow_link_a_cell_after_a_page_is_back_within_three_seconds() {
    assert!(pings_after_pages("slow", &SLOW).iter().all(|&seconds| seconds < 3.0));
}

/// A lost packet costs a second there, with or without the link, and a few pings meet two.
#[test]
fn on_a_lossy_link_a_cell_after_a_page_is_nearly_always_back_within_three_seconds() {
    let pings = pings_after_pages("lossy", &LOSSY);
    assert!(pings[pings.len() * 95 / 100] < 3.0);
}

/// Kilobits a second of real bytes in the coming minute.
fn goodput(pair: &mut Pair) -> f64 {
    let before = pair.read(Incoming).len();
    pair.run_for(MINUTE);
    (pair.read(Incoming).len() - before) as f64 * 8.0 / 60e3
}

#[test]
fn a_download_settles_at_what_the_network_carries_and_follows_it_up_again() {
    for pace in paces() {
        let mut pair = Pair::with(pace, SLOW, 1);
        pair.write(Incoming, &vec![0; 100_000_000]);
        pair.run_for(MINUTE);
        let (slow, longest_wait) = (goodput(&mut pair), {
            let waits = (0..40).map(|_| pair.send(Outgoing, CELL).as_secs_f64());
            waits.fold(0.0, f64::max)
        });
        println!(
            "a download on the slow link: {slow:.0} kbit/s, and a cell out waits {longest_wait:.2} s"
        );
        assert!(slow > 300.0 && longest_wait < 2.0);

        pair.tcp.conditions.kilobits = [1_000, 5_000];
        pair.run_for(Micros::from_secs(30));
        let faster = goodput(&mut pair);
        assert!(faster > 3_500.0, "{faster} kbit/s");
    }
}

#[test]
fn a_good_network_gets_no_ceiling_and_the_lead_follows_its_round_trip() {
    let mut pair = Pair::new(1);
    pair.send(Incoming, 30_000_000);
    assert_eq!(pair.client.link.ceiling(), [u32::from(CAP); 2]);
    assert!((50_000..62_000).contains(&pair.client.link.round_trip().0));

    // A longer route looks like a queue, until the shorter one is forgotten.
    pair.tcp.conditions.one_way = Micros::from_millis(300);
    pair.write(Incoming, &vec![0; 300_000_000]);
    let during = goodput(&mut pair);
    pair.run_for(MINUTE);
    assert!((605_000..612_000).contains(&pair.client.link.round_trip().0));
    assert!(during > 2_000.0, "{during} kbit/s");
}

#[test]
fn a_link_outlives_a_minute_of_outage_or_suspend() {
    let bytes = noise(3_000_000);
    for conditions in [Conditions::GOOD, SLOW, LOSSY] {
        for (seed, suspend) in (0..9).zip([None, Some(false), Some(true)].into_iter().cycle()) {
            let mut pair = Pair::with(pace(), conditions.clone(), seed);
            pair.write(Incoming, &bytes);
            pair.run_for(Micros::from_millis(1_100 * seed));
            let sent_before = pair.wire().len();
            match suspend {
                Some(clock_stops) => pair.suspend(MINUTE, clock_stops),
                None => {
                    pair.tcp.conditions.outage = pair.now..pair.now + MINUTE;
                    pair.run_for(MINUTE);
                }
            }
            assert!(pair.wire().len() - sent_before < 600, "frames piled up");
            pair.settle();
            assert!(pair.read(Incoming) == bytes);
            assert!(ping(&mut pair) < 4.0);
        }
    }
}

#[test]
fn an_outage_leaves_no_lasting_ceiling() {
    let [undisturbed, disturbed] = [Micros::ZERO, MINUTE].map(|outage| {
        let mut pair = Pair::new(1);
        pair.write(Incoming, &vec![0; 300_000]);
        pair.run_for(Micros::from_secs(2));
        pair.tcp.conditions.outage = pair.now..pair.now + outage;
        pair.settle();
        pair.send(Incoming, 400_000).as_secs_f64()
    });
    assert!(disturbed < 1.1 * undisturbed, "{disturbed} s against {undisturbed} s");
}

/// Seconds until a download may have 100 slots a second, after a minute in which hardly a frame got
/// through and then `rest`. For half a second in every three, frames still come `late`.
fn recovery(pace: Pace, rest: Micros, late: Micros) -> f64 {
    let mut pair = Pair::with(pace, Conditions { kilobits: [20, 20], ..Conditions::GOOD }, 1);
    pair.write(Incoming, &vec![0; 100_000]);
    pair.run_for(MINUTE);
    assert!(pair.client.link.ceiling()[1] < 20);
    pair.tcp.conditions = Conditions::GOOD;
    pair.run_for(rest);

    pair.write(Incoming, &vec![0; 5_000_000]);
    let mut tenths = 0;
    while tenths < 1_200 && pair.client.link.ceiling()[1] < 100 {
        let extra = if tenths % 30 < 25 { Micros::ZERO } else { late };
        pair.tcp.conditions.one_way = Conditions::GOOD.one_way + extra;
        pair.run_for(Micros::from_millis(100));
        tenths += 1;
    }
    f64::from(tenths) / 10.0
}

#[test]
fn a_ceiling_from_an_overload_is_gone_in_seconds() {
    let mut longest = 0.0f64;
    for (rest, late) in [(0, 0), (0, 250), (120, 0), (120, 250)] {
        let seconds =
            paces().map(|pace| recovery(pace, Micros::from_secs(rest), Micros::from_millis(late)));
        println!("recovery after {rest} s of rest, with frames {late} ms late: {seconds:.1?} s");
        longest = seconds.into_iter().fold(longest, f64::max);
    }
    assert!(longest < 12.0);
}

#[test]
fn the_client_gives_up_on_a_silent_bridge() {
    let outage = Moment::ZERO..Moment::at(Micros::from_secs(1_000));
    let mut pair = Pair::with(pace(), Conditions { outage, ..Conditions::GOOD }, 1);
    assert_eq!(pair.try_run_until(Moment::at(OUTAGE)), Ok(()));
    assert_eq!(
        pair.try_run_until(Moment::at(OUTAGE) + Micros::from_secs(1)),
        Err(LinkError::Silent)
    );
}

/// What the same bytes take as plain tor sends them: cells out one by one, and full packets in.
fn plain_bytes(conditions: Conditions, [outgoing, incoming]: [usize; 2]) -> usize {
    let (mut tcp, cells) = (Tcp::new(conditions, 1), outgoing / CELL);
    tcp.write(Moment::ZERO, Incoming, vec![0; incoming]);
    (0..cells as u64).for_each(|cell| tcp.write(Moment(cell * 100), Outgoing, vec![0; CELL]));
    while tcp.next_event() != Moment::NEVER {
        tcp.step();
    }
    tcp.bytes
}

#[test]
fn with_every_slot_real_a_download_takes_at_most_eight_percent_more_bytes() {
    // Ethernet, IPv6's least MTU, and one that is too small for a slot.
    for (segment, most) in [(1_448, 1.08), (1_208, 1.08), (524, 1.25)] {
        for (state, from, seconds) in [(State::Surge, 2, 2), (State::Stream, 45, 10)] {
            let conditions = Conditions { segment, ..Conditions::GOOD };
            let mut pair = Pair::with(pace(), conditions.clone(), 1);
            pair.write(Incoming, &vec![0; 150_000_000]);
            let mut written = 0;
            let mut measure = |seconds| {
                for _ in 0..100 * seconds {
                    // A surge's slots are all filled. In a stream, tor acknowledges every 31 cells.
                    let due = pair.read(Incoming).len() / 31 / CELL * CELL;
                    let due = if state == State::Surge {
                        10 * CELL + pair.read(Outgoing).len()
                    } else {
                        due
                    };
                    pair.write(Outgoing, &vec![0; due.saturating_sub(written)]);
                    written = written.max(due);
                    pair.run_for(Micros::from_millis(10));
                }
                [pair.read(Outgoing).len(), pair.read(Incoming).len(), pair.tcp.bytes]
            };
            let (before, after) = (measure(from), measure(seconds));
            let [outgoing, incoming, molded] = [0, 1, 2].map(|at| after[at] - before[at]);
            let ratio = molded as f64 / plain_bytes(conditions, [outgoing, incoming]) as f64;
            println!("a {state} in packets of {segment}: {ratio:.3} times plain tor's bytes");
            assert!(pair.client.link.state() == state && ratio <= most);
            assert!(pair.wire().iter().all(|record| record.size <= segment.max(595)));
        }
    }
}
