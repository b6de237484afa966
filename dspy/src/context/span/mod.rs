//! `tracing` spans. They nest through the [`Context`], so a spawned task keeps its parent.

mod ids;
mod keys;
mod model;

use std::sync::Arc;

use tracing::field::Empty;
use tracing::instrument::{Instrument, Instrumented};

use self::keys::KnownKeys;
use super::Context;
use crate::error::Error;
use crate::lm::Lm;
use crate::record::{Attempt, SpanId, Usage};

/// Receivers refuse large requests, and a prompt can be a whole book.
const LONGEST_TEXT: usize = 64 << 10;

/// What the application wants on every span.
#[derive(Clone, Default)]
pub(super) struct Labels {
    user: Option<Arc<str>>,
    session: Option<Arc<str>>,
    /// The keys to mask, where spans show text.
    text_keys: Option<KnownKeys>,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Module,
    Agent,
    Attempt,
    Model,
    Embedding,
    Retrieval,
    Tool,
    Evaluation,
    Example,
    Metric,
    Optimizer,
    Step,
}

macro_rules! new_span {
    ($parent:expr, $name:literal, $($field:literal)*) => {
        tracing::info_span!(
            target: "dspy",
            parent: $parent,
            $name,
            "otel.name" = Empty,
            "otel.status_description" = Empty,
            "langfuse.observation.type" = Empty,
            "gen_ai.operation.name" = Empty,
            "user.id" = Empty,
            "session.id" = Empty,
            "error.type" = Empty,
            "dspy.cancelled" = Empty,
            "dspy.cost_usd" = Empty,
            "dspy.input_tokens" = Empty,
            "dspy.output_tokens" = Empty,
            "dspy.input" = Empty,
            "dspy.output" = Empty,
            $($field = Empty,)*
        )
    };
}

impl Kind {
    /// A `tracing` span's name and fields are fixed where it is made, so each kind has its own.
    fn span(self, parent: impl Fn() -> Option<tracing::Id>) -> tracing::Span {
        match self {
            Self::Module => new_span!(parent(), "module",),
            Self::Agent => new_span!(parent(), "agent",),
            Self::Attempt => new_span!(parent(), "attempt", "dspy.attempt.status"),
            Self::Model | Self::Embedding => new_span!(parent(), "model",
                "otel.kind" "dspy.cached" "gen_ai.provider.name" "gen_ai.request.model"
                "gen_ai.request.max_tokens" "gen_ai.request.temperature" "gen_ai.request.top_p"
                "gen_ai.usage.input_tokens" "gen_ai.usage.output_tokens"
                "gen_ai.usage.cache_read.input_tokens" "gen_ai.usage.cache_creation.input_tokens"
                "gen_ai.usage.reasoning.output_tokens"
                "gen_ai.input.messages" "gen_ai.output.messages"),
            Self::Retrieval => new_span!(parent(), "retrieval",),
            Self::Tool => new_span!(parent(), "tool",
                "gen_ai.tool.name" "gen_ai.tool.call.arguments" "gen_ai.tool.call.result"),
            Self::Evaluation => new_span!(parent(), "evaluation", "dspy.examples" "dspy.score"),
            Self::Example => new_span!(parent(), "example", "dspy.score"),
            Self::Optimizer => new_span!(parent(), "optimizer", "dspy.score"),
            Self::Step => new_span!(parent(), "step", "dspy.examples" "dspy.score"),
            Self::Metric => new_span!(parent(), "metric",),
        }
    }

    /// Langfuse's observation type, and OpenTelemetry's GenAI operation where it has one.
    fn classes(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Module => ("chain", Some("invoke_workflow")),
            Self::Agent => ("agent", Some("invoke_agent")),
            Self::Model => ("generation", Some("chat")),
            Self::Embedding => ("embedding", Some("embeddings")),
            Self::Retrieval => ("retriever", Some("retrieval")),
            Self::Tool => ("tool", Some("execute_tool")),
            Self::Metric => ("evaluator", None),
            Self::Attempt | Self::Evaluation | Self::Example | Self::Optimizer | Self::Step => {
                ("span", None)
            }
        }
    }
}

/// Work in progress. If it is dropped before [`end`](Self::end), the work was cancelled.
pub(crate) struct Span {
    inner: tracing::Span,
    /// The keys to mask, where this span shows text.
    text_keys: Option<KnownKeys>,
    has_ended: bool,
}

impl Context {
    /// Sets `user.id` on the spans of the derived context and its descendants.
    #[must_use]
    pub fn with_user(&self, id: impl Into<String>) -> Self {
        self.derive(|env| env.labels.user = Some(id.into().into()))
    }

    /// Sets `session.id` on the spans of the derived context and its descendants.
    #[must_use]
    pub fn with_session(&self, id: impl Into<String>) -> Self {
        self.derive(|env| env.labels.session = Some(id.into().into()))
    }

    /// Sets whether spans hold prompts, replies, tool arguments and results, feedback and error
    /// messages. By default they hold none of these.
    #[must_use]
    pub fn with_span_text(&self, shown: bool) -> Self {
        self.derive(|env| {
            env.labels.text_keys =
                shown.then(|| self.env.labels.text_keys.clone().unwrap_or_default())
        })
    }

    /// The span in progress: this context's, or else the application's current one.
    ///
    /// It is `None` unless that span is being exported, which needs the feature `otel`.
    pub fn span_id(&self) -> Option<SpanId> {
        ids::of(&self.parent_span())
    }

    pub(super) fn shows_text(&self) -> bool {
        self.env.labels.text_keys.is_some()
    }

    /// Keeps the model's keys out of the text of all later spans.
    pub(super) fn hide_keys_of(&self, lm: &Lm) {
        self.env.labels.text_keys.iter().for_each(|keys| keys.add(lm));
    }

    pub(super) fn parent_span(&self) -> tracing::Span {
        self.span.clone().or_current()
    }

    /// Starts a span, and gives the context for the work under it.
    pub(crate) fn open(mut self, kind: Kind, name: impl FnOnce() -> String) -> (Self, Span) {
        let inner = kind.span(|| self.parent_span().id());
        let Labels { user, session, text_keys } = &self.env.labels;
        let text_keys = text_keys.as_ref().filter(|_| !inner.is_disabled()).cloned();
        let span = Span { inner, text_keys, has_ended: false };
        if span.is_on() {
            self.hide_keys_of(self.lm());
            let (observation, operation) = kind.classes();
            span.set("otel.name", name());
            span.set("langfuse.observation.type", observation);
            span.set("gen_ai.operation.name", operation);
            span.set("user.id", user.as_deref());
            span.set("session.id", session.as_deref());
            if let Kind::Example = kind {
                ids::start_own_trace(&span.inner, &self.parent_span());
            }
            self.span = span.inner.clone();
        }
        (self, span)
    }

    /// Starts the span of one try at an answer to `input`.
    pub(crate) fn open_attempt(&self, predictor: &str, input: &str) -> (Self, Span) {
        let (cx, span) = self.clone().open(Kind::Attempt, || format!("attempt {predictor}"));
        span.set_text("dspy.input", || input.into());
        (cx, span)
    }

    /// Puts this context's work under the span of `other`.
    pub(crate) fn under(&self, other: &Self) -> Self {
        Self { span: other.span.clone(), ..self.clone() }
    }
}

impl Span {
    pub fn is_on(&self) -> bool {
        !self.inner.is_disabled()
    }

    pub fn id(&self) -> Option<SpanId> {
        ids::of(&self.inner)
    }

    /// Makes this the current span of `work`, so that the application's own spans nest under it.
    pub fn over<F: Future>(&self, work: F) -> Instrumented<F> {
        work.instrument(self.inner.clone())
    }

    pub fn set(&self, field: &'static str, value: impl tracing::Value) {
        debug_assert!(!self.is_on() || self.inner.has_field(field), "undeclared field {field}");
        self.inner.record(field, value);
    }

    /// OpenTelemetry has no unsigned integers, and would get a string.
    pub fn set_count(&self, field: &'static str, count: impl TryInto<i64>) {
        self.set(field, count.try_into().unwrap_or(i64::MAX));
    }

    /// Records what a user or a model wrote, if the application asked for that.
    pub fn set_text(&self, field: &'static str, text: impl FnOnce() -> String) {
        if let Some(keys) = &self.text_keys {
            let mut text = text();
            // Masking comes first, as half a key would not be recognised.
            keys.mask(&mut text);
            self.set(field, shorten(text));
        }
    }

    /// Records what was spent under this span. Receivers add up the `gen_ai` counts over a trace,
    /// so only the calls themselves have those.
    pub fn set_spending(&self, usage: Usage, cost: Option<f64>) {
        if self.is_on() {
            self.set_count("dspy.input_tokens", usage.input_tokens);
            self.set_count("dspy.output_tokens", usage.output_tokens);
            self.set("dspy.cost_usd", cost);
        }
    }

    pub fn end(mut self, error: Option<&Error>) {
        self.has_ended = true;
        let Some(error) = error.filter(|_| self.is_on()) else { return };
        let kind = format!("{:?}", error.kind());
        self.set("error.type", &kind);
        // A message may quote the prompt or the reply.
        match self.text_keys {
            Some(_) => self.set_text("otel.status_description", || error.to_string()),
            None => self.set("otel.status_description", kind),
        }
    }

    pub fn end_attempt(self, attempt: &Attempt, error: Option<&Error>) {
        self.set("dspy.attempt.status", tracing::field::debug(attempt.status));
        self.set_spending(attempt.usage, attempt.cost);
        self.end(error);
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if !self.has_ended {
            match std::thread::panicking() {
                true => self.set("otel.status_description", "panicked"),
                false => self.set("dspy.cancelled", true),
            }
        }
    }
}

fn shorten(text: String) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    match text.len() - end {
        0 => text,
        cut => format!("{} [{cut} more bytes were cut]", &text[..end]),
    }
}
