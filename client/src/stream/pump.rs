//! Drives a [`Link`] between a wire and the stream that it carries.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mockingbird_plumbing::promptly;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep_until, timeout};

use super::Wire;
use crate::link::{Departure, Link, LinkError, OUTAGE, Side};
use crate::{Moment, PlanError, Refusal, Unpaced};

/// The most bytes read or written between two looks at the clock.
const BITE: usize = 16 << 10;

/// How a link ended, if not in good order. A new link may well work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The other end broke the protocol, or fell silent.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// The connection failed.
    #[error(transparent)]
    Connection(#[from] io::Error),
    /// The connection closed, or the other end gave up, before the stream had ended.
    #[error("the other end hung up in mid-stream")]
    Cut,
    /// The network or the other end stands still.
    #[error("the other end has taken no frame for 3 minutes")]
    WireStalled,
    /// This end's caller stands still.
    #[error("the stream's reader has taken nothing for 3 minutes")]
    ReaderStalled,
    /// At a client: the bundle has run out, and no newer one has come.
    #[error("no usable bundle: {0}")]
    NoBundle(#[from] PlanError),
    /// At a client: the bundle's pace cannot be followed.
    #[error(transparent)]
    Unpaced(#[from] Unpaced),
    /// At a bridge: its own budget ran out.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

pub(super) struct Pump<S, T> {
    link: Link<S>,
    /// The link's time zero.
    origin: Instant,
    /// The timer, and the time that it is set for.
    timer: (Pin<Box<Sleep>>, Moment),
    wire: Wire,
    /// Since when the wire has had no room.
    blocked_since: Option<Moment>,
    /// Dropped as soon as it is over, while the wire goes on until the link stops.
    stream: Option<T>,
    told_stream_the_end: bool,
    bite: Vec<u8>,
}

impl<S: Side, T: AsyncRead + AsyncWrite + Unpin> Pump<S, T> {
    /// `link` was made for the time [`Moment::ZERO`], which is now.
    pub(super) fn new(link: Link<S>, wire: Wire, stream: T) -> Self {
        let origin = Instant::now();
        Self {
            link,
            origin,
            timer: (Box::pin(sleep_until(origin.into())), Moment::ZERO),
            wire,
            blocked_since: None,
            stream: Some(stream),
            told_stream_the_end: false,
            bite: vec![0; BITE],
        }
    }

    /// Runs the link to its end. `steer` sees it, and may change it, after whatever else has.
    pub(super) async fn run(
        mut self,
        mut steer: impl FnMut(&mut Link<S>, Moment, &mut Context<'_>) -> Result<(), StreamError>,
    ) -> Result<(), StreamError> {
        let outcome = poll_fn(|cx| {
            while !self.link.is_closed() {
                let now = Moment::at(self.origin.elapsed());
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
            _ if self.link.reader_stalled() => Err(StreamError::ReaderStalled),
            Ok(()) | Err(StreamError::Cut) => {
                let is_whole = self.link.is_finished() && !self.link.output_was_cut_short();
                if is_whole { Ok(()) } else { Err(StreamError::Cut) }
            }
            outcome => outcome,
        };
        outcome.and(self.close().await)
    }

    /// Whatever woke the task, each frame leaves at the time that the link gave it.
    fn send(&mut self, now: Moment, cx: &mut Context<'_>) -> Result<(), StreamError> {
        while Pin::new(&mut self.wire).poll_flush(cx)?.is_ready() {
            self.blocked_since = None;
            let Some(Departure { at, frame }) = self.link.poll(now)? else { return Ok(()) };
            self.wire.get_mut().0.departure = Some(self.origin + Duration::from(at.since_origin()));
            // A wire that is flushed takes a frame whole.
            if Pin::new(&mut self.wire).poll_write(cx, &frame)? != Poll::Ready(frame.len()) {
                return Err(io::Error::from(ErrorKind::WriteZero).into());
            }
        }
        let since = *self.blocked_since.get_or_insert(now);
        if now < since + OUTAGE { Ok(()) } else { Err(StreamError::WireStalled) }
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let due = self.blocked_since.map_or(self.link.next_poll(), |since| since + OUTAGE);
        if due == Moment::NEVER {
            return Poll::Pending;
        }
        let (timer, set_for) = &mut self.timer;
        if std::mem::replace(set_for, due) != due {
            timer.as_mut().reset((self.origin + Duration::from(due.since_origin())).into());
        }
        timer.as_mut().poll(cx)
    }

    /// This and the next two say whether they got anywhere. If not, they have asked to be woken.
    ///
    /// The wire is read whatever the stream does, so that TCP's window never shows a slow reader.
    fn receive(&mut self, now: Moment, cx: &mut Context<'_>) -> Result<bool, StreamError> {
        let mut bite = ReadBuf::new(&mut self.bite);
        match Pin::new(&mut self.wire).poll_read(cx, &mut bite) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Err(cause)) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause)?,
            Poll::Ready(_) if bite.filled().is_empty() => return Err(StreamError::Cut),
            Poll::Ready(_) => self.link.receive(now, bite.filled())?,
        }
        Ok(true)
    }

    fn deliver(&mut self, now: Moment, cx: &mut Context<'_>) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        if self.link.output_has_ended() {
            // A reader that has lost bytes must not be told of an orderly end.
            self.told_stream_the_end = self.told_stream_the_end
                || self.link.output_was_cut_short()
                || Pin::new(stream).poll_shutdown(cx).is_ready();
            if self.told_stream_the_end && self.link.input_has_ended() {
                self.stream = None;
            }
            return false;
        }
        let output = self.link.output();
        if output.is_empty() {
            // The caller's stream may have a buffer. If it has failed, the next write says so.
            let _ = Pin::new(stream).poll_flush(cx);
            return false;
        }
        match Pin::new(stream).poll_write(cx, &output[..output.len().min(BITE)]) {
            Poll::Pending => return false,
            Poll::Ready(Ok(count @ 1..)) => self.link.consume(now, count),
            Poll::Ready(_) => self.link.drop_output(now),
        }
        true
    }

    fn collect(&mut self, now: Moment, cx: &mut Context<'_>) -> bool {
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

    async fn close(self) -> Result<(), StreamError> {
        let Self { mut link, mut wire, stream, origin, .. } = self;
        let linger = link.is_closed();
        let close_wire = async move {
            // Closing with frames unread would reset the connection, and could lose sent ones.
            let hang_up = async {
                // A bare FIN, since a closing record would be the one of another size.
                wire.get_mut().0.shutdown().await?;
                tokio::io::copy(&mut wire, &mut tokio::io::sink()).await
            };
            if linger {
                let _ = promptly("hanging up", hang_up).await;
            }
        };
        let deliver_rest = async move {
            let Some(mut stream) = stream else { return Ok(()) };
            while !link.output().is_empty() {
                match timeout(OUTAGE.into(), stream.write(link.output())).await {
                    Ok(Ok(count @ 1..)) => link.consume(Moment::at(origin.elapsed()), count),
                    // The reader has left.
                    Ok(_) => return Ok(()),
                    Err(_) => return Err(StreamError::ReaderStalled),
                }
            }
            if link.output_has_ended() && !link.output_was_cut_short() {
                let _ = promptly("ending the stream", stream.shutdown()).await;
            }
            Ok(())
        };
        tokio::join!(close_wire, deliver_rest).1
    }
}
