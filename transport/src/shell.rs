//! Sockets, files and clocks around the core.

mod announcer;
mod bridge;
mod client;
mod control;
mod metronome;
mod or_port;
mod pump;
#[doc(hidden)]
pub mod socks;
mod supply;
mod tls;
mod visits;

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::fs::DirBuilder;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use announcer::{AnnounceError, Announcer};
pub use client::ClientOptions;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::managed::Role;
use crate::{Environment, Message, PATIENCE, SetupError, Severity};

/// The most connections that one listener serves at a time. More are closed at once.
const MOST_CONNECTIONS: usize = 1024;

/// The kernel would buffer megabytes for a tor that has stopped reading, and hide the stall.
const BUFFER_TO_TOR: u32 = 64 << 10;

/// The process that started the transport, and reads its stdout.
#[derive(Clone)]
pub struct Parent(Arc<dyn Fn(Message) + Send + Sync>);

/// Runs the end that `environment` asks for, until it is dropped. It needs a Tokio runtime.
///
/// Only a client asks for its `options`. A failure to start has been reported to the parent by the
/// time it is returned.
pub async fn run(
    environment: &Environment,
    options: impl FnOnce() -> Result<ClientOptions, SetupError>,
    parent: Parent,
) -> Result<Infallible, SetupError> {
    let mut known_role = None;
    let start = async {
        environment.check_version()?;
        parent.tell(Message::version());
        let (role, asked_for) = environment.role()?;
        known_role = Some(role);
        // A link takes two descriptors, and the usual limit is 1,024.
        let _ = rlimit::increase_nofile_limit(4 * MOST_CONNECTIONS as u64);
        match role {
            _ if !asked_for => Err(SetupError::NotAskedFor),
            Role::Client => client::run(environment, options, &parent).await,
            Role::Bridge => bridge::run(environment, &parent).await,
        }
    };
    let Err(error) = start.await;
    Message::failure(&error, known_role).into_iter().for_each(|line| parent.tell(line));
    Err(error)
}

impl Parent {
    /// `tell` writes each message to stdout, as a line.
    pub fn new(tell: impl Fn(Message) + Send + Sync + 'static) -> Self {
        Self(Arc::new(tell))
    }

    fn tell(&self, message: Message) {
        (self.0)(message);
    }

    /// The text must name no site, and no client's or bridge's address but the bridge's own.
    fn log(&self, severity: Severity, text: impl Display) {
        self.tell(Message::log(severity, text));
    }
}

impl fmt::Debug for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parent(..)")
    }
}

/// Serves each connection that `accept` gives in a task of its own.
async fn serve<C, F: Future<Output = ()> + Send + 'static>(
    accept: impl AsyncFn() -> io::Result<C>,
    handle: impl Fn(C) -> F,
    parent: &Parent,
) -> Infallible {
    let (places, mut warned) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), None::<Instant>);
    loop {
        let cause = match (accept().await, places.clone().try_acquire_owned()) {
            (Ok(connection), Ok(place)) => {
                let served = handle(connection);
                tokio::spawn(async move { (served.await, place) });
                continue;
            }
            (Ok(_), Err(_)) => format!("{MOST_CONNECTIONS} are open, which is the limit"),
            // Out of descriptors, most likely. Trying again at once would spin.
            (Err(cause), _) => {
                tokio::time::sleep(Duration::from_millis(50)).await;
                cause.to_string()
            }
        };
        // Anyone can cause these, so they must not fill the log.
        if warned.is_none_or(|at| at.elapsed() > Duration::from_mins(1)) {
            parent.log(Severity::Warning, format_args!("Turning connections away: {cause}"));
            warned = Some(Instant::now());
        }
    }
}

/// Gives up on `work` after [`PATIENCE`].
async fn promptly<T>(what: &str, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let outcome = tokio::time::timeout(PATIENCE.into(), work).await;
    let outcome = outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    outcome.map_err(|cause| io::Error::new(cause.kind(), format!("{what}: {cause}")))
}

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}

/// A socket for connecting to tor, or for taking its connections, which inherit the buffer's size.
fn socket_to_tor(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = socket_for(address)?;
    socket.set_send_buffer_size(BUFFER_TO_TOR).map(|()| socket)
}

/// Makes the kernel send each frame when it is written.
fn prepare_wire(wire: &TcpStream) -> io::Result<()> {
    // BBR would space frames by its own clock, and all but pause every ten seconds.
    #[cfg(target_os = "linux")]
    let _ = [&b"cubic"[..], b"reno"]
        .into_iter()
        .find(|name| socket2::SockRef::from(wire).set_tcp_congestion(name).is_ok());
    wire.set_nodelay(true)
}

async fn exactly<const N: usize>(socket: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    socket.read_exact(&mut bytes).await.map(|_| bytes)
}

fn make_state_folder(environment: &Environment) -> Result<PathBuf, SetupError> {
    let folder = environment.state()?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(launch_error(folder.display()))?;
    Ok(folder)
}

fn launch_error<E: Display>(what: impl Display) -> impl FnOnce(E) -> SetupError {
    move |cause| SetupError::Launch(format!("{what}: {cause}"))
}
