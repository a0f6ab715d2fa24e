//! The client's process: it takes tor's connections and carries each over a link to its bridge.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_client::{Bundle, Fetcher, Schedule};
use mockingbird_molder::Micros;
use mockingbird_schema::Digest;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, interval_at};
use tokio_socks::tcp::Socks5Stream;

use super::board::{Board, Visit};
use super::bundles::{Bundles, CACHE_FOLDER, Planning};
use super::control::{Control, Controlled};
use super::socks::{self, Reply, Request};
use super::{Options, Parent, StateFolder, launch_error, serve, socket_for, socket_to_tor};
use crate::line::{Credentials, trust_words};
use crate::managed::{Proxy, Route};
use crate::wire::handshake::{self, Opened};
use crate::wire::promptly;
use crate::wire::pump::{Broken, Pump};
use crate::wire::sender::Sender;
use crate::{Environment, Link, Message, Role, SetupError, Severity, Status};

const FROM_THE_BRIDGE: &str = "from the bridge";
/// How often a link checks that it still has a usable bundle.
const CHECK: Duration = Duration::from_mins(1);
/// A link moves to a newer bundle only at every so many checks. One that came in spare slots
/// would otherwise show, by the moment of the change, how many slots were spare.
const CHECKS_TO_A_RENEWAL: u64 = 60;

struct Shared {
    route: Route,
    state: Arc<StateFolder>,
    /// Those of `--trust`, which take the place of any Bridge line's.
    own: Option<Bundles>,
    file: Option<PathBuf>,
    /// The mirrors that may be asked without Tor.
    direct: Option<Fetcher>,
    /// Held while a bundle is being looked for, so that many connections make one request.
    looking: Mutex<()>,
    planning: Planning,
    board: Board,
    sender: Sender,
    parent: Parent,
}

/// All that a link starts from.
struct Ready {
    opened: Opened,
    bundles: Bundles,
    planned: (Schedule, Bundle),
}

pub(super) async fn run(
    environment: &Environment,
    options: Options,
    parent: &Parent,
) -> Result<Infallible, SetupError> {
    let (route, state) = (environment.route()?, StateFolder::make(environment)?);
    if route.proxy.is_some() {
        parent.tell(Message::proxy_done());
    }
    let Options { trust, bundle, mirrors, socks, fetch_directly, level, seed, .. } = options;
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
    let direct = direct.map(|mirrors| proxies.fold(mirrors, Fetcher::through_socks));
    let own = Bundles::open_own(trust, &state, parent).await?;
    let control = Control::open(options.control, &state)?;
    let listener = listen().map_err(launch_error("loopback"))?;
    let address = listener.local_addr().map_err(launch_error("loopback"))?;
    let sender = Sender::start(Duration::ZERO).map_err(launch_error("the sending thread"))?;

    parent.tell(Message::client_listens(address));
    parent.tell(Message::done(Role::Client));
    let path = control.path().display();
    parent
        .log(Severity::Notice, format_args!("For the status: mockingbird status --control {path}"));
    if seed.is_some() {
        parent.log(Severity::Warning, "--seed is for tests: every link gets the same schedule");
    }
    if mirrors.is_some() && socks.is_none() {
        let advice = "No mirror is asked through Tor. Give this tor's SOCKS port with --socks, or \
                      leave --mirror out if the bridge hands out the bundle";
        parent.log(Severity::Warning, advice);
    }
    let shared = Arc::new(Shared {
        route,
        state,
        own,
        file: bundle,
        direct,
        looking: Mutex::default(),
        planning: Planning { level, seed },
        board: Board::default(),
        sender,
        parent: parent.clone(),
    });
    let through_tor = mirrors.zip(socks).map(|(mirrors, socks)| mirrors.through_socks(socks));
    let handle = |(tor, _)| shared.clone().handle(tor);
    Ok(tokio::select! {
        never = shared.keep_own_fresh(through_tor) => never,
        never = serve(async || listener.accept().await, handle, parent) => never,
        never = control.serve(&shared, parent) => never,
        never = parent.keep_informed(options.heartbeat, || shared.status()) => never,
    })
}

impl Controlled for Shared {
    fn status(&self) -> Status {
        self.own.iter().for_each(|own| self.post_bundle(own));
        Status::Client(self.board.status())
    }

    fn begin_visit(&self) -> io::Result<Visit> {
        Ok(self.board.begin_visit())
    }
}

impl Shared {
    async fn keep_own_fresh(&self, through_tor: Option<Fetcher>) -> Infallible {
        if let Some(own) = &self.own {
            // Without one, each link asks its bridge.
            let _ = self.plan_unaided(own).await;
            if let Some(mirrors) = through_tor {
                own.keep_fresh(mirrors, "through Tor").await;
            }
        }
        std::future::pending().await
    }

    async fn handle(self: Arc<Self>, mut tor: TcpStream) {
        let (outcome, cause) = match self.open(&mut tor).await {
            Err(cause) => ("Refused a connection", Some(cause.into())),
            Ok(ready) => ("Closed a link", self.carry(ready, tor).await.err()),
        };
        if let Some(cause) = cause {
            self.board.post_problem(cause.to_string());
            self.parent.log(Severity::Warning, format_args!("{outcome}: {cause}"));
        }
    }

    async fn open(&self, tor: &mut TcpStream) -> io::Result<Ready> {
        tor.set_nodelay(true)?;
        let request = promptly("tor's SOCKS request", socks::read_request(tor)).await?;
        let ready = self.reach(request).await;
        socks::reply(tor, if ready.is_ok() { Reply::Connected } else { Reply::Failed }).await?;
        ready
    }

    async fn reach(&self, request: Request) -> io::Result<Ready> {
        let credentials = Credentials::parse(&request.arguments).map_err(io::Error::other)?;
        let bundles = self.bundles_for(&credentials).await?;
        let mut planned = self.plan_unaided(&bundles).await;
        let held = planned.as_ref().ok().map(|(_, bundle)| bundle.digest());
        let socket =
            promptly("connecting to the bridge", dial(&self.route, request.bridge)).await?;
        let mut opened = handshake::connect(self.sender.adopt(socket)?, &credentials, held).await?;
        if held.is_none() && !opened.bundle.is_empty() {
            let installed =
                bundles.install(std::mem::take(&mut opened.bundle), FROM_THE_BRIDGE).await;
            planned = match installed {
                Ok(()) => bundles.plan(self.planning).await,
                Err(cause) => {
                    Err(io::Error::other(format!("the bridge's bundle is refused: {cause}")))
                }
            };
        }
        self.post_bundle(&bundles);
        let advice = "Check the clock, and then tell the bridge's operator, or give a current \
                      bundle with --bundle FILE";
        let planned = planned.map_err(|cause| io::Error::other(format!("{cause}. {advice}")))?;
        Ok(Ready { opened, bundles, planned })
    }

    /// Each set of authorities has a cache of its own, since their epochs are unrelated.
    async fn bundles_for(&self, credentials: &Credentials) -> io::Result<Bundles> {
        match (&self.own, &credentials.trust) {
            (Some(own), _) => Ok(own.clone()),
            (None, Some(trust)) => {
                let name = Digest::of(trust_words(trust).join(" ").as_bytes());
                let cache = self.state.path.join(format!("{CACHE_FOLDER}-{name:.32}"));
                Bundles::open(trust.clone(), cache, &self.parent).await
            }
            (None, None) => Err(io::Error::other(
                "the Bridge line names no authorities, so the bridge hands out no bundle. Ask its \
                 operator to, or give --trust FILE and --bundle FILE",
            )),
        }
    }

    /// Plans from a bundle that can be had without a link.
    async fn plan_unaided(&self, bundles: &Bundles) -> io::Result<(Schedule, Bundle)> {
        let _looking = self.looking.lock().await;
        bundles.reread_cache().await;
        let mut installed = Ok(());
        if let Some(path) = &self.file {
            installed = bundles.install_file(path).await;
        }
        let unusable = match bundles.plan(self.planning).await {
            Ok(planned) => return Ok(planned),
            Err(cause) => cause,
        };
        if let Err(cause) = installed {
            self.parent.log(Severity::Warning, cause);
        }
        let Some(mirrors) = &self.direct else { return Err(unusable) };
        bundles.refresh(mirrors, "without Tor").await;
        bundles.plan(self.planning).await
    }

    async fn carry(&self, ready: Ready, tor: TcpStream) -> Result<(), Broken> {
        let Ready { opened, bundles, planned: (schedule, bundle) } = ready;
        let link = Link::client(schedule, opened.round_trip, opened.cap, Micros::ZERO);
        let link = link.map_err(io::Error::other)?;
        let mut listing = self.board.list(&link);
        let ((arrived, arrivals), (renew, mut renewals)) = (mpsc::channel(1), mpsc::channel(1));
        let pump = Pump::new(link, opened.wire, tor).run(|link, now, cx| {
            if let Some(bytes) = link.take_bundle().filter(|_| self.file.is_none()) {
                let _ = arrived.try_send(bytes);
            }
            if let std::task::Poll::Ready(Some(schedule)) = renewals.poll_recv(cx) {
                link.renew(schedule).map_err(io::Error::other)?;
            }
            listing.exchange(link, now, cx);
            Ok(())
        });
        tokio::select! {
            biased;
            outcome = pump => outcome,
            Err(cause) = self.keep_current(&bundles, bundle, arrivals, renew) => Err(cause.into()),
        }
    }

    /// A link can outlive its bundle. It moves to a newer one, or closes if there is none to use.
    async fn keep_current(
        &self,
        bundles: &Bundles,
        mut in_use: Bundle,
        mut arrivals: mpsc::Receiver<Vec<u8>>,
        renew: mpsc::Sender<Schedule>,
    ) -> io::Result<Infallible> {
        let (mut clock, mut checks) = (interval_at(Instant::now() + CHECK, CHECK), 0u64);
        loop {
            tokio::select! {
                Some(bytes) = arrivals.recv() => {
                    // A bridge may well lag behind this client, or follow other authorities.
                    if let Err(cause) = bundles.install(bytes, FROM_THE_BRIDGE).await {
                        self.parent.log(Severity::Info, format_args!("The bridge's bundle: {cause}"));
                    }
                }
                _ = clock.tick() => {
                    checks += 1;
                    let (schedule, latest) = bundles.plan(self.planning).await?;
                    let is_time = checks.is_multiple_of(CHECKS_TO_A_RENEWAL) || bundles.has_expired(&in_use);
                    if is_time && latest.digest() != in_use.digest() {
                        let _ = renew.try_send(schedule);
                        in_use = latest;
                    }
                }
            }
            self.post_bundle(bundles);
        }
    }

    fn post_bundle(&self, bundles: &Bundles) {
        bundles.held().inspect(|bundle| self.board.post_bundle(bundle, self.planning.level));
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
