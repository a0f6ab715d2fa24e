//! The molders: state machines that make a link follow a schedule.
//!
//! The client decides and the bridge obeys. Each outgoing frame has an [`Order`] for the bridge,
//! and each incoming one a [`Report`] of the bridge's queue. The caller carries frames between
//! them, whole and in order, at one size, with dummies that an observer cannot tell from data.
//!
//! Under the `flock` profile, real cells decide only what fills a slot, and what is chosen in
//! [`decide`]. Nothing else here may look at them.

mod bridge;
mod client;
mod decide;
mod frame;
mod queue;
mod slots;

pub use bridge::{BridgeMolder, OrderError};
pub use client::ClientMolder;
pub use decide::{Choice, Decision, Ending};
pub use frame::{Frame, Order, Report, Run};
use mockingbird_schema::Micros;
pub use queue::QueueFull;

/// Under the `paper` profile, a burst is held until no cell has come for this long (section 6.2).
const HOLD: Micros = Micros::from_millis(50);

/// The first moment after `now` that is a whole number of `grid`s past `origin`.
fn on_grid(origin: Micros, grid: Micros, now: Micros) -> Micros {
    if now < origin {
        return origin;
    }
    origin + Micros((now.since(origin).0 / grid.0 + 1).saturating_mul(grid.0))
}
