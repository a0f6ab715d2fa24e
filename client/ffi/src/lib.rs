//! The Mockingbird client for C programs, such as tor.
//!
//! cbindgen turns the doc comments here into `include/mockingbird.h`, so they speak to a C
//! programmer. Start from `mb_connect`, or from [`mb_directory_open`] for a link of your own.
//!
//! # Safety
//!
//! Every function has the contract at the top of the header. The exported functions take references
//! in `Option`, which has the ABI of a pointer that may be null, so only strings and arrays need
//! `unsafe` code.

#![expect(non_camel_case_types, reason = "the names are C's")]
#![expect(clippy::missing_safety_doc, reason = "one contract covers every function")]

#[cfg(feature = "net")]
mod acceptor;
mod arguments;
mod bridge_molder;
mod client_molder;
mod directory;
#[cfg(feature = "net")]
mod fetcher;
mod frame;
#[cfg(feature = "net")]
mod link;
mod schedule;
mod status;

#[cfg(feature = "net")]
pub use acceptor::*;
pub use bridge_molder::*;
pub use client_molder::*;
pub use directory::*;
#[cfg(feature = "net")]
pub use fetcher::*;
pub use frame::*;
#[cfg(feature = "net")]
pub use link::*;
pub use schedule::*;
pub use status::*;

/// The library's version, such as "1.2.3". Releases that share the first two numbers share an ABI.
#[unsafe(no_mangle)]
pub extern "C" fn mb_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
