//! Replay: drives the molders with recorded visits, on a virtual clock.
//!
//! A directory fits its paces with it, and an audit measures with it. Start from [`Page`], or from
//! [`Session`] for visits in a row.

mod link;
mod observe;
mod page;
mod paper;
mod session;
mod shortcut;
mod tally;

pub use link::{Hints, ROUND_TRIP, Replayed};
pub use observe::Observed;
pub use page::{Feed, Model, Page};
pub use session::{Session, Sighting};
pub use tally::Tally;
