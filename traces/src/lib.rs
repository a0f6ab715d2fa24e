//! Reads and writes the trace files of website-fingerprinting research.
//!
//! Start from [`read`], which gives a [`Visit`] for each trace in a folder.

mod folder;
pub mod synthetic;
mod text;
mod visit;

pub use folder::{ReadError, read};
pub use text::{LineError, write_defended, write_text};
pub use visit::Visit;
