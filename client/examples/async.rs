//! Keeps a bundle fresh in a task, and molds a small page in real time between two others.
//!
//! `cargo run --release --example async -- MIRROR_URL TRUST_FILE CACHE_FOLDER SITE`

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

use std::error::Error;
use std::time::Duration;

use mockingbird_client::{
    BridgeMolder, ClientMolder, Directory, Fetcher, Frame, Moment, Order, OrderError, Report,
    Route, State,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout};

type Cell = [u8; 514];

const PAGE_CELLS: usize = 20;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, mirror, trust, cache, site] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: async MIRROR_URL TRUST_FILE CACHE_FOLDER SITE".into());
    };
    let directory = Directory::open(std::fs::read_to_string(trust)?.parse()?, cache)?;
    // A Tor client gives `Route::Socks(..)`.
    let fetcher = Fetcher::new([mirror], Route::Direct)?;
    if directory.bundle().is_none() {
        directory.refresh(&fetcher).await?;
    }
    tokio::spawn(directory.clone().keep_fresh(fetcher, |outcome| {
        if let Err(error) = outcome {
            eprintln!("not refreshed: {error}");
        }
    }));

    // The channels stand for an encrypted link.
    let ((to_bridge, from_client), (to_client, mut from_bridge)) =
        (unbounded_channel(), unbounded_channel());
    let bridge = tokio::spawn(answer(from_client, to_client));

    let (clock, mut delivered) = (Instant::now(), 0);
    let mut molder = ClientMolder::new(directory.plan(site)?, Moment::ZERO)?;
    // Saying so is optional. The surge then starts at once, and ends without waiting for quiet.
    let visit = molder.begin_visit(Moment::ZERO);
    molder.push(Moment::ZERO, [0; 514])?;
    // A real link would now murmur for a while, and then stop.
    while delivered < PAGE_CELLS || molder.state() == State::Surge {
        if let Ok(frame) = timeout(until(molder.next_poll(), clock), from_bridge.recv()).await {
            let frame = frame.ok_or("the bridge closed the link")?;
            if molder.receive(Moment::at(clock.elapsed()), frame).is_some() {
                delivered += 1;
                if delivered == PAGE_CELLS {
                    molder.end_visit(visit);
                }
            }
        }
        while let Some(frame) = molder.poll(Moment::at(clock.elapsed())) {
            to_bridge.send(frame)?;
        }
    }
    drop(to_bridge);
    bridge.await??;
    println!("{delivered} cells delivered over {:.1?}", clock.elapsed());
    Ok(())
}

/// The bridge, which answers each real cell with a page, until the link closes.
async fn answer(
    mut from_client: UnboundedReceiver<Frame<Order, Cell>>,
    to_client: UnboundedSender<Frame<Report, Cell>>,
) -> Result<(), OrderError> {
    let (clock, mut molder, mut owed) = (Instant::now(), BridgeMolder::default(), 0);
    loop {
        match timeout(until(molder.next_poll(), clock), from_client.recv()).await {
            Ok(Some(frame)) => {
                let request = molder.receive(Moment::at(clock.elapsed()), frame)?;
                owed += request.map_or(0, |_| PAGE_CELLS);
            }
            Ok(None) => return Ok(()),
            Err(_) => {}
        }
        while owed > 0 && molder.push(Moment::at(clock.elapsed()), [0; 514]).is_ok() {
            owed -= 1;
        }
        while let Some(frame) = molder.poll(Moment::at(clock.elapsed())) {
            if to_client.send(frame).is_err() {
                return Ok(());
            }
        }
    }
}

fn until(moment: Moment, clock: Instant) -> Duration {
    moment.since(Moment::at(clock.elapsed())).into()
}
