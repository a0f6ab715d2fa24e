//! Times the reading of a set: `cargo bench -p mockingbird-traces --bench read -- FOLDER`.

#![expect(clippy::print_stdout, reason = "the figures are the benchmark's result")]

use std::path::Path;
use std::time::Instant;

const ROUNDS: usize = 5;

fn main() -> Result<(), mockingbird_traces::ReadError> {
    // Cargo passes `--bench` along.
    let Some(folder) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        println!("usage: cargo bench -p mockingbird-traces --bench read -- FOLDER");
        return Ok(());
    };
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let visits = mockingbird_traces::read(Path::new(&folder))?;
        let time = start.elapsed();
        let cells: usize = visits.iter().map(|visit| visit.trace.len()).sum();
        println!("{} visits, {cells} cells: {time:.2?}", visits.len());
        times.push(time);
    }
    times.sort();
    println!("median of {ROUNDS}: {:.2?}", times[ROUNDS / 2]);
    Ok(())
}
