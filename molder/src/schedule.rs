//! A schedule: a pace, and a fresh walk for each surge.

use std::fmt;

use crate::{Bursts, Pace};

/// What a link follows. It is the same for every site, and is not `Clone`, since two links under
/// one schedule could be told to belong together.
pub struct Schedule {
    pace: Option<Pace>,
    walk: Box<dyn FnMut() -> Bursts + Send + Sync>,
    /// The next walk, if it has been made.
    ahead: Option<Bursts>,
    pub(crate) draw: u64,
}

/// A molder was given a schedule without a usable pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the molder cannot follow this schedule: {0}")]
pub struct Unpaced(pub(crate) &'static str);

impl Unpaced {
    /// What is wrong with the pace.
    pub fn cause(self) -> &'static str {
        self.0
    }
}

impl Schedule {
    /// Makes the first walk. The `paper` profile has no `pace`, and `draw` is a random number.
    pub fn new(
        pace: Option<Pace>,
        mut walk: impl FnMut() -> Bursts + Send + Sync + 'static,
        draw: u64,
    ) -> Self {
        Self { pace, ahead: Some(walk()), walk: Box::new(walk), draw }
    }

    /// The bursts of its first walk, before pacing: outgoing, incoming and so on.
    pub fn bursts(&self) -> &Bursts {
        const NONE: &Bursts = &Bursts(Vec::new());
        self.ahead.as_ref().unwrap_or(NONE)
    }

    /// Its pace, or `None` under the `paper` profile.
    pub fn pace(&self) -> Option<&Pace> {
        self.pace.as_ref()
    }

    /// Its pace, if a molder can follow that.
    pub fn checked_pace(&self) -> Result<&Pace, Unpaced> {
        let pace = self.pace().ok_or(Unpaced("the paper profile has no pace"))?;
        pace.check().map(|()| pace)
    }

    #[inline]
    pub(crate) fn walk_ahead(&mut self) {
        self.ahead.get_or_insert_with(&mut self.walk);
    }

    pub(crate) fn take_walk(&mut self) -> Bursts {
        self.ahead.take().unwrap_or_else(&mut self.walk)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule").field("pace", &self.pace).finish_non_exhaustive()
    }
}
