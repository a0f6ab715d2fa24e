//! Whatever frames come, and when, neither end panics or sends faster than the cap.

#![no_main]

use mockingbird_client::{Ending, Micros, PlanOptions, Subject};
use mockingbird_fuzz::BUNDLE;
use mockingbird_transport::{FRAME_BYTES, Link, LinkError, Side};
use rand::SeedableRng;
use rand::rngs::StdRng;

/// A step of the input is a pause, what tor does, and the head of a frame.
const STEP: usize = 2 + 29;

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let (now, mut rng) = (BUNDLE.manifest().validity.valid_after, StdRng::seed_from_u64(0));
    let schedule = BUNDLE.plan(Subject::Unnamed, PlanOptions::default(), now, &mut rng).unwrap();
    let _ = drive(Link::client(schedule, Ending::Idle, Micros::ZERO, Micros::ZERO), steps);
    let _ = drive(Link::bridge(Micros::ZERO), steps);
});

fn drive(mut link: Link<impl Side>, steps: &[u8]) -> Result<(), LinkError> {
    let (mut now, mut sent) = (Micros::ZERO, 0);
    for [pause, tor, head @ ..] in steps.as_chunks::<STEP>().0 {
        now += Micros(u64::from(*pause).pow(3) / 8);
        while link.poll(now)?.is_some() {
            sent += 1;
            assert!(sent <= now.0 / 100 + 64);
        }
        match tor {
            0..64 => drop(link.write(now, &[0; 2_000][..usize::from(*tor) * 31])),
            64..128 => link.consume(now, link.output().len()),
            128 => link.end_input(now),
            129 => link.drop_output(now),
            _ => {}
        }
        let mut frame = [0; FRAME_BYTES];
        frame[..head.len()].copy_from_slice(head);
        link.receive(now, &frame)?;
    }
    Ok(())
}
