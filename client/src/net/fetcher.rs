//! One bounded HTTP request to a mirror that nobody trusts.

use std::io;
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Bytes};
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use mockingbird_schema::{Digest, LARGEST_BUNDLE, Trust};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use crate::{InstallError, Route, tls};

/// Each this many bytes of the body earn another second, so a large bundle can come over a slow
/// circuit while a drip cannot hold the client.
const SLOWEST_BYTES_A_SECOND: u64 = 16 << 10;
const LARGEST_HEAD: usize = 32 << 10;

/// Where bundles come from, and by which way.
///
/// It follows no redirect, reads no proxy from the environment, and sends nothing that differs
/// between clients but the digest of the bundle in hand.
#[derive(Clone, Debug)]
pub struct Fetcher {
    mirrors: Vec<Url>,
    route: Route,
    patience: Duration,
}

/// Why one mirror gave no acceptable bundle.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// The caller's fault: the mirror's address is unusable.
    #[error(
        "not a mirror's base URL, such as https://mirror.example or https://mirror.example?pin=SHA256: {0}"
    )]
    Url(String),
    /// Asking the system's resolver for an onion address would leak it.
    #[error("an onion address needs Tor's SOCKS port")]
    OnionWithoutTor,
    /// The proxy could not be reached, or could not reach the mirror.
    #[error("through the SOCKS proxy: {0}")]
    Proxy(#[source] io::Error),
    /// The connection or its TLS failed.
    #[error(transparent)]
    Connection(#[from] io::Error),
    /// The answer is not HTTP, or is cut short.
    #[error("bad HTTP: {0}")]
    Http(#[source] io::Error),
    /// The mirror answered with an error.
    #[error("the mirror answered with HTTP status {0}")]
    Status(u16),
    /// The mirror points elsewhere.
    #[error("the mirror answered with a redirect (HTTP status {0}), which is never followed")]
    Redirect(u16),
    /// The answer is longer than any bundle.
    #[error("the answer is larger than the limit of {LARGEST_BUNDLE} bytes")]
    TooLarge,
    /// The answer does not come, or only drips.
    #[error("the mirror is too slow")]
    TooSlow,
    /// The bundle came, and was not installed.
    #[error(transparent)]
    Install(#[from] InstallError),
}

impl Fetcher {
    /// Fetches from the servers with these base URLs, of which there must be at least one.
    /// `http://` is for onion services and local proxies. With `?pin=SHA256` at its end, an
    /// `https://` server must have the certificate with that digest, and needs no other proof.
    pub fn new(
        mirrors: impl IntoIterator<Item = impl AsRef<str>>,
        route: Route,
    ) -> Result<Self, FetchError> {
        let mirrors = mirrors.into_iter().map(|base| parse_base(base.as_ref()));
        let mirrors: Vec<_> = mirrors.collect::<Result<_, _>>()?;
        if mirrors.is_empty() {
            return Err(FetchError::Url("none was given".into()));
        }
        Ok(Self { mirrors, route, patience: Duration::from_secs(30) })
    }

    /// Sets how long a request may take, besides a second for each 16 KiB. The default is 30 s.
    /// Connecting may take as long again or, by any route but the direct one, four times as long.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(Duration::from_hours(24)), ..self }
    }

    pub(super) fn mirrors(&self) -> &[Url] {
        &self.mirrors
    }

    pub(super) async fn get(
        &self,
        mirror: &Url,
        path: &str,
        trust: &Trust,
    ) -> Result<Vec<u8>, FetchError> {
        // By default, tor itself tries for two minutes to find a circuit.
        let factor = if matches!(self.route, Route::Direct) { 1 } else { 4 };
        let port = mirror.port_or_known_default().unwrap_or_default();
        let connecting = self.route.connect(host(mirror), port);
        let stream = within(Instant::now() + factor * self.patience, connecting).await?;
        let deadline = Instant::now() + self.patience;
        if mirror.scheme() == "https" {
            let secured = tls::to_mirror(stream, host(mirror), pin(mirror), trust.tls_pins());
            let stream = within(deadline, secured).await?;
            request(stream, mirror, path, deadline).await
        } else {
            request(stream, mirror, path, deadline).await
        }
    }
}

fn parse_base(text: &str) -> Result<Url, FetchError> {
    let url = Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "https" | "http")
            && (url[Position::AfterPath..].is_empty()
                || url.scheme() == "https" && pin(url).is_some())
            && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
    });
    url.ok_or_else(|| FetchError::Url(text.to_owned()))
}

fn pin(url: &Url) -> Option<Digest> {
    url[Position::AfterPath..].strip_prefix("?pin=")?.parse().ok()
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

async fn request(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    mirror: &Url,
    path: &str,
    deadline: Instant,
) -> Result<Vec<u8>, FetchError> {
    let request = Request::get(format!("{}/{path}", mirror.path().trim_end_matches('/')))
        .header(header::HOST, &mirror[Position::BeforeHost..Position::AfterPort])
        .header(header::ACCEPT_ENCODING, "identity")
        .body(Empty::<Bytes>::new())
        .map_err(|_| FetchError::Url(mirror.to_string()))?;
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .max_buf_size(LARGEST_HEAD)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(bad_http)?;
    let exchange = async {
        let response =
            within(deadline, async { sender.send_request(request).await.map_err(bad_http) })
                .await?;
        match response.status().as_u16() {
            200 => {}
            status @ 300..400 => return Err(FetchError::Redirect(status)),
            status => return Err(FetchError::Status(status)),
        }
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        loop {
            if bytes.len() as u64 + body.size_hint().lower().min(u32::MAX.into())
                > LARGEST_BUNDLE as u64
            {
                return Err(FetchError::TooLarge);
            }
            let earned = Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_A_SECOND);
            match within(deadline + earned, async {
                body.frame().await.transpose().map_err(bad_http)
            })
            .await?
            {
                Some(frame) => bytes.extend(frame.data_ref().into_iter().flatten()),
                None => return Ok(bytes),
            }
        }
    };
    // The connection is driven here, not spawned, so that it ends with the request. Its errors
    // reach the exchange too.
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = exchange => outcome,
        never = drive => never,
    }
}

fn bad_http(cause: hyper::Error) -> FetchError {
    FetchError::Http(io::Error::other(cause))
}

async fn within<T, E: Into<FetchError>>(
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, FetchError> {
    timeout_at(deadline, work).await.map_err(|_| FetchError::TooSlow)?.map_err(Into::into)
}
