//! Plain records of what a call did. Predictions and errors both carry them.

mod attempt;
mod certificate;
mod confidence;
mod failure;
mod passage;
mod quote;
mod span_id;
mod step_text;
mod trace;
mod usage;
mod vote;

pub use attempt::{Attempt, AttemptStatus, Enforcement};
pub use certificate::{Certificate, Guarantee};
pub(crate) use certificate::{Reference, Subject};
pub use confidence::{Confidence, ConfidenceSource};
pub use failure::Failure;
pub use passage::{Passage, Retrieval};
pub use quote::Quote;
pub use span_id::SpanId;
pub(crate) use step_text::{MAY_HAVE_TAKEN_EFFECT, describe_steps, latest_in_short};
pub use trace::{FailedStep, Step, Trace, TracedCall};
pub use usage::Spend;
pub use usage::Usage;
pub use vote::VoteCount;
