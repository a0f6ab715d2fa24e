//! Mockingbird's vocabulary and its bundle format, with the checks that a bundle must pass.
//!
//! It is for the other Mockingbird crates, and for anyone who writes a client or a directory of
//! their own. Nothing here does I/O or reads a clock.
//!
//! To read a bundle, start from [`Signed::verify`]. Each check returns what the next one needs,
//! and only the last gives a [`Verified`] bundle. To write one, start from [`Draft`].
//!
//! ```
//! use mockingbird_schema::{BundleError, History, Signed, Trust, UnixTime, Verified};
//!
//! fn check(bytes: &[u8], trust: &Trust, now: UnixTime) -> Result<Verified, BundleError> {
//!     Signed::verify(bytes, trust)?.check_time(now)?.check_history(&History::default())?.open()
//! }
//! ```

mod bounds;
mod codec;
#[cfg(feature = "delta")]
pub mod delta;
mod digest;
mod envelope;
mod error;
mod format_1;
mod history;
mod keys;
mod manifest;
mod references;
mod site;
mod time;
mod trace;
mod trust;
mod unverified;
mod verify;

pub use bounds::{FEWEST_CELLS, LONGEST_VALIDITY};
pub use digest::Digest;
pub use envelope::{Draft, LARGEST_BUNDLE, MAGIC, cosign};
pub use error::BundleError;
pub use history::History;
pub use keys::{Certificate, Grant, KeyError, PublicKey, SecretKey, Signer};
pub use manifest::{
    Collected, Cost, Epoch, Estimate, KnownAnswer, Level, LevelError, Manifest, Offer, Validity,
    WalkRules,
};
pub use mockingbird_molder::{Bursts, Direction, Micros, Moment, Pace};
pub use references::{DETECTOR_BURSTS, Listing, References};
pub use site::{Site, SiteError};
pub use time::UnixTime;
pub use trace::{Cell, Trace};
pub use trust::{Trust, TrustError};
pub use unverified::Unverified;
pub use verify::{Latest, Signed, Timely, Verified};
