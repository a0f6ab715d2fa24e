//! The bridge's end: it greets a client, hands it the bundle, and obeys it within a cap.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use mockingbird_plumbing::{lock, promptly};
use rand::RngExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::greeting::{HELLO_BYTES, Hello, Welcome, encode_answer, version_notice};
use super::identity::Identity;
use super::molded::{End, OpenLink};
use super::pump::Pump;
use super::sender::Sender;
use super::{PART_BYTES, Wire, send};
use crate::link::{Link, SLOT_COST, Traffic};
use crate::{
    Bundle, ByteStream, Credentials, Digest, Directory, IdentityError, MoldedStream, Moment,
    Refusal, StreamError, fresh_rng,
};

/// How long a connection has to show the secret. It allows for a lost packet on a satellite link.
const GREETING: Duration = Duration::from_secs(5);
/// Frames of all links that are due within this span leave together.
const TOGETHER: Duration = Duration::from_millis(1);

/// The bridge's end of molded streams. Clones share a key and a sending thread.
///
/// ```no_run
/// # async fn bridge(directory: mockingbird_client::Directory) -> Result<(), Box<dyn std::error::Error>> {
/// use mockingbird_client::{Acceptor, BridgeLine};
///
/// let listener = tokio::net::TcpListener::bind("192.0.2.7:4443").await?;
/// let acceptor = Acceptor::open("state", Some(directory))?;
/// println!("{}", BridgeLine::new(listener.local_addr()?, acceptor.credentials().clone()));
/// let stream = acceptor.accept(listener.accept().await?.0).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Acceptor {
    tls: TlsAcceptor,
    credentials: Credentials,
    directory: Option<Directory>,
    /// Started for the first client.
    sender: Arc<Mutex<Option<Sender>>>,
}

/// A client that has shown the secret, and waits for an answer.
pub struct Applicant {
    wire: Wire,
    offer: Offer,
}

/// Why a connection did not become a link. Anyone can cause these, so they should not fill a log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AcceptError {
    /// It is not known to be a client.
    #[error("the connection did not show the Bridge line's secret within 5 s")]
    NoSecret,
    /// It is a client of another version, and has been told so.
    #[error("the client speaks another version of the link")]
    OtherVersion,
    /// The bridge's own budget ran out.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The connection failed, or this machine did.
    #[error(transparent)]
    Connection(#[from] io::Error),
}

/// A link that a client has been welcomed to.
pub(super) struct BridgeEnd {
    wire: Wire,
    offer: Offer,
    spend: Box<dyn FnMut(Traffic) -> Result<u16, Refusal> + Send>,
}

/// The bundles for one client.
struct Offer {
    directory: Option<Directory>,
    /// The one that it has, or is being sent.
    held: Option<Digest>,
}

impl Acceptor {
    /// The slots a second, each way, that [`accept`](Self::accept) allows a link: 20 Mbit/s.
    pub const DEFAULT_CAP: u16 = 4_200;

    /// Reads the bridge's key and secret from `folder`, or makes them. It blocks on the disk.
    ///
    /// Clients are handed the latest bundle of `directory`, which the caller keeps fresh. Without
    /// one, they must bring their own.
    pub fn open(
        folder: impl AsRef<Path>,
        directory: Option<Directory>,
    ) -> Result<Self, IdentityError> {
        let Identity { tls, pin, secret } = Identity::load(folder.as_ref())?;
        let trust = directory.as_ref().map(|directory| directory.trust().clone());
        let mut credentials = Credentials { pin, secret, trust };
        if !credentials.fit_in_a_line() {
            credentials.trust = None;
        }
        Ok(Self { tls, credentials, directory, sender: Arc::default() })
    }

    /// What its [`BridgeLine`](crate::BridgeLine) says. That names five authorities at most; if
    /// there are more it names none.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// Makes a connection from a client into a molded stream. Call it in a task for each one.
    pub async fn accept(&self, connection: impl ByteStream) -> Result<MoldedStream, AcceptError> {
        let applicant = self.greet(connection).await?;
        Ok(applicant.welcome(|_| Ok(Self::DEFAULT_CAP)).await?.into_stream())
    }

    /// The first half of [`accept`](Self::accept), for a bridge that has caps of its own.
    pub async fn greet(&self, connection: impl ByteStream) -> Result<Applicant, AcceptError> {
        let (socket, mut failure) = (self.sender()?.adopt(connection)?, AcceptError::NoSecret);
        let greet = async {
            let mut wire = Wire::from(self.tls.accept(socket).await.ok()?);
            let mut hello = [0; HELLO_BYTES];
            wire.read_exact(&mut hello).await.ok()?;
            if let Ok(Hello { secret, held }) = Hello::decode(&hello) {
                let offer = Offer { directory: self.directory.clone(), held };
                return (secret == self.credentials.secret).then_some(Applicant { wire, offer });
            }
            failure = AcceptError::OtherVersion;
            send(&mut wire, &version_notice()).await.ok()?;
            // Closing with its frames unread would reset the connection, and could lose the notice.
            let _ = tokio::io::copy(&mut wire.take(64 << 10), &mut tokio::io::sink()).await;
            None
        };
        let greeted = timeout(GREETING, greet).await;
        greeted.ok().flatten().ok_or(failure)
    }

    fn sender(&self) -> io::Result<Sender> {
        match &mut *lock(&self.sender) {
            Some(sender) => Ok(sender.clone()),
            none => Ok(none.insert(Sender::start(TOGETHER)?).clone()),
        }
    }
}

impl Applicant {
    /// Tells the client why it gets no link.
    pub async fn refuse(mut self, refusal: Refusal) -> io::Result<()> {
        promptly("the refusal", send(&mut self.wire, &encode_answer(Err(refusal)))).await
    }

    /// Lets the client in, and sends it the bundle if it has none.
    ///
    /// For as long as the link lasts, `spend` is told what more has crossed. It answers with the
    /// most slots a second, each way, that the client may have from then on, or closes the link.
    /// The wire shows that answer, so it must not depend on `real_bytes`.
    pub async fn welcome(
        self,
        mut spend: impl FnMut(Traffic) -> Result<u16, Refusal> + Send + 'static,
    ) -> Result<OpenLink, AcceptError> {
        let Self { mut wire, mut offer } = self;
        let first = if offer.held.is_none() { offer.news() } else { None };
        let bundle = first.as_ref().map_or(&[][..], Bundle::bytes);
        let welcome = Welcome { cap: spend(Traffic::default())?, bundle_bytes: bundle.len() };
        promptly("the welcome", send(&mut wire, &encode_answer(Ok(welcome)))).await?;
        for part in bundle.chunks(PART_BYTES) {
            let cap = spend(Traffic { real_bytes: 0, wire_bytes: part.len() as u64 })?;
            let rate = f64::from(cap.max(1)) * SLOT_COST as f64;
            sleep(Duration::from_secs_f64(part.len() as f64 / rate)).await;
            promptly("the bundle", send(&mut wire, part)).await?;
        }
        Ok(OpenLink(End::Bridge(Box::new(BridgeEnd { wire, offer, spend: Box::new(spend) }))))
    }
}

impl BridgeEnd {
    pub(super) async fn carry(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), StreamError> {
        let Self { wire, mut offer, mut spend } = self;
        let (segment, mut counted) = (wire.get_ref().0.segment_bytes, Traffic::default());
        let link = Link::bridge(spend(counted)?, segment, fresh_rng().random(), Moment::ZERO);
        let pump = Pump::new(link, wire, stream).run(|link, _, _| {
            let more = link.traffic() - std::mem::replace(&mut counted, link.traffic());
            if more.wire_bytes > 0 {
                link.set_cap(spend(more)?);
                offer.news().inspect(|bundle| link.offer_bundle(bundle.shared_bytes()));
            }
            Ok(())
        });
        pump.await
    }
}

impl Offer {
    /// The latest bundle, once, unless the client has it.
    fn news(&mut self) -> Option<Bundle> {
        let latest = self.directory.as_ref()?.bundle()?;
        (self.held.replace(latest.digest()) != Some(latest.digest())).then_some(latest)
    }
}

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor").field("credentials", &self.credentials).finish_non_exhaustive()
    }
}

impl fmt::Debug for Applicant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applicant").finish_non_exhaustive()
    }
}
