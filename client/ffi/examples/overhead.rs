//! Times the same work through the C functions and through the Rust API.
//!
//! `cargo run --release --example overhead -- TRUST_FILE CACHE_FOLDER SITE`
//!
//! The C functions are compiled apart, so each is a real call, while the Rust API is inlined. The two
//! take turns, and each figure is the median of its rounds.

#![expect(clippy::print_stdout, reason = "it is a program")]

use std::error::Error;
use std::ffi::CString;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::time::Instant;

use mockingbird::mb_status::MB_OK;
use mockingbird::*;
use mockingbird_client::{
    BridgeMolder, ClientMolder, Directory, Moment, PlanOptions, Schedule, Subject,
};
use rand::SeedableRng;
use rand::rngs::StdRng;

const ROUNDS: u64 = 2_001;
const PAGE_CELLS: u32 = 2_000;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let [_, trust, cache, site] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: overhead TRUST_FILE CACHE_FOLDER SITE".into());
    };
    let trust = std::fs::read_to_string(trust)?;
    let directory = Directory::open(trust.parse()?, cache)?;
    let bundle = directory.current()?;
    let [c_trust, c_cache, c_site] = [&trust, cache, site].map(|text| CString::new(&**text));
    let (c_trust, c_cache, c_site) = (c_trust?, c_cache?, c_site?);
    // SAFETY: both are C strings.
    let handle = made(|out| unsafe { mb_directory_open(c_trust.as_ptr(), c_cache.as_ptr(), out) });

    compare("plan a visit", |_, through_c| {
        let started = Instant::now();
        for _ in 0..10 {
            if through_c {
                // SAFETY: the site is a C string.
                mb_schedule_free(made(|out| unsafe {
                    mb_plan(handle.as_deref(), c_site.as_ptr(), MB_PLAN_DEFAULT, out)
                }));
            } else {
                black_box(directory.plan(site)?);
            }
        }
        Ok(started.elapsed().as_nanos() as f64 / 10.0)
    })?;
    compare("mold a frame at both ends", |round, through_c| {
        let (options, mut rng) = (PlanOptions::default(), StdRng::seed_from_u64(round));
        let schedule = bundle.plan(Subject::Unnamed, options, directory.now(), &mut rng)?;
        let started = Instant::now();
        let frames = if through_c { mold_through_c(schedule) } else { mold_in_rust(schedule)? };
        Ok(started.elapsed().as_nanos() as f64 / f64::from(frames))
    })
}

fn compare(work: &str, mut nanoseconds: impl FnMut(u64, bool) -> Outcome<f64>) -> Outcome<()> {
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        // Whichever goes second finds the caches warm.
        for through_c in [round % 2 == 0, round % 2 != 0] {
            samples[usize::from(through_c)].push(nanoseconds(round, through_c)?);
        }
    }
    let [rust, c] = samples.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    println!("{work}: Rust {rust:.1} ns, C {c:.1} ns, {:+.1}%", 100.0 * (c / rust - 1.0));
    Ok(())
}

/// Sends one page from the bridge to the client, and counts the frames.
fn mold_in_rust(schedule: Schedule) -> Outcome<u32> {
    let (mut now, mut frames) = (Moment::ZERO, 0);
    let mut client = ClientMolder::<()>::new(schedule, now)?;
    let mut bridge = BridgeMolder::default();
    (0..PAGE_CELLS).try_for_each(|_| bridge.push(now, ()))?;
    loop {
        let (client_due, bridge_due) = (client.next_poll(), bridge.next_poll());
        now = now.max(client_due.min(bridge_due));
        if now == Moment::NEVER {
            return Ok(frames);
        } else if client_due <= bridge_due {
            let Some(frame) = client.poll(now) else { continue };
            bridge.receive(now, black_box(frame))?;
        } else {
            let Some(frame) = bridge.poll(now) else { continue };
            black_box(client.receive(now, black_box(frame)));
        }
        frames += 1;
    }
}

/// As [`mold_in_rust`].
fn mold_through_c(schedule: Schedule) -> u32 {
    let (mut now, mut frames) = (0, 0);
    let mut schedule = Some(Box::new(mb_schedule(schedule)));
    let mut client = made(|out| mb_client_new(Some(&mut schedule), now, out));
    let mut bridge = made(|out| mb_bridge_new(out));
    let (mut client_due, mut bridge_due) = (MaybeUninit::new(now), MaybeUninit::new(MB_NEVER));
    let (mut up, mut down, mut send) =
        (MaybeUninit::zeroed(), MaybeUninit::zeroed(), MaybeUninit::new(false));
    for _ in 0..PAGE_CELLS {
        ok(mb_bridge_push(bridge.as_deref_mut(), now, Some(&mut bridge_due)));
    }
    // SAFETY: every variable that is read starts out initialized.
    unsafe {
        loop {
            now = now.max(client_due.assume_init().min(bridge_due.assume_init()));
            let (client, bridge) = (client.as_deref_mut(), bridge.as_deref_mut());
            if now == MB_NEVER {
                return frames;
            } else if client_due.assume_init() <= bridge_due.assume_init() {
                let due = Some(&mut client_due);
                ok(mb_client_poll(client, now, Some(&mut up), Some(&mut send), due));
                if !send.assume_init() {
                    continue;
                }
                let frame = Some(up.assume_init_ref());
                ok(mb_bridge_receive(bridge, now, frame, Some(&mut bridge_due)));
            } else {
                let due = Some(&mut bridge_due);
                ok(mb_bridge_poll(bridge, now, Some(&mut down), Some(&mut send), due));
                if !send.assume_init() {
                    continue;
                }
                ok(mb_client_receive(
                    client,
                    now,
                    Some(down.assume_init_ref()),
                    Some(&mut client_due),
                ));
            }
            frames += 1;
        }
    }
}

fn ok(status: mb_status) {
    assert!(status == MB_OK);
}

fn made<T>(
    constructor: impl FnOnce(Option<&mut MaybeUninit<Option<Box<T>>>>) -> mb_status,
) -> Option<Box<T>> {
    let mut out = MaybeUninit::new(None);
    ok(constructor(Some(&mut out)));
    // SAFETY: it was initialized above.
    unsafe { out.assume_init() }
}
