//! What a person should do about each error.

use crate::{AuditError, SpecError, TrialError, Untimed};

const CHECK_TRACES: &str =
    "Run `mockingbird traces PATH` to see what is read and what is left out.";

impl AuditError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Plan(error) => error.advice(),
            _ => CHECK_TRACES,
        }
    }
}

impl TrialError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Plan(error) => error.advice(),
            Self::NoDecisions => "Take it out of --attackers.",
            Self::NothingToTune => "Name a rival, and leave out the keys to tune.",
            Self::TooFewToTune => "Give --attack-from a higher number.",
            _ => CHECK_TRACES,
        }
    }
}

impl SpecError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "docs/rivals.md describes each defense."
    }
}

impl Untimed {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Add `--profile paper`."
    }
}
