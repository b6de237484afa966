//! The file that a [`Recorder`](super::Recorder) writes and a [`Replay`](super::Replay) reads.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Price, Reply, Scores, Settings, ToolCall};
use crate::record::{Enforcement, Usage};
use crate::schema::Schema;
use crate::util::stored::{Header, as_lines, digest};

pub(super) const HEADER: Header = Header { format: "dspy-recording", version: 1 };

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Recording {
    pub models: Vec<Model>,
    /// In order of request, so that the file does not depend on which call finished first.
    pub calls: Vec<Call>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    pub name: String,
    pub profile: Profile,
    /// What it does with a plain schema, which decides what a prompt says.
    enforcement: Enforcement,
    /// The schemas that it treated otherwise, by digest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    exceptions: BTreeMap<String, Enforcement>,
}

/// What a stand-in needs in order to be called as the model was. It holds no address or key.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Profile {
    pub settings: Settings,
    pub supports_tools: bool,
    pub forces_tools: bool,
    pub max_retries: u32,
    pub price: Option<Price>,
}

impl Model {
    pub fn of(lm: &Lm) -> Self {
        #[derive(schemars::JsonSchema, Serialize)]
        struct Plain {
            text: String,
        }
        let enforcement = lm.enforcement(&Schema::of::<Plain>());
        let exceptions = BTreeMap::new();
        let profile = Profile {
            settings: lm.settings().clone(),
            supports_tools: lm.supports_tools(),
            forces_tools: lm.forces_tools(),
            max_retries: lm.max_retries(),
            price: Price::behind(|usage| lm.cost_of(usage)),
        };
        Self { name: lm.model().into(), profile, enforcement, exceptions }
    }

    pub fn note(&mut self, schema: &Schema, enforcement: &Enforcement) {
        if *enforcement != self.enforcement {
            self.exceptions.insert(Self::key(schema), enforcement.clone());
        }
    }

    pub fn enforcement(&self, schema: &Schema) -> Enforcement {
        let exception =
            (!self.exceptions.is_empty()).then(|| self.exceptions.get(&Self::key(schema)));
        exception.flatten().unwrap_or(&self.enforcement).clone()
    }

    fn key(schema: &Schema) -> String {
        digest(schema.without_descriptions().compact())
    }
}

/// A request, and what came of it each time that it was sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    #[serde(with = "as_lines")]
    pub request: String,
    /// The digest of the request as it was sent, where a key in it has been masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmasked: Option<String>,
    pub outcomes: Vec<RecordedOutcome>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RecordedOutcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(with = "as_lines")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<Scores>,
    usage: Usage,
    cost: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fault {
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
    retryable: bool,
}

impl RecordedOutcome {
    /// The model has already masked its keys, so a replay gives exactly what the live call gave.
    pub fn of(lm: &Lm, outcome: &Result<Reply>) -> Self {
        match outcome.clone() {
            Ok(Reply { text, reasoning, tool_calls, scores, usage, cost, .. }) => {
                Self { error: None, reasoning, text, tool_calls, scores, usage, cost }
            }
            Err(error) => {
                // The stand-in puts the model's name in front again.
                let message = error.message();
                let message = message.strip_prefix(&format!("{}: ", lm.model())).unwrap_or(message);
                let fault = Fault {
                    kind: error.kind(),
                    message: message.into(),
                    status: error.status(),
                    retryable: lm.retry_delay(&error, 0).is_some(),
                };
                let text = error.raw_reply().unwrap_or_default().into();
                Self {
                    error: Some(fault),
                    text,
                    usage: error.usage(),
                    cost: error.cost(),
                    ..Self::default()
                }
            }
        }
    }

    /// A failure is retried at once, and only if the recording has the retry.
    pub fn replay(self, is_last: bool) -> Result<Reply> {
        let Self { error, reasoning, text, tool_calls, scores, usage, cost } = self;
        let Some(fault) = error else {
            return Ok(Reply {
                text,
                reasoning,
                tool_calls,
                scores,
                usage,
                cost,
                ..Reply::default()
            });
        };
        let retryable = fault.retryable && !is_last;
        let mut error = Error::new(fault.kind, fault.message)
            .with_retryable(retryable)
            .with_retry_after(retryable.then_some(Duration::ZERO))
            .with_usage(usage)
            .with_cost(cost);
        if !text.is_empty() {
            error = error.with_raw_reply(text);
        }
        if let Some(status) = fault.status {
            error = error.with_status(status);
        }
        Err(error)
    }
}
