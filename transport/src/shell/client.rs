//! The client's process: it takes tor's connections and carries each over a link to its bridge.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;

use mockingbird_client::{Directory, Fetcher, Micros, Trust};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsStream;
use tokio_socks::tcp::Socks5Stream;

use super::control::Control;
use super::metronome::Metronome;
use super::pump::{Broken, Pump};
use super::socks::{self, Reply, Request};
use super::supply::Supply;
use super::visits::{Notice, Visits};
use super::{
    Parent, launch_error, make_state_folder, prepare_wire, promptly, serve, socket_for,
    socket_to_tor, tls,
};
use crate::managed::{Proxy, Role, Route, pin_in};
use crate::{Environment, Link, Message, SetupError, Severity};

const CACHE_FOLDER: &str = "mockingbird-cache";
const CONTROL_SOCKET: &str = "mockingbird.sock";

/// What the client needs besides tor's environment.
#[derive(Debug)]
pub struct ClientOptions {
    /// Whose bundles it accepts.
    pub trust: Trust,
    /// A bundle to start from, read whenever the cache has no usable one.
    pub bundle: Option<PathBuf>,
    /// The mirrors to refresh from. They are asked through `socks`.
    pub mirrors: Option<Fetcher>,
    /// Tor's SOCKS port.
    pub socks: SocketAddr,
    /// Whether a mirror may be asked without Tor while there is no usable bundle.
    pub fetch_directly: bool,
    /// Where the control socket goes, if not in the state folder.
    pub control: Option<PathBuf>,
    /// Gives every visit the same random draws. For tests only: it lets visits be linked.
    pub seed: Option<u64>,
}

struct Shared {
    route: Route,
    supply: Supply,
    visits: Arc<Visits>,
    metronome: Metronome,
    parent: Parent,
}

pub(super) async fn run(
    environment: &Environment,
    options: impl FnOnce() -> Result<ClientOptions, SetupError>,
    parent: &Parent,
) -> Result<Infallible, SetupError> {
    let (route, state) = (environment.route()?, make_state_folder(environment)?);
    if route.proxy.is_some() {
        parent.tell(Message::proxy_done());
    }
    let ClientOptions { trust, bundle, mirrors, socks, fetch_directly, control, seed } = options()?;
    let directory = Directory::open(trust, state.join(CACHE_FOLDER));
    // A user who named a proxy wants nothing to go round it.
    if fetch_directly
        && (!route.sources.is_empty() || route.proxy.iter().any(|proxy| proxy.login.is_some()))
    {
        let cause =
            "--fetch-directly cannot honor OutboundBindAddress or a proxy's login; use --bundle";
        return Err(SetupError::Launch(cause.into()));
    }
    let proxies = route.proxy.iter().map(|proxy| proxy.address);
    let direct = mirrors.clone().filter(|_| fetch_directly);
    let supply = Supply {
        directory: directory.map_err(launch_error("the cache"))?,
        cached: state.join(CACHE_FOLDER).join("bundle"),
        file: bundle,
        direct: direct.map(|mirrors| proxies.fold(mirrors, Fetcher::through_socks)),
        seed,
        parent: parent.clone(),
        getting: Arc::default(),
    };
    let path = control.unwrap_or_else(|| state.join(CONTROL_SOCKET));
    let control = Control::bind(&path)
        .map_err(launch_error(format!("the control socket {} (see --control)", path.display())))?;
    let listener = listen().map_err(launch_error("loopback"))?;
    let address = listener.local_addr().map_err(launch_error("loopback"))?;
    let metronome = Metronome::start().map_err(launch_error("the timer's thread"))?;

    parent.tell(Message::client_listens(address));
    parent.tell(Message::done(Role::Client));
    parent.log(Severity::Notice, format_args!("Announce visits on {}", path.display()));
    if seed.is_some() {
        parent.log(Severity::Warning, "--seed is for tests: every visit gets the same schedule");
    }
    let visits = Arc::new(Visits::new(supply.clone()));
    let shared = Arc::new(Shared { route, supply, visits, metronome, parent: parent.clone() });
    let handle = |(tor, _)| shared.clone().handle(tor);
    Ok(tokio::select! {
        // The first bundle is on its way before a visit can be announced.
        biased;
        never = shared.keep_supplied(mirrors.map(|mirrors| mirrors.through_socks(socks))) => never,
        never = serve(async || listener.accept().await, handle, parent) => never,
        never = control.serve(&shared.visits, parent) => never,
        never = shared.visits.keep_links_current() => never,
    })
}

impl Shared {
    async fn keep_supplied(&self, through_tor: Option<Fetcher>) -> Infallible {
        if let Err(cause) = self.supply.ensure_bundle().await {
            self.parent.log(Severity::Warning, format_args!("Traffic will be refused: {cause}"));
        }
        let Some(mirrors) = through_tor else {
            self.parent.log(Severity::Notice, "With no --mirror, the bundle is never refreshed");
            return std::future::pending().await;
        };
        self.supply.clone().keep_fresh(mirrors).await
    }

    async fn handle(self: Arc<Self>, mut tor: TcpStream) {
        let (outcome, cause) = match self.open(&mut tor).await {
            Err(cause) => ("Refused a connection", Some(cause.into())),
            Ok((wire, round_trip)) => {
                ("Closed a link", self.carry(wire, round_trip, tor).await.err())
            }
        };
        if let Some(cause) = cause {
            self.parent.log(Severity::Warning, format_args!("{outcome}: {cause}"));
        }
    }

    /// Answers tor's request, and gives the wire with an estimate of its round trip.
    async fn open(&self, tor: &mut TcpStream) -> io::Result<(TlsStream<TcpStream>, Micros)> {
        tor.set_nodelay(true)?;
        let request = promptly("tor's SOCKS request", socks::read_request(tor)).await?;
        let opened = self.reach(request).await;
        socks::reply(tor, if opened.is_ok() { Reply::Connected } else { Reply::Failed }).await?;
        opened
    }

    async fn reach(&self, request: Request) -> io::Result<(TlsStream<TcpStream>, Micros)> {
        let pin = pin_in(&request.arguments).map_err(io::Error::other)?;
        self.supply.ensure_bundle().await?;
        let socket =
            promptly("connecting to the bridge", dial(&self.route, request.bridge)).await?;
        prepare_wire(&socket)?;
        let started = self.metronome.now();
        let wire = promptly("the TLS handshake", tls::connect(socket, pin)).await?;
        Ok((wire, self.metronome.now().since(started)))
    }

    async fn carry(
        &self,
        wire: TlsStream<TcpStream>,
        round_trip: Micros,
        tor: TcpStream,
    ) -> Result<(), Broken> {
        let (schedule, ending, mut notices) = self.visits.join().await?;
        let link = Link::client(schedule, ending, round_trip, self.metronome.now());
        let pump = Pump::new(link, wire, tor, self.metronome.clone());
        pump.run(|link, now, cx| {
            while let Poll::Ready(Some(notice)) = notices.poll_recv(cx) {
                match notice {
                    Notice::Begin(schedule) => link.begin_visit(schedule, now),
                    Notice::EndVisits => link.end_visits(),
                    Notice::Downloading(downloading) => link.set_downloading(downloading),
                    Notice::Renew(schedule) => link.renew(schedule),
                    Notice::Close(cause) => return Err(cause),
                }
            }
            Ok(())
        })
        .await
    }
}

fn listen() -> io::Result<TcpListener> {
    let address = (Ipv4Addr::LOCALHOST, 0).into();
    let socket = socket_to_tor(address)?;
    socket.bind(address)?;
    socket.listen(128)
}

async fn dial(route: &Route, bridge: SocketAddr) -> io::Result<TcpStream> {
    let first_hop = route.proxy.as_ref().map_or(bridge, |proxy| proxy.address);
    let socket = socket_for(first_hop)?;
    let source = route.sources.iter().find(|source| source.is_ipv4() == first_hop.is_ipv4());
    if let Some(&source) = source.filter(|_| !first_hop.ip().is_loopback()) {
        socket.bind((source, 0).into())?;
    }
    let socket = socket.connect(first_hop).await?;
    let tunnel = match &route.proxy {
        None => return Ok(socket),
        Some(Proxy { login: None, .. }) => Socks5Stream::connect_with_socket(socket, bridge).await,
        Some(Proxy { login: Some((user, password)), .. }) => {
            Socks5Stream::connect_with_password_and_socket(socket, bridge, user, password).await
        }
    };
    tunnel.map(Socks5Stream::into_inner).map_err(io::Error::other)
}
