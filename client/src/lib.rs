//! The Mockingbird client: a website-fingerprinting defense for those who build Tor clients.
//!
//! A [`Directory`] keeps a verified [`Bundle`] and plans a [`Schedule`] from it for each link.
//! A [`ClientMolder`] and a [`BridgeMolder`] then make the link follow that schedule, all day.
//!
//! Only `Directory` and `Fetcher` do I/O. The rest takes the time and a random source as
//! arguments. Without the default `net` feature there is no network stack, and the caller hands
//! bundles to [`Directory::install`].
//!
//! ```no_run
//! # #[cfg(feature = "net")]
//! # async fn visit() -> Result<(), Box<dyn std::error::Error>> {
//! use mockingbird_client::{ClientMolder, Directory, Fetcher, Micros};
//!
//! let directory = Directory::open(std::fs::read_to_string("trust.toml")?.parse()?, "cache")?;
//! let mirrors = Fetcher::new(["https://mirror.example"])?.through_socks("127.0.0.1:9050".parse()?);
//! directory.refresh(&mirrors).await?;
//!
//! let schedule = directory.plan("https://example.org/page")?;
//! let now = Micros::ZERO;
//! let mut molder = ClientMolder::new(schedule, now)?;
//! molder.push(now, [0u8; 514])?;
//! while let Some(frame) = molder.poll(now) {
//!     // Send `frame.header` with `frame.cell`, or with a dummy if it has none.
//! }
//! // Poll again at `molder.next_poll()`.
//! # Ok(())
//! # }
//! ```

mod advice;
mod bundle;
mod cache;
mod directory;
mod files;
#[cfg(feature = "net")]
mod net;
mod plan;
mod refresh_policy;
mod walk;

pub use bundle::{Bundle, LoadError};
pub use cache::CacheError;
pub use directory::{Clock, Directory, InstallError, Installed};
#[doc(hidden)]
pub use files::{Access, lock_file, read_bounded, replace_file};
pub use mockingbird_molder::{
    BridgeMolder, Choice, ClientMolder, Decision, Frame, HeaderError, Order, OrderError, Pace,
    QUEUE_LIMIT, QueueFull, Report, Run, Schedule, State, Unpaced, VisitId,
};
pub use mockingbird_schema::{
    BundleError, Bursts, Epoch, Level, Micros, Site, SiteError, Trust, TrustError, UnixTime,
    Validity,
};
#[cfg(feature = "net")]
pub use net::{FetchError, Fetcher, RefreshError, Refreshed};
pub use plan::{Duplex, PlanError, PlanOptions, Profile, Subject, Targets};
/// The version whose random sources [`Bundle::plan`] and [`RefreshPolicy`] take.
pub use rand;
pub use refresh_policy::RefreshPolicy;
#[doc(hidden)]
pub use walk::{Walk, Walker};
