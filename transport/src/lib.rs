//! Mockingbird as a Tor pluggable transport, by version 1 of Tor's pt-spec.
//!
//! [`run`] is the whole managed process, client or bridge, and a [`Controller`] asks a running one
//! for its [`Status`] or tells it of visits. The crate is for Unix.
//!
//! Beneath them, a [`Link`] turns a byte stream into frames that follow a molder. It does no I/O
//! and takes the time as an argument, for those who bring their own sockets:
//!
//! ```
//! use mockingbird_client::{Micros, Schedule};
//! use mockingbird_transport::{LARGEST_SEGMENT, Link};
//!
//! fn first_frames(schedule: Schedule, now: Micros) -> Result<(), Box<dyn std::error::Error>> {
//!     let (round_trip, cap) = (Micros::from_millis(80), 4_000);
//!     let mut client = Link::client(schedule, round_trip, cap, now)?;
//!     let mut bridge = Link::bridge(cap, LARGEST_SEGMENT, rand::random(), now);
//!     client.write(now, b"tor's bytes");
//!     while let Some(departure) = client.poll(now)? {
//!         bridge.receive(departure.at, &departure.frame)?;
//!     }
//!     assert_eq!(bridge.output(), b"tor's bytes");
//!     // Poll each again at its `next_poll()`.
//!     Ok(())
//! }
//! ```

mod advice;
mod caps;
mod frame;
mod greeting;
mod line;
mod link;
mod managed;
mod request;
mod shell;
mod status;
mod stream;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use caps::Limits;
pub use frame::{LARGEST_SEGMENT, RECORD_BYTES, SLOT_BYTES};
pub use link::{Bridge, Client, Departure, Link, LinkError, OUTAGE, Side, Traffic};
use managed::Severity;
pub use managed::{Environment, Message, Role, SetupError};
pub use request::{Request, RequestError};
#[doc(hidden)]
pub use shell::socks;
pub use shell::{CONTROL_SOCKET, ControlError, Controller, Options, Parent, run};
pub use status::{BridgeStatus, BundleStatus, ClientStatus, Refusals, Status};
pub use stream::WINDOW_BYTES;

/// Nothing here panics while it holds a lock, so there is no poison to act on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
