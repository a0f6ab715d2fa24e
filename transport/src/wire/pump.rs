//! Drives a [`Link`] between a wire and the stream that it carries.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mockingbird_molder::Micros;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep_until};

use super::{Wire, promptly};
use crate::{Departure, Link, LinkError, OUTAGE, Side};

/// The most bytes read or written between two looks at the clock.
const BITE: usize = 16 << 10;

/// How a link ended, if not in good order.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Broken {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Wire(#[from] io::Error),
    #[error("the other end hung up in mid-stream")]
    Cut,
    #[error("the other end has taken no frame for 3 minutes")]
    WireStalled,
    #[error("the stream's reader has taken nothing for 3 minutes")]
    ReaderStalled,
}

pub(crate) struct Pump<S, W, T> {
    link: Link<S>,
    /// The link's time zero.
    origin: Instant,
    /// The timer, and the time that it is set for.
    timer: (Pin<Box<Sleep>>, Micros),
    wire: W,
    /// Since when the wire has had no room.
    blocked_since: Option<Micros>,
    /// Dropped as soon as it is over, while the wire goes on until the link stops.
    stream: Option<T>,
    told_stream_the_end: bool,
    bite: Vec<u8>,
}

impl<S: Side, W: Wire, T: AsyncRead + AsyncWrite + Unpin> Pump<S, W, T> {
    /// `link` was made for the time [`Micros::ZERO`], which is now.
    pub(crate) fn new(link: Link<S>, wire: W, stream: T) -> Self {
        let origin = Instant::now();
        Self {
            link,
            origin,
            timer: (Box::pin(sleep_until(origin.into())), Micros::ZERO),
            wire,
            blocked_since: None,
            stream: Some(stream),
            told_stream_the_end: false,
            bite: vec![0; BITE],
        }
    }

    /// Runs the link to its end. `steer` sees it, and may change it, after whatever else has.
    pub(crate) async fn run(
        mut self,
        mut steer: impl FnMut(&mut Link<S>, Micros, &mut Context<'_>) -> io::Result<()>,
    ) -> Result<(), Broken> {
        let outcome = poll_fn(|cx| {
            while !self.link.is_closed() {
                let now = self.origin.elapsed().into();
                self.send(now, cx)?;
                let moved = self.receive(now, cx)? | self.deliver(now, cx) | self.collect(now, cx);
                steer(&mut self.link, now, cx)?;
                if !moved && !self.link.is_closed() && self.poll_timer(cx).is_pending() {
                    return Poll::Pending;
                }
            }
            Poll::Ready(Ok(()))
        });
        let outcome = match outcome.await {
            _ if self.link.reader_stalled() => Err(Broken::ReaderStalled),
            Err(Broken::Cut) if self.link.is_finished() => Ok(()),
            outcome => outcome,
        };
        self.close().await;
        outcome
    }

    /// Whatever woke the task, each frame leaves at the time that the link gave it.
    fn send(&mut self, now: Micros, cx: &mut Context<'_>) -> Result<(), Broken> {
        while Pin::new(&mut self.wire).poll_flush(cx)?.is_ready() {
            self.blocked_since = None;
            let Some(Departure { at, frame }) = self.link.poll(now)? else { return Ok(()) };
            self.wire.depart_at(self.origin + Duration::from(at));
            // A wire that is flushed takes a frame whole.
            if Pin::new(&mut self.wire).poll_write(cx, &frame)? != Poll::Ready(frame.len()) {
                return Err(io::Error::from(ErrorKind::WriteZero).into());
            }
        }
        let since = *self.blocked_since.get_or_insert(now);
        if now < since + OUTAGE { Ok(()) } else { Err(Broken::WireStalled) }
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let due = self.blocked_since.map_or(self.link.next_poll(), |since| since + OUTAGE);
        if due == Micros::NEVER {
            return Poll::Pending;
        }
        let (timer, set_for) = &mut self.timer;
        if std::mem::replace(set_for, due) != due {
            timer.as_mut().reset((self.origin + Duration::from(due)).into());
        }
        timer.as_mut().poll(cx)
    }

    /// This and the next two say whether they got anywhere. If not, they have asked to be woken.
    ///
    /// The wire is read whatever the stream does, so that TCP's window never shows a slow reader.
    fn receive(&mut self, now: Micros, cx: &mut Context<'_>) -> Result<bool, Broken> {
        let mut bite = ReadBuf::new(&mut self.bite);
        match Pin::new(&mut self.wire).poll_read(cx, &mut bite) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Err(cause)) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause)?,
            Poll::Ready(_) if bite.filled().is_empty() => return Err(Broken::Cut),
            Poll::Ready(_) => self.link.receive(now, bite.filled())?,
        }
        Ok(true)
    }

    fn deliver(&mut self, now: Micros, cx: &mut Context<'_>) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        if self.link.output_has_ended() {
            if self.link.input_has_ended() {
                self.stream = None;
            } else if !self.told_stream_the_end {
                self.told_stream_the_end = Pin::new(stream).poll_shutdown(cx).is_ready();
            }
            return false;
        }
        let output = self.link.output();
        if output.is_empty() {
            return false;
        }
        match Pin::new(stream).poll_write(cx, &output[..output.len().min(BITE)]) {
            Poll::Pending => return false,
            Poll::Ready(Ok(count)) => self.link.consume(now, count),
            Poll::Ready(Err(_)) => self.link.drop_output(now),
        }
        true
    }

    fn collect(&mut self, now: Micros, cx: &mut Context<'_>) -> bool {
        let room = self.link.room().min(BITE);
        let Some(stream) = self.stream.as_mut().filter(|_| room > 0) else { return false };
        let mut bite = ReadBuf::new(&mut self.bite[..room]);
        let Poll::Ready(read) = Pin::new(stream).poll_read(cx, &mut bite) else { return false };
        if read.is_err() {
            self.link.drop_output(now);
        }
        match bite.filled() {
            [] => self.link.end_input(now),
            bytes => _ = self.link.write(now, bytes),
        }
        true
    }

    async fn close(self) {
        let Self { mut link, mut wire, stream, origin, .. } = self;
        let linger = link.is_closed();
        let close_wire = async move {
            // Closing with frames unread would reset the connection, and could lose sent ones.
            let hang_up = async {
                poll_fn(|cx| wire.poll_hang_up(cx)).await?;
                tokio::io::copy(&mut wire, &mut tokio::io::sink()).await
            };
            if linger {
                let _ = promptly("", hang_up).await;
            }
        };
        let deliver_rest = async move {
            let Some(mut stream) = stream else { return };
            while !link.output().is_empty()
                && let Ok(count @ 1..) = promptly("", stream.write(link.output())).await
            {
                link.consume(origin.elapsed().into(), count);
            }
        };
        tokio::join!(close_wire, deliver_rest);
    }
}
