//! A link on real sockets and a real clock. Nothing here knows of tor or of pt-spec.

pub(crate) mod handshake;
pub(crate) mod pump;
pub(crate) mod sender;
pub(crate) mod tls;

use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite};

/// How long a step of opening or closing a connection may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

/// An encrypted connection that sends each write as one record, at a time that it is told.
///
/// A flush waits only while the network is behind, and not for writes whose time has not come.
pub(crate) trait Wire: AsyncRead + AsyncWrite + Unpin {
    /// Sets when the writes from now on leave. It must not go back.
    fn depart_at(&mut self, at: Instant);

    /// Ends the sending half with no record, which would be the one of another size.
    fn poll_hang_up(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
}

/// Gives up on `work` after [`PATIENCE`].
pub(crate) async fn promptly<T>(
    what: &str,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    let outcome = outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    outcome.map_err(|cause| io::Error::new(cause.kind(), format!("{what}: {cause}")))
}
