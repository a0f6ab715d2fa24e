//! Records visits to sites through tor, for a directory's operator to publish from. Linux only.
//!
//! Read a [`SiteList`], and give it to [`collect`]. Each of its stations is a browser and a tor
//! that carries nothing else:
//!
//! ```text
//! Chromium → gate → tor → tap → first hop
//! ```
//!
//! The gate is tor's only way in, and is open for one visit. The tap is the proxy through which tor
//! reaches its relays, and counts the cells.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use mockingbird_collect::{Options, SiteList, collect};
//!
//! let sites = SiteList::parse(b"example.org\nhttps://example.net/news\n")?;
//! let summary = collect(sites, "traces".as_ref(), Options::default(), |_| {}).await?;
//! assert!(summary.abandoned.is_empty());
//! # Ok(())
//! # }
//! ```

mod acceptor;
mod browser;
mod control;
mod devtools;
mod error;
mod folder;
mod gate;
mod program;
mod records;
mod roster;
mod run;
mod sites;
mod station;
mod tap;
mod tor;

pub use error::{CollectError, Failure};
pub use run::{Options, Progress, Summary, collect};
pub use sites::{ListError, SiteList};
