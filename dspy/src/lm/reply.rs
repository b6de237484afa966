use serde::{Deserialize, Serialize};

use super::message::{RawMessage, RawTurn};
use super::{Delta, FieldScores, Message, Part, Role, Scores, Sink, ToolCall};
use crate::record::{ConfidenceSource, Usage};

/// Why a model stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It ended its answer or its tool calls.
    #[default]
    Stop,
    /// It reached the token limit.
    Length,
    /// It declined. The reply's text is the refusal.
    Refusal,
    /// A safety filter stopped it.
    Blocked,
}

/// A model's untyped answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub(crate) text: String,
    pub(crate) reasoning: Option<String>,
    pub(crate) tool_calls: Vec<ToolCall>,
    pub(crate) finish: Finish,
    pub(crate) usage: Usage,
    pub(crate) cost: Option<f64>,
    pub(crate) raw: Option<RawTurn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scores: Option<Scores>,
    #[serde(skip)]
    pub(crate) cached: bool,
}

impl Reply {
    /// A finished reply with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets the tokens used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets the charge in US dollars, where the provider states it.
    #[must_use]
    pub fn with_cost(self, usd: f64) -> Self {
        Self { cost: Some(usd), ..self }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the model's thinking.
    #[must_use]
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    /// Replaces the answer. If that changes it, the raw turn is dropped, as it holds the old one.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        let text = text.into();
        let raw = self.raw.filter(|_| text == self.text);
        Self { text, raw, ..self }
    }

    /// Keeps the turn as the server sent it, for reasoning that must go back with its signature.
    /// It survives the cache, and a later request has it in [`Message::raw_turn`].
    #[must_use]
    pub fn with_raw_turn(self, provider: impl Into<String>, turn: serde_json::Value) -> Self {
        Self { raw: Some(RawTurn { api: provider.into(), json: turn }), ..self }
    }

    /// Adds the probability of each label of one of [`Request::choices`](super::Request::choices),
    /// in the order of its labels. They are scaled to sum to 1.
    #[must_use]
    pub fn with_probabilities(
        mut self,
        field: &str,
        probabilities: impl IntoIterator<Item = f64>,
    ) -> Self {
        let empty = Scores { source: ConfidenceSource::LabelScores, fields: Vec::new() };
        self.scores.get_or_insert(empty).fields.push(FieldScores::new(field, probabilities));
        self
    }

    /// Adds a tool call.
    #[must_use]
    pub fn with_tool_call(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        self
    }

    /// The answer, without any thinking.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The model's thinking, where the provider shows it.
    pub fn reasoning(&self) -> Option<&str> {
        self.reasoning.as_deref()
    }

    /// The tools that the model wants run, in order.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.tool_calls
    }

    /// The tokens used. All zero for a cache hit, or where the server reports none.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The charge in US dollars, or `None` where the price is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }

    /// Whether it came from the response cache.
    pub fn is_cached(&self) -> bool {
        self.cached
    }

    /// Gives a reply that was not streamed to one who is waiting for its pieces.
    pub(crate) fn show_whole(&self, sink: Sink<'_>) {
        self.reasoning.iter().for_each(|thought| sink(Delta::Reasoning(thought.clone())));
        sink(Delta::Text(self.text.clone()));
    }

    /// This reply as the assistant's turn in a follow-up request, signed reasoning included.
    pub fn message(&self) -> Message {
        let text = (!self.text.is_empty()).then(|| Part::Text(self.text.clone()));
        let calls = self.tool_calls.iter().cloned().map(Part::ToolCall);
        let mut message = Message::new(Role::Assistant, text.into_iter().chain(calls));
        message.raw =
            self.raw.clone().map(|turn| RawMessage { turn, parts: message.parts.clone() });
        message
    }
}
