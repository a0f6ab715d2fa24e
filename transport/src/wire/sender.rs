//! A thread that does nothing but write finished records at their times.
//!
//! A task that also reads, encrypts and plans would be sooner or later by what it had just done.
//! And Tokio's timers sleep in whole milliseconds from the last I/O event, so under them a frame's
//! lateness would show when real bytes last came.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::lock;

/// A flush waits while a socket has this many bytes whose time has not come.
const MOST_TIMED: usize = 256 << 10;

/// The thread ends with the last clone and the last of its sockets.
#[derive(Clone)]
pub(crate) struct Sender(Arc<Handle>);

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

/// A TCP connection whose writes leave through a [`Sender`], once it has been given a time.
pub(crate) struct TimedSocket {
    reader: OwnedReadHalf,
    outlet: Arc<Outlet>,
    sender: Sender,
    pub(super) departure: Option<Instant>,
}

struct Outlet {
    writer: OwnedWriteHalf,
    state: Mutex<OutletState>,
}

#[derive(Default)]
struct OutletState {
    /// The bytes in the timetable.
    timed: usize,
    /// What the socket had no room for at its time. The task sends it, as the network allows.
    backlog: VecDeque<u8>,
    failure: Option<ErrorKind>,
    task: Option<Waker>,
}

impl Sender {
    /// Records that are due within `together` of the first leave with it, so that many links share
    /// each wake-up.
    pub(crate) fn start(together: Duration) -> io::Result<Self> {
        let timetable = Arc::default();
        let watched = Arc::downgrade(&timetable);
        let spawned =
            thread::Builder::new().name("sender".into()).spawn(move || run(&watched, together))?;
        Ok(Self(Arc::new(Handle { timetable, thread: spawned.thread().clone() })))
    }

    /// Takes over a connection, and makes the kernel send each record when it is written.
    pub(crate) fn adopt(&self, socket: TcpStream) -> io::Result<TimedSocket> {
        // BBR would space frames by its own clock, and all but pause every ten seconds.
        #[cfg(target_os = "linux")]
        let _ = [&b"cubic"[..], b"reno"]
            .into_iter()
            .find(|name| SockRef::from(&socket).set_tcp_congestion(name).is_ok());
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        let outlet = Arc::new(Outlet { writer, state: Mutex::default() });
        Ok(TimedSocket { reader, outlet, sender: self.clone(), departure: None })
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

impl Outlet {
    fn send(&self, record: &[u8]) {
        let mut state = lock(&self.state);
        let sent = if state.backlog.is_empty() { self.writer.try_write(record) } else { Ok(0) };
        match sent {
            Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                state.failure = Some(cause.kind())
            }
            sent => state.backlog.extend(&record[sent.unwrap_or(0)..]),
        }
        let is_needed =
            state.timed >= MOST_TIMED || state.failure.is_some() || !state.backlog.is_empty();
        state.timed -= record.len();
        if let Some(task) = state.task.take_if(|_| is_needed) {
            task.wake();
        }
    }

    fn poll_send(&self, cx: &mut Context<'_>, parts: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.writer.as_ref().poll_write_ready(cx))?;
            match self.writer.try_write_vectored(parts) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl TimedSocket {
    /// The most bytes that TCP puts in a packet on this path.
    pub(crate) fn segment_bytes(&self) -> io::Result<usize> {
        Ok(SockRef::from(self.reader.as_ref()).tcp_mss()? as usize)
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
        let Some(at) = self.departure else { return self.outlet.poll_send(cx, parts) };
        let mut record = Vec::new();
        parts.iter().for_each(|part| record.extend_from_slice(part));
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
        while !state.backlog.is_empty() {
            let sent =
                ready!(self.outlet.poll_send(cx, &[IoSlice::new(state.backlog.as_slices().0)]))?;
            state.backlog.drain(..sent);
        }
        if state.timed < MOST_TIMED { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Writes whose time has not come are lost.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        Poll::Ready(SockRef::from(self.reader.as_ref()).shutdown(std::net::Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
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
            read = peer.read_exact(&mut received) => _ = read.unwrap(),
        }
        assert!(received == bytes && Instant::now() >= departure);
    }
}
