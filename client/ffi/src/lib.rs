//! The Mockingbird client for C programs, such as tor.
//!
//! cbindgen turns the doc comments here into `include/mockingbird.h`, so they speak to a C
//! programmer. Start from [`mb_directory_open`].
//!
//! # Safety
//!
//! Every function has the contract at the top of the header. The exported functions take references
//! in `Option`, which has the ABI of a pointer that may be null, so only strings and arrays need
//! `unsafe` code.

#![expect(non_camel_case_types, reason = "the names are C's")]
#![expect(clippy::missing_safety_doc, reason = "one contract covers every function")]

mod arguments;
mod bridge_molder;
mod client_molder;
mod directory;
#[cfg(feature = "net")]
mod fetcher;
mod frame;
mod schedule;
mod status;

pub use bridge_molder::*;
pub use client_molder::*;
pub use directory::*;
#[cfg(feature = "net")]
pub use fetcher::*;
pub use frame::*;
pub use schedule::*;
pub use status::*;
