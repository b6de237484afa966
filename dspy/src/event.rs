//! What subscribers are told. Each layer has its variants here, so that one `match` covers all.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::context::ScoreValue;
use crate::error::Error;
use crate::lm::{Reply, Request};
use crate::record::{Attempt, Passage, SpanId, Step, Usage};
#[cfg(feature = "research")]
use crate::research::ResearchStep;

/// Something that happened under a [`Context`](crate::Context).
///
/// Each event has the [module path](crate::Context::module_path) at which it happened.
///
/// ```
/// use dspy::prelude::*;
///
/// # let cx = dspy::testing::Scripted::new().context();
/// let cx = cx.with_subscriber(|event: &Event| {
///     if let Event::Tokens { path, usage, .. } = event {
///         println!("{path}: {} tokens", usage.total_tokens());
///     }
/// });
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A module call began.
    #[non_exhaustive]
    ModuleStart {
        /// Where, ending in that module.
        path: String,
    },
    /// A module call ended.
    #[non_exhaustive]
    ModuleEnd {
        /// Where, ending in that module.
        path: String,
        /// The tokens used under it.
        usage: Usage,
        /// How long it took.
        latency: Duration,
        /// Why it failed, if it did.
        error: Option<Error>,
    },
    /// A model call began. The cache may yet answer it.
    #[non_exhaustive]
    ModelStart {
        /// Where.
        path: String,
        /// The model, as `provider/name`.
        model: String,
        /// What it is asked.
        request: Arc<Request>,
    },
    /// A model call ended, after any retries.
    #[non_exhaustive]
    ModelEnd {
        /// Where.
        path: String,
        /// The model, as `provider/name`.
        model: String,
        /// What it was asked.
        request: Arc<Request>,
        /// What came of it.
        result: Result<Reply, Error>,
        /// How long it took.
        latency: Duration,
    },
    /// A request failed in a way that may pass, and will be sent again.
    #[non_exhaustive]
    Retry {
        /// Where.
        path: String,
        /// The failure.
        error: Error,
        /// The wait before the next request.
        delay: Duration,
    },
    /// A request used tokens, whether or not its reply was good.
    #[non_exhaustive]
    Tokens {
        /// Where.
        path: String,
        /// The model, as `provider/name`.
        model: String,
        /// The tokens.
        usage: Usage,
        /// Their cost in US dollars, or `None` where the price is unknown.
        cost: Option<f64>,
        /// Whether these are tokens that the server may bill but did not report, because the
        /// request was dropped, broke off or stated no usage. They are what the budgets were
        /// charged or, without a budget, an estimate of a dropped request's prompt.
        is_estimate: bool,
    },
    /// A predictor judged a reply.
    #[non_exhaustive]
    Attempt {
        /// Where.
        path: String,
        /// The verdict.
        attempt: Attempt,
    },
    /// A tool call began.
    #[non_exhaustive]
    ToolStart {
        /// Where.
        path: String,
        /// The tool's name.
        tool: String,
        /// Its arguments.
        arguments: Value,
    },
    /// A tool call ended.
    #[non_exhaustive]
    ToolEnd {
        /// Where.
        path: String,
        /// The call and its observation.
        step: Step,
        /// How long it took.
        latency: Duration,
    },
    /// Texts were embedded, after any retries.
    #[non_exhaustive]
    Embedding {
        /// Where.
        path: String,
        /// The model, as `provider/name`.
        model: String,
        /// How many texts were given.
        texts: usize,
        /// How many distinct ones the cache answered for.
        cached: usize,
        /// The tokens used.
        usage: Usage,
        /// Their cost in US dollars, or `None` where it is unknown.
        cost: Option<f64>,
        /// How long it took.
        latency: Duration,
        /// Why it failed, if it did.
        error: Option<Error>,
    },
    /// A retriever answered a query.
    #[non_exhaustive]
    Retrieval {
        /// Where.
        path: String,
        /// The retriever's name, such as `bm25`.
        retriever: String,
        /// What it was asked.
        query: String,
        /// What came of it, best first.
        result: Result<Vec<Passage>, Error>,
        /// How long it took.
        latency: Duration,
    },
    /// A deep search or deep research made progress.
    #[cfg(feature = "research")]
    #[non_exhaustive]
    Research {
        /// Where.
        path: String,
        /// What it did.
        step: ResearchStep,
    },
    /// Redis has become unreachable. Until it is back, calls skip the Redis cache, and each process
    /// keeps to its own share of each shared rate limit. This is emitted once for each outage.
    #[non_exhaustive]
    RedisDown {
        /// Where.
        path: String,
        /// What went wrong.
        error: Error,
    },
    /// Redis is back.
    #[non_exhaustive]
    RedisUp {
        /// Where.
        path: String,
    },
    /// An output was scored.
    #[non_exhaustive]
    Score {
        /// Where.
        path: String,
        /// What was measured.
        name: String,
        /// The score.
        value: ScoreValue,
        /// Why, if that was said.
        comment: Option<String>,
        /// The span that was scored, if it is being exported.
        span: Option<SpanId>,
    },
    /// An optimizer scored a candidate.
    #[non_exhaustive]
    OptimizerStep {
        /// Where.
        path: String,
        /// The optimizer's name.
        optimizer: String,
        /// The step's number, from zero.
        step: usize,
        /// The candidate's mean score on the validation examples that it has been run on so far.
        score: f64,
        /// The mean score of the best candidate so far. It may fall as more examples are scored.
        best: f64,
    },
    /// Your own code called [`Context::emit`](crate::Context::emit).
    #[non_exhaustive]
    Custom {
        /// Where.
        path: String,
        /// What it emitted.
        value: CustomEvent,
    },
}

impl Event {
    /// The modules that were being called, outermost first. Empty outside any module.
    pub fn path(&self) -> &str {
        match self {
            Self::ModuleStart { path }
            | Self::ModuleEnd { path, .. }
            | Self::ModelStart { path, .. }
            | Self::ModelEnd { path, .. }
            | Self::Retry { path, .. }
            | Self::Tokens { path, .. }
            | Self::Attempt { path, .. }
            | Self::ToolStart { path, .. }
            | Self::ToolEnd { path, .. }
            | Self::Embedding { path, .. }
            | Self::Retrieval { path, .. }
            | Self::RedisDown { path, .. }
            | Self::RedisUp { path }
            | Self::Score { path, .. }
            | Self::OptimizerStep { path, .. }
            | Self::Custom { path, .. } => path,
            #[cfg(feature = "research")]
            Self::Research { path, .. } => path,
        }
    }
}

/// The value in an [`Event::Custom`].
#[derive(Clone)]
pub struct CustomEvent(Arc<dyn Payload>);

trait Payload: Any + fmt::Debug + Send + Sync {}

impl<T: Any + fmt::Debug + Send + Sync> Payload for T {}

impl CustomEvent {
    pub(crate) fn new(value: impl Any + fmt::Debug + Send + Sync) -> Self {
        Self(Arc::new(value))
    }

    /// The value that was emitted, if it is a `T`.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        let value: &dyn Any = &*self.0;
        value.downcast_ref()
    }
}

impl fmt::Debug for CustomEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
