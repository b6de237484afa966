//! Plain records of what a call did. Predictions and errors both carry them.

mod attempt;
mod failure;
mod trace;
mod usage;

pub use attempt::{Attempt, AttemptStatus, Enforcement};
pub use failure::Failure;
pub use trace::{FailedStep, Step, Trace, TracedCall};
pub use usage::Usage;
