//! The SOCKS5 proxy through which tor reaches its relays, and where its cells are recorded.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mockingbird_plumbing::lock;
use mockingbird_plumbing::socks::{self, Reply, Request};
use mockingbird_schema::{Cell, Direction};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until};

use crate::acceptor::Acceptor;
use crate::records::CellCounter;

/// 250 MB. A recording stops growing just past it.
pub(crate) const MOST_CELLS: usize = 500_000;

/// The user name that tor logs in with.
pub(crate) const USER: &str = "tor";

pub(crate) struct Tap {
    shared: Arc<Shared>,
    acceptor: Acceptor,
}

#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) cells: Vec<Cell>,
    /// Whether a link was opened meanwhile, whose handshake would pass for cells.
    pub(crate) handshake: bool,
}

struct Shared {
    /// Only tor is told it, so nobody else's bytes are carried or counted.
    password: String,
    opened: Instant,
    log: Mutex<Log>,
}

struct Log {
    last_bytes: Instant,
    /// How many recordings have started.
    starts: u64,
    recording: Option<Recording>,
}

impl Tap {
    pub(crate) async fn open() -> io::Result<Self> {
        let (password, opened) = (format!("{:032x}", rand::random::<u128>()), Instant::now());
        let log = Mutex::new(Log { last_bytes: opened, starts: 0, recording: None });
        let shared = Arc::new(Shared { password, opened, log });
        let for_links = shared.clone();
        let acceptor = Acceptor::open(move |tor| for_links.clone().carry(tor)).await?;
        Ok(Self { shared, acceptor })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.acceptor.address
    }

    pub(crate) fn password(&self) -> &str {
        &self.shared.password
    }

    pub(crate) fn start_recording(&self) {
        let mut log = self.shared.log();
        (log.starts, log.recording) = (log.starts + 1, Some(Recording::default()));
    }

    pub(crate) fn stop_recording(&self) -> Recording {
        self.shared.log().recording.take().unwrap_or_default()
    }

    /// Waits until no link has carried anything for `length`, but no longer than `limit`.
    pub(crate) async fn silence(&self, length: Duration, limit: Duration) {
        let began = Instant::now();
        loop {
            let end = (self.shared.log().last_bytes.max(began) + length).min(began + limit);
            if end <= Instant::now() {
                return;
            }
            sleep_until(end).await;
        }
    }
}

impl Shared {
    async fn carry(self: Arc<Self>, mut tor: TcpStream) -> io::Result<()> {
        let Request { target: relay, arguments } = socks::read_request(&mut tor).await?;
        if arguments != [USER, &self.password].concat().as_bytes() {
            return socks::reply(&mut tor, Reply::Failed).await;
        }
        let relay = TcpStream::connect(relay).await;
        socks::reply(&mut tor, if relay.is_ok() { Reply::Connected } else { Reply::Failed })
            .await?;
        let mut relay = relay?;
        if let Some(recording) = &mut self.log().recording {
            recording.handshake = true;
        }
        // Nagle's algorithm stays on towards the relay, as it is in tor.
        let ((from_tor, to_tor), (from_relay, to_relay)) = (tor.split(), relay.split());
        tokio::select! {
            ended = self.pass(from_tor, to_relay, Direction::Outgoing) => ended,
            ended = self.pass(from_relay, to_tor, Direction::Incoming) => ended,
        }
    }

    async fn pass(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        let (mut counter, mut aligned_for, mut buffer) = (CellCounter::new(), 0, vec![0; 1 << 16]);
        loop {
            let length = from.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            {
                let (mut log, now) = (self.log(), Instant::now());
                if std::mem::replace(&mut aligned_for, log.starts) != log.starts {
                    counter.align();
                }
                let cell = Cell::new((now - self.opened).into(), direction);
                let cells = std::iter::repeat_n(cell, counter.feed(&buffer[..length]));
                log.last_bytes = now;
                let recording = log.recording.as_mut().map(|recording| &mut recording.cells);
                if let Some(recorded) = recording.filter(|cells| cells.len() <= MOST_CELLS) {
                    recorded.extend(cells);
                }
            }
            to.write_all(&buffer[..length]).await?;
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for a connection to `port` and sends one cell. Gives all that the tap answers.
    async fn send_cell(tap: &Tap, password: &str, port: u16) -> Vec<u8> {
        let mut request = vec![5, 1, 2, 1, USER.len() as u8];
        request.extend(USER.bytes().chain([password.len() as u8]).chain(password.bytes()));
        request.extend([5, 1, 0, 1, 127, 0, 0, 1]);
        request.extend(port.to_be_bytes().into_iter().chain([23, 3, 3, 2, 19]).chain([0; 531]));
        let (mut stream, mut answer) =
            (TcpStream::connect(tap.address()).await.unwrap(), Vec::new());
        stream.write_all(&request).await.unwrap();
        stream.shutdown().await.unwrap();
        let _ = stream.read_to_end(&mut answer).await;
        answer
    }

    #[tokio::test]
    async fn only_tor_is_carried_and_a_new_link_is_noticed() {
        let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tap, port) = (Tap::open().await.unwrap(), relay.local_addr().unwrap().port());

        tap.start_recording();
        assert!(!send_cell(&tap, "a guess", port).await.starts_with(&[5, 2, 1, 0, 5, 0]));
        let recording = tap.stop_recording();
        assert!(recording.cells.is_empty() && !recording.handshake);

        tap.start_recording();
        assert_eq!(send_cell(&tap, tap.password(), port).await[..6], [5, 2, 1, 0, 5, 0]);
        let recording = tap.stop_recording();
        assert!(recording.cells.len() == 1 && recording.handshake);
    }
}
