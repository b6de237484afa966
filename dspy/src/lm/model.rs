use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::backend::Backend;
use super::builder::Policy;
use super::failover::Backups;
use super::health::Health;
use super::limits::Limits;
use super::price::Pricing;
use super::verdict;
use super::watchdog::Watchdog;
use super::{LmBuilder, Permit, Provider, Reply, Request, Settings, Sink, ToolChoice};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{read_env, retry};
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
    pub backend: Backend,
    pub policy: Policy,
    pub pricing: Pricing,
    pub limits: Limits,
    pub health: Health,
}

impl Model {
    /// What is wrong with a setting that the provider could only drop.
    pub fn cannot_honour(&self, settings: &Settings) -> Option<&'static str> {
        let thinks = settings.reasoning.is_some_and(|reasoning| reasoning.budget() > 0);
        match &self.backend {
            Backend::Http(endpoint) if settings.seed.is_some() && !endpoint.takes_seed() => {
                Some("this API has no `seed`; leave it unset, and repeat a run with a `Cache`")
            }
            _ if thinks && self.policy.is_embedded => {
                Some("the embedded model has no `reasoning`; use `ChainOfThought`")
            }
            _ => None,
        }
    }
}

impl Lm {
    /// The model `prefix/name` with default settings, and its key from the provider's usual
    /// environment variable.
    ///
    /// The prefixes are `openai`, `azure`, `anthropic`, `gemini`, `openrouter`, `ollama`,
    /// `openai-compatible` and `local`.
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

    /// Starts on the model `prefix/name`.
    pub fn builder(model: impl Into<String>) -> LmBuilder {
        LmBuilder::new(model.into(), None)
    }

    /// Starts on a model behind your own [`Provider`].
    ///
    /// The name stands for the model in attempts and in cache keys, so give each its own.
    pub fn custom(name: impl Into<String>, provider: impl Provider) -> LmBuilder {
        LmBuilder::new(name.into(), Some(Arc::new(provider)))
    }

    /// Starts on a variant of this model. It shares the connections, the loaded weights, and
    /// the limits that you leave unchanged.
    pub fn to_builder(&self) -> LmBuilder {
        let mut builder = LmBuilder::varying(&self.0);
        builder.backups = self.1.clone();
        builder
    }

    /// The model as `prefix/name`, or the name given to [`Lm::custom`].
    pub fn model(&self) -> &str {
        &self.0.name
    }

    /// The settings of every request that has none of its own.
    pub fn settings(&self) -> &Settings {
        &self.0.policy.settings
    }

    /// What the provider does with this output schema.
    pub fn enforcement(&self, schema: &Schema) -> Enforcement {
        let enforcement = match (&self.0.backend, &self.0.policy.enforcement) {
            (Backend::Http(endpoint), declared) => endpoint.enforcement(schema, declared.as_ref()),
            (Backend::Provider(_), Some(declared)) => declared.clone(),
            (Backend::Provider(provider), None) => provider.enforces(schema),
        };
        let enforcement = self.schema_rejection(schema).unwrap_or(enforcement);
        self.0.policy.taps.iter().for_each(|tap| tap.offered(schema, &enforcement));
        enforcement
    }

    /// Whether the model takes [`Request::tools`].
    pub fn supports_tools(&self) -> bool {
        self.0.policy.supports_tools.unwrap_or_else(|| match &self.0.backend {
            Backend::Http(_) => true,
            Backend::Provider(provider) => provider.takes_tools(),
        })
    }

    /// Whether the model can be relied on to take [`ToolChoice::Required`].
    pub(crate) fn forces_tools(&self) -> bool {
        self.0.policy.forces_tools.unwrap_or_else(|| match &self.0.backend {
            Backend::Http(endpoint) => endpoint.forces_tools(),
            Backend::Provider(_) => true,
        })
    }

    /// Everything outside a request that decides its answer. It holds no credential.
    pub(crate) fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Refuses what the provider cannot take, before anything is spent.
    pub(crate) fn precheck(&self, request: &Request) -> Result<()> {
        self.check(request).map_err(|error| self.report(error.with_cost(0.0)))
    }

    fn check(&self, request: &Request) -> Result<()> {
        request.settings.check()?;
        if let Some(fault) = self.0.cannot_honour(&request.settings) {
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        if !request.tools.is_empty() && !self.supports_tools() {
            return Err(Error::new(ErrorKind::Unsupported, "this model takes no tools"));
        }
        let can_choose = match &request.tool_choice {
            ToolChoice::Auto | ToolChoice::None => true,
            ToolChoice::Required => !request.tools.is_empty(),
            ToolChoice::Named(name) => request.tools.iter().any(|tool| tool.name == *name),
        };
        if !can_choose {
            let message = "`tool_choice` demands a tool that is not among the request's tools";
            return Err(Error::new(ErrorKind::Input, message));
        }
        match &self.0.backend {
            Backend::Http(endpoint) => endpoint.check(request),
            Backend::Provider(_) => Ok(()),
        }
    }

    /// Whether one call may have to wait for another. Those to the embedded model share the CPU.
    pub(crate) fn has_limits(&self) -> bool {
        self.0.limits.are_set() || self.0.policy.is_embedded
    }

    /// Waits until the limits allow one try. A dropped wait holds nothing.
    pub(crate) async fn admit(&self, request: &Request) -> Permit {
        let output = request.settings.max_tokens.map_or(0, u64::from);
        self.0.limits.admit(|| self.estimate_tokens(request).saturating_add(output)).await
    }

    /// Makes exactly one try. The request's settings already include the model's.
    pub(crate) async fn send(&self, request: &Request, sink: Option<Sink<'_>>) -> Result<Reply> {
        let (Model { backend, policy, .. }, pricing) = (&*self.0, self.0.pricing.of(request));
        let watchdog = Watchdog::start();
        let answer = pin!(backend.answer(request, sink, &watchdog));
        let outcome = match watchdog.guard(policy.timeout, answer).await {
            Ok(mut reply) => {
                reply.cost = pricing.charge(reply.usage, reply.cost);
                verdict::accept(reply)
            }
            Err(error) => {
                let cost = pricing.charge(error.usage(), error.cost());
                Err(error.with_cost(cost))
            }
        };
        let outcome = outcome.map_err(|error| self.report(error));
        policy.taps.iter().for_each(|tap| tap.answered(self, request, &outcome));
        outcome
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
        match &self.0.backend {
            Backend::Http(endpoint) => endpoint.link.secrets.redact(error),
            Backend::Provider(_) => error,
        }
    }

    fn report(&self, error: Error) -> Error {
        self.redact(error).attributed_to(&self.0.name)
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
