use serde_json::Value;

use super::Prediction;
use crate::context::Progress;
use crate::record::{Failure, Step};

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

impl<T> Update<T> {
    pub(super) fn of(progress: Progress) -> Self {
        match progress {
            Progress::Text { predictor, field, text } => Self::Text { predictor, field, text },
            Progress::Reasoning { predictor, text } => Self::Reasoning { predictor, text },
            Progress::Partial { predictor, value } => Self::Partial { predictor, value },
            Progress::Restart { predictor, failures } => Self::Restart { predictor, failures },
            Progress::Step { predictor, step } => Self::Step { predictor, step },
        }
    }
}
