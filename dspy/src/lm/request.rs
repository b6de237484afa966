use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Lora, Media, Message, Part};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::{ChoiceField, Schema};
use crate::util::options::check_nonzero_if_set;

/// A request to a model, in a provider-independent form.
///
/// ```
/// let mut request = dspy::Request::new([dspy::Message::user("Hello")]);
/// request.settings.max_tokens = Some(64);
/// ```
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Request {
    /// The conversation so far.
    pub messages: Vec<Message>,
    /// The schema that the provider should hold the reply to.
    pub schema: Option<Schema>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSpec>,
    /// Whether it has to call one.
    pub tool_choice: ToolChoice,
    /// Whether one call is enough, for the servers that keep a model calling while it is forced to.
    #[serde(skip)]
    pub(crate) wants_one_call: bool,
    /// The tool whose arguments the reader of a stream is shown. Those of other tools are kept
    /// back, because a request is not retried once any of its reply has been shown.
    #[serde(skip)]
    pub(crate) streamed_tool: Option<&'static str>,
    /// Sampling and length. What is unset here comes from the model's own settings.
    pub settings: Settings,
    /// Tells repeats of one request apart in the cache. It is not sent to a server.
    pub sample: u32,
    /// The output fields whose labels are to be scored: see [`Reply::with_probabilities`](super::Reply::with_probabilities).
    // Left out when empty, so that cache keys without it are unchanged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<ChoiceField>,
    /// The adapter that an embedded model answers with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lora: Option<Lora>,
    #[serde(skip)]
    pub(crate) caller: Option<Arc<Caller>>,
}

/// The predictor call behind a [`Request`], by which a middleware or a provider can route it.
/// It is never sent to a server, and is no part of a cache key.
#[non_exhaustive]
pub struct Caller {
    /// The signature's type, unless it was made at run time.
    pub signature: Option<TypeId>,
    /// The signature's name.
    pub signature_name: String,
    /// The predictor's name in the program.
    pub predictor: String,
    /// The program's own input as JSON, which no middleware has edited.
    pub input: String,
    /// The schema that the reply has to fit.
    pub output: Schema,
}

// The input is left out: a middleware may have taken parts of it out of the messages.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("predictor", &self.predictor).finish_non_exhaustive()
    }
}

impl Request {
    /// A request with no schema, tools or settings of its own.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), ..Self::default() }
    }

    /// The predictor call that made this request, if a predictor did.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_deref()
    }

    pub(crate) fn attachments(&self) -> impl Iterator<Item = &Media> {
        self.messages.iter().flat_map(|message| &message.parts).filter_map(|part| match part {
            Part::Media(media) => Some(media),
            _ => None,
        })
    }
}

impl<M: IntoIterator<Item = Message>> From<M> for Request {
    fn from(messages: M) -> Self {
        Self::new(messages)
    }
}

/// A tool as the model sees it.
#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    /// The name it is called by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The object of its arguments.
    pub parameters: Schema,
}

/// Whether a model has to call a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must call some tool.
    Required,
    /// It must call this tool.
    Named(String),
    /// It must answer in text.
    None,
}

/// Sampling and length settings. Only those that are set are sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The share of probability that sampling draws from.
    pub top_p: Option<f64>,
    /// The most tokens to generate, reasoning included.
    pub max_tokens: Option<u32>,
    /// The sampling seed.
    pub seed: Option<u64>,
    /// How much the model thinks before it answers.
    pub reasoning: Option<Reasoning>,
    /// Texts that end the reply. The one that ends it is not part of it.
    // Left out when empty, so that cache keys and recordings without it are unchanged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
}

impl Settings {
    /// Fills what is unset from `defaults`.
    pub(crate) fn inherit(&mut self, defaults: &Self) {
        self.temperature = self.temperature.or(defaults.temperature);
        self.top_p = self.top_p.or(defaults.top_p);
        self.max_tokens = self.max_tokens.or(defaults.max_tokens);
        self.seed = self.seed.or(defaults.seed);
        self.reasoning = self.reasoning.or(defaults.reasoning);
        if self.stop.is_empty() {
            self.stop.clone_from(&defaults.stop);
        }
    }

    /// Refuses values that no model takes. JSON would turn a NaN into a null.
    pub(crate) fn check(&self) -> Result<()> {
        let fault = if self.temperature.is_some_and(|value| !(0.0..f64::INFINITY).contains(&value))
        {
            "`temperature` must be a finite number, 0 or more"
        } else if self.top_p.is_some_and(|value| !(0.0..=1.0).contains(&value)) {
            "`top_p` must be between 0 and 1"
        } else if self.stop.iter().any(String::is_empty) {
            "a `stop` sequence must not be empty"
        } else {
            return check_nonzero_if_set("max_tokens", self.max_tokens);
        };
        Err(Error::new(ErrorKind::Config, fault))
    }
}

/// How much a model thinks: an effort or a token budget, translated to whichever the model takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reasoning {
    /// No thinking, or the least there is on a model that always thinks.
    Off,
    /// A little.
    Low,
    /// The usual amount.
    Medium,
    /// A lot.
    High,
    /// As much as the model offers.
    Max,
    /// About this many tokens.
    Budget(u32),
}

impl Reasoning {
    /// The nearest token budget, which is zero for no thinking.
    pub(crate) fn budget(self) -> u32 {
        match self {
            Self::Off => 0,
            Self::Low => 1024,
            Self::Medium => 4096,
            Self::High => 16_000,
            Self::Max => 24_000,
            Self::Budget(tokens) => tokens,
        }
    }
}
