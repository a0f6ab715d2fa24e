//! Drives a [`Link`] between the wire and tor.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use mockingbird_client::Micros;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio_rustls::TlsStream;

use super::metronome::Metronome;
use super::promptly;
use crate::{FRAME_BYTES, Link, LinkError, PATIENCE, Side};

/// The most bytes read from tor between two looks at the alarm.
const BITE: usize = 16 << 10;

/// How a link ended, if not in good order.
#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Wire(#[from] io::Error),
    #[error("the other end hung up in mid-stream")]
    Cut,
    #[error("the other end has taken no frame for 15 s")]
    WireStalled,
    #[error("tor has read nothing for 15 s")]
    ReaderStalled,
}

pub(super) struct Pump<S> {
    link: Link<S>,
    metronome: Metronome,
    alarm: Option<(Micros, oneshot::Receiver<()>)>,
    /// The time of the last alarm that rang. Frames leave only for that reason, and never because
    /// tor's bytes woke the task.
    rung: Micros,
    wire: TlsStream<TcpStream>,
    /// Since when the last frame has been waiting for room in the socket.
    blocked_since: Option<Micros>,
    arriving: ([u8; FRAME_BYTES], usize),
    /// Dropped as soon as the stream is over, while the wire goes on to its stop point.
    tor: Option<TcpStream>,
    told_tor_the_end: bool,
    bite: Vec<u8>,
}

impl<S: Side> Pump<S> {
    pub(super) fn new(
        link: Link<S>,
        wire: TlsStream<TcpStream>,
        tor: TcpStream,
        metronome: Metronome,
    ) -> Self {
        Self {
            link,
            metronome,
            alarm: None,
            rung: Micros::ZERO,
            wire,
            blocked_since: None,
            arriving: ([0; FRAME_BYTES], 0),
            tor: Some(tor),
            told_tor_the_end: false,
            bite: vec![0; BITE],
        }
    }

    /// Runs the link to its end. `steer` may change it whenever the task wakes.
    pub(super) async fn run(
        mut self,
        mut steer: impl FnMut(&mut Link<S>, Micros, &mut Context<'_>) -> io::Result<()>,
    ) -> Result<(), Broken> {
        let outcome = poll_fn(|cx| {
            steer(&mut self.link, self.metronome.now(), cx)?;
            while !self.link.is_closed() {
                if !(self.send(cx)? | self.receive(cx)? | self.deliver(cx) | self.collect(cx)) {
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

    /// Each step says whether it got anywhere. If none did, all have asked to be woken.
    fn send(&mut self, cx: &mut Context<'_>) -> Result<bool, Broken> {
        if let Some(since) = self.blocked_since {
            if Pin::new(&mut self.wire).poll_flush(cx)?.is_pending() {
                let gave_up = self.has_rung(since + PATIENCE, cx);
                return if gave_up { Err(Broken::WireStalled) } else { Ok(false) };
            }
            self.blocked_since = None;
        }
        if !self.has_rung(self.link.next_poll(), cx) {
            return Ok(false);
        }
        let now = self.metronome.now();
        if let Some(frame) = self.link.poll(now)? {
            // TLS holds nothing back at this point, so it takes the frame as one record and hands
            // that to the socket in one write.
            if Pin::new(&mut self.wire).poll_write(cx, &frame)? != Poll::Ready(FRAME_BYTES) {
                return Err(io::Error::from(ErrorKind::WriteZero).into());
            }
            self.blocked_since = self.wire.get_ref().1.wants_write().then_some(now);
        }
        Ok(true)
    }

    fn has_rung(&mut self, at: Micros, cx: &mut Context<'_>) -> bool {
        while self.rung < at && at != Micros::NEVER {
            // An earlier alarm is kept, so that a deadline that recedes does not pile them up.
            let kept = self.alarm.take().filter(|(set_for, _)| *set_for <= at);
            let (set_for, mut alarm) = kept.unwrap_or_else(|| (at, self.metronome.alarm(at)));
            if Pin::new(&mut alarm).poll(cx).is_pending() {
                self.alarm = Some((set_for, alarm));
                break;
            }
            self.rung = Metronome::tick_of(set_for);
        }
        self.rung >= at
    }

    /// The wire is read whatever tor does, so that TCP's window never shows a slow reader.
    fn receive(&mut self, cx: &mut Context<'_>) -> Result<bool, Broken> {
        let (frame, filled) = &mut self.arriving;
        let mut rest = ReadBuf::new(&mut frame[*filled..]);
        match Pin::new(&mut self.wire).poll_read(cx, &mut rest) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Err(cause)) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause)?,
            Poll::Ready(_) if rest.filled().is_empty() => return Err(Broken::Cut),
            Poll::Ready(_) => *filled += rest.filled().len(),
        }
        if *filled == FRAME_BYTES {
            *filled = 0;
            self.link.receive(self.metronome.now(), frame)?;
        }
        Ok(true)
    }

    fn deliver(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(tor) = &mut self.tor else { return false };
        if self.link.output_has_ended() {
            if self.link.input_has_ended() {
                self.tor = None;
            } else if !self.told_tor_the_end {
                self.told_tor_the_end = Pin::new(tor).poll_shutdown(cx).is_ready();
            }
            return false;
        }
        let output = self.link.output();
        if output.is_empty() {
            return false;
        }
        match Pin::new(tor).poll_write(cx, &output[..output.len().min(BITE)]) {
            Poll::Pending => return false,
            Poll::Ready(Ok(count)) => self.link.consume(self.metronome.now(), count),
            Poll::Ready(Err(_)) => self.link.drop_output(self.metronome.now()),
        }
        true
    }

    fn collect(&mut self, cx: &mut Context<'_>) -> bool {
        let room = self.link.room().min(BITE);
        let Some(tor) = self.tor.as_mut().filter(|_| room > 0) else { return false };
        let mut bite = ReadBuf::new(&mut self.bite[..room]);
        let Poll::Ready(read) = Pin::new(tor).poll_read(cx, &mut bite) else { return false };
        let now = self.metronome.now();
        if read.is_err() {
            self.link.drop_output(now);
        }
        match bite.filled() {
            [] => self.link.end_input(now),
            bytes => _ = self.link.write(now, bytes),
        }
        true
    }

    /// Closes with a bare FIN. The frames have said that the stream ended, and TLS's own notice
    /// would be the one record of another size.
    async fn close(self) {
        let Self { mut link, mut wire, tor, metronome, .. } = self;
        let linger = link.is_closed();
        let close_wire = async move {
            // Closing with frames unread would reset the connection, and could lose sent ones.
            let socket = wire.get_mut().0;
            if linger && socket.shutdown().await.is_ok() {
                let _ = promptly("", tokio::io::copy(socket, &mut tokio::io::sink())).await;
            }
        };
        let deliver_rest = async move {
            let Some(mut tor) = tor else { return };
            while !link.output().is_empty()
                && let Ok(count @ 1..) = promptly("", tor.write(link.output())).await
            {
                link.consume(metronome.now(), count);
            }
        };
        tokio::join!(close_wire, deliver_rest);
    }
}
