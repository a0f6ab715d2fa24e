//! A link on real sockets and a real clock, as a byte stream.

mod acceptor;
mod board;
mod connector;
mod greeting;
mod identity;
mod line;
mod molded;
mod pump;
mod renewal;
mod sender;

use std::io;

pub use acceptor::{AcceptError, Acceptor, Applicant};
pub use board::{ConnectorStatus, LinkStatus, VisitGuard};
pub use connector::{ConnectError, Connector, connect};
pub use greeting::{GreetingError, Refusal};
pub use identity::IdentityError;
pub use line::{BridgeLine, Credentials, LineError};
pub use molded::{MoldedStream, OpenLink};
pub use pump::StreamError;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

/// A bundle that follows the greeting goes in parts of this size, each of which must come promptly.
const PART_BYTES: usize = 16 << 10;

/// Any reliable, ordered stream of bytes that a task can own, such as a `TcpStream`.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> ByteStream for S {}

/// The encrypted connection between the ends. Each write is one record.
type Wire = tokio_rustls::TlsStream<sender::TimedSocket>;

async fn send(wire: &mut Wire, bytes: &[u8]) -> io::Result<()> {
    wire.write_all(bytes).await?;
    wire.flush().await
}

/// Runs disk access and checks on another thread, where they hold up no frame.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
