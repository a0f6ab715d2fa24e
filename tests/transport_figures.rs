//! Measurements of the transport's processes, for `docs/link.md`. They need an idle machine,
//! so they are ignored unless asked for.

#![expect(clippy::print_stdout, reason = "they report figures")]

use std::f64::consts::TAU;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use mockingbird_schema::{Micros, Pace};
use mockingbird_transport::Controller;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::ends::{Ends, Managed, OWN_BUNDLE, paced, with_bundle};
use crate::support::sandbox::Process;

const SECOND: Duration = Duration::from_secs(1);

/// Ends whose surges have `rate` slots a second, in ticks of 0.5 s, and a way to keep them surging.
fn surging_ends(rate: f64, bridge_options: &str) -> (Ends, Controller) {
    let sandbox = with_bundle(&paced(&Pace::plain(rate, Micros::from_secs(8), [0.3, 1.3])));
    let ends = Ends::start(sandbox, bridge_options, OWN_BUNDLE);
    let controller = Controller::connect(&ends.sandbox.path("client/mockingbird.sock")).unwrap();
    (ends, controller)
}

/// Seconds of CPU, and megabytes in memory.
fn usage(end: &Managed) -> [f64; 2] {
    let file = |name| fs::read_to_string(format!("/proc/{}/{name}", end.process.0.id())).unwrap();
    let (stat, status) = (file("stat"), file("status"));
    let ticks = stat.split(' ').skip(13).take(2).map(|field| field.parse::<f64>().unwrap());
    let kilobytes = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1);
    [ticks.sum::<f64>() / 100.0, kilobytes.unwrap().parse::<f64>().unwrap() / 1e3]
}

#[test]
#[ignore = "a measurement"]
fn two_hundred_surging_links() {
    const SECONDS: u32 = 30;
    let (ends, _) = surging_ends(164.0, "--links-per-address 200 --total-rate 200");
    let links: Vec<_> = (0..200).map(|_| ends.connect()).collect();
    // Real cells fill half the slots, and keep the surges up.
    let loads = [15, 66].map(|cells| vec![1; cells * 514]);
    let carry = |seconds| {
        let started = Instant::now();
        for elapsed in 1..=seconds {
            for (from, load) in loads.iter().enumerate() {
                links.iter().for_each(|tors| (&tors[from]).write_all(load).unwrap());
            }
            thread::sleep((elapsed * SECOND).saturating_sub(started.elapsed()));
            for (from, load) in loads.iter().enumerate() {
                links
                    .iter()
                    .for_each(|tors| (&tors[1 - from]).read_exact(&mut load.clone()).unwrap());
            }
        }
        started.elapsed().as_secs_f64()
    };
    carry(3);
    let wire_bytes = || ends.status("bridge")["wire_bytes"].as_f64().unwrap();
    let (sent, before) = (wire_bytes(), [&ends.client, &ends.bridge].map(usage));
    let seconds = carry(SECONDS);
    let after = [&ends.client, &ends.bridge].map(usage);
    let slots = (wire_bytes() - sent) / 568.0 / 200.0 / seconds;
    println!("200 links had {slots:.0} slots a second each, for {seconds:.1} s");
    for (end, name) in ["client", "bridge"].into_iter().enumerate() {
        let share = 100.0 * (after[end][0] - before[end][0]) / seconds;
        println!("{name}: {share:.0}% of a core, {:.0} MB", after[end][1]);
    }
    assert!(seconds < 1.05 * f64::from(SECONDS) && slots > 155.0);
}

/// Of how late a second's frames were, in order.
type Statistic = fn(&[f64]) -> f64;

#[expect(clippy::disallowed_methods, reason = "a capture's times are the calendar's")]
fn since_1970() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap()
}

/// The observer knows the grid of slots, and has the kernel's timestamps at the client's own
/// interface. In a busy second, cells cross and a thread spins as a browser's would. It needs
/// tcpdump, and root.
#[test]
#[ignore = "a measurement"]
fn busy_seconds_against_idle_ones() {
    const SECONDS: usize = 400;
    const GAP: f64 = 0.005;
    // Rounding leaves 100 slots in each tick, so the grid runs on from tick to tick.
    let (ends, mut controller) = surging_ends(202.0, "");
    let tors = ends.connect();
    for mut tor in tors.each_ref().map(|tor| tor.try_clone().unwrap()) {
        thread::spawn(move || io::copy(&mut tor, &mut io::sink()));
    }
    let filter = format!(
        "dst host 127.0.0.1 and tcp dst port {} and greater 500",
        ends.bridge.address.port()
    );
    let mut tcpdump = Command::new("tcpdump");
    tcpdump.args(["-i", "lo", "-qnp", "-tt", "--nano", "-s", "96", &filter]).stdout(Stdio::piped());
    let mut capture = Process(tcpdump.spawn().unwrap());
    let lines = BufReader::new(capture.0.stdout.take().unwrap()).lines();
    let first = since_1970().as_secs() + 3;
    let times = thread::spawn(move || -> Vec<f64> {
        let time = |line: String| {
            let (seconds, nanos) = line.split(' ').next()?.split_once('.')?;
            Some(
                seconds.parse::<u64>().ok()?.checked_sub(first)? as f64
                    + nanos.parse::<f64>().ok()? / 1e9,
            )
        };
        lines.map(Result::unwrap).filter_map(time).collect()
    });

    let mut rng = StdRng::seed_from_u64(1);
    let is_busy: Vec<bool> = (0..SECONDS).map(|_| rng.random()).collect();
    controller.begin_visit().unwrap();
    thread::sleep(Duration::from_secs(first).saturating_sub(since_1970()));
    for (end, &is_busy) in (first + 1..).map(Duration::from_secs).zip(&is_busy) {
        controller.begin_visit().unwrap();
        while is_busy && since_1970() + SECOND / 20 < end {
            (&tors[0]).write_all(&[1; 536]).and((&tors[1]).write_all(&[1; 3_000])).unwrap();
            let spinning = Instant::now();
            while spinning.elapsed() < SECOND / 25 {}
        }
        thread::sleep(end.saturating_sub(since_1970()));
    }
    thread::sleep(2 * SECOND);
    capture.terminate();

    // Each frame's lateness against the grid, which is found anew every 20 s.
    let (mut times, mut seconds) = (times.join().unwrap(), vec![Vec::new(); SECONDS]);
    times.retain(|&time| time < SECONDS as f64);
    for block in times.chunk_by(|a, b| (a / 20.0).floor() == (b / 20.0).floor()) {
        let sum =
            |wave: fn(f64) -> f64| block.iter().map(|time| wave(TAU * time / GAP)).sum::<f64>();
        assert!(sum(f64::sin).hypot(sum(f64::cos)) > 0.3 * block.len() as f64, "there is no grid");
        let phase = sum(f64::sin).atan2(sum(f64::cos)) / TAU * GAP;
        for time in block {
            seconds[*time as usize].push((time - phase + GAP / 2.0).rem_euclid(GAP) - GAP / 2.0);
        }
    }
    seconds.iter_mut().for_each(|second| second.sort_by(f64::total_cmp));
    assert!(seconds.iter().all(|second| second.len() > 30), "the link did not surge throughout");
    let features: [(&str, Statistic); 5] = [
        ("mean", |late| late.iter().sum::<f64>() / late.len() as f64),
        ("median", |late| late[late.len() / 2]),
        // Two frames a second start the ticks, and are off the grid.
        ("third earliest", |late| late[2]),
        ("third latest", |late| late[late.len() - 3]),
        ("spread", |late| late.iter().map(|late| late * late).sum::<f64>() / late.len() as f64),
    ];
    for (name, feature) in features {
        let [busy, idle] = [true, false].map(|kind| -> Vec<_> {
            let of_kind = seconds.iter().zip(&is_busy).filter(|(_, is_busy)| **is_busy == kind);
            of_kind.map(|(second, _)| feature(second)).collect()
        });
        let wins: usize =
            busy.iter().map(|busy| idle.iter().filter(|idle| busy < idle).count()).sum();
        let auc = wins as f64 / (busy.len() * idle.len()) as f64;
        println!("by the {name} of a second's frames: AUC {:.2}", auc.max(1.0 - auc));
    }
}
