//! The bridge's process: it takes links from clients and hands their streams to tor.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use mockingbird_client::{Access, replace_file};
use mockingbird_schema::Digest;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::metronome::Metronome;
use super::pump::{Broken, Pump};
use super::{Parent, launch_error, make_state_folder, or_port, prepare_wire, promptly, serve, tls};
use crate::managed::{NAME, OrPort, Role};
use crate::{Environment, Link, Message, SetupError, Severity};

const KEY_FILE: &str = "mockingbird-bridge.pem";
const LINE_FILE: &str = "mockingbird-bridge-line.txt";

struct Shared {
    acceptor: TlsAcceptor,
    or_port: OrPort,
    metronome: Metronome,
    parent: Parent,
}

pub(super) async fn run(
    environment: &Environment,
    parent: &Parent,
) -> Result<Infallible, SetupError> {
    let (address, or_port) = (environment.listen_address()?, environment.or_port()?);
    let state = make_state_folder(environment)?;
    let (key_file, line_file) = (state.join(KEY_FILE), state.join(LINE_FILE));
    let (acceptor, pin) = tls::acceptor(&key_file).map_err(launch_error(key_file.display()))?;
    let listener = TcpListener::bind(address).await.map_err(launch_error(address))?;
    let address = listener.local_addr().map_err(launch_error(address))?;
    let line = bridge_line(address, pin);
    replace_file(&line_file, format!("{line}\n").as_bytes(), Access::Owner)
        .map_err(launch_error(line_file.display()))?;
    let metronome = Metronome::start().map_err(launch_error("the timer's thread"))?;

    parent.tell(Message::bridge_listens(address, pin));
    parent.tell(Message::done(Role::Bridge));
    parent.log(Severity::Notice, format_args!("Clients need this line: {line}"));
    if or_port.cookie.is_some() && !or_port.address.ip().is_loopback() {
        parent.log(Severity::Warning, "The ExtORPort is not on loopback, and is not encrypted");
    }
    let shared = Arc::new(Shared { acceptor, or_port, metronome, parent: parent.clone() });
    let handle = |(wire, user)| shared.clone().handle(wire, user);
    Ok(serve(async || listener.accept().await, handle, parent).await)
}

/// A bridge that listens on every address cannot know which one its users reach.
fn bridge_line(address: SocketAddr, pin: Digest) -> String {
    if address.ip().is_unspecified() {
        return format!("Bridge {NAME} <ADDRESS>:{} pin={pin}", address.port());
    }
    format!("Bridge {NAME} {address} pin={pin}")
}

impl Shared {
    async fn handle(self: Arc<Self>, wire: TcpStream, user: SocketAddr) {
        // Anyone can cause these, so they must not fill the log.
        if let Err(cause) = self.carry(wire, user).await {
            self.parent.log(Severity::Info, format_args!("Closed a link: {cause}"));
        }
    }

    async fn carry(&self, wire: TcpStream, user: SocketAddr) -> Result<(), Broken> {
        prepare_wire(&wire)?;
        let wire = promptly("the TLS handshake", self.acceptor.accept(wire)).await?;
        let tor = promptly("tor's ORPort", or_port::connect(&self.or_port, user)).await;
        let tor = tor.inspect_err(|cause| self.parent.log(Severity::Warning, cause))?;
        let link = Link::bridge(self.metronome.now());
        Pump::new(link, wire.into(), tor, self.metronome.clone()).run(|_, _, _| Ok(())).await
    }
}
