//! What either end's caller gets: an open link, and the stream that it carries.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::task::JoinHandle;

use super::acceptor::BridgeEnd;
use super::connector::ClientEnd;
use crate::StreamError;

/// The bytes that wait between a [`MoldedStream`] and its link, each way.
const BUFFER_BYTES: usize = 64 << 10;

/// A link whose ends have greeted each other, and that carries nothing yet.
pub struct OpenLink(pub(super) End);

pub(super) enum End {
    Client(Box<ClientEnd>),
    Bridge(Box<BridgeEnd>),
}

/// A byte stream whose wire follows a schedule, whatever is written to it.
///
/// A task sends the frames, so the runtime must not be kept busy. A write or a flush only hands the
/// bytes to that task, and they leave in the next slots. A link that breaks gives an error that
/// holds an `Arc<`[`StreamError`]`>`, and never a mere end of the stream.
///
/// After the stream is dropped, the wire goes on to an ordinary stop. A program that exits sooner
/// shows when its last page ended, so it should [`close`](Self::close) the stream.
pub struct MoldedStream {
    near: DuplexStream,
    failure: Arc<OnceLock<Arc<StreamError>>>,
    task: JoinHandle<()>,
}

/// The task's end of a [`MoldedStream`]. It puts a failure on record before the reader sees an end,
/// even if the task panics or is cancelled.
struct FarEnd {
    stream: DuplexStream,
    outcome: Result<(), StreamError>,
    failure: Arc<OnceLock<Arc<StreamError>>>,
}

impl Drop for FarEnd {
    fn drop(&mut self) {
        if let Err(cause) = std::mem::replace(&mut self.outcome, Ok(())) {
            let _ = self.failure.set(Arc::new(cause));
        }
    }
}

impl OpenLink {
    /// Starts the link in a task, and gives its stream.
    pub fn into_stream(self) -> MoldedStream {
        let ((near, stream), failure) =
            (tokio::io::duplex(BUFFER_BYTES), Arc::new(OnceLock::new()));
        let mut far = FarEnd { stream, outcome: Err(StreamError::Cut), failure: failure.clone() };
        let task = tokio::spawn(async move {
            far.outcome = self.carry(&mut far.stream).await;
            drop(far);
        });
        MoldedStream { near, failure, task }
    }

    /// Runs the link to its end, with no buffer or task in between: what it reads from `stream`
    /// goes to the other end, and what comes from there is written to `stream`.
    pub async fn carry(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), StreamError> {
        match self.0 {
            End::Client(client) => client.carry(stream).await,
            End::Bridge(bridge) => bridge.carry(stream).await,
        }
    }
}

impl MoldedStream {
    /// Ends the stream, and waits until the other end has ended it too and the wire has stopped.
    /// After a page that takes the rest of its surge and a murmur, which is some tens of seconds.
    /// Success does not show that the other end read everything: it may have dropped its stream.
    pub async fn close(self) -> io::Result<()> {
        drop(self.near);
        self.task.await?;
        check(&self.failure)
    }
}

fn check(failure: &OnceLock<Arc<StreamError>>) -> io::Result<()> {
    let broken =
        |cause: &Arc<StreamError>| io::Error::new(io::ErrorKind::ConnectionAborted, cause.clone());
    failure.get().map(broken).map_or(Ok(()), Err)
}

impl AsyncRead for MoldedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.near).poll_read(cx, buffer))?;
        Poll::Ready(if buffer.filled().len() == before { check(&self.failure) } else { Ok(()) })
    }
}

impl AsyncWrite for MoldedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.near).poll_write(cx, bytes));
        Poll::Ready(check(&self.failure).and(written))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(check(&self.failure))
    }

    /// The other end reads the end of the stream, and may still answer.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.near).poll_shutdown(cx)
    }
}

/// Shows none of the stream's bytes.
impl fmt::Debug for MoldedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MoldedStream").field("failure", &self.failure.get()).finish_non_exhaustive()
    }
}

impl fmt::Debug for OpenLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenLink").finish_non_exhaustive()
    }
}
