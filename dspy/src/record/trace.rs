use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The predictor calls and tool calls that led to one prediction, in the order that they ended.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"answer": "Oslo"}"#]).context();
/// let out = Predict::<Qa>::new().call(&cx, QaInput::new("Capital of Norway?")).await?;
/// assert_eq!(out.trace().last("self").unwrap().output()["answer"], "Oslo");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    pub(crate) calls: Vec<Arc<TracedCall>>,
    pub(crate) steps: Vec<Step>,
    pub(crate) retrievals: Vec<Arc<super::Retrieval>>,
    pub(crate) missed_suggestions: Vec<super::Failure>,
    /// Whether an agent had to be told to answer.
    pub(crate) was_forced: bool,
    pub(crate) vote_count: Option<super::VoteCount>,
    /// Whether the last cascade went past its cheap stage.
    pub(crate) was_escalated: Option<bool>,
    pub(crate) confidence: Option<Arc<super::Confidence>>,
}

/// One successful call of a predictor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TracedCall {
    pub(crate) predictor: String,
    // The two sides are kept as JSON text, because most traces are never read.
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) reasoning: Option<String>,
}

/// One tool call of an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// What the model said before the call.
    pub thought: Option<String>,
    /// The tool's name.
    pub tool: String,
    /// The arguments.
    pub arguments: Value,
    /// What the model was told in return.
    pub observation: String,
    /// Whether the observation describes a failure.
    pub is_error: bool,
    /// Whether a synchronous tool was still running at its timeout, so that its outcome was
    /// unknown. The call may have taken effect since. If a result arrived, a later step for the
    /// same call has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_running: bool,
}

impl Step {
    /// A call that succeeded, with no thought before it.
    pub fn new(tool: impl Into<String>, arguments: Value, observation: impl Into<String>) -> Self {
        Self {
            thought: None,
            tool: tool.into(),
            arguments,
            observation: observation.into(),
            is_error: false,
            is_running: false,
        }
    }
}

/// Where a [`Pipeline`](crate::Pipeline) stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedStep {
    /// The step's position, from zero.
    pub index: usize,
    /// The name of the step's module.
    pub module: String,
    /// What each step before it returned.
    pub earlier_outputs: Vec<Value>,
}

impl Trace {
    /// Every predictor call.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &TracedCall> + ExactSizeIterator {
        self.calls.iter().map(|call| &**call)
    }

    /// The last call of the predictor with this name.
    pub fn last(&self, predictor: &str) -> Option<&TracedCall> {
        self.calls().rfind(|call| call.predictor == predictor)
    }

    /// Every tool call.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Every query of a retriever.
    pub fn retrievals(
        &self,
    ) -> impl DoubleEndedIterator<Item = &super::Retrieval> + ExactSizeIterator {
        self.retrievals.iter().map(|retrieval| &**retrieval)
    }

    /// How sure the last answer is, with its source and each label's probability. It is `None` if
    /// that answer was not measured, even if an earlier one was.
    pub fn confidence(&self) -> Option<&super::Confidence> {
        self.confidence.as_deref()
    }

    pub(crate) fn extend(&mut self, later: &Self) {
        if later.confidence.is_some() || !later.calls.is_empty() {
            self.confidence.clone_from(&later.confidence);
        }
        self.calls.extend_from_slice(&later.calls);
        self.steps.extend_from_slice(&later.steps);
        self.retrievals.extend_from_slice(&later.retrievals);
        self.missed_suggestions.extend_from_slice(&later.missed_suggestions);
        self.was_forced |= later.was_forced;
        self.was_escalated = later.was_escalated.or(self.was_escalated);
        self.vote_count = later.vote_count.or(self.vote_count);
    }
}

impl TracedCall {
    /// The predictor's name in the program that was called.
    pub fn predictor(&self) -> &str {
        &self.predictor
    }

    /// The input fields.
    pub fn input(&self) -> Value {
        serde_json::from_str(&self.input).unwrap_or_default()
    }

    /// The output fields, with `reasoning` first for a chain of thought.
    pub fn output(&self) -> Value {
        serde_json::from_str(&self.output).unwrap_or_default()
    }

    /// The chain of thought, or else the model's own thinking where the provider shows it.
    pub fn reasoning(&self) -> Option<&str> {
        self.reasoning.as_deref()
    }
}
