use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Failure, Usage};

/// One try at an answer: a model call, with its retries, and the verdict on its reply.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Count: text -> words: u32);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"words": "many"}"#, r#"{"words": 2}"#]).context();
/// let out = Predict::<Count>::new().call(&cx, CountInput::new("two words")).await?;
/// let statuses: Vec<_> = out.attempts().iter().map(|attempt| attempt.status).collect();
/// assert_eq!(statuses, [dspy::AttemptStatus::Undecodable, dspy::AttemptStatus::Ok]);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The name of the predictor that asked.
    pub predictor: String,
    /// The model that was asked, as `provider/name`.
    pub model: String,
    /// The verdict.
    pub status: AttemptStatus,
    /// What was wrong: each misfit and broken rule, or the error that left no reply.
    pub failures: Vec<Failure>,
    /// The model's text, where it was not accepted as it stood.
    pub reply: Option<String>,
    /// How the output schema was applied.
    pub enforcement: Enforcement,
    /// The tokens it used.
    pub usage: Usage,
    /// Its cost in US dollars, or `None` where the price is unknown.
    pub cost: Option<f64>,
    /// How long it took.
    pub latency: Duration,
    /// Whether the reply came from the response cache.
    pub cached: bool,
}

/// The verdict on an [`Attempt`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    /// The reply met the contract.
    Ok,
    /// The reply met the contract, but not every `suggest` rule.
    MissedSuggestion,
    /// The reply had no single reading that fits the output type.
    Undecodable,
    /// The reply fitted the type but broke a rule.
    BrokeRule,
    /// No whole reply came.
    Failed(crate::error::ErrorKind),
}

/// What a provider does with an output schema.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforcement {
    /// It enforces the schema and shows it to the model, as hosted APIs do.
    Native,
    /// It enforces the schema but the model never sees it, as with llama.cpp and the embedded
    /// model. A grammar of your own should let a string pass its greatest length, so that a text
    /// which is too long is refused rather than cut off.
    Grammar,
    /// It cannot enforce this schema, so the prompt has to carry it.
    Prompt {
        /// Why not.
        reason: String,
    },
}
