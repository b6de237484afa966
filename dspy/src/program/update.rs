use std::convert::Infallible;
use std::sync::Arc;

use serde_json::Value;

use super::Prediction;
use crate::context::Context;
use crate::record::{Failure, Step, Trace};

/// An update of [`Module::stream`](super::Module::stream). Only `Done` has been validated.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Update<T> {
    /// More of a string that a model is writing.
    Text {
        /// The predictor's name.
        predictor: String,
        /// The string's path, such as `answer` or `takeaways[2]`.
        field: String,
        /// The new text.
        text: String,
    },
    /// More of a model's own thinking, where the provider shows it, or of an agent's thought.
    Reasoning {
        /// The predictor's name.
        predictor: String,
        /// The new text.
        text: String,
    },
    /// A best-effort reading of a predictor's output so far. Long replies get fewer of them.
    Partial {
        /// The predictor's name.
        predictor: String,
        /// The fields so far.
        value: Value,
    },
    /// An answer is being tried again, so what was shown of it should be cleared.
    Restart {
        /// The predictor that starts again, or `None` where a whole module does.
        predictor: Option<String>,
        /// What was wrong with the last answer.
        failures: Vec<Failure>,
    },
    /// A tool has started to run. A [`Step`](Self::Step) follows when it ends.
    ToolStart {
        /// The tool's name.
        tool: String,
        /// Its decoded arguments.
        arguments: Value,
    },
    /// An agent has made a tool call.
    Step {
        /// The name of the agent's predictor.
        predictor: String,
        /// The call and its observation.
        step: Step,
    },
    /// The module's result.
    Done(Prediction<T>),
}

impl Update<Infallible> {
    /// The same update, in the stream of a module with another output type.
    pub(super) fn for_output<T>(self) -> Update<T> {
        match self {
            Self::Text { predictor, field, text } => Update::Text { predictor, field, text },
            Self::Reasoning { predictor, text } => Update::Reasoning { predictor, text },
            Self::Partial { predictor, value } => Update::Partial { predictor, value },
            Self::Restart { predictor, failures } => Update::Restart { predictor, failures },
            Self::ToolStart { tool, arguments } => Update::ToolStart { tool, arguments },
            Self::Step { predictor, step } => Update::Step { predictor, step },
            Self::Done(prediction) => match prediction.output {},
        }
    }
}

/// Where the updates of a streamed module call go.
struct UpdateHandler(Arc<dyn Fn(Update<Infallible>) + Send + Sync>);

impl Context {
    /// Whether anyone reads the updates of the call in progress.
    pub fn wants_updates(&self) -> bool {
        self.value::<UpdateHandler>().is_some()
    }

    /// Sends an update to the reader of [`Module::stream`](super::Module::stream), if there is one.
    pub fn send_update(&self, update: Update<Infallible>) {
        if let Some(UpdateHandler(handle)) = self.value() {
            handle(update);
        }
    }

    /// Gives the updates of everything under the derived context to `handler`, in place of the
    /// stream's reader. It can change or filter them, and pass them on through this context.
    #[must_use]
    pub fn with_update_handler(
        &self,
        handler: impl Fn(Update<Infallible>) + Send + Sync + 'static,
    ) -> Self {
        self.with_value(UpdateHandler(Arc::new(handler)))
    }

    /// Keeps everything under the derived context out of the stream.
    #[must_use]
    pub fn without_updates(&self) -> Self {
        self.without_value::<UpdateHandler>()
    }

    /// Adds an agent's step to the trajectory of the call in progress, and to its stream.
    /// `predictor` is the name that the update has.
    pub fn record_step(&self, predictor: &str, step: Step) {
        if self.wants_updates() {
            self.send_update(Update::Step { predictor: predictor.into(), step: step.clone() });
        }
        self.adopt(&Trace { steps: vec![step], ..Trace::default() });
    }
}
