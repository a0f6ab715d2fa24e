//! Replays recorded visits through Mockingbird and attacks the result.
//!
//! It is for operators and researchers who want to know what a bundle costs and what it hides.
//! Start from [`audit()`], or from [`Defender`] to get defended traces for another attack tool.
//! [`trial()`] measures one defense at one setting, and knows the published rivals too.

mod advice;
mod attack;
mod audit;
mod defend;
mod experiment;
mod rivals;
mod split;
mod trial;

pub use attack::Attacker;
pub use audit::{
    AttackResult, AuditError, AuditOptions, CostResult, DefenseResult, ExposedSite, OpenWorld,
    Report, Spread, audit,
};
pub use defend::{Defended, Defender, Defense, Shaping, Untimed};
pub use split::Cut;
pub use trial::{
    Accuracy, DelayModel, Export, Spec, SpecError, Trial, TrialError, TrialOptions, trial,
};
