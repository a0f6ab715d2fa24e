//! Uses a bundle that came by other means, and molds a page on a virtual clock. It needs no network
//! stack and no async runtime, so it builds with `--no-default-features`.
//!
//! `cargo run --release --example offline -- BUNDLE TRUST_FILE CACHE_FOLDER SITE`

#![expect(clippy::print_stdout, reason = "it is a program")]

use std::error::Error;
use std::fs;

use mockingbird_client::{BridgeMolder, ClientMolder, Directory, Moment};

const PAGE_CELLS: usize = 500;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, bundle, trust, cache, site] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: offline BUNDLE TRUST_FILE CACHE_FOLDER SITE".into());
    };
    let directory = Directory::open(fs::read_to_string(trust)?.parse()?, cache)?;
    directory.install(&fs::read(bundle)?)?;

    let (mut now, mut frames, mut delivered) = (Moment::ZERO, 0, Vec::new());
    // A cell can be of any type. Here it is a number.
    let mut client = ClientMolder::new(directory.plan(site)?, now)?;
    let mut bridge = BridgeMolder::default();
    client.push(now, 0)?;
    loop {
        while let Some(frame) = client.poll(now) {
            frames += 1;
            if bridge.receive(now, frame)?.is_some() {
                (0..PAGE_CELLS).try_for_each(|cell| bridge.push(now, cell))?;
            }
        }
        while let Some(frame) = bridge.poll(now) {
            frames += 1;
            delivered.extend(client.receive(now, frame));
        }
        match client.next_poll().min(bridge.next_poll()) {
            Moment::NEVER => break,
            due => now = now.max(due),
        }
    }
    let seconds = now.since_origin().as_secs_f64();
    println!("{} cells delivered in {frames} frames over {seconds:.1} s", delivered.len());
    Ok(())
}
