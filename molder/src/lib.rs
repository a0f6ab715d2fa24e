//! The molders: state machines that make a link follow a Mockingbird schedule.
//!
//! This crate is for those who bring a link of their own. It does no I/O, reads no clock and runs
//! no model. Start from [`ClientMolder`] and [`BridgeMolder`]; `mockingbird-client` plans the
//! [`Schedule`] that the first one needs.
//!
//! The client decides and the bridge obeys. Each outgoing frame has an [`Order`] for the bridge,
//! and each incoming one a [`Report`] of the bridge's queue. The caller carries frames between
//! them, whole and in order, at one size, with dummies that an observer cannot tell from data.
//!
//! Real cells decide only what fills a slot, and each [`Decision`]. Given the schedule and the
//! decisions, the wire is the same for every page.
//!
//! ```
//! use mockingbird_molder::{BridgeMolder, ClientMolder, Moment, Schedule};
//!
//! fn first_frame(schedule: Schedule) -> Result<(), Box<dyn std::error::Error>> {
//!     let now = Moment::ZERO;
//!     let (mut client, mut bridge) = (ClientMolder::new(schedule, now)?, BridgeMolder::default());
//!     client.push(now, "a cell")?;
//!     while let Some(frame) = client.poll(now) {
//!         assert_eq!(bridge.receive(now, frame)?, Some("a cell"));
//!     }
//!     // Poll each again at its `next_poll()`.
//!     Ok(())
//! }
//! ```

mod bridge;
mod bursts;
mod client;
mod decide;
mod demand;
mod frame;
mod pace;
mod pacer;
pub mod paper;
mod queue;
mod schedule;
mod slots;
mod time;
mod weave;

pub use bridge::{BridgeMolder, OrderError};
pub use bursts::{Bursts, Direction};
pub use client::ClientMolder;
pub use decide::{Choice, Decision, State};
pub use demand::VisitId;
pub use frame::{Frame, HeaderError, Order, Report, Run};
pub use pace::{Murmur, Pace, Stream, Surge};
pub use pacer::{Batch, Leg, Pacer};
pub use queue::{QUEUE_LIMIT, QueueFull};
pub use schedule::{Schedule, Unpaced};
pub use time::{Micros, Moment};
