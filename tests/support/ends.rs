//! Plays tor to the real transport processes.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use mockingbird_schema::{Draft, Micros, Pace};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::authority::{ALICE, SMALL};
use super::eventually;
use super::sandbox::{Process, Sandbox};

/// Gives either end the files of [`with_bundle`].
pub(crate) const OWN_BUNDLE: &str = "--trust trust.toml --bundle bundle";

/// A bundle whose every level has `pace`.
pub(crate) fn paced(pace: &Pace) -> Draft {
    let mut draft = SMALL.clone();
    draft.manifest.paces.iter_mut().for_each(|offer| offer.pace = pace.clone());
    draft
}

/// A bundle that starts, speeds up and stops about as soon as a client allows.
pub(crate) fn brisk() -> Draft {
    let mut pace = Pace::plain(2_000.0, Micros::from_secs(1), [1.0, 1.0]);
    (pace.murmur.beat, pace.murmur.stretch, pace.murmur.grid) = (Micros::from_millis(100), 8, 1);
    paced(&pace)
}

/// With `trust.toml`, and `draft` signed in `bundle`.
pub(crate) fn with_bundle(draft: &Draft) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("trust.toml", ALICE.trust().to_string());
    sandbox.write("bundle", ALICE.sign(draft));
    sandbox
}

/// The same bytes for the same size.
pub(crate) fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    StdRng::seed_from_u64(size as u64).fill_bytes(&mut bytes);
    bytes
}

/// A transport that has finished starting, whose stdout is in the file `NAME.out`.
pub(crate) struct Managed {
    pub(crate) process: Process,
    pub(crate) address: SocketAddrV4,
    /// What a bridge's Bridge line passes to the client.
    pub(crate) arguments: String,
}

/// `variables` are `NAME=VALUE` words without `TOR_PT_`, on top of those that both ends get.
pub(crate) fn managed(sandbox: &Sandbox, name: &str, variables: &str, options: &str) -> Command {
    let mut command = sandbox.command(&format!("transport {options}"));
    let common = format!("MANAGED_TRANSPORT_VER=0,1 STATE_LOCATION={name} EXIT_ON_STDIN_CLOSE=1");
    for variable in common.split(' ').chain(variables.split_whitespace()) {
        let (name, value) = variable.split_once('=').unwrap();
        command.env(format!("TOR_PT_{name}"), value);
    }
    command
}

impl Managed {
    pub(crate) fn client(sandbox: &Sandbox, variables: &str, options: &str) -> Self {
        Self::start(
            sandbox,
            "client",
            &format!("CLIENT_TRANSPORTS=obfs4,mockingbird {variables}"),
            options,
        )
    }

    pub(crate) fn bridge(sandbox: &Sandbox, variables: &str, options: &str) -> Self {
        let listen = "SERVER_TRANSPORTS=mockingbird SERVER_BINDADDR=mockingbird-127.0.0.1:0";
        Self::start(sandbox, "bridge", &format!("{listen} {variables}"), options)
    }

    fn start(sandbox: &Sandbox, name: &str, variables: &str, options: &str) -> Self {
        let out = format!("{name}.out");
        let mut command = managed(sandbox, name, variables, options);
        command.stdin(Stdio::piped()).stdout(File::create(sandbox.path(&out)).unwrap());
        let process = Process(command.spawn().unwrap());
        eventually("it has started", || sandbox.text(&out).contains("METHODS DONE\n"));
        let said = sandbox.text(&out);
        let address = said.split_whitespace().find_map(|word| word.parse().ok()).expect(&said);
        let arguments = said.split_whitespace().find_map(|word| word.strip_prefix("ARGS:"));
        Self { process, address, arguments: arguments.unwrap_or_default().replace(',', ";") }
    }

    /// Asks this client for a connection as tor does, and gives the SOCKS code of a refusal.
    pub(crate) fn connect(&self, bridge: SocketAddrV4, arguments: &str) -> Result<TcpStream, u8> {
        let mut socket = patient(TcpStream::connect(self.address).unwrap());
        let mut ask = |request: &[&[u8]], length| {
            let mut answer = vec![0; length];
            socket.write_all(&request.concat()).unwrap();
            socket.read_exact(&mut answer).unwrap();
            answer
        };
        let (user, password) = match arguments.as_bytes().split_at_checked(255) {
            Some(halves) => halves,
            None => (arguments.as_bytes(), &[0][..]),
        };
        assert_eq!(ask(&[&[5, 1, 2]], 2), [5, 2]);
        assert_eq!(
            ask(&[&[1, user.len() as u8], user, &[password.len() as u8], password], 2),
            [1, 0]
        );
        match ask(&[&[5, 1, 0, 1], &bridge.ip().octets(), &bridge.port().to_be_bytes()], 10)[1] {
            0 => Ok(socket),
            code => Err(code),
        }
    }
}

/// A client and a bridge, with the listener that stands for the bridge's tor.
pub(crate) struct Ends {
    pub(crate) sandbox: Sandbox,
    pub(crate) client: Managed,
    pub(crate) bridge: Managed,
    pub(crate) or_port: TcpListener,
}

impl Ends {
    pub(crate) fn start(sandbox: Sandbox, bridge_options: &str, client_options: &str) -> Self {
        let (or_port, address) = listen();
        let variables = format!("ORPORT={address} EXTENDED_SERVER_PORT=");
        let bridge = Managed::bridge(&sandbox, &variables, bridge_options);
        let client = Managed::client(&sandbox, "", client_options);
        Self { sandbox, client, bridge, or_port }
    }

    /// The bridge has a brisk bundle and these options, and the client has only the Bridge line.
    pub(crate) fn brisk(bridge_options: &str) -> Self {
        Self::start(with_bundle(&brisk()), &format!("{OWN_BUNDLE} {bridge_options}"), "")
    }

    pub(crate) fn restart_bridge(&mut self, options: &str) {
        assert!(self.bridge.process.terminate().success());
        let variables = format!("ORPORT={}", self.or_port.local_addr().unwrap());
        self.bridge = Managed::bridge(&self.sandbox, &variables, options);
    }

    /// `end` is `client` or `bridge`.
    pub(crate) fn status(&self, end: &str) -> Value {
        self.sandbox.json(&format!("status --json --control {end}/mockingbird.sock"))
    }

    #[track_caller]
    pub(crate) fn await_saying(&self, end: &str, text: &str) {
        await_saying(&self.sandbox, end, text);
    }

    /// Checks that the client, given these words of a Bridge line, refuses tor and logs `cause`.
    #[track_caller]
    pub(crate) fn assert_refuses(&self, arguments: &str, cause: &str) {
        assert_eq!(self.client.connect(self.bridge.address, arguments).err(), Some(1));
        self.await_saying("client", cause);
    }

    /// The two tors' sockets of a new link.
    pub(crate) fn connect(&self) -> [TcpStream; 2] {
        self.connect_by(self.bridge.address)
    }

    pub(crate) fn connect_by(&self, address: SocketAddrV4) -> [TcpStream; 2] {
        [self.client.connect(address, &self.bridge.arguments).unwrap(), accept(&self.or_port)]
    }
}

pub(crate) fn listen() -> (TcpListener, SocketAddrV4) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let SocketAddr::V4(address) = listener.local_addr().unwrap() else { unreachable!() };
    (listener, address)
}

pub(crate) fn accept(listener: &TcpListener) -> TcpStream {
    listener.set_nonblocking(true).unwrap();
    let mut accepted = None;
    eventually("a connection comes", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    patient(accepted.unwrap().0)
}

/// A hang fails the test that caused it.
fn patient(socket: TcpStream) -> TcpStream {
    let limit = Some(Duration::from_secs(90));
    socket.set_read_timeout(limit).and(socket.set_write_timeout(limit)).unwrap();
    socket
}

pub(crate) fn read_all(mut socket: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    bytes
}

#[track_caller]
pub(crate) fn await_saying(sandbox: &Sandbox, end: &str, text: &str) {
    let out = format!("{end}.out");
    eventually(&format!("the {end} says {text:?}"), || sandbox.text(&out).contains(text));
}

#[track_caller]
pub(crate) fn assert_carries([mut client, mut bridge]: [&TcpStream; 2]) {
    let mut word = [0; 4];
    client.write_all(b"ping").unwrap();
    bridge.read_exact(&mut word).unwrap();
    bridge.write_all(&word).unwrap();
    client.read_exact(&mut word).unwrap();
    assert_eq!(&word, b"ping");
}

#[track_caller]
pub(crate) fn assert_unvisited(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
