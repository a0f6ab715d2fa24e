//! The bridge's end of molded streams.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use mockingbird_client::{AcceptError, Acceptor};

use crate::arguments::{construct, folder, free, given};
use crate::link::{Connection, Unopened, duplicate, start};
use crate::mb_status::{self, MB_NOT_CONNECTED, MB_SYSTEM};
use crate::status::guard;
use crate::{mb_directory, mb_link};

/// The bridge's end of molded streams, with its key and its secret. Threads may share one.
pub struct mb_acceptor {
    acceptor: Acceptor,
    words: CString,
}

/// Reads the bridge's key and secret from the folder `state`, or makes them. Clients are handed the
/// latest bundle of `directory`, which you keep fresh. It blocks on the disk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_acceptor_open(
    state: *const c_char,
    directory: Option<&mb_directory>,
    out: Option<&mut MaybeUninit<Option<Box<mb_acceptor>>>>,
) -> mb_status {
    construct(out, || {
        // SAFETY: the header asks for NUL-terminated strings.
        let state = unsafe { folder(state, "state") }?;
        let acceptor =
            Acceptor::open(state, Some(given(directory, "directory")?.directory.clone()));
        let acceptor = acceptor.map_err(|cause| MB_SYSTEM.because(cause))?;
        let words = CString::new(acceptor.credentials().words().join(" ")).unwrap_or_default();
        Ok(mb_acceptor { acceptor, words })
    })
}

/// What follows `Bridge mockingbird ADDRESS:PORT` in its Bridge line. The text is valid until the
/// acceptor is freed.
#[unsafe(no_mangle)]
pub extern "C" fn mb_acceptor_words(
    acceptor: Option<&mb_acceptor>,
    words: Option<&mut MaybeUninit<*const c_char>>,
) -> mb_status {
    guard(|| {
        given(words, "words")?.write(given(acceptor, "acceptor")?.words.as_ptr());
        Ok(())
    })
}

/// Makes a client's connection into a molded stream of up to 20 Mbit/s each way. `socket` and `*fd`
/// are as for mb_connect_over(). It blocks until the link is up, and for 5 s on a stranger.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_accept(
    acceptor: Option<&mb_acceptor>,
    socket: c_int,
    fd: Option<&mut MaybeUninit<c_int>>,
    out: Option<&mut MaybeUninit<Option<Box<mb_link>>>>,
) -> mb_status {
    construct(out, || {
        let fd = given(fd, "fd")?.write(-1);
        let acceptor = given(acceptor, "acceptor")?.acceptor.clone();
        // SAFETY: the header asks for a socket that is open.
        let socket = unsafe { duplicate(socket) }?;
        let open = async move || {
            let applicant = match Connection::adopt(socket)? {
                Connection::Tcp(socket) => acceptor.greet(socket).await?,
                Connection::Unix(socket) => acceptor.greet(socket).await?,
            };
            Ok(applicant.welcome(|_| Ok(Acceptor::DEFAULT_CAP)).await?)
        };
        start(open, fd)
    })
}

/// Frees an acceptor. Its links go on.
#[unsafe(no_mangle)]
pub extern "C" fn mb_acceptor_free(acceptor: Option<Box<mb_acceptor>>) {
    free(acceptor);
}

impl From<AcceptError> for Unopened {
    fn from(error: AcceptError) -> Self {
        Self(MB_NOT_CONNECTED, error.to_string())
    }
}
