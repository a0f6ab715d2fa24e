//! The bridge's process: it takes links from clients and hands their streams to tor.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mockingbird_client::Fetcher;
use mockingbird_molder::Micros;
use mockingbird_schema::Digest;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::bundles::{Bundles, summary};
use super::control::{Control, Controlled};
use super::identity::Identity;
use super::lobby::Lobby;
use super::quota::QuotaKeeper;
use super::{Options, Parent, StateFolder, launch_error, metrics, or_port, serve};
use crate::caps::{Admission, Caps};
use crate::greeting::Refusal;
use crate::managed::OrPort;
use crate::wire::handshake::{self, Stranger};
use crate::wire::promptly;
use crate::wire::pump::{Broken, Pump};
use crate::wire::sender::Sender;
use crate::wire::tls::Tls;
use crate::{
    BridgeStatus, Environment, Link, Message, Role, SetupError, Severity, Status, Traffic, lock,
};

/// Frames of all links that are due within this span leave together.
const TOGETHER: Duration = Duration::from_millis(1);
/// How often the quota is saved and the bundle's file is read.
const UPKEEP: Duration = Duration::from_secs(10);

struct Shared {
    identity: Identity,
    or_port: OrPort,
    lobby: Lobby,
    caps: Arc<Mutex<Caps>>,
    bundles: Option<Bundles>,
    /// The bundle that clients are given.
    offer: Mutex<Option<(Digest, Arc<[u8]>)>>,
    sender: Sender,
    parent: Parent,
}

/// A link's place under the caps, until this is dropped.
struct Place<'a> {
    caps: &'a Mutex<Caps>,
    admission: Admission,
}

pub(super) async fn run(
    environment: &Environment,
    options: Options,
    parent: &Parent,
) -> Result<Infallible, SetupError> {
    let (address, or_port) = (environment.listen_address()?, environment.or_port()?);
    let Options { trust, bundle, mirrors, socks, limits, .. } = options;
    let state = StateFolder::make(environment)?;
    let listener = bind(address).await?;
    let address = listener.local_addr().map_err(launch_error(address))?;
    let identity = Identity::load(&state, address, trust.clone(), parent)?;
    let bundles = Bundles::open_own(trust, &state, parent).await?;
    let (quota, caps) = QuotaKeeper::load(&state, limits)?;
    let metrics_listener = match options.metrics {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let control = Control::open(options.control, &state);
    let sender = Sender::start(TOGETHER).map_err(launch_error("the sending thread"))?;

    parent.tell(Message::bridge_listens(address, &identity.credentials.words()));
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
    if let Some((bundles, file)) = bundles.as_ref().zip(bundle.as_ref()) {
        // Before the first client. The upkeep reports a refusal, and tries again.
        let _ = bundles.install_file(file).await;
    }
    let shared = Arc::new(Shared {
        identity,
        or_port,
        lobby: Lobby::new(limits.links_per_address),
        caps,
        bundles,
        offer: Mutex::default(),
        sender,
        parent: parent.clone(),
    });
    let mirrors = mirrors.map(|mirrors| socks.into_iter().fold(mirrors, Fetcher::through_socks));
    let handle = |(socket, user)| shared.clone().handle(socket, user);
    let (never, ..) = tokio::join!(
        serve(async || listener.accept().await, handle, parent),
        shared.identity.publish_line(parent),
        shared.keep_time(),
        shared.keep_up(quota, bundle),
        shared.keep_fresh(mirrors),
        metrics::serve(metrics_listener, || shared.bridge_status(), parent),
        parent.keep_informed(options.heartbeat, || shared.status()),
        async {
            // A bridge can do without it.
            match control {
                Ok(control) => match control.serve(&shared, parent).await {},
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
        let bundle = self.bundles.as_ref().and_then(Bundles::held);
        BridgeStatus { bundle: bundle.as_ref().map(summary), ..lock(&self.caps).status }
    }

    async fn keep_time(&self) -> Infallible {
        loop {
            self.update_offer();
            sleep(Duration::from_secs(1)).await;
            lock(&self.caps).end_second();
        }
    }

    /// Each trouble is logged once, until it changes.
    async fn keep_up(&self, mut quota: QuotaKeeper, file: Option<PathBuf>) -> Infallible {
        let mut logged = Vec::new();
        loop {
            let mut troubles = Vec::new();
            if let Some((bundles, file)) = self.bundles.as_ref().zip(file.as_ref()) {
                troubles
                    .extend(bundles.install_file(file).await.err().map(|cause| cause.to_string()));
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
        if let Some((bundles, mirrors)) = self.bundles.as_ref().zip(mirrors) {
            bundles.keep_fresh(mirrors, "from a mirror").await;
        }
    }

    fn update_offer(&self) {
        let (Some(held), mut offer) =
            (self.bundles.as_ref().and_then(Bundles::held), lock(&self.offer))
        else {
            return;
        };
        if offer.as_ref().is_none_or(|(digest, _)| *digest != held.digest()) {
            *offer = Some((held.digest(), held.bytes().into()));
        }
    }

    /// The bundle for a client that has or is being sent `held`, which then becomes this one.
    fn news_for(&self, held: &mut Option<Digest>) -> Option<Arc<[u8]>> {
        let offer = lock(&self.offer);
        let (digest, bytes) = offer.as_ref()?;
        (held.replace(*digest) != Some(*digest)).then(|| bytes.clone())
    }

    async fn handle(self: Arc<Self>, socket: TcpStream, user: SocketAddr) {
        let Ok(socket) = self.sender.adopt(socket) else { return };
        let Identity { acceptor, credentials, .. } = &self.identity;
        let greeted = tokio::select! {
            greeted = handshake::accept(socket, acceptor, credentials.secret) => greeted,
            _ = self.lobby.seat(user.ip()) => Err(Stranger::NoSecret),
        };
        match greeted {
            Ok((wire, held)) => {
                // Any client can cause these, so they must not fill the log.
                if let Err(cause) = self.carry(wire, held, user).await {
                    self.parent.log(Severity::Info, format_args!("Closed a link: {cause}"));
                }
            }
            Err(Stranger::NoSecret) => lock(&self.caps).status.refused.secret += 1,
            Err(Stranger::OtherVersion) => lock(&self.caps).status.refused.version += 1,
        }
    }

    async fn carry(
        &self,
        mut wire: Tls,
        mut held: Option<Digest>,
        user: SocketAddr,
    ) -> Result<(), Broken> {
        let admitted = lock(&self.caps).admit(user.ip());
        let place = match admitted {
            Ok(admission) => Place { caps: &self.caps, admission },
            Err(refusal) => return Ok(handshake::refuse(wire, refusal).await?),
        };
        self.update_offer();
        let first = if held.is_none() { self.news_for(&mut held) } else { None };
        let spend = |bytes| place.spend(Traffic { real_bytes: 0, wire_bytes: bytes as u64 });
        handshake::welcome(&mut wire, &first.unwrap_or_default(), spend).await?;
        let tor = promptly("tor's ORPort", or_port::connect(&self.or_port, user)).await;
        let tor = tor.inspect_err(|cause| self.parent.log(Severity::Warning, cause))?;

        let segment = wire.get_ref().0.segment_bytes()?;
        let link = Link::bridge(spend(0)?, segment, rand::random(), Micros::ZERO);
        let mut counted = Traffic::default();
        let pump = Pump::new(link, wire, tor).run(|link, _, _| {
            let more = link.traffic() - std::mem::replace(&mut counted, link.traffic());
            if more.wire_bytes > 0 {
                link.set_cap(place.spend(more)?);
                self.news_for(&mut held).into_iter().for_each(|bundle| link.offer_bundle(bundle));
            }
            Ok(())
        });
        pump.await
    }
}

impl Place<'_> {
    /// Counts bytes, and gives the link's cap from now on.
    fn spend(&self, traffic: Traffic) -> io::Result<u16> {
        let mut caps = lock(self.caps);
        caps.count(&self.admission, traffic);
        if caps.quota_is_spent() { Err(io::Error::other(Refusal::Quota)) } else { Ok(caps.cap()) }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        lock(self.caps).release(&self.admission);
    }
}
