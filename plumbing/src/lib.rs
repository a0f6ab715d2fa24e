//! The file and socket handling that Mockingbird's crates share. An integrator needs none of it.

#[cfg(feature = "net")]
mod accept;
mod files;
#[cfg(feature = "net")]
mod patience;
#[cfg(feature = "net")]
pub mod socks;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "net")]
pub use accept::accept_each;
pub use files::{Access, lock_file, read_bounded, replace_file};
#[cfg(feature = "net")]
pub use patience::{PATIENCE, promptly};

/// Locks a mutex whose holders never panic, so that there is no poison to act on.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
