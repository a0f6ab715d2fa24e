//! Checks on what C passes in, and the handles that go back.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use mockingbird_client::Moment;

use crate::MB_NEVER;
use crate::mb_status::{self, MB_BAD_ARGUMENT, MB_BAD_UTF8, MB_NULL};
use crate::status::{Failure, guard};

#[inline(always)]
pub(crate) fn given<T>(pointer: Option<T>, name: &'static str) -> Result<T, Failure> {
    pointer.ok_or_else(|| null(name))
}

/// `MB_NEVER` is refused because every slot is due by then: a caller who fed an idle molder's next
/// poll back in would get dummies without end.
#[inline(always)]
pub(crate) fn moment(now: u64) -> Result<Moment, Failure> {
    match now {
        MB_NEVER => Err(MB_BAD_ARGUMENT.because("`now` is MB_NEVER, which is no time")),
        _ => Ok(Moment(now)),
    }
}

/// `pointer` must be null or lead to a NUL-terminated string that outlives `'a`.
pub(crate) unsafe fn text<'a>(
    pointer: *const c_char,
    name: &'static str,
) -> Result<&'a str, Failure> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller vouches for a pointer that is not null.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|cause| MB_BAD_UTF8.because(format_args!("`{name}` is not UTF-8: {cause}")))
}

/// As [`text`], for a folder's name.
pub(crate) unsafe fn folder<'a>(
    pointer: *const c_char,
    name: &'static str,
) -> Result<&'a str, Failure> {
    // SAFETY: the caller vouches for the pointer.
    match unsafe { text(pointer, name) }? {
        "" => {
            Err(MB_BAD_ARGUMENT.because(format_args!("`{name}` is empty, and must name a folder")))
        }
        path => Ok(path),
    }
}

/// `pointer` must be null or lead to `length` items that outlive `'a`.
pub(crate) unsafe fn array<'a, T>(
    pointer: *const T,
    length: usize,
    name: &'static str,
) -> Result<&'a [T], Failure> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // As when the -1 of a failed read() is passed on.
    if length > isize::MAX as usize / size_of::<T>() {
        return Err(MB_BAD_ARGUMENT.because(format_args!("`{name}` cannot be {length} long")));
    }
    // SAFETY: the caller vouches for a pointer that is not null, and the length is possible.
    Ok(unsafe { std::slice::from_raw_parts(pointer, length) })
}

/// Runs the body of a constructor, and leaves `*out` null if it fails.
pub(crate) fn construct<T>(
    out: Option<&mut MaybeUninit<Option<Box<T>>>>,
    make: impl FnOnce() -> Result<T, Failure>,
) -> mb_status {
    guard(|| {
        let out = given(out, "out")?.write(None);
        *out = Some(Box::new(make()?));
        Ok(())
    })
}

pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

#[cold]
#[inline(never)]
fn null(name: &'static str) -> Failure {
    MB_NULL.because(format_args!("`{name}` is NULL"))
}
