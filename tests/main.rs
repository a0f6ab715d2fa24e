//! End-to-end tests, in one program so that they link once and share their bundles.
//!
//! They need the programs that `tests/run` installs. All their traffic stays on loopback.

#![cfg(test)]

mod audit;
mod authorities;
mod collect;
mod command_line;
mod crashes;
mod ffi;
mod hostile_authority;
mod hostile_mirror;
mod http;
mod molding;
#[cfg(feature = "onion")]
mod onion;
mod operation;
mod planning;
mod stored;
mod stream;
mod support;
mod transport;
mod transport_bridge;
mod transport_bundles;
mod transport_figures;
mod transport_link;
mod transport_network;
mod trial;
