//! The client's end: from a Bridge line to a molded stream.

use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{fmt, io};

use mockingbird_plumbing::promptly;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::mpsc;

use super::board::Board;
use super::greeting::{ANSWER_BYTES, Hello, Welcome, decode_answer};
use super::line::trust_words;
use super::molded::{End, OpenLink};
use super::pump::Pump;
use super::renewal::{Callback, Planner};
use super::sender::Sender;
use super::{PART_BYTES, Wire, send, unblock};
use crate::link::Link;
use crate::{
    BridgeLine, Bundle, ByteStream, CacheError, ConnectorStatus, Credentials, Digest, Directory,
    Epoch, GreetingError, InstallError, Level, LineError, Micros, MoldedStream, Moment, PlanError,
    Schedule, StreamError, VisitGuard, tls,
};

/// Opens a molded stream to the bridge of `bridge_line`. It needs a Tokio runtime.
///
/// The bridge hands out the bundle, which is verified against the authorities that the line names.
/// Keep the folder `cache` from run to run: it holds the history that refuses a rollback.
pub async fn connect(
    bridge_line: &str,
    cache: impl Into<PathBuf>,
) -> Result<MoldedStream, ConnectError> {
    Connector::new(cache).connect(&bridge_line.parse()?).await
}

/// Opens molded streams as [`connect`] does, with options. Clones share their visits and status.
#[derive(Clone)]
pub struct Connector {
    cache: PathBuf,
    own: Option<Directory>,
    level: Option<Level>,
    seed: Option<u64>,
    takes_updates: bool,
    callback: Callback,
    board: Board,
}

/// Why there is no stream. Hold the traffic and tell the user; never go on undefended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The caller's fault: the Bridge line is damaged.
    #[error(transparent)]
    Line(#[from] LineError),
    /// Neither the line nor [`Connector::with_directory`] says whose bundles to trust.
    #[error("the Bridge line names no authorities, so the bridge hands out no bundle")]
    NoAuthorities,
    /// This machine's fault.
    #[error(transparent)]
    Cache(#[from] CacheError),
    /// The bridge was not reached, or is not the one that the line pins. Trying again may help.
    #[error(transparent)]
    Connection(#[from] io::Error),
    /// The bridge turned this client away.
    #[error(transparent)]
    Greeting(#[from] GreetingError),
    /// The client has no usable bundle, and the bridge's fails a check. The clock may be wrong.
    #[error("the bridge's bundle is refused: {0}")]
    BadBundle(#[source] InstallError),
    /// Neither end has a bundle that gives a schedule.
    #[error("no usable bundle: {0}")]
    NoBundle(#[from] PlanError),
}

/// A link that the bridge has welcomed this client to.
pub(super) struct ClientEnd {
    wire: Wire,
    round_trip: Micros,
    cap: u16,
    planned: (Schedule, Bundle),
    planner: Planner,
    takes_updates: bool,
    board: Board,
}

impl Connector {
    /// Keeps bundles under the folder `cache`, which need not exist yet.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        Self {
            cache: cache.into(),
            own: None,
            level: None,
            seed: None,
            takes_updates: true,
            callback: Arc::new(|_| {}),
            board: Board::default(),
        }
    }

    /// Uses this directory, with its authorities, cache and clock, whatever a Bridge line names.
    #[must_use]
    pub fn with_directory(self, directory: Directory) -> Self {
        Self { own: Some(directory), ..self }
    }

    /// Follows this level's pace or, given `None`, the bundle's own. An observer can tell the level.
    #[must_use]
    pub fn with_level(self, level: impl Into<Option<Level>>) -> Self {
        Self { level: level.into(), ..self }
    }

    /// Says whether newer bundles are taken from the bridge, as they are by default. If not, its
    /// bundle is taken only when there is no other to open a link with.
    #[must_use]
    pub fn with_updates_from_bridge(self, takes_updates: bool) -> Self {
        Self { takes_updates, ..self }
    }

    /// Tells `callback` of each bundle from a bridge that is new, or is refused on an open link.
    #[must_use]
    pub fn with_bundle_callback(
        self,
        callback: impl Fn(Result<Epoch, InstallError>) + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Arc::new(callback), ..self }
    }

    /// Gives every link the same random draws, which lets an observer link them. For tests only.
    #[must_use]
    pub fn with_insecure_seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Opens a molded stream over TCP, straight to the line's address.
    pub async fn connect(&self, line: &BridgeLine) -> Result<MoldedStream, ConnectError> {
        let directory = self.open_directory(&line.credentials).await?;
        Ok(self.open(line.dial().await?, &line.credentials, directory).await?.into_stream())
    }

    /// Opens a molded stream over a `connection` to the bridge that the caller has just made: the
    /// bridge waits 5 s for its greeting.
    ///
    /// Each frame is written and flushed at its time. The defense holds only if the connection
    /// sends it then, and adds nothing that depends on the page. A `TcpStream` is set up to do so.
    pub async fn connect_over(
        &self,
        connection: impl ByteStream,
        credentials: &Credentials,
    ) -> Result<MoldedStream, ConnectError> {
        let directory = self.open_directory(credentials).await?;
        Ok(self.open(connection, credentials, directory).await?.into_stream())
    }

    /// The first step of connecting: the directory for a bridge, as its cache now has it. A caller
    /// that gets bundles in some other way installs them here, and then calls [`open`](Self::open).
    pub async fn open_directory(
        &self,
        credentials: &Credentials,
    ) -> Result<Directory, ConnectError> {
        if let Some(own) = self.own.clone() {
            // If the cached bundle is unusable, planning says so.
            return Ok(unblock(move || (own.reload(), own).1).await?);
        }
        let trust = credentials.trust().ok_or(ConnectError::NoAuthorities)?.clone();
        // Each set of authorities has a cache of its own, since their epochs are unrelated.
        let name = Digest::of(trust_words(&trust).join(" ").as_bytes());
        let folder = self.cache.join(format!("mockingbird-cache-{name:.32}"));
        Ok(unblock(move || Directory::open(trust, folder)).await??)
    }

    /// The second step: it greets the bridge, takes its bundle if need be, and plans.
    pub async fn open(
        &self,
        connection: impl ByteStream,
        credentials: &Credentials,
        directory: Directory,
    ) -> Result<OpenLink, ConnectError> {
        let Self { level, seed, takes_updates, .. } = *self;
        let planner = Planner { directory, level, seed, callback: self.callback.clone() };
        let mut planned = planner.plan().await?;
        let held = planned.as_ref().ok().map(|(_, bundle)| bundle.digest());

        let socket = Sender::start(Duration::ZERO)?.adopt(connection)?;
        let secured = promptly("the TLS handshake", tls::to_bridge(socket, credentials.pin));
        let (mut wire, started) = (Wire::from(secured.await?), Instant::now());
        let welcome = greet(&mut wire, Hello { secret: credentials.secret, held }).await?;
        let round_trip = started.elapsed().into();
        let mut bundle = vec![0; welcome.bundle_bytes];
        for part in bundle.chunks_mut(PART_BYTES) {
            promptly("the bridge's bundle", wire.read_exact(part)).await?;
        }
        if held.is_none() && !bundle.is_empty() {
            planner.install(bundle).await?.map_err(|cause| match cause {
                InstallError::Cache(cause) => cause.into(),
                refusal => ConnectError::BadBundle(refusal),
            })?;
            planned = planner.plan().await?;
        }
        let (cap, planned, board) = (welcome.cap, planned?, self.board.clone());
        let end = ClientEnd { wire, round_trip, cap, planned, planner, takes_updates, board };
        Ok(OpenLink(End::Client(Box::new(end))))
    }

    /// Says that a page starts on all of its links, and ends when the guard is dropped. Nobody has
    /// to: the page's surge only starts and ends a little sooner.
    pub fn begin_visit(&self) -> VisitGuard {
        self.board.begin_visit()
    }

    /// What its links are doing.
    pub fn status(&self) -> ConnectorStatus {
        self.board.status()
    }
}

async fn greet(wire: &mut Wire, hello: Hello) -> Result<Welcome, ConnectError> {
    let mut answer = [0; ANSWER_BYTES];
    let exchange = async {
        send(wire, &hello.encode()).await?;
        Ok(wire.read_exact(&mut answer).await)
    };
    promptly("the greeting", exchange).await?.map_err(|_| GreetingError::HungUp)?;
    Ok(decode_answer(&answer)?)
}

impl ClientEnd {
    pub(super) async fn carry(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), StreamError> {
        let Self { wire, round_trip, cap, planned, planner, takes_updates, board } = self;
        let (schedule, bundle) = planned;
        let link = Link::client(schedule, round_trip, cap, Moment::ZERO)?;
        let mut listing = board.list(&link);
        let ((arrived, arrivals), (renew, mut renewals)) = (mpsc::channel(1), mpsc::channel(1));
        let pump = Pump::new(link, wire, stream).run(|link, now, cx| {
            if let Some(bytes) = link.take_bundle().filter(|_| takes_updates) {
                let _ = arrived.try_send(bytes);
            }
            if let Poll::Ready(Some(schedule)) = renewals.poll_recv(cx) {
                link.renew(schedule)?;
            }
            listing.exchange(link, now, cx);
            Ok(())
        });
        tokio::select! {
            biased;
            outcome = pump => outcome,
            Err(cause) = planner.keep_current(bundle, arrivals, renew) => Err(cause),
        }
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("cache", &self.cache).finish_non_exhaustive()
    }
}
