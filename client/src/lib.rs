//! The Mockingbird client: a website-fingerprinting defense for those who build Tor clients.
//!
//! `connect` takes a Bridge line and gives a stream to that bridge's tor. It gets the bundle from
//! the bridge, verifies it, plans from it, and molds all that crosses.
//!
//! ```no_run
//! # #[cfg(feature = "net")]
//! # async fn talk(bridge_line: &str, cells: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
//! use tokio::io::AsyncWriteExt;
//!
//! let mut stream = mockingbird_client::connect(bridge_line, "cache").await?;
//! stream.write_all(cells).await?;
//! # Ok(())
//! # }
//! ```
//!
//! A `Connector` does the same with options, or over a stream of the caller's, and an `Acceptor` is
//! the bridge's end. They and the `Fetcher` need Tokio, and the default `net` feature.
//!
//! For a link of your own, start from a [`Directory`], which keeps a verified [`Bundle`] and plans
//! a [`Schedule`] from it. A [`link::Link`] follows that with a byte stream, and a [`ClientMolder`]
//! and a [`BridgeMolder`] with cells. None of these three does I/O or reads a clock.

mod advice;
mod bundle;
mod cache;
mod directory;
pub mod link;
#[cfg(feature = "net")]
mod net;
mod plan;
mod random;
mod refresh_policy;
#[cfg(feature = "net")]
mod stream;
#[cfg(feature = "net")]
mod tls;
mod walk;

pub use bundle::{Bundle, LoadError};
pub use cache::CacheError;
pub use directory::{Clock, Directory, InstallError, Installed};
pub use mockingbird_models::DetectorError;
pub use mockingbird_molder::{
    self as molder, BridgeMolder, Choice, ClientMolder, Decision, Frame, HeaderError, Micros,
    Moment, Order, OrderError, Pace, QUEUE_LIMIT, QueueFull, Report, Run, Schedule, State, Unpaced,
    VisitId,
};
pub use mockingbird_schema::{
    self as schema, BundleError, Bursts, Certificate, Digest, Epoch, History, Level, LevelError,
    Manifest, References, Site, SiteError, Trust, TrustError, UnixTime, Validity,
};
#[cfg(feature = "net")]
pub use net::{Dialer, FetchError, Fetcher, RefreshError, Refreshed, Route};
pub use plan::{Duplex, PlanError, PlanOptions, Profile, Subject, Targets};
/// The version whose random sources [`Bundle::plan`] and [`RefreshPolicy`] take.
pub use rand;
pub use random::fresh_rng;
pub use refresh_policy::RefreshPolicy;
#[cfg(feature = "net")]
pub use stream::{
    AcceptError, Acceptor, Applicant, BridgeLine, ByteStream, ConnectError, Connector,
    ConnectorStatus, Credentials, GreetingError, IdentityError, LineError, LinkStatus,
    MoldedStream, OpenLink, Refusal, StreamError, VisitGuard, connect,
};
pub use walk::{Walk, Walker};
