use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::boxed::DynProvider;
use super::builder::Policy;
use super::failover::Backups;
use super::health::Health;
use super::limits::Limits;
use super::price::Pricing;
use super::provider::enforcement_in;
use super::{LmBuilder, ModelRules, Provider, Request, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::Secrets;
use crate::http::{HttpOptions, read_env, retry};
use crate::record::{Enforcement, Usage};
use crate::schema::Schema;

/// A language model with its settings, price and limits. Clones are cheap and share the limits.
///
/// ```
/// let lm = dspy::Lm::builder("openai-compatible/any-name")
///     .base_url("http://127.0.0.1:8080/v1")
///     .max_tokens(256)
///     .build()?;
/// assert_eq!(lm.model(), "openai-compatible/any-name");
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct Lm(pub(super) Arc<Model>, pub(super) Backups);

pub(super) struct Model {
    pub name: String,
    pub identity: String,
    pub provider: Arc<dyn DynProvider>,
    /// What the provider was made from, if it is one of the HTTP hosts. A variant starts from it.
    pub http: Option<HttpOptions>,
    pub secrets: Secrets,
    pub policy: Policy,
    pub rules: ModelRules,
    pub pricing: Pricing,
    pub limits: Limits,
    pub health: Health,
}

impl Lm {
    /// The model `prefix/name` with default settings, and its key from the provider's usual
    /// environment variable.
    ///
    /// The prefixes for hosted models are `openai`, `azure`, `anthropic`, `gemini`, `bedrock`,
    /// `vertex`, `openrouter`, `groq`, `deepseek`, `mistral`, `xai`, `together`, `fireworks` and
    /// `cerebras`. For your own server, use `ollama`, `lmstudio`, `vllm` or `openai-compatible`.
    /// `local` runs a model in this process.
    ///
    /// # Errors
    /// As [`LmBuilder::build`].
    pub fn new(model: impl Into<String>) -> Result<Self> {
        Self::builder(model).build()
    }

    /// The model named by `DSPY_MODEL`, with `DSPY_BASE_URL` and `DSPY_API_KEY` where they are set.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if `DSPY_MODEL` is unset, and as [`LmBuilder::build`].
    pub fn from_env() -> Result<Self> {
        let Some(model) = read_env("DSPY_MODEL") else {
            let message = "set DSPY_MODEL to a model such as `openai/gpt-6-luna`";
            return Err(Error::new(ErrorKind::Config, message));
        };
        let mut builder = Self::builder(model);
        if let Some(url) = read_env("DSPY_BASE_URL") {
            builder = builder.base_url(url);
        }
        if let Some(key) = read_env("DSPY_API_KEY") {
            builder = builder.api_key(key);
        }
        builder.build()
    }

    /// Returns a builder for the model `prefix/name`.
    pub fn builder(model: impl Into<String>) -> LmBuilder {
        LmBuilder::new(model.into(), None)
    }

    /// Returns a builder for a model that your own [`Provider`] serves.
    ///
    /// The name stands for the model in attempts and in cache keys, so give each its own.
    pub fn custom(name: impl Into<String>, provider: impl Provider) -> LmBuilder {
        LmBuilder::new(name.into(), Some(Arc::new(provider)))
    }

    /// Returns a builder for a variant of this model. The variant shares the connections, the
    /// loaded weights, and the limits that you leave unchanged.
    pub fn to_builder(&self) -> LmBuilder {
        let mut builder = LmBuilder::varying(&self.0);
        builder.backups = self.1.clone();
        builder
    }

    /// The model as `prefix/name`, or the name given to [`Lm::custom`].
    pub fn model(&self) -> &str {
        &self.0.name
    }

    /// Whether its replies go to a recording or come from one.
    #[cfg(feature = "eval")]
    pub(crate) fn is_recorded(&self) -> bool {
        self.0.policy.is_recorded
    }

    /// The settings of every request that has none of its own.
    pub fn settings(&self) -> &Settings {
        &self.0.policy.settings
    }

    /// Which request parameters the model accepts: the rules given to [`LmBuilder::rules`], or else
    /// those looked up by its name.
    pub fn rules(&self) -> ModelRules {
        self.0.rules
    }

    /// What the provider does with this output schema.
    pub fn enforcement(&self, schema: &Schema) -> Enforcement {
        let provider = &self.0.provider;
        let offered = match (&self.0.policy.enforcement, provider.dialect()) {
            (Some(declared), Some(dialect)) => enforcement_in(dialect, schema, declared),
            (Some(declared), None) => declared.clone(),
            (None, _) => provider.enforcement(schema),
        };
        let offered = self.schema_rejection(schema).unwrap_or(offered);
        let innermost_first = self.0.policy.middleware.iter().rev();
        innermost_first.fold(offered, |offered, middleware| middleware.enforcement(schema, offered))
    }

    /// Whether the model takes [`Request::tools`].
    pub fn supports_tools(&self) -> bool {
        self.0.policy.supports_tools.unwrap_or_else(|| self.0.provider.supports_tools())
    }

    /// Whether the model can be relied on to take [`ToolChoice::Required`](super::ToolChoice).
    pub fn forces_tools(&self) -> bool {
        self.0.provider.forces_tools()
    }

    /// How many times a transient failure is retried.
    pub fn max_retries(&self) -> u32 {
        self.0.policy.max_retries
    }

    /// Everything outside a request that decides its answer. It holds no credential.
    pub(crate) fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Whether `other` is a clone of this model, and so has the same key, timeout and retries.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether a user's own provider is behind it, such as a test's stand-in.
    pub(crate) fn is_custom(&self) -> bool {
        self.0.http.is_none() && !self.0.policy.is_embedded
    }

    /// Whether one call may have to wait for another. Those to the embedded model share the CPU.
    pub(crate) fn has_limits(&self) -> bool {
        self.0.limits.are_set() || self.0.policy.is_embedded
    }

    /// How long it is worth waiting for another caller's reply to the same request.
    pub(crate) fn patience(&self) -> Duration {
        self.0.policy.timeout.unwrap_or(Duration::MAX)
    }

    /// How long to wait before another try, or `None` to give up.
    pub(crate) fn retry_delay(&self, error: &Error, retries_so_far: u32) -> Option<Duration> {
        retry::delay(error, retries_so_far, self.0.policy.max_retries)
            .filter(|_| !self.has_backup_for(error))
    }

    /// What `usage` costs in US dollars, or `None` where the price is unknown.
    pub(crate) fn cost_of(&self, usage: Usage) -> Option<f64> {
        self.0.pricing.cost(usage)
    }

    /// The cost of `usage` if all of its input were written to the provider's cache, which may be
    /// dearer.
    pub(crate) fn worst_cost_of(&self, request: &Request, usage: Usage) -> Option<f64> {
        let pricing = self.0.pricing.of(request);
        let written = Usage { cache_write_tokens: usage.input_tokens, ..usage };
        Some(pricing.cost(usage)?.max(pricing.cost(written)?))
    }

    /// Masks this model's keys in an error that quotes one of its replies.
    pub(crate) fn redact(&self, error: Error) -> Error {
        self.0.secrets.redact(error)
    }

    /// Masks this model's keys in text that is to be stored.
    pub(crate) fn mask_keys(&self, text: &mut String) {
        self.0.secrets.mask_distinct(text);
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }
}

impl fmt::Debug for Lm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lm")
            .field("model", &self.model())
            .field("settings", self.settings())
            .finish_non_exhaustive()
    }
}
