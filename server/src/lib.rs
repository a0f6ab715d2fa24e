//! Mockingbird's directory server, for relay operators and the `mockingbird` command.
//!
//! Start from [`Home`], a directory's folder: [`Home::init`] makes one, [`Home::publish`] turns
//! traces into a signed bundle there, and [`Server`] serves it.

mod advice;
mod catalog;
mod compose;
mod config;
mod error;
mod home;
mod keys;
mod publish;
mod release;
mod serve;
mod status;

pub use catalog::Contents;
pub use compose::{ComposeError, Drastic, Progress, Selection};
pub use config::{Config, ConfigError};
pub use error::HomeError;
pub use home::Home;
pub use keys::Rotation;
pub use publish::Published;
pub use serve::{Mirror, MirrorError, PublishFailure, ServeError, Server, Upkeep};
pub use status::Summary;
