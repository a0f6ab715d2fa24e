//! Reads and writes the trace files of website-fingerprinting research.
//!
//! Start from [`read`], which gives a [`Visit`] for each trace in a folder, an archive or a file,
//! and refuses the set if one is broken. [`survey`] goes on past broken files and reports on all.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("example.org-0"), "0.0\t1\n0.2\t-1\n0.3\t-1\n")?;
//! let visits = mockingbird_traces::read(folder.path())?;
//! assert_eq!(*visits[0].trace.bursts(), [1, 2]);
//! # Ok(()) }
//! ```

mod archive;
mod capture;
mod cell_count;
mod convert;
mod entry;
mod error;
mod expansion;
mod file;
mod finding;
mod format;
mod kind;
mod layout;
mod limits;
mod name;
mod npz;
mod report;
mod survey;
pub mod synthetic;
pub mod table;
mod text;
mod timing;
mod tree;
mod visit;

pub use convert::{WriteError, write_folder, write_npz};
pub use error::{Fault, ReadError};
pub use finding::Reason;
pub use format::Format;
pub use survey::{LeftOut, Survey, read, read_archive, survey};
pub use text::{write_dated, write_defended, write_text};
pub use visit::Visit;
