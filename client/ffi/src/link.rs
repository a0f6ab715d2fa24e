//! A molded stream, as a file descriptor.

use std::ffi::{c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use mockingbird_client::{
    BridgeLine, ConnectError, Connector, OpenLink, PlanOptions, StreamError, VisitGuard,
};
use tokio::net::TcpStream;

use crate::arguments::{construct, folder, free, given, text};
use crate::mb_status::{
    self, MB_BAD_ARGUMENT, MB_BROKEN, MB_NO_BUNDLE, MB_NOT_CONNECTED, MB_REFUSED, MB_SYSTEM,
};
use crate::schedule::options;
use crate::status::{Failure, guard};

/// The threads that mold a stream. You read and write the stream through a descriptor.
pub struct mb_link {
    thread: JoinHandle<Result<(), StreamError>>,
    /// A client's, with its open visit.
    connector: Option<(Connector, Option<VisitGuard>)>,
}

/// A connection of the caller's.
pub(crate) enum Connection {
    Tcp(TcpStream),
    Unix(tokio::net::UnixStream),
}

/// Why a link did not open. A message is stored for the thread that has it, so it crosses as text.
pub(crate) struct Unopened(pub(crate) mb_status, pub(crate) String);

/// Opens a molded stream to the bridge of `bridge_line`, and sets `*fd` to a stream socket for it,
/// which is yours to read, write, poll, shut down and close.
///
/// The bridge hands out the bundle, which is verified and kept under the folder `cache`. `flags` is
/// MB_PLAN_DEFAULT or one MB_LEVEL_. It blocks until the link is up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_connect(
    bridge_line: *const c_char,
    cache: *const c_char,
    flags: u32,
    fd: Option<&mut MaybeUninit<c_int>>,
    out: Option<&mut MaybeUninit<Option<Box<mb_link>>>>,
) -> mb_status {
    // SAFETY: the header asks for NUL-terminated strings.
    construct(out, || unsafe { connect(None, bridge_line, cache, flags, fd) })
}

/// Does as mb_connect() over `socket`, a TCP or Unix stream socket that you have just connected to
/// the bridge. The link uses a duplicate, and makes both non-blocking. Close yours after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_connect_over(
    socket: c_int,
    bridge_line: *const c_char,
    cache: *const c_char,
    flags: u32,
    fd: Option<&mut MaybeUninit<c_int>>,
    out: Option<&mut MaybeUninit<Option<Box<mb_link>>>>,
) -> mb_status {
    // SAFETY: the header asks for NUL-terminated strings, and for a socket that is open.
    construct(out, || unsafe { connect(Some(duplicate(socket)?), bridge_line, cache, flags, fd) })
}

/// Says that a page starts on a client's link, and that any before it is over. Nobody has to.
#[unsafe(no_mangle)]
pub extern "C" fn mb_link_begin_visit(link: Option<&mut mb_link>) -> mb_status {
    guard(|| {
        let (connector, visit) = client(link)?;
        *visit = Some(connector.begin_visit());
        Ok(())
    })
}

/// Says that the page is over.
#[unsafe(no_mangle)]
pub extern "C" fn mb_link_end_visit(link: Option<&mut mb_link>) -> mb_status {
    guard(|| {
        client(link)?.1 = None;
        Ok(())
    })
}

/// Waits until both ends have closed the stream and the wire has stopped, and frees the link. So
/// close the descriptor first. After a page it takes some tens of seconds, and a program that exits
/// sooner shows when the page ended.
///
/// A link that breaks ends the descriptor's input too. MB_BROKEN tells that from an orderly end.
#[unsafe(no_mangle)]
pub extern "C" fn mb_link_wait(link: Option<Box<mb_link>>) -> mb_status {
    guard(|| {
        let outcome = given(link, "link")?.thread.join();
        let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        outcome.map_err(|cause| MB_BROKEN.because(cause))
    })
}

/// Frees a link without waiting. Its threads go on until the stream is closed and the wire has
/// stopped, so the library must stay loaded.
#[unsafe(no_mangle)]
pub extern "C" fn mb_link_free(link: Option<Box<mb_link>>) {
    free(link);
}

/// The strings must be null or NUL-terminated.
unsafe fn connect(
    socket: Option<OwnedFd>,
    bridge_line: *const c_char,
    cache: *const c_char,
    flags: u32,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> Result<mb_link, Failure> {
    let fd = given(fd, "fd")?.write(-1);
    // SAFETY: the caller vouches for them.
    let (line, cache) = unsafe { (text(bridge_line, "bridge_line")?, folder(cache, "cache")?) };
    let line: BridgeLine = line.parse().map_err(|cause| MB_BAD_ARGUMENT.because(cause))?;
    let options = options(flags)?;
    if options.with_level(None) != PlanOptions::default() {
        return Err(MB_BAD_ARGUMENT.because("a link's `flags` may only choose a level"));
    }
    let connector = Connector::new(cache).with_level(options.level);
    let own = connector.clone();
    let open = async move || {
        let (credentials, directory) =
            (&line.credentials, own.open_directory(&line.credentials).await?);
        Ok(match socket.map(Connection::adopt).transpose()? {
            None => own.open(line.dial().await?, credentials, directory).await?,
            Some(Connection::Tcp(socket)) => own.open(socket, credentials, directory).await?,
            Some(Connection::Unix(socket)) => own.open(socket, credentials, directory).await?,
        })
    };
    Ok(mb_link { connector: Some((connector, None)), ..start(open, fd)? })
}

fn client(link: Option<&mut mb_link>) -> Result<&mut (Connector, Option<VisitGuard>), Failure> {
    let connector = given(link, "link")?.connector.as_mut();
    connector.ok_or_else(|| MB_BAD_ARGUMENT.because("only a client's link has visits"))
}

/// Opens a link on a thread of its own, which then carries the other end of `*fd`.
pub(crate) fn start(
    open: impl AsyncFnOnce() -> Result<OpenLink, Unopened> + Send + 'static,
    fd: &mut c_int,
) -> Result<mb_link, Failure> {
    let system = |cause| MB_SYSTEM.because(cause);
    let ((near, far), (tell, told)) = (UnixStream::pair().map_err(system)?, mpsc::channel());
    far.set_nonblocking(true).map_err(system)?;
    let run = move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let far = tokio::net::UnixStream::from_std(far)?;
            match open().await {
                Ok(link) => {
                    let _ = tell.send(Ok(()));
                    link.carry(far).await
                }
                Err(cause) => Ok(_ = tell.send(Err(cause))),
            }
        })
    };
    let thread = thread::Builder::new().name("mockingbird".into()).spawn(run).map_err(system)?;
    let opened = told.recv();
    if let Ok(Ok(())) = opened {
        *fd = near.into_raw_fd();
        return Ok(mb_link { thread, connector: None });
    }
    let ended = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
    Err(match (opened, ended) {
        (Ok(Err(Unopened(status, cause))), _) => status.because(cause),
        (_, Err(cause)) => MB_SYSTEM.because(cause),
        (_, Ok(())) => MB_SYSTEM.because("the link's thread ended"),
    })
}

/// `socket` must be negative, or open for the length of the call.
pub(crate) unsafe fn duplicate(socket: c_int) -> Result<OwnedFd, Failure> {
    let unusable = |cause| MB_BAD_ARGUMENT.because(format_args!("`socket` is unusable: {cause}"));
    if socket < 0 {
        return Err(unusable(io::ErrorKind::InvalidInput.into()));
    }
    // SAFETY: the caller vouches for a descriptor that is not negative.
    let socket = unsafe { BorrowedFd::borrow_raw(socket) };
    match socket2::SockRef::from(&socket).r#type().map_err(unusable)? {
        socket2::Type::STREAM => socket.try_clone_to_owned().map_err(unusable),
        _ => Err(unusable(io::Error::other("it is no stream socket"))),
    }
}

impl Connection {
    /// It needs a Tokio runtime.
    pub(crate) fn adopt(socket: OwnedFd) -> io::Result<Self> {
        let socket = socket2::Socket::from(socket);
        socket.set_nonblocking(true)?;
        match socket.local_addr()?.is_unix() {
            true => tokio::net::UnixStream::from_std(socket.into()).map(Self::Unix),
            false => TcpStream::from_std(socket.into()).map(Self::Tcp),
        }
    }
}

impl From<ConnectError> for Unopened {
    fn from(error: ConnectError) -> Self {
        let status = match error {
            ConnectError::Line(_) | ConnectError::NoAuthorities => MB_BAD_ARGUMENT,
            ConnectError::Cache(_) => MB_SYSTEM,
            ConnectError::BadBundle(_) => MB_REFUSED,
            ConnectError::NoBundle(_) => MB_NO_BUNDLE,
            _ => MB_NOT_CONNECTED,
        };
        Self(status, error.to_string())
    }
}

impl From<io::Error> for Unopened {
    fn from(error: io::Error) -> Self {
        Self(MB_NOT_CONNECTED, error.to_string())
    }
}
