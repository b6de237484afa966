use std::time::Duration;

use super::{Failure, Usage};

/// One try at an answer: a model call and the verdict on its reply.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Attempt {
    /// The model that was asked, as `provider/name`.
    pub model: String,
    /// The verdict.
    pub status: AttemptStatus,
    /// What was wrong with the reply.
    pub failures: Vec<Failure>,
    /// The tokens it used.
    pub usage: Usage,
    /// How long it took.
    pub latency: Duration,
}

/// The verdict on an [`Attempt`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttemptStatus {
    /// The reply met the contract.
    Ok,
}

/// What a provider does with an output schema.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enforcement {
    /// It enforces the schema and shows it to the model, as hosted APIs do.
    Native,
    /// It enforces the schema but the model never sees it, as with llama.cpp and the embedded
    /// model.
    Grammar,
    /// It cannot enforce this schema, so the prompt has to carry it.
    Prompt {
        /// Why not.
        reason: String,
    },
}
