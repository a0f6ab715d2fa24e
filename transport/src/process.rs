//! What both ends' processes have: their options, their parent, their folder and their listeners.

use std::fmt::{self, Display};
use std::fs::DirBuilder;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mockingbird_client::{Level, Trust};
use mockingbird_plumbing::{Access, accept_each, lock, replace_file};
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::caps::MOST_LINKS;
use crate::{Environment, Limits, Message, Role, SetupError, Severity, Status, bridge, client};

/// The most connections that one listener serves at a time: a bridge's links, its lobby, and
/// those on their way out of either. More are closed at once.
const MOST_CONNECTIONS: usize = 3 * MOST_LINKS;

/// The kernel would buffer megabytes for a tor that has stopped reading, and hide the stall.
const BUFFER_TO_TOR: u32 = 64 << 10;

/// What an end needs besides tor's environment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whose bundles it accepts. A client without it goes by each Bridge line, and a bridge without
    /// it hands out no bundle.
    pub trust: Option<Trust>,
    /// A bundle's file. A client takes the bridge's bundle only while it has no other.
    pub bundle: Option<PathBuf>,
    /// The base URLs of the mirrors to refresh from, which need `trust`.
    pub mirrors: Vec<String>,
    /// The SOCKS port through which they are asked. Without it a bridge asks them directly.
    pub socks: Option<SocketAddr>,
    /// Where the control socket goes, if not in the state folder.
    pub control: Option<PathBuf>,
    /// How often tor's log gets the status.
    pub heartbeat: Duration,
    /// For a client: the level of its pace, if not the bundle's own.
    pub level: Option<Level>,
    /// For a client: whether a mirror may be asked without Tor while there is no usable bundle.
    pub fetch_directly: bool,
    /// For a client: gives every link the same random draws. For tests only.
    pub seed: Option<u64>,
    /// For a bridge: its caps.
    pub limits: Limits,
    /// For a bridge: where to serve its metrics.
    pub metrics: Option<SocketAddr>,
}

/// Tor's `pt_state` folder.
pub(crate) struct StateFolder {
    pub(crate) path: PathBuf,
    /// [`replace_file`] allows one writer in a folder.
    writing: Mutex<()>,
}

/// The process that started the transport, and reads its stdout.
#[derive(Clone)]
pub struct Parent(Arc<dyn Fn(Message) + Send + Sync>);

/// Runs the end that `environment` asks for, until it is dropped. It needs a Tokio runtime.
///
/// A failure to start, as in getting the `options`, has been reported to the parent by the time it
/// is returned.
pub async fn run(
    environment: &Environment,
    options: impl FnOnce(Role) -> Result<Options, SetupError>,
    parent: Parent,
) -> Result<!, SetupError> {
    let mut known_role = None;
    let start = async {
        environment.check_version()?;
        parent.tell(Message::version());
        let (role, asked_for) = environment.role()?;
        known_role = Some(role);
        // A link takes two descriptors, and the usual limit is 1,024.
        let _ = rlimit::increase_nofile_limit(2 * MOST_CONNECTIONS as u64);
        match role {
            _ if !asked_for => Err(SetupError::NotAskedFor),
            Role::Client => client::run(environment, options(role)?, &parent).await,
            Role::Bridge => bridge::run(environment, options(role)?, &parent).await,
        }
    };
    let Err(error) = start.await;
    Message::failure(&error, known_role).into_iter().for_each(|line| parent.tell(line));
    Err(error)
}

impl Default for Options {
    fn default() -> Self {
        Self {
            trust: None,
            bundle: None,
            mirrors: Vec::new(),
            socks: None,
            control: None,
            heartbeat: Duration::from_hours(1),
            level: None,
            fetch_directly: false,
            seed: None,
            limits: Limits::DEFAULT,
            metrics: None,
        }
    }
}

impl Parent {
    /// `tell` writes each message to stdout, as a line.
    pub fn new(tell: impl Fn(Message) + Send + Sync + 'static) -> Self {
        Self(Arc::new(tell))
    }

    pub(crate) fn tell(&self, message: Message) {
        (self.0)(message);
    }

    /// The text must name no site, and no client's or bridge's address but the bridge's own.
    pub(crate) fn log(&self, severity: Severity, text: impl Display) {
        self.tell(Message::log(severity, text));
    }

    /// Logs the status once the start is behind it, and then after each `period`.
    pub(crate) async fn keep_informed(&self, period: Duration, status: impl Fn() -> Status) -> ! {
        sleep(period.min(Duration::from_mins(1))).await;
        loop {
            self.log(Severity::Notice, format_args!("Heartbeat: {}", status()));
            sleep(period).await;
        }
    }
}

impl fmt::Debug for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parent(..)")
    }
}

impl StateFolder {
    pub(crate) fn make(environment: &Environment) -> Result<Arc<Self>, SetupError> {
        let path = environment.state()?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.map_err(launch_error(path.display()))?;
        Ok(Arc::new(Self { path, writing: Mutex::default() }))
    }

    /// The file's one line, unless it does not exist.
    pub(crate) fn read(&self, name: &str) -> io::Result<Option<String>> {
        match std::fs::read_to_string(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Ok(Some(text?.trim().into())),
        }
    }

    pub(crate) fn write(&self, name: &str, line: impl Display) -> io::Result<()> {
        let _writing = lock(&self.writing);
        replace_file(&self.path.join(name), format!("{line}\n").as_bytes(), Access::Owner)
    }

    pub(crate) fn blame<E: Display>(&self, name: &str) -> impl FnOnce(E) -> SetupError + use<E> {
        launch_error(self.path.join(name).display().to_string())
    }
}

/// Serves each connection that `accept` gives in a task of its own.
pub(crate) async fn serve<C, Accepted, Served>(
    accept: impl Fn() -> Accepted,
    handle: impl Fn(C) -> Served,
    parent: &Parent,
) -> !
where
    Accepted: Future<Output = io::Result<C>>,
    Served: Future<Output = ()> + Send + 'static,
{
    let (places, mut warned) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), None::<Instant>);
    let admit = |accepted: io::Result<C>| {
        let cause = match (accepted, places.clone().try_acquire_owned()) {
            (Ok(connection), Ok(place)) => {
                let served = handle(connection);
                tokio::spawn(async move { (served.await, place) });
                return;
            }
            (Ok(_), Err(_)) => format!("{MOST_CONNECTIONS} are open, which is the limit"),
            (Err(cause), _) => cause.to_string(),
        };
        // Anyone can cause these, so they must not fill the log.
        if warned.is_none_or(|at| at.elapsed() > Duration::from_mins(1)) {
            parent.log(Severity::Warning, format_args!("Turning connections away: {cause}"));
            warned = Some(Instant::now());
        }
    };
    accept_each(accept, admit).await
}

pub(crate) fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}

/// A socket for connecting to tor, or for taking its connections, which inherit the buffer's size.
pub(crate) fn socket_to_tor(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = socket_for(address)?;
    socket.set_send_buffer_size(BUFFER_TO_TOR).map(|()| socket)
}

pub(crate) fn launch_error<E: Display>(what: impl Display) -> impl FnOnce(E) -> SetupError {
    move |cause| SetupError::Launch(format!("{what}: {cause}"))
}
