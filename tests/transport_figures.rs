//! Measurements for `tor/measure.sh`, which gives them a folder in `MEASURED`. They need an idle
//! machine, so they are ignored otherwise.

#![expect(clippy::print_stdout, reason = "they report figures")]

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use mockingbird_client::{Bundle, Ending, PlanOptions, Schedule, Subject};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Micros};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::ends::{Ends, Managed, noise, read_all};
use crate::support::link::{Link, Network};
use crate::support::now;
use crate::support::sandbox::Sandbox;

fn given(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("MEASURED").expect("run tests/tor/measure.sh")).join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(given(name)).unwrap()
}

/// What a client with `--seed 1` plans for a visit with no site named.
fn schedule() -> Schedule {
    let bytes = fs::read(given("directory/public/v1/bundle")).unwrap();
    let bundle = Bundle::load(&bytes, &text("directory/trust.toml").parse().unwrap(), now());
    let rng = &mut StdRng::seed_from_u64(1);
    bundle.unwrap().plan(Subject::Unnamed, PlanOptions::default(), now(), rng).unwrap()
}

fn start_ends() -> Ends {
    let files = ["trust.toml", "public/v1/bundle"].map(|name| given("directory").join(name));
    let options = format!("--trust {} --bundle {}", files[0].display(), files[1].display());
    Ends::start(Sandbox::new(), &options)
}

/// Lines of seconds and a direction, as cells timed from the first.
fn captured(name: &str) -> Vec<Cell> {
    let (text, mut first) = (text(name), None);
    let rows = text.lines().map(|line| line.split_once(' ').unwrap());
    rows.map(|(seconds, direction)| {
        let time = Micros::from_secs_f64(seconds.parse().unwrap());
        Cell::new(
            time.since(*first.get_or_insert(time)),
            if direction == "1" { Outgoing } else { Incoming },
        )
    })
    .collect()
}

/// Pairs each frame with the one of the same number in its direction, and gives the 99th
/// percentile of the milliseconds between them.
fn compare(what: &str, one: &[Cell], other: &[Cell], until: Micros) -> f64 {
    let one = &one[..one.partition_point(|cell| cell.time() < until)];
    let misplaced = one.iter().zip(other).filter(|(a, b)| a.direction() != b.direction()).count();
    let mut errors = Vec::new();
    for direction in [Outgoing, Incoming] {
        let [one, other] = [one, other].map(|cells| {
            cells.iter().filter(|cell| cell.direction() == direction).map(|cell| cell.time().0)
        });
        errors.extend(one.zip(other).map(|(a, b)| a.abs_diff(b)));
    }
    errors.sort_unstable();
    assert_eq!(errors.len(), one.len(), "frames are missing");
    let [median, high, most] =
        [50, 99, 100].map(|rank| errors[(errors.len() - 1) * rank / 100] as f64 / 1e3);
    println!(
        "{what}: {} frames in {:.1} s, {misplaced} out of order; apart by {median:.2} ms (median), \
         {high:.2} ms (99th percentile), {most:.2} ms (most)",
        one.len(),
        until.as_secs_f64()
    );
    high
}

/// Both visits are held open for at least `held` seconds, and are too short for a change of rate.
#[test]
#[ignore = "a measurement"]
fn captures_follow_the_plan() {
    let [one_way, held] = ["delay", "held"].map(|name| text(name).trim().parse().unwrap());
    let network = Network { one_way: Micros::from_millis(one_way), ..Network::STEADY };
    let (mut plan, held) =
        (Link::new(schedule(), Ending::Signalled, network), Micros::from_secs(held));
    plan.run_until(held + held);
    let [small, large] = ["small", "large"].map(captured);
    let errors = [
        compare("small page and plan", &small, &plan.wire, held),
        compare("large page and plan", &large, &plan.wire, held),
        compare("the two pages", &small, &large, held),
    ];
    assert!(errors.iter().all(|&error| error <= 5.0));
}

/// Seconds of CPU, and megabytes in memory now and at most.
fn usage(end: &Managed) -> [f64; 3] {
    let file = |name| fs::read_to_string(format!("/proc/{}/{name}", end.process.0.id())).unwrap();
    let (stat, status) = (file("stat"), file("status"));
    let ticks: f64 =
        stat.split(' ').skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    let megabytes = |name| {
        let kilobytes = status.split_whitespace().skip_while(|&word| word != name).nth(1);
        kilobytes.unwrap().parse::<f64>().unwrap() / 1e3
    };
    [ticks / 100.0, megabytes("VmRSS:"), megabytes("VmHWM:")]
}

#[test]
#[ignore = "a measurement"]
fn two_hundred_links() {
    const SECONDS: usize = 30;
    let rate = schedule().flock().unwrap().1.usual_rate() as usize;
    let (ends, second) = (start_ends(), Duration::from_secs(1));
    let links: Vec<_> = (0..200).map(|_| ends.connect()).collect();
    let segments = || -> f64 {
        let snmp = fs::read_to_string("/proc/net/snmp").unwrap();
        let counters = snmp.lines().rfind(|line| line.starts_with("Tcp:")).unwrap();
        counters.split(' ').nth(11).unwrap().parse().unwrap()
    };
    let (before, sent, started) =
        ([&ends.client, &ends.bridge].map(usage), segments(), Instant::now());
    // Real cells fill half the slots: a tenth of them outgoing, the rest incoming.
    let loads = [rate / 20, rate * 9 / 20].map(|cells| vec![1; cells * 514]);
    for elapsed in 1..=SECONDS as u32 {
        for [from, to] in [[0, 1], [1, 0]] {
            links.iter().for_each(|tors| (&tors[from]).write_all(&loads[from]).unwrap());
            if elapsed > 1 {
                links
                    .iter()
                    .for_each(|tors| (&tors[to]).read_exact(&mut loads[from].clone()).unwrap());
            }
        }
        thread::sleep((elapsed * second).saturating_sub(started.elapsed()));
    }
    let seconds = started.elapsed().as_secs_f64();
    println!(
        "200 links at {rate} frames a second carried {SECONDS} s of traffic in {seconds:.1} s"
    );
    println!(
        "TCP segments a second, with acknowledgments and tor's: {:.0}",
        (segments() - sent) / seconds
    );
    for (name, end, before) in
        [("client", &ends.client, before[0]), ("bridge", &ends.bridge, before[1])]
    {
        let [cpu, memory, _] = usage(end);
        println!("{name}: {:.0}% of a core, {memory:.0} MB", 100.0 * (cpu - before[0]) / seconds);
    }
    assert!(seconds < 1.05 * SECONDS as f64);
}

#[test]
#[ignore = "a measurement"]
fn fifty_megabytes() {
    let (ends, bytes, started) = (start_ends(), noise(50_000_000), Instant::now());
    let [client, mut bridge] = ends.connect();
    thread::scope(|scope| {
        scope.spawn(|| bridge.write_all(&bytes).and(bridge.shutdown(Shutdown::Write)).unwrap());
        assert!(read_all(&client) == bytes);
    });
    println!("50 MB arrived intact in {:.1?}", started.elapsed());
}

#[test]
#[ignore = "a measurement"]
fn failures_close_promptly() {
    for (victim, name) in ["client", "bridge"].into_iter().enumerate() {
        let mut ends = start_ends();
        let tors = ends.connect();
        thread::sleep(Duration::from_secs(1));
        let started = Instant::now();
        [&mut ends.client, &mut ends.bridge][victim].process.0.kill().unwrap();
        assert!(read_all(&tors[1 - victim]).is_empty());
        println!("{name} killed: the other tor's socket closed after {:.0?}", started.elapsed());
    }
    let ends = start_ends();
    for round in 1..=8 {
        let ([_stalled, mut bridge], started) = (ends.connect(), Instant::now());
        assert!(io::copy(&mut io::repeat(1), &mut bridge).is_err());
        let [[_, client, client_peak], [_, bridge, bridge_peak]] =
            [&ends.client, &ends.bridge].map(usage);
        println!(
            "stalled reader {round}: closed after {:.1?}; client {client:.0} MB (at most \
             {client_peak:.0}), bridge {bridge:.0} MB (at most {bridge_peak:.0})",
            started.elapsed()
        );
    }
}
