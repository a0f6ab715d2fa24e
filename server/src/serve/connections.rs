//! Accepting connections, and closing those that hold a place without using it.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Method, Request, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use mockingbird_plumbing::{accept_each, lock};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;

use super::respond::Responder;
use super::state::State;
use super::tls::Reloadable;

/// A connection is closed if in this time it neither finishes a request nor takes [`SLOWEST`]
/// bytes. One sweep serves handshakes, headers and bodies, and no request pays for a timer.
const SWEEP: Duration = Duration::from_secs(15);
const SLOWEST: usize = 16 << 10;
/// The kernel would take megabytes of a long answer at once, and then none for several sweeps.
#[cfg(target_os = "linux")]
const MOST_UNSENT: u32 = 256 << 10;
const LARGEST_HEAD: usize = 16 << 10;
const LAST_CALL: Duration = Duration::from_secs(5);

/// A listening socket and its connections.
pub(super) struct Listener {
    socket: TcpListener,
    tls: Option<Reloadable>,
    responder: Responder,
    most: usize,
    http: Arc<auto::Builder<TokioExecutor>>,
    /// By order of arrival.
    open: Arc<Mutex<BTreeMap<u64, Open>>>,
    graceful: GracefulShutdown,
}

struct Open {
    task: AbortHandle,
    progress: Arc<AtomicUsize>,
}

impl Listener {
    pub(super) fn new(
        socket: TcpListener,
        tls: Option<Reloadable>,
        responder: Responder,
        most: usize,
    ) -> Self {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(LARGEST_HEAD);
        http.http2().max_concurrent_streams(16).max_header_list_size(LARGEST_HEAD as u32);
        let (http, open, graceful) = (Arc::new(http), Arc::default(), GracefulShutdown::new());
        Self { socket, tls, responder, most, http, open, graceful }
    }

    pub(super) fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        self.socket.local_addr().map(|address| format!("{scheme}://{address}")).unwrap_or_default()
    }

    pub(super) async fn accept(&self, state: &Arc<State>) -> ! {
        let mut sweeps = tokio::time::interval(SWEEP);
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let sweep = async {
            loop {
                sweeps.tick().await;
                self.sweep();
            }
        };
        let mut arrivals = 0;
        let admit = |accepted: io::Result<(TcpStream, _)>| match accepted {
            Ok((stream, _)) => {
                arrivals += 1;
                self.admit(arrivals, stream, state);
            }
            Err(cause) => tracing::warn!(%cause, "cannot accept a connection"),
        };
        tokio::select! {
            never = sweep => never,
            never = accept_each(|| self.socket.accept(), admit) => never,
        }
    }

    pub(super) async fn close(self) {
        drop(self.socket);
        let _ = tokio::time::timeout(LAST_CALL, self.graceful.shutdown()).await;
        lock(&self.open).values().for_each(|open| open.task.abort());
    }

    fn admit(&self, arrival: u64, stream: TcpStream, state: &Arc<State>) {
        state.metrics.connections.inc();
        // It passes its first sweep, which may be a moment away.
        let progress = Arc::new(AtomicUsize::new(SLOWEST));
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT);
        let stream = Metered { stream, progress: progress.clone() };
        let connection = Connection {
            state: state.clone(),
            responder: self.responder,
            http: self.http.clone(),
            progress: progress.clone(),
            watcher: self.graceful.watcher(),
        };
        let (tls, registry) = (self.tls.as_ref().map(|tls| tls.load_full()), self.open.clone());

        let mut open = lock(&self.open);
        let task = tokio::spawn(async move {
            match tls {
                None => connection.serve(stream).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        connection.serve(stream).await;
                    }
                }
            }
            lock(&registry).remove(&arrival);
        });
        open.insert(arrival, Open { task: task.abort_handle(), progress });
        // Refusing the newest would let idle connections lock everyone out.
        if open.len() > self.most
            && let Some((_, oldest)) = open.pop_first()
        {
            oldest.task.abort();
            state.metrics.evictions.inc();
        }
    }

    fn sweep(&self) {
        lock(&self.open).retain(|_, open| {
            let active = open.progress.swap(0, Relaxed) >= SLOWEST;
            if !active {
                open.task.abort();
            }
            active
        });
    }
}

struct Connection {
    state: Arc<State>,
    responder: Responder,
    http: Arc<auto::Builder<TokioExecutor>>,
    progress: Arc<AtomicUsize>,
    watcher: Watcher,
}

impl Connection {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { state, responder, http, progress, watcher } = self;
        let service = service_fn(move |request: Request<Incoming>| {
            progress.store(SLOWEST, Relaxed);
            let (request, _) = request.into_parts();
            let mut response = responder(&state, &request);
            if request.method == Method::HEAD && !response.body().is_empty() {
                let length = std::mem::take(response.body_mut()).len();
                response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
            }
            std::future::ready(Ok::<_, !>(response.map(Full::<Bytes>::new)))
        });
        // A client's errors are its own affair, and logging them would let it fill the log.
        let _ = pin!(watcher.watch(http.serve_connection(TokioIo::new(stream), service))).await;
    }
}

/// A socket that counts the bytes that its peer takes.
struct Metered {
    stream: TcpStream,
    progress: Arc<AtomicUsize>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let stream = Pin::new(&mut self.stream);
        let written = match slices {
            // `send` takes a shorter way through the kernel than `writev`.
            [only] => stream.poll_write(cx, only),
            _ => stream.poll_write_vectored(cx, slices),
        };
        if let Poll::Ready(Ok(count)) = written {
            self.progress.fetch_add(count, Relaxed);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
