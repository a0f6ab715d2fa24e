//! Whatever frames come, and when, neither end panics or sends faster than the cap.

#![no_main]

use mockingbird_client::link::{LARGEST_SEGMENT, Link, LinkError, Side};
use mockingbird_client::{Bursts, Micros, Moment, Pace, Schedule};

/// A step of the input is a pause, what tor does, and the head of a frame after its size.
const STEP: usize = 2 + 28;
const CAP: u16 = 1_000;

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let (now, pace) = (Moment::ZERO, Pace::plain(200.0, Micros::from_secs(4), [0.3, 1.3]));
    let schedule = Schedule::new(Some(pace), || Bursts(vec![2, 9]), 0);
    let _ =
        drive(Link::client(schedule, Micros::ZERO, CAP, now).unwrap(), steps, Pace::FASTEST.into());
    let _ = drive(Link::bridge(CAP, LARGEST_SEGMENT, 0, now), steps, 1_050);
});

fn drive(mut link: Link<impl Side>, steps: &[u8], most_a_second: u64) -> Result<(), LinkError> {
    let (mut now, mut sent) = (Moment::ZERO, 0);
    for [pause, tor, head @ ..] in steps.as_chunks::<STEP>().0 {
        now += Micros(u64::from(*pause).pow(3) / 8);
        while link.poll(now)?.is_some() {
            sent += 1;
            assert!(sent <= now.0 * most_a_second / 1_000_000 + 513);
        }
        match tor {
            0..64 => drop(link.write(now, &[0; 2_000][..usize::from(*tor) * 31])),
            64..128 => link.consume(now, link.output().len()),
            128 => link.end_input(now),
            129 => link.drop_output(now),
            _ => {}
        }
        let mut frame = [&573u16.to_be_bytes()[..], head].concat();
        frame.resize(573, 0);
        let (first, rest) = frame.split_at(usize::from(*tor));
        link.receive(now, first)?;
        link.receive(now, rest)?;
    }
    Ok(())
}
