//! A tor that carries the collector's visits and nothing else.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use crate::control::Control;
use crate::program::Program;
use crate::tap::Tap;
use crate::tap::USER;
use crate::{CollectError, Options};

const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// How long tor may take to start, or to build a circuit, its first download included.
const PATIENCE: Duration = Duration::from_secs(300);

/// These override the torrc. A leading `/` clears an option.
const SETTINGS: &[&str] = &[
    "DisableNetwork 1",
    "RunAsDaemon 0",
    // A reload would drop the proxy, which is set later.
    "__ReloadTorrcOnSIGHUP 0",
    "DormantCanceledByStartup 1",
    "CookieAuthentication 0",
    "/HashedControlPassword",
    "/ControlSocket",
    "/__SocksPort",
    "/PidFile",
    "/User",
    // Each of these would put cells on the link that no visit caused.
    "ConnectionPadding 0",
    "CircuitPadding 0",
    "ConfluxEnabled 0",
    "LearnCircuitBuildTimeout 0",
    "__DisablePredictedCircuits 1",
];

/// Options that are refused, since dropping them in silence could undo what the operator meant.
const REFUSED: [(&[&str], &str); 3] = [
    (
        &[
            "HiddenServiceOptions",
            "ORPort",
            "DirPort",
            "DNSPort",
            "HTTPTunnelPort",
            "NATDPort",
            "TransPort",
        ],
        "would let other people's traffic into the recording",
    ),
    (&["ClientTransportPlugin"], "would hide the cells from the collector"),
    (
        &[
            "HTTPSProxy",
            "Socks4Proxy",
            "Socks5Proxy",
            "TCPProxy",
            "OutboundBindAddress",
            "OutboundBindAddressOR",
        ],
        "could not be honored, since the collector makes tor's connections for it",
    ),
];

pub(crate) struct Tor {
    control: Control,
    program: Program,
    socks: PathBuf,
}

/// What tor did since its circuit was built, besides carrying the visit.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub(crate) directory_download: bool,
    pub(crate) broken_circuit: bool,
}

impl Tor {
    /// Starts it off the network, checks its configuration, and points it at `tap`.
    pub(crate) async fn start(
        options: &Options,
        state: &Path,
        sockets: &Path,
        tap: &Tap,
    ) -> Result<Self, CollectError> {
        let [socks, control, empty] = ["socks", "control", "torrc"].map(|name| sockets.join(name));
        std::fs::write(&empty, "").map_err(|cause| CollectError::File(empty.clone(), cause))?;
        let mut program = Program::start(&options.tor, state.join("tor.log"), |log| {
            let mut command = Command::new(&options.tor);
            command
                .args(["--hush", "--defaults-torrc"])
                .arg(&empty)
                .arg("-f")
                .arg(options.torrc.as_ref().unwrap_or(&empty))
                .args(SETTINGS.iter().flat_map(|setting| setting.split(' ')))
                .args(["Log", "notice stdout", "SocksPort", &listener(&socks)])
                .args(["ControlPort", &listener(&control)])
                .args(["__OwningControllerProcess", &std::process::id().to_string()])
                .arg("DataDirectory")
                .arg(state.join("tor"))
                .stdin(Stdio::null())
                .stdout(log);
            command
        })?;
        let stream = connect(&control, &mut program).await;
        let stream = stream.map_err(|cause| CollectError::Tor(program.explain(cause)))?;
        let mut tor = Self { control: Control::new(stream), program, socks };
        // Only this user can reach the socket. Once it is owned, tor exits when it closes.
        for command in ["AUTHENTICATE", "TAKEOWNERSHIP", "SETEVENTS CIRC STREAM"] {
            tor.ask(command).await?;
        }
        tor.check_configuration().await?;
        let (proxy, password) = (tap.address(), tap.password());
        tor.ask(&format!(
            "SETCONF Socks5Proxy={proxy} Socks5ProxyUsername={USER} Socks5ProxyPassword={password}"
        ))
        .await?;
        Ok(tor)
    }

    pub(crate) async fn go_online(&mut self) -> Result<(), CollectError> {
        self.ask("SETCONF DisableNetwork=0").await.map(drop)
    }

    pub(crate) fn socks(&self) -> PathBuf {
        self.socks.clone()
    }

    /// Leaves tor with one circuit, which is new. It is built ahead of the visit, as a user's is.
    pub(crate) async fn fresh_circuit(&mut self) -> Result<(), CollectError> {
        let deadline = Instant::now() + PATIENCE;
        let build = async {
            while !build_circuit(&mut self.control, deadline).await? {
                sleep(RETRY).await;
            }
            Ok(())
        };
        build.await.map_err(|cause| self.failed(cause))
    }

    pub(crate) async fn seen(&mut self) -> Result<Seen, CollectError> {
        // Any command brings the events that came before it.
        self.ask("GETINFO version").await?;
        Ok(Seen::in_events(&self.control.events))
    }

    pub(crate) async fn close(self) {
        drop(self.control);
        self.program.wait().await;
    }

    async fn check_configuration(&mut self) -> Result<(), CollectError> {
        for (options, effect) in REFUSED {
            for &option in options {
                let values = self.ask(&format!("GETCONF {option}")).await?;
                let mut set = values.iter().filter_map(|line| line.split_once('='));
                if let Some((option, _)) = set.find(|&(_, value)| value != "0") {
                    return Err(CollectError::Torrc { option: option.into(), effect });
                }
            }
        }
        Ok(())
    }

    async fn ask(&mut self, command: &str) -> Result<Vec<String>, CollectError> {
        self.control.ask(command).await.map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: io::Error) -> CollectError {
        CollectError::Tor(self.program.explain(cause))
    }
}

impl Seen {
    /// No circuit is left from before, so a directory download has to open a one-hop circuit.
    fn in_events(events: &[String]) -> Self {
        let any =
            |kind, mark| events.iter().any(|event| event.starts_with(kind) && event.contains(mark));
        Self {
            directory_download: any("CIRC ", "LAUNCHED BUILD_FLAGS=ONEHOP_TUNNEL"),
            broken_circuit: any("STREAM ", " REASON=DESTROY"),
        }
    }
}

/// Whether it worked. Past the deadline that is an error.
async fn build_circuit(control: &mut Control, deadline: Instant) -> io::Result<bool> {
    let pause = async |awaited: &str| {
        if Instant::now() > deadline {
            return Err(io::Error::other(format!("it has no {awaited} after {PATIENCE:?}")));
        }
        sleep(POLL).await;
        Ok(())
    };
    while control.info("status/enough-dir-info").await? != ["1"]
        || !control.info("stream-status").await?.is_empty()
    {
        control.events.clear();
        pause("complete directory").await?;
    }
    for circuit in control.info("circuit-status").await? {
        // It may have closed by itself meanwhile.
        let _ = control.try_ask(&format!("CLOSECIRCUIT {}", word(&circuit, 0))).await?;
    }
    control.events.clear();
    let launched = control.try_ask("EXTENDCIRCUIT 0").await?.unwrap_or_default().concat();
    loop {
        pause("circuit").await?;
        let circuits = control.info("circuit-status").await?;
        match circuits.iter().find(|circuit| word(circuit, 0) == word(&launched, 1)) {
            Some(circuit) if word(circuit, 1) == "BUILT" => {
                let is_alone = circuits.len() == 1;
                control.events.retain(|event| event.starts_with("CIRC "));
                return Ok(is_alone && !Seen::in_events(&control.events).directory_download);
            }
            Some(_) => {}
            None => return Ok(false),
        }
    }
}

async fn connect(socket: &Path, program: &mut Program) -> io::Result<UnixStream> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match (UnixStream::connect(socket).await, program.child.try_wait()?) {
            (_, Some(status)) => return Err(io::Error::other(format!("it ended with {status}"))),
            (Err(_), None) if Instant::now() < deadline => sleep(POLL).await,
            (connected, None) => return connected,
        }
    }
}

fn listener(socket: &Path) -> String {
    let path = socket.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
    format!("unix:\"{path}\"")
}

fn word(line: &str, index: usize) -> &str {
    line.split(' ').nth(index).unwrap_or_default()
}
