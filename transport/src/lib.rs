//! Mockingbird as a Tor pluggable transport, by version 1 of Tor's pt-spec.
//!
//! [`run`] is the whole managed process, client or bridge, and [`Announcer`] tells a running client
//! of visits. The crate is for Unix.
//!
//! Beneath them, a [`Link`] turns a byte stream into frames that follow a molder. It does no I/O
//! and takes the time as an argument, for those who bring their own sockets:
//!
//! ```
//! use mockingbird_client::{Ending, Micros, Schedule};
//! use mockingbird_transport::{Link, LinkError};
//!
//! fn first_frames(schedule: Schedule, now: Micros) -> Result<(), LinkError> {
//!     let mut client = Link::client(schedule, Ending::Idle, Micros::from_millis(80), now);
//!     let mut bridge = Link::bridge(now);
//!     client.write(now, b"tor's bytes");
//!     while let Some(frame) = client.poll(now)? {
//!         bridge.receive(now, &frame)?;
//!     }
//!     assert_eq!(bridge.output(), b"tor's bytes");
//!     // Poll each again at its `next_poll()`.
//!     Ok(())
//! }
//! ```

mod frame;
mod link;
mod managed;
mod request;
mod shell;
mod stream;

pub use frame::{FRAME_BYTES, PAYLOAD_BYTES};
pub use link::{Bridge, Client, Link, LinkError, PATIENCE, Side};
use managed::Severity;
pub use managed::{Environment, Message, SetupError};
pub use request::{Request, RequestError};
#[doc(hidden)]
pub use shell::socks;
pub use shell::{AnnounceError, Announcer, ClientOptions, Parent, run};
pub use stream::WINDOW_BYTES;
