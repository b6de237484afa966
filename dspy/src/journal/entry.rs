//! What a journal holds about a step. A change here is a change to the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Decision;
use crate::context::{Bill, Context};
use crate::error::{Error, ErrorKind};
use crate::lm::Reply;
use crate::record::{
    Attempt, Confidence, FailedStep, Failure, Retrieval, Step, Trace, TracedCall, Usage,
};

/// One event in the life of a step.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    /// A model call has ended.
    Replied(Box<Exchange>),
    /// A person has decided about a tool call, which was shown to them in this form.
    Decided { tool: String, arguments: Value, decision: Decision },
    /// A tool is about to run.
    Started,
    /// The run stopped while a call under this step was waiting, so the step has to be run again.
    Suspended,
    /// A tool, a retrieval or a user's own step has ended.
    Finished(Box<Completion>),
    /// The failure in the entry before this one ended the run, and is not to be replayed.
    Withdrawn,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub ended_at: u64,
    pub model: String,
    pub request: RequestDigest,
    pub result: Result<Reply, StoredError>,
    pub was_cached: bool,
    pub bill: Bill,
}

/// Enough of a request to tell whether it is still the same.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RequestDigest {
    pub whole: String,
    /// Covers only what stays the same when the schema moves between the server and the prompt.
    pub outline: String,
    pub has_schema: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Completion {
    pub ended_at: u64,
    /// The value as JSON text.
    pub result: Result<String, StoredError>,
    pub bill: Bill,
    #[serde(default, skip_serializing_if = "InnerWork::is_empty")]
    pub inner: InnerWork,
}

/// What the calls under a step added to the caller's prediction.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct InnerWork {
    attempts: Vec<Attempt>,
    calls: Vec<Arc<TracedCall>>,
    steps: Vec<Step>,
    retrievals: Vec<Arc<Retrieval>>,
    was_forced: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    confidence: Option<Arc<Confidence>>,
}

impl InnerWork {
    pub fn new(attempts: Vec<Attempt>, trace: Trace) -> Self {
        let Trace { calls, steps, retrievals, was_forced, confidence, .. } = trace;
        Self { attempts, calls, steps, retrievals, was_forced, confidence }
    }

    pub fn replay(self, cx: &Context) {
        let Self { attempts, calls, steps, retrievals, was_forced, confidence } = self;
        attempts.into_iter().for_each(|attempt| cx.count_attempt(attempt));
        cx.adopt(&Trace { calls, steps, retrievals, was_forced, confidence, ..Trace::default() });
    }

    fn is_empty(&self) -> bool {
        self.attempts.is_empty()
            && self.steps.is_empty()
            && self.retrievals.is_empty()
            && self.confidence.is_none()
    }
}

/// All of an error that a program can act on, except for a value that it wraps.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredError {
    kind: ErrorKind,
    message: String,
    failures: Vec<Failure>,
    raw_reply: Option<String>,
    status: Option<u16>,
    is_retryable: bool,
    is_panic: bool,
    failed_step: Option<FailedStep>,
    usage: Usage,
    cost: Option<f64>,
}

impl From<&Error> for StoredError {
    fn from(error: &Error) -> Self {
        Self {
            kind: error.kind(),
            message: error.message().into(),
            failures: error.failures().to_vec(),
            raw_reply: error.raw_reply().map(str::to_owned),
            status: error.status(),
            is_retryable: error.is_retryable(),
            is_panic: error.is_panic(),
            failed_step: error.failed_step().cloned(),
            usage: error.usage(),
            cost: error.cost(),
        }
    }
}

impl From<StoredError> for Error {
    fn from(stored: StoredError) -> Self {
        let blank =
            if stored.is_panic { Self::panicked("", "") } else { Self::new(stored.kind, "") };
        let mut error = blank
            .with_kind(stored.kind)
            .with_message(stored.message)
            .with_failures(stored.failures)
            .with_retryable(stored.is_retryable)
            .with_usage(stored.usage)
            .with_cost(stored.cost);
        if let Some(reply) = stored.raw_reply {
            error = error.with_raw_reply(reply);
        }
        if let Some(status) = stored.status {
            error = error.with_status(status);
        }
        if let Some(step) = stored.failed_step {
            error = error.with_failed_step(step);
        }
        error
    }
}
