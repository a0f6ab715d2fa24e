//! Opening a wire: TLS, the greeting, and a bundle for a client that has none.

use std::io;
use std::time::{Duration, Instant};

use mockingbird_molder::Micros;
use mockingbird_schema::Digest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::promptly;
use super::sender::TimedSocket;
use super::tls::{self, Tls};
use crate::frame::SLOT_COST;
use crate::greeting::{
    ANSWER_BYTES, HELLO_BYTES, Hello, Refusal, Secret, Welcome, decode_answer, encode_answer,
    version_notice,
};
use crate::line::Credentials;

/// How long a connection has to show the secret. It allows for a lost packet on a satellite link.
const GREETING: Duration = Duration::from_secs(5);
/// A bundle goes in parts of this size, each of which must come promptly.
const PART_BYTES: usize = 16 << 10;

/// A client's wire, which the bridge has welcomed.
pub(crate) struct Opened {
    pub(crate) wire: Tls,
    pub(crate) round_trip: Micros,
    pub(crate) cap: u16,
    /// Unverified. It is empty unless the client holds none and the bridge has one.
    pub(crate) bundle: Vec<u8>,
}

/// Why a connection is not known to be a client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stranger {
    NoSecret,
    OtherVersion,
}

/// `held` is the digest of the client's bundle, if it has a usable one.
pub(crate) async fn connect(
    socket: TimedSocket,
    &Credentials { pin, secret, .. }: &Credentials,
    held: Option<Digest>,
) -> io::Result<Opened> {
    let mut wire = promptly("the TLS handshake", tls::connect(socket, pin)).await?;
    let (started, mut answer) = (Instant::now(), [0; ANSWER_BYTES]);
    let greet = async {
        send(&mut wire, &Hello { secret, held }.encode()).await?;
        wire.read_exact(&mut answer).await.map_err(|cause| {
            let advice = "the bridge hung up, so the Bridge line's secret is wrong or the bridge \
                          needs an upgrade; ask its operator for the current line";
            io::Error::new(cause.kind(), advice)
        })
    };
    promptly("the greeting", greet).await?;
    let round_trip = started.elapsed().into();
    let Welcome { cap, bundle_bytes } = decode_answer(&answer).map_err(io::Error::other)?;
    let mut bundle = vec![0; bundle_bytes];
    for part in bundle.chunks_mut(PART_BYTES) {
        promptly("the bridge's bundle", wire.read_exact(part)).await?;
    }
    Ok(Opened { wire, round_trip, cap, bundle })
}

/// Gives the wire of a client that knows `secret`, and the digest of the bundle that it holds.
pub(crate) async fn accept(
    socket: TimedSocket,
    acceptor: &TlsAcceptor,
    secret: Secret,
) -> Result<(Tls, Option<Digest>), Stranger> {
    let mut stranger = Stranger::NoSecret;
    let greet = async {
        let (mut wire, mut hello) =
            (Tls::from(acceptor.accept(socket).await.ok()?), [0; HELLO_BYTES]);
        wire.read_exact(&mut hello).await.ok()?;
        if let Ok(hello) = Hello::decode(&hello) {
            return (hello.secret == secret).then_some((wire, hello.held));
        }
        stranger = Stranger::OtherVersion;
        send(&mut wire, &version_notice()).await.ok()?;
        // Closing with its frames unread would reset the connection, and could lose the notice.
        let _ = tokio::io::copy(&mut wire.take(64 << 10), &mut tokio::io::sink()).await;
        None
    };
    let greeted = timeout(GREETING, greet).await;
    greeted.ok().flatten().ok_or(stranger)
}

pub(crate) async fn refuse(mut wire: Tls, refusal: Refusal) -> io::Result<()> {
    promptly("the refusal", send(&mut wire, &encode_answer(Err(refusal)))).await
}

/// Sends `bundle`, which may be empty, within the cap. `spend` counts bytes and gives the cap.
pub(crate) async fn welcome(
    wire: &mut Tls,
    bundle: &[u8],
    mut spend: impl FnMut(usize) -> io::Result<u16>,
) -> io::Result<()> {
    let welcome = Welcome { cap: spend(0)?, bundle_bytes: bundle.len() };
    promptly("the welcome", send(wire, &encode_answer(Ok(welcome)))).await?;
    for part in bundle.chunks(PART_BYTES) {
        let rate = f64::from(spend(part.len())?) * SLOT_COST as f64;
        sleep(Duration::from_secs_f64(part.len() as f64 / rate)).await;
        promptly("the bundle", send(wire, part)).await?;
    }
    Ok(())
}

async fn send(wire: &mut Tls, bytes: &[u8]) -> io::Result<()> {
    wire.write_all(bytes).await?;
    wire.flush().await
}
