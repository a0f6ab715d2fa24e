//! The client's process: it takes tor's connections and carries each over a link to its bridge.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mockingbird_client::{
    ConnectError, Connector, ConnectorStatus, Credentials, Directory, Fetcher, Level, OpenLink,
    PlanOptions, Route, VisitGuard,
};
use mockingbird_plumbing::socks::{self, Reply, Request};
use mockingbird_plumbing::{lock, promptly};
use tokio::net::{TcpListener, TcpStream};
use tokio_socks::tcp::Socks5Stream;

use crate::control::{Control, Controlled};
use crate::managed::{Outbound, Proxy};
use crate::process::{StateFolder, launch_error, serve, socket_for, socket_to_tor};
use crate::{
    BundleStatus, ClientStatus, Environment, Message, Options, Parent, Role, SetupError, Severity,
    Status, bundles,
};

struct Shared {
    connector: Connector,
    outbound: Outbound,
    level: Option<Level>,
    file: Option<PathBuf>,
    /// The mirrors that may be asked without Tor.
    direct: Option<Fetcher>,
    /// Held while a bundle is being looked for, so that many connections make one request.
    looking: tokio::sync::Mutex<()>,
    /// That of `--trust`, or else of the latest Bridge line.
    directory: Mutex<Option<Directory>>,
    /// Why the last link closed or did not open, until another opens.
    problem: Mutex<Option<String>>,
    parent: Parent,
}

pub(crate) async fn run(
    environment: &Environment,
    options: Options,
    parent: &Parent,
) -> Result<!, SetupError> {
    let (outbound, state) = (environment.outbound()?, StateFolder::make(environment)?);
    if outbound.proxy.is_some() {
        parent.tell(Message::proxy_done());
    }
    let Options { mirrors, socks, level, seed, .. } = &options;
    let without_tor = options.fetch_directly.then(|| route_without_tor(&outbound)).transpose()?;
    let direct = bundles::fetcher(mirrors, without_tor)?;
    let through_tor = bundles::fetcher(mirrors, socks.map(Route::Socks))?;
    let own = bundles::open(options.trust.clone(), &state)?;
    let control = Control::open(options.control.clone(), &state)?;
    let listener = listen().map_err(launch_error("loopback"))?;
    let address = listener.local_addr().map_err(launch_error("loopback"))?;

    parent.tell(Message::client_listens(address));
    parent.tell(Message::done(Role::Client));
    let path = control.path().display();
    parent
        .log(Severity::Notice, format_args!("For the status: mockingbird status --control {path}"));
    if seed.is_some() {
        parent.log(Severity::Warning, "--seed is for tests: every link gets the same schedule");
    }
    if !mirrors.is_empty() && socks.is_none() {
        let advice = "No mirror is asked through Tor. Give this tor's SOCKS port with --socks, or \
                      leave --mirror out if the bridge hands out the bundle";
        parent.log(Severity::Warning, advice);
    }
    let shared = Arc::new(Shared {
        connector: connector(&options, &state, own.clone(), parent.clone()),
        outbound,
        level: *level,
        file: options.bundle.clone(),
        direct,
        looking: Default::default(),
        directory: own.clone().into(),
        problem: Mutex::default(),
        parent: parent.clone(),
    });
    let handle = |(tor, _)| shared.clone().handle(tor);
    tokio::select! {
        never = shared.keep_fresh(own, through_tor) => never,
        never = serve(|| listener.accept(), handle, parent) => never,
        never = control.serve(&shared, parent) => never,
        never = parent.keep_informed(options.heartbeat, || shared.status()) => never,
    }
}

/// A user who named a proxy wants nothing to go round it.
fn route_without_tor(outbound: &Outbound) -> Result<Route, SetupError> {
    match (&outbound.proxy, outbound.sources.is_empty()) {
        (None, true) => Ok(Route::Direct),
        (Some(Proxy { address, login: None }), true) => Ok(Route::Socks(*address)),
        _ => Err(SetupError::Launch(
            "--fetch-directly cannot honor OutboundBindAddress or a proxy's login; use --bundle"
                .into(),
        )),
    }
}

fn connector(
    options: &Options,
    state: &StateFolder,
    own: Option<Directory>,
    parent: Parent,
) -> Connector {
    let connector = Connector::new(&state.path)
        .with_level(options.level)
        .with_updates_from_bridge(options.bundle.is_none())
        .with_bundle_callback(move |outcome| match outcome {
            Ok(epoch) => bundles::announce(epoch, "from the bridge", &parent),
            Err(cause) => parent.log(Severity::Info, format_args!("The bridge's bundle: {cause}")),
        });
    let connector = own.into_iter().fold(connector, Connector::with_directory);
    options.seed.into_iter().fold(connector, Connector::with_insecure_seed)
}

impl Controlled for Shared {
    fn status(&self) -> Status {
        let ConnectorStatus { links, traffic, .. } = self.connector.status();
        let bundle = lock(&self.directory).as_ref().and_then(Directory::bundle);
        let level = bundle.as_ref().map(|bundle| self.level.unwrap_or(bundle.manifest().level));
        let newest = links.last();
        Status::Client(ClientStatus {
            molded: newest.is_some(),
            links: links.len(),
            state: newest.map_or("down".into(), |link| link.state.to_string()),
            level: level.map(|level| level.to_string()),
            round_trip_ms: newest.map(|link| link.round_trip.0 / 1_000),
            ceiling: newest.map(|link| link.ceiling),
            traffic,
            bundle: bundle.as_ref().map(BundleStatus::of),
            problem: lock(&self.problem).clone(),
        })
    }

    fn begin_visit(&self) -> io::Result<VisitGuard> {
        Ok(self.connector.begin_visit())
    }
}

impl Shared {
    async fn keep_fresh(&self, own: Option<Directory>, through_tor: Option<Fetcher>) -> ! {
        if let Some(own) = &own {
            self.look_for_bundle(own).await;
            if let Some(mirrors) = through_tor {
                bundles::keep_fresh(own, mirrors, "through Tor", &self.parent).await;
            }
        }
        std::future::pending().await
    }

    async fn handle(self: Arc<Self>, mut tor: TcpStream) {
        let (outcome, cause) = match self.open(&mut tor).await {
            Err(cause) => ("Refused a connection", Some(with_advice(&cause))),
            Ok(link) => {
                *lock(&self.problem) = None;
                ("Closed a link", link.carry(tor).await.err().map(|cause| cause.to_string()))
            }
        };
        if let Some(cause) = cause {
            *lock(&self.problem) = Some(cause.clone());
            self.parent.log(Severity::Warning, format_args!("{outcome}: {cause}"));
        }
    }

    async fn open(&self, tor: &mut TcpStream) -> Result<OpenLink, ConnectError> {
        tor.set_nodelay(true)?;
        let request = promptly("tor's SOCKS request", socks::read_request(tor)).await?;
        let link = self.reach(request).await;
        socks::reply(tor, if link.is_ok() { Reply::Connected } else { Reply::Failed }).await?;
        link
    }

    async fn reach(&self, request: Request) -> Result<OpenLink, ConnectError> {
        let credentials = Credentials::from_arguments(&request.arguments)?;
        let directory = self.connector.open_directory(&credentials).await?;
        *lock(&self.directory) = Some(directory.clone());
        self.look_for_bundle(&directory).await;
        let dialing = dial(&self.outbound, request.target);
        let socket = promptly("connecting to the bridge", dialing).await?;
        self.connector.open(socket, &credentials, directory).await
    }

    /// Tries the ways that need no link. If they fail, the link asks its bridge.
    async fn look_for_bundle(&self, directory: &Directory) {
        let _looking = self.looking.lock().await;
        let installed = match &self.file {
            Some(path) => bundles::install_file(directory, path, &self.parent).await,
            None => Ok(()),
        };
        if directory.plan_with(None, PlanOptions::default().with_level(self.level)).is_ok() {
            return;
        }
        if let Err(cause) = installed {
            self.parent.log(Severity::Warning, cause);
        }
        if let Some(mirrors) = &self.direct {
            bundles::report(directory.refresh(mirrors).await, "without Tor", &self.parent);
        }
    }
}

fn with_advice(cause: &ConnectError) -> String {
    match cause {
        ConnectError::NoAuthorities => {
            format!("{cause}. Ask its operator to, or give --trust FILE and --bundle FILE")
        }
        ConnectError::BadBundle(_) | ConnectError::NoBundle(_) => format!(
            "{cause}. Check the clock, and then tell the bridge's operator, or give a current \
             bundle with --bundle FILE"
        ),
        _ => cause.to_string(),
    }
}

fn listen() -> io::Result<TcpListener> {
    let address = (Ipv4Addr::LOCALHOST, 0).into();
    let socket = socket_to_tor(address)?;
    socket.bind(address)?;
    socket.listen(128)
}

async fn dial(outbound: &Outbound, bridge: SocketAddr) -> io::Result<TcpStream> {
    let first_hop = outbound.proxy.as_ref().map_or(bridge, |proxy| proxy.address);
    let socket = socket_for(first_hop)?;
    let source = outbound.sources.iter().find(|source| source.is_ipv4() == first_hop.is_ipv4());
    if let Some(&source) = source.filter(|_| !first_hop.ip().is_loopback()) {
        socket.bind((source, 0).into())?;
    }
    let socket = socket.connect(first_hop).await?;
    let tunnel = match &outbound.proxy {
        None => return Ok(socket),
        Some(Proxy { login: None, .. }) => Socks5Stream::connect_with_socket(socket, bridge).await,
        Some(Proxy { login: Some((user, password)), .. }) => {
            Socks5Stream::connect_with_password_and_socket(socket, bridge, user, password).await
        }
    };
    tunnel.map(Socks5Stream::into_inner).map_err(io::Error::other)
}
