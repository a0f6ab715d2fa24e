//! The way to a mirror.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, io};

use rand::RngExt;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use crate::{ByteStream, FetchError, fresh_rng};

type Dialing = Pin<Box<dyn Future<Output = io::Result<Box<dyn ByteStream>>> + Send>>;

/// How a [`Fetcher`](crate::Fetcher) reaches its mirrors. There is no default, so nothing goes
/// round Tor by an oversight.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Route {
    /// Without Tor. The mirror sees this machine's address, and the network sees the mirror's.
    Direct,
    /// Through this SOCKS5 proxy, which also resolves the names. Each request logs in under a new
    /// password, for which tor gives it a circuit of its own, unless the port has
    /// `PreferSOCKSNoAuth` or `NoIsolateSOCKSAuth`.
    Socks(SocketAddr),
    /// Through streams that the caller opens, such as Arti's.
    Dialer(Dialer),
}

/// A function of the caller's that opens a stream to a host and a port.
#[derive(Clone)]
pub struct Dialer(Arc<dyn Fn(String, u16) -> Dialing + Send + Sync>);

impl Route {
    pub(super) async fn connect(
        &self,
        host: &str,
        port: u16,
    ) -> Result<Box<dyn ByteStream>, FetchError> {
        let socket = match self {
            Self::Dialer(Dialer(dial)) => return Ok(dial(host.into(), port).await?),
            Self::Socks(proxy) => {
                let isolation = format!("{:x}", fresh_rng().random::<u128>());
                Socks5Stream::connect_with_password(*proxy, (host, port), "mockingbird", &isolation)
                    .await
                    .map_err(proxy_failure)?
                    .into_inner()
            }
            Self::Direct if host.trim_end_matches('.').ends_with(".onion") => {
                return Err(FetchError::OnionWithoutTor);
            }
            Self::Direct => TcpStream::connect((host, port)).await?,
        };
        // Or the request would wait for the handshake's last acknowledgement.
        socket.set_nodelay(true)?;
        Ok(Box::new(socket))
    }
}

impl Dialer {
    /// `dial` is called once for each request, and should give each a circuit of its own. The
    /// fetcher adds TLS where the mirror's URL asks for it.
    pub fn new<Dialed, S>(dial: impl Fn(String, u16) -> Dialed + Send + Sync + 'static) -> Self
    where
        Dialed: Future<Output = io::Result<S>> + Send + 'static,
        S: ByteStream,
    {
        Self(Arc::new(move |host, port| {
            let dialed = dial(host, port);
            Box::pin(async { Ok(Box::new(dialed.await?) as Box<dyn ByteStream>) })
        }))
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dialer(..)")
    }
}

fn proxy_failure(cause: tokio_socks::Error) -> FetchError {
    FetchError::Proxy(match cause {
        // The library's name for any reply past RFC 1928's, as tor's are for onion services.
        tokio_socks::Error::UnknownAuthMethod => io::Error::other("it did not reach the mirror"),
        _ => io::Error::other(cause),
    })
}
