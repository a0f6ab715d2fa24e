//! Mockingbird as a Tor pluggable transport, by version 1 of Tor's pt-spec.
//!
//! [`run`] is the whole managed process, client or bridge, and a [`Controller`] asks a running one
//! for its [`Status`] or tells it of visits. The crate is for Unix.
//!
//! The links themselves are those of `mockingbird_client`'s `Connector` and `Acceptor`. This crate
//! adds what tor needs around them, and a bridge's caps.

mod advice;
mod bridge;
mod bundles;
mod caps;
mod client;
mod control;
mod controller;
mod line_file;
mod lobby;
mod managed;
mod metrics;
mod or_port;
mod process;
mod quota;
mod request;
mod status;

pub use caps::Limits;
pub use control::CONTROL_SOCKET;
pub use controller::{ControlError, Controller};
use managed::Severity;
pub use managed::{Environment, Message, Role, SetupError};
pub use mockingbird_client::link::Traffic;
pub use process::{Options, Parent, run};
pub use request::{Request, RequestError};
pub use status::{BridgeStatus, BundleStatus, ClientStatus, Refusals, Status};
