//! Error codes, their messages, and the guard that keeps panics in.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mockingbird_client::{InstallError, PlanError};

/// The outcome of a call. The numbers never change.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum mb_status {
    /// It worked.
    MB_OK = 0,
    /// A pointer is NULL.
    MB_NULL = 1,
    /// A string is not UTF-8.
    MB_BAD_UTF8 = 2,
    /// An argument means nothing: a site, an address, a Bridge line, a flag or a time.
    MB_BAD_ARGUMENT = 3,
    /// The trust file's text is unusable.
    MB_BAD_TRUST = 4,
    /// This machine failed: the cache cannot be read or written, or resources ran out.
    MB_SYSTEM = 5,
    /// The bundle fails a check. The directory keeps the one that it had.
    MB_REFUSED = 6,
    /// No mirror gave an acceptable bundle. The directory keeps the one that it had.
    MB_NOT_REFRESHED = 7,
    /// There is no usable bundle. Refresh, and hold traffic until that works.
    MB_NO_BUNDLE = 8,
    /// The bundle is past its grace period, or the clock is wrong. Hold traffic.
    MB_UNTIMELY = 9,
    /// The bundle cannot plan in the way that the flags ask.
    MB_UNPLANNABLE = 10,
    /// The molder's queue is full. Stop reading, and push the cell again after a poll.
    MB_QUEUE_FULL = 11,
    /// The other end sent a frame that no honest molder sends. Close the link.
    MB_BAD_FRAME = 12,
    /// A bug in the library. Free the handle, and report the message.
    MB_PANIC = 13,
    /// The other end was not reached, is not who it should be, or said no. Try again later.
    MB_NOT_CONNECTED = 14,
    /// A link did not end in good order, so bytes may be missing. Open another.
    MB_BROKEN = 15,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of this thread's latest failed call, or "" if there was none. It is valid until the
/// next call fails on this thread. It never names a visited site, so it is safe to log.
#[unsafe(no_mangle)]
pub extern "C" fn mb_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// A status whose message has been stored. It is one word, so that the molder's calls stay cheap.
pub(crate) struct Failure(mb_status);

impl mb_status {
    #[cold]
    #[inline(never)]
    pub(crate) fn because(self, cause: impl Display) -> Failure {
        let message = CString::new(cause.to_string().replace('\0', "\\0")).unwrap_or_default();
        // The store is gone once a thread has begun to exit. The status still gets through.
        let _ = LAST_ERROR.try_with(|last| last.replace(message));
        Failure(self)
    }
}

impl From<InstallError> for Failure {
    fn from(error: InstallError) -> Self {
        match error {
            InstallError::Refused(_) | InstallError::NoPace(_) => mb_status::MB_REFUSED,
            _ => mb_status::MB_SYSTEM,
        }
        .because(error)
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::NoBundle | PlanError::BadCache(_) => mb_status::MB_NO_BUNDLE,
            PlanError::Untimely(_) => mb_status::MB_UNTIMELY,
            PlanError::Site(_) => mb_status::MB_BAD_ARGUMENT,
            _ => mb_status::MB_UNPLANNABLE,
        }
        .because(error)
    }
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> mb_status {
    // A handle that a panic left half changed is still sound, and the caller is told to free it.
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(describe(panic))) {
        Ok(()) => mb_status::MB_OK,
        Err(Failure(status)) => status,
    }
}

#[cold]
fn describe(panic: Box<dyn Any + Send>) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message");
    mb_status::MB_PANIC.because(format_args!("a bug in Mockingbird: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_error() -> String {
        LAST_ERROR.with_borrow(|message| message.to_str().unwrap().to_owned())
    }

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guard(|| panic!("slot {}\0", std::hint::black_box(7))), mb_status::MB_PANIC);
        assert_eq!(last_error(), "a bug in Mockingbird: slot 7\\0");
    }

    #[test]
    fn each_thread_has_its_own_message() {
        mb_status::MB_SYSTEM.because("here");
        std::thread::spawn(|| assert_eq!(last_error(), "")).join().unwrap();
        assert_eq!(last_error(), "here");
    }
}
