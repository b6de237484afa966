//! Plain records of what a call did. Predictions and errors both carry them.

mod attempt;
mod failure;
mod usage;

pub use attempt::{Attempt, AttemptStatus, Enforcement};
pub use failure::Failure;
pub use usage::Usage;
