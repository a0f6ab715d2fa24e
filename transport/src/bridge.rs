//! The bridge's process: it takes links from clients and hands their streams to tor.

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mockingbird_client::{
    AcceptError, Acceptor, Applicant, BridgeLine, Directory, Fetcher, Refusal, Route,
};
use mockingbird_plumbing::{lock, promptly};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::caps::{Admission, Caps};
use crate::control::{Control, Controlled};
use crate::line_file::LineFile;
use crate::lobby::Lobby;
use crate::managed::OrPort;
use crate::process::{StateFolder, launch_error, serve};
use crate::quota::QuotaKeeper;
use crate::{
    BridgeStatus, BundleStatus, Environment, Message, Options, Parent, Role, SetupError, Severity,
    Status, Traffic, bundles, metrics, or_port,
};

/// How often the quota is saved and the bundle's file is read.
const UPKEEP: Duration = Duration::from_secs(10);

struct Shared {
    acceptor: Acceptor,
    or_port: OrPort,
    lobby: Lobby,
    caps: Arc<Mutex<Caps>>,
    directory: Option<Directory>,
    parent: Parent,
}

/// A link's place under the caps, until this is dropped.
struct Place {
    caps: Arc<Mutex<Caps>>,
    admission: Admission,
}

pub(crate) async fn run(
    environment: &Environment,
    options: Options,
    parent: &Parent,
) -> Result<!, SetupError> {
    let (address, or_port) = (environment.listen_address()?, environment.or_port()?);
    let Options { trust, bundle, mirrors, socks, limits, .. } = options;
    let mirrors = bundles::fetcher(&mirrors, Some(socks.map_or(Route::Direct, Route::Socks)))?;
    let state = StateFolder::make(environment)?;
    let listener = bind(address).await?;
    let address = listener.local_addr().map_err(launch_error(address))?;
    let directory = bundles::open(trust, &state)?;
    let acceptor = Acceptor::open(&state.path, directory.clone());
    let acceptor = acceptor.map_err(launch_error("the bridge's identity"))?;
    let credentials = acceptor.credentials();
    if directory.is_some() && credentials.trust().is_none() {
        let advice = "A Bridge line holds five authorities at most, so clients need --trust FILE";
        parent.log(Severity::Warning, advice);
    }
    let line = LineFile::write(BridgeLine::new(address, credentials.clone()), &state)?;
    let (quota, caps) = QuotaKeeper::load(&state, limits)?;
    let metrics_listener = match options.metrics {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let control = Control::open(options.control, &state);

    parent.tell(Message::bridge_listens(address, &credentials.words()));
    parent.tell(Message::done(Role::Bridge));
    if or_port.cookie.is_some() && !or_port.address.ip().is_loopback() {
        parent.log(Severity::Warning, "The ExtORPort is not on loopback, and is not encrypted");
    }
    if bundle.is_none() && mirrors.is_none() {
        let advice = "With no --trust and --mirror, clients must bring a bundle of their own";
        parent.log(Severity::Notice, advice);
    }
    if let Some(Ok(address)) = metrics_listener.as_ref().map(TcpListener::local_addr) {
        parent.log(Severity::Notice, format_args!("Metrics are at http://{address}/metrics"));
    }
    if let Some((directory, file)) = directory.as_ref().zip(bundle.as_ref()) {
        // Before the first client. The upkeep reports a refusal, and tries again.
        let _ = bundles::install_file(directory, file, parent).await;
    }
    let shared = Arc::new(Shared {
        acceptor,
        or_port,
        lobby: Lobby::new(limits.links_per_address),
        caps,
        directory,
        parent: parent.clone(),
    });
    let handle = |(socket, user)| shared.clone().handle(socket, user);
    let (never, ..) = tokio::join!(
        serve(|| listener.accept(), handle, parent),
        line.publish(parent),
        shared.keep_time(),
        shared.keep_up(quota, bundle),
        shared.keep_fresh(mirrors),
        metrics::serve(metrics_listener, || shared.bridge_status(), parent),
        parent.keep_informed(options.heartbeat, || shared.status()),
        async {
            // A bridge can do without it.
            match control {
                Ok(control) => control.serve(&shared, parent).await,
                Err(cause) => parent.log(Severity::Warning, cause),
            }
        },
    );
    Ok(never)
}

async fn bind(address: SocketAddr) -> Result<TcpListener, SetupError> {
    TcpListener::bind(address).await.map_err(launch_error(address))
}

impl Controlled for Shared {
    fn status(&self) -> Status {
        Status::Bridge(self.bridge_status())
    }
}

impl Shared {
    fn bridge_status(&self) -> BridgeStatus {
        let bundle = self.directory.as_ref().and_then(Directory::bundle);
        BridgeStatus { bundle: bundle.as_ref().map(BundleStatus::of), ..lock(&self.caps).status }
    }

    async fn keep_time(&self) -> ! {
        loop {
            sleep(Duration::from_secs(1)).await;
            lock(&self.caps).end_second();
        }
    }

    /// Each trouble is logged once, until it changes.
    async fn keep_up(&self, mut quota: QuotaKeeper, file: Option<PathBuf>) -> ! {
        let mut logged = Vec::new();
        loop {
            let mut troubles = Vec::new();
            if let Some((directory, file)) = self.directory.as_ref().zip(file.as_ref()) {
                let installed = bundles::install_file(directory, file, &self.parent).await;
                troubles.extend(installed.err().map(|cause| cause.to_string()));
            }
            if let Err(cause) = quota.update().await {
                troubles.push(format!("The month's count of bytes is not saved: {cause}"));
            }
            if lock(&self.caps).quota_is_spent() {
                troubles
                    .push("The --monthly-quota is spent, so no link is carried this month".into());
            }
            let new = troubles.iter().filter(|trouble| !logged.contains(*trouble));
            new.for_each(|trouble| self.parent.log(Severity::Warning, trouble));
            logged = troubles;
            sleep(UPKEEP).await;
        }
    }

    async fn keep_fresh(&self, mirrors: Option<Fetcher>) {
        if let Some((directory, mirrors)) = self.directory.as_ref().zip(mirrors) {
            bundles::keep_fresh(directory, mirrors, "from a mirror", &self.parent).await;
        }
    }

    async fn handle(self: Arc<Self>, socket: TcpStream, user: SocketAddr) {
        let greeted = tokio::select! {
            greeted = self.acceptor.greet(socket) => greeted,
            _ = self.lobby.seat(user.ip()) => Err(AcceptError::NoSecret),
        };
        let outcome = match greeted {
            Ok(applicant) => self.carry(applicant, user).await,
            Err(AcceptError::NoSecret) => return lock(&self.caps).status.refused.secret += 1,
            Err(AcceptError::OtherVersion) => return lock(&self.caps).status.refused.version += 1,
            Err(cause) => Err(cause.into()),
        };
        // Any client can cause these, so they must not fill the log.
        if let Err(cause) = outcome {
            self.parent.log(Severity::Info, format_args!("Closed a link: {cause}"));
        }
    }

    async fn carry(&self, applicant: Applicant, user: SocketAddr) -> Result<(), Box<dyn Error>> {
        let admitted = lock(&self.caps).admit(user.ip());
        let place = match admitted {
            Ok(admission) => Place { caps: self.caps.clone(), admission },
            Err(refusal) => return Ok(applicant.refuse(refusal).await?),
        };
        let link = applicant.welcome(move |traffic| place.spend(traffic)).await?;
        let tor = promptly("tor's ORPort", or_port::connect(&self.or_port, user)).await;
        let tor = tor.inspect_err(|cause| self.parent.log(Severity::Warning, cause))?;
        Ok(link.carry(tor).await?)
    }
}

impl Place {
    /// Counts bytes, and gives the link's cap from now on.
    fn spend(&self, traffic: Traffic) -> Result<u16, Refusal> {
        let mut caps = lock(&self.caps);
        caps.count(&self.admission, traffic);
        if caps.quota_is_spent() { Err(Refusal::Quota) } else { Ok(caps.cap()) }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.caps).release(&self.admission);
    }
}
