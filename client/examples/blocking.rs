//! Refreshes and plans in a program that has no async code of its own.
//!
//! `cargo run --release --example blocking -- MIRROR_URL TRUST_FILE CACHE_FOLDER SITE`

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

use std::error::Error;

use mockingbird_client::{Directory, Fetcher, RefreshPolicy, Route, fresh_rng};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, mirror, trust, cache, site] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: blocking MIRROR_URL TRUST_FILE CACHE_FOLDER SITE".into());
    };
    let directory = Directory::open(std::fs::read_to_string(trust)?.parse()?, cache)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // A Tor client gives `Route::Socks(..)`.
    let fetcher = Fetcher::new([mirror], Route::Direct)?;
    if let Err(error) = runtime.block_on(directory.refresh(&fetcher)) {
        // The cached bundle may still do. Planning fails if it does not.
        eprintln!("not refreshed: {error}");
    }

    // A program that stays up keeps the policy, and a thread that sleeps until each such time.
    let held = directory.bundle().map(|bundle| bundle.manifest().validity);
    let next = RefreshPolicy::default().next_try(held, directory.now(), &mut fresh_rng());
    let schedule = directory.plan(site)?;
    println!("{} bursts planned, next refresh at {next}", schedule.bursts().len());
    Ok(())
}
