//! What a person should do about each error.

use crate::{ControlError, SetupError};

impl SetupError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Name it in a torrc as docs/transport.md shows, and let tor start it."
    }
}

impl ControlError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Check that tor runs as this user. Its log names the control socket and any fault."
    }
}
