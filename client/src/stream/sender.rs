//! A thread that does nothing but write finished records at their times.
//!
//! A task that also reads, encrypts and plans would be sooner or later by what it had just done.
//! And Tokio's timers sleep in whole milliseconds from the last I/O event, so under them a frame's
//! lateness would show when real bytes last came.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use mockingbird_plumbing::lock;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::runtime;

use crate::ByteStream;
use crate::link::LARGEST_SEGMENT;

/// A flush waits while a socket has this many bytes whose time has not come.
const MOST_TIMED: usize = 256 << 10;

/// The thread ends with the last clone and the last of its sockets.
#[derive(Clone)]
pub(super) struct Sender(Arc<Handle>);

struct Handle {
    timetable: Arc<Mutex<Timetable>>,
    thread: Thread,
}

#[derive(Default)]
struct Timetable {
    /// By time, and then in the order of writing.
    records: BTreeMap<(Instant, u64), (Arc<Outlet>, Vec<u8>)>,
    written: u64,
}

/// A connection whose writes leave through a [`Sender`], once it has been given a time.
///
/// A flush then waits only while the network is behind, and not for writes whose time has not come.
pub(super) struct TimedSocket {
    reader: Reader,
    outlet: Arc<Outlet>,
    sender: Sender,
    /// When the writes from now on leave. It must not go back.
    pub(super) departure: Option<Instant>,
    /// The most bytes that go in one packet.
    pub(super) segment_bytes: usize,
}

type Reader = Pin<Box<dyn AsyncRead + Send>>;
type Writer = Pin<Box<dyn AsyncWrite + Send>>;

struct Outlet {
    /// A caller's connection may set timers or spawn tasks when it is written to.
    runtime: runtime::Handle,
    state: Mutex<OutletState>,
}

struct OutletState {
    writer: Writer,
    /// The bytes in the timetable.
    timed: usize,
    /// What is due and has not been written.
    backlog: Vec<u8>,
    /// Whether the writer had no room, or needs a flush. The task then writes, and not the thread.
    is_behind: bool,
    failure: Option<ErrorKind>,
    task: Option<Waker>,
}

impl Sender {
    /// Records that are due within `together` of the first leave with it, so that many links share
    /// each wake-up.
    pub(super) fn start(together: Duration) -> io::Result<Self> {
        let timetable = Arc::default();
        let watched = Arc::downgrade(&timetable);
        let spawned =
            thread::Builder::new().name("sender".into()).spawn(move || run(&watched, together))?;
        Ok(Self(Arc::new(Handle { timetable, thread: spawned.thread().clone() })))
    }

    /// Takes over a connection. It needs a Tokio runtime.
    pub(super) fn adopt(&self, connection: impl ByteStream) -> io::Result<TimedSocket> {
        let (reader, writer, segment_bytes) = split(connection)?;
        let (timed, backlog, is_behind, failure, task) = Default::default();
        let state = OutletState { writer, timed, backlog, is_behind, failure, task }.into();
        let outlet = Arc::new(Outlet { runtime: runtime::Handle::current(), state });
        Ok(TimedSocket { reader, outlet, sender: self.clone(), departure: None, segment_bytes })
    }

    fn add(&self, at: Instant, outlet: Arc<Outlet>, record: Vec<u8>) {
        lock(&outlet.state).timed += record.len();
        let mut timetable = lock(&self.0.timetable);
        let is_first = timetable.records.first_key_value().is_none_or(|(first, _)| at < first.0);
        timetable.written += 1;
        let place = (at, timetable.written);
        timetable.records.insert(place, (outlet, record));
        drop(timetable);
        if is_first {
            self.0.thread.unpark();
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // The thread must find its own timetable gone.
        self.timetable = Arc::default();
        self.thread.unpark();
    }
}

fn run(timetable: &Weak<Mutex<Timetable>>, together: Duration) {
    let mut due = Vec::new();
    while let Some(timetable) = timetable.upgrade() {
        let (now, mut locked) = (Instant::now(), lock(&timetable));
        let first = locked.records.first_key_value().map(|(place, _)| place.0);
        if let Some(first) = first.filter(|&first| first <= now) {
            let until = now.max(first + together);
            while let Some(next) = locked.records.first_entry().filter(|next| next.key().0 <= until)
            {
                due.push(next.remove());
            }
        }
        drop(locked);
        drop(timetable);
        match first {
            None => thread::park(),
            Some(first) if due.is_empty() => thread::park_timeout(first - now),
            Some(_) => due.drain(..).for_each(|(outlet, record)| outlet.send(&record)),
        }
    }
}

/// Also gives the size of a packet. The halves of a TCP connection share no lock, so a read never
/// holds up a frame.
fn split(connection: impl ByteStream) -> io::Result<(Reader, Writer, usize)> {
    let mut connection = Some(connection);
    let tcp = (&mut connection as &mut dyn Any).downcast_mut::<Option<TcpStream>>();
    if let Some(socket) = tcp.and_then(Option::take) {
        let segment_bytes = tune(&socket)?;
        let (reader, writer) = socket.into_split();
        return Ok((Box::pin(reader), Box::pin(writer), segment_bytes));
    }
    let (reader, writer) = tokio::io::split(connection.ok_or(ErrorKind::NotConnected)?);
    Ok((Box::pin(reader), Box::pin(writer), LARGEST_SEGMENT))
}

/// Makes the kernel send each record when it is written, and gives the size of a packet.
fn tune(socket: &TcpStream) -> io::Result<usize> {
    socket.set_nodelay(true)?;
    // BBR would space frames by its own clock, and all but pause every ten seconds.
    #[cfg(target_os = "linux")]
    let _ = [&b"cubic"[..], b"reno"]
        .into_iter()
        .find(|name| socket2::SockRef::from(socket).set_tcp_congestion(name).is_ok());
    #[cfg(unix)]
    return Ok(socket2::SockRef::from(socket).tcp_mss()? as usize);
    #[cfg(not(unix))]
    Ok(LARGEST_SEGMENT)
}

impl Outlet {
    fn send(&self, record: &[u8]) {
        let (mut state, _runtime) = (lock(&self.state), self.runtime.enter());
        state.backlog.extend(record);
        if !state.is_behind {
            match state.poll_catch_up(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(cause)) => state.failure = Some(cause.kind()),
                Poll::Pending => state.is_behind = true,
            }
        }
        let is_needed = state.timed >= MOST_TIMED || state.failure.is_some() || state.is_behind;
        state.timed -= record.len();
        if let Some(task) = state.task.take_if(|_| is_needed) {
            task.wake();
        }
    }
}

impl OutletState {
    fn poll_catch_up(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.backlog.is_empty() {
            match ready!(self.writer.as_mut().poll_write(cx, &self.backlog))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                sent => drop(self.backlog.drain(..sent)),
            }
        }
        ready!(self.writer.as_mut().poll_flush(cx))?;
        self.is_behind = false;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut record = Vec::new();
        parts.iter().for_each(|part| record.extend_from_slice(part));
        let Some(at) = self.departure else {
            let mut state = lock(&self.outlet.state);
            state.is_behind = true;
            return state.writer.as_mut().poll_write(cx, &record);
        };
        let size = record.len();
        self.sender.add(at, self.outlet.clone(), record);
        Poll::Ready(Ok(size))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = lock(&self.outlet.state);
        if let Some(kind) = state.failure {
            return Poll::Ready(Err(kind.into()));
        }
        state.task.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        if state.is_behind {
            ready!(state.poll_catch_up(cx))?;
        }
        if state.timed < MOST_TIMED { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Writes whose time has not come are lost.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        lock(&self.outlet.state).writer.as_mut().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use socket2::SockRef;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn records_wait_for_their_time_and_keep_their_order_through_a_full_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        SockRef::from(&socket).set_send_buffer_size(4_096).unwrap();
        let mut socket = Sender::start(Duration::ZERO).unwrap().adopt(socket).unwrap();
        let (mut peer, _) = listener.accept().await.unwrap();
        let bytes: Vec<_> = (0..200_000u32).flat_map(u32::to_be_bytes).collect();
        let departure = Instant::now() + Duration::from_millis(50);
        socket.departure = Some(departure);
        for record in bytes.chunks(1_000) {
            socket.write_all(record).await.unwrap();
        }
        let mut received = vec![0; bytes.len()];
        let flush = async {
            socket.flush().await.unwrap();
            assert!(Instant::now() >= departure);
            std::future::poll_fn(|cx| {
                let _ = Pin::new(&mut socket).poll_flush(cx);
                Poll::<()>::Pending
            })
            .await;
        };
        tokio::select! {
            () = flush => {}
            read = peer.read_exact(&mut received) => assert!(read.is_ok()),
        }
        assert!(received == bytes && Instant::now() >= departure);
    }
}
