use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::ClientBuilder;
use serde_json::Value;

use super::boxed::DynProvider;
use super::failover::Backups;
use super::health::Health;
use super::hosts::Endpoint;
use super::limits::{Caps, Limits};
use super::middleware::DynMiddleware;
use super::model::Model;
use super::price::{Listing, Pricing};
use super::{Lm, Middleware, ModelRules, Price, PriceList, Reasoning, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Credentials, HttpOptions, finish_client, read_env};
use crate::record::Enforcement;
use crate::util::options::check_nonzero_if_set;

/// As in the vendors' SDKs, since a model that thinks can take several minutes.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_RETRIES: u32 = 2;

/// Configures an [`Lm`]. Mistakes are reported by [`build`](Self::build).
///
/// ```
/// use dspy::{Lm, Price, Reasoning};
///
/// let lm = Lm::builder("anthropic/claude-haiku-5-5")
///     .api_key("sk-ant-example")
///     .reasoning(Reasoning::Low)
///     .price(Price::new(0.1, 0.5))
///     .requests_per_minute(50)
///     .build()?;
/// let terse = lm.to_builder().max_tokens(200).build()?; // counts against the same 50 a minute
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct LmBuilder {
    pub(crate) model: String,
    provider: Option<Arc<dyn DynProvider>>,
    pub(crate) http: HttpOptions,
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(super) backups: Backups,
    /// The middleware added since this builder was made, which the backups do not have yet.
    new_middleware: Vec<Arc<dyn DynMiddleware>>,
}

/// The options that apply to every kind of provider.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub settings: Settings,
    pub timeout: Option<Duration>,
    pub max_retries: u32,
    pub enforcement: Option<Enforcement>,
    pub supports_tools: Option<bool>,
    pub is_embedded: bool,
    /// The outermost comes first.
    pub middleware: Vec<Arc<dyn DynMiddleware>>,
    pub rules: Option<ModelRules>,
    pub price: Option<Price>,
    pub price_list: Option<PriceList>,
    pub caps: Caps,
}

impl LmBuilder {
    pub(crate) fn named(model: String) -> Self {
        Self::new(model, None)
    }

    pub(super) fn new(model: String, provider: Option<Arc<dyn DynProvider>>) -> Self {
        let mut policy = Policy { max_retries: DEFAULT_RETRIES, ..Policy::default() };
        if provider.is_none() && embedded_name(&model).is_some() {
            // It gets no timeout, as a call may wait for a download or for earlier calls.
            policy.is_embedded = true;
            policy.price = Some(Price::FREE);
        } else {
            policy.timeout = Some(DEFAULT_TIMEOUT);
        }
        Self {
            model,
            provider,
            http: HttpOptions::default(),
            policy,
            limits: Limits::default(),
            backups: Backups::default(),
            new_middleware: Vec::new(),
        }
    }

    pub(super) fn varying(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            provider: model.http.is_none().then(|| Arc::clone(&model.provider)),
            http: model.http.clone().unwrap_or_default(),
            policy: model.policy.clone(),
            limits: model.limits.clone(),
            backups: Backups::default(),
            new_middleware: Vec::new(),
        }
    }

    /// Sets the server's address, with the version segment where the API has one (`/v1`).
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.http.base_url = Some(url.into());
        self.http.is_default_base_url = false;
        self.http.default_client = None;
        self.limits.pause = Arc::default();
        self
    }

    /// Sets the key, in place of the provider's environment variable.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.http.api_key = Some(key.into());
        self.http.credentials = None;
        self.limits.pause = Arc::default();
        self
    }

    /// Authorizes requests with tokens that rotate, in place of a key.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.http.credentials = Some(credentials);
        self.http.api_key = None;
        self.limits.pause = Arc::default();
        self
    }

    /// Sets the region on `bedrock`, or the location on `vertex`, in place of the environment's.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.http.region = Some(region.into());
        if self.http.is_default_base_url {
            self.http.base_url = None;
        }
        self.limits.pause = Arc::default();
        self
    }

    /// Sets the Google Cloud project on `vertex`, in place of the environment's.
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.http.project = Some(project.into());
        self.limits.pause = Arc::default();
        self
    }

    /// Sends this header with every request, in place of any other of its name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.http.headers.push((name.into(), value.into()));
        self.limits.pause = Arc::default();
        self
    }

    /// Adds a field to every request body. Objects are merged with what is already there, and a
    /// null removes a field. It cannot lift the limit that a budget or `max_tokens` puts on a reply.
    pub fn extra_body(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.http.extra_body.push((field.into(), value.into()));
        self
    }

    /// Uses your own HTTP client, for a proxy or a private certificate authority.
    ///
    /// It is taken unbuilt so that redirects can be turned off: they would carry the key along.
    pub fn http_client(mut self, client: ClientBuilder) -> Self {
        self.http.own_client = Some(finish_client(client));
        self
    }

    /// Sets the most bytes that a response may have, streamed or not. The default is 64 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.http.max_reply_bytes = bytes;
        self
    }

    /// Sets whether long, repeated prefixes are marked for the prompt cache of Claude and of
    /// GPT-5.6 and later. They are by default. Other models cache without being asked.
    pub fn prompt_caching(mut self, enabled: bool) -> Self {
        self.http.prompt_caching = enabled;
        self
    }

    /// Sets the sampling temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.policy.settings.temperature = Some(temperature);
        self
    }

    /// Sets the share of probability that sampling draws from.
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.policy.settings.top_p = Some(top_p);
        self
    }

    /// Sets the most tokens to generate, reasoning included.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.policy.settings.max_tokens = Some(tokens);
        self
    }

    /// Sets the sampling seed. An API that has none, such as OpenAI's or Anthropic's, refuses it.
    pub fn seed(mut self, seed: u64) -> Self {
        self.policy.settings.seed = Some(seed);
        self
    }

    /// Ends a reply just before the first of these texts.
    pub fn stop(mut self, sequences: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.policy.settings.stop = sequences.into_iter().map(Into::into).collect();
        self
    }

    /// Replaces all of the sampling and length settings.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.policy.settings = settings;
        self
    }

    /// Adds a [`Middleware`], to this model and to the backups that it already has. The first one
    /// added is the outermost: it sees a request first, and its reply last.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.new_middleware.push(Arc::new(middleware));
        self
    }

    /// Sets how much the model thinks before it answers.
    pub fn reasoning(mut self, reasoning: Reasoning) -> Self {
        self.policy.settings.reasoning = Some(reasoning);
        self
    }

    /// Sets how long one try may take or, for a stream, make no progress. The default is ten minutes,
    /// and no limit for `local` models.
    ///
    /// A try that runs into a limit of five minutes or more is not retried, as it is probably billed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Sets how often a passing failure, such as a 429, is retried. The default is 2.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.policy.max_retries = retries;
        self
    }

    /// Sets the price, in place of the listed one.
    pub fn price(mut self, price: Price) -> Self {
        self.policy.price = Some(price);
        self
    }

    /// Sets a list of prices that is searched before the bundled one.
    pub fn price_list(mut self, list: PriceList) -> Self {
        self.policy.price_list = Some(list);
        self
    }

    /// Sets what the model takes, in place of the rules that go with its name.
    pub fn rules(mut self, rules: ModelRules) -> Self {
        self.policy.rules = Some(rules);
        self
    }

    /// Sets the most requests in flight at once.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.policy.caps.concurrency = Some(requests);
        self
    }

    /// Sets the most requests that start in any minute, retries included.
    pub fn requests_per_minute(mut self, requests: u32) -> Self {
        self.policy.caps.requests_per_minute = Some(requests);
        self
    }

    /// Sets the most input and output tokens in any minute.
    pub fn tokens_per_minute(mut self, tokens: u64) -> Self {
        self.policy.caps.tokens_per_minute = Some(tokens);
        self
    }

    /// Declares what the server does with an output schema, where the prefix's default is wrong.
    pub fn enforcement(mut self, enforcement: Enforcement) -> Self {
        self.policy.enforcement = Some(enforcement);
        self
    }

    /// Declares whether the model takes tools. Every HTTP provider does by default.
    pub fn supports_tools(mut self, supported: bool) -> Self {
        self.policy.supports_tools = Some(supported);
        self
    }

    /// Checks the options and makes the model. Nothing is sent or downloaded yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for an unknown prefix, a missing key, a value out of range, or an
    /// option that this provider could only ignore.
    pub fn build(self) -> Result<Lm> {
        let Self { model: name, provider, http, mut policy, limits, backups, new_middleware } =
            self;
        policy.check()?;
        let limits = limits.with_caps(policy.caps);
        limits.check()?;
        if provider.is_some() || policy.is_embedded {
            refuse_http_options(&name, &http)?;
        }
        let rules = policy.rules.unwrap_or_else(|| ModelRules::of(&name));
        let mut listing = None;
        let mut resolved_http = None;
        let provider = match (provider, embedded_name(&name)) {
            (Some(provider), _) => provider,
            (None, Some(local)) => embedded(local)?,
            (None, None) => {
                let endpoint = Endpoint::new(&name, http, &read_env)?.with_rules(rules);
                listing = endpoint.listing();
                resolved_http = Some(endpoint.link.options.clone());
                Arc::new(endpoint)
            }
        };
        provider
            .check_settings(&policy.settings)
            .map_err(|error| error.with_kind(ErrorKind::Config).attributed_to(&name))?;
        let quote = provider.price();
        check_price(quote)?;

        let backups = backups.try_map(|backup| {
            if new_middleware.is_empty() {
                return Ok(backup.clone());
            }
            Self { new_middleware: new_middleware.clone(), ..backup.to_builder() }.build()
        })?;
        policy.middleware.extend(new_middleware);

        let mut identity = format!("{name}{}", folder_stamp(&name));
        identity.extend(provider.identity().map(|part| format!(" {part}")));
        identity.extend(policy.rules.map(|rules| format!(" {rules:?}")));
        identity.extend(policy.middleware.iter().map(|layer| format!(" {:?}", layer.identity())));
        let model = Model {
            name,
            identity,
            secrets: provider.secrets(),
            provider,
            http: resolved_http,
            rules,
            pricing: policy.pricing(listing, quote),
            policy,
            limits,
            health: Health::default(),
        };
        Ok(Lm(Arc::new(model), backups))
    }
}

fn check_price(price: Option<Price>) -> Result<()> {
    if price.is_some_and(|price| !price.is_valid()) {
        return Err(Error::new(ErrorKind::Config, "a price must be a finite number, 0 or more"));
    }
    Ok(())
}

pub(crate) fn refuse_http_options(model: &str, http: &HttpOptions) -> Result<()> {
    let Some(option) = http.any_set() else { return Ok(()) };
    let message = format!(
        "{model} runs in this process, so `{option}` would do nothing; leave it unset, or reach a \
         server with the prefix `openai-compatible`"
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// What follows the `local` prefix. The prefix alone stands for the default model.
pub(crate) fn embedded_name(model: &str) -> Option<&str> {
    if model == "local" { Some("") } else { model.strip_prefix("local/") }
}

/// The sizes and times of a local model's files, so that new weights get no old cached replies.
pub(crate) fn folder_stamp(model: &str) -> String {
    let files = embedded_name(model)
        .and_then(|folder| std::fs::read_dir(folder).ok())
        .into_iter()
        .flatten();
    let files = files.filter_map(|file| file.and_then(|entry| entry.path().metadata()).ok());
    let mut stamps: Vec<_> = files
        .filter(|file| file.is_file())
        .map(|file| format!(" {} {:?}", file.len(), file.modified().ok()))
        .collect();
    stamps.sort();
    stamps.concat()
}

#[cfg(feature = "local")]
fn embedded(name: &str) -> Result<Arc<dyn DynProvider>> {
    Ok(Arc::new(crate::local::Local::new(name)?))
}

#[cfg(not(feature = "local"))]
fn embedded(_name: &str) -> Result<Arc<dyn DynProvider>> {
    Err(missing_local_feature())
}

#[cfg(not(feature = "local"))]
pub(crate) fn missing_local_feature() -> Error {
    let message = "`local` models need the crate's `local` feature: `cargo add dspy -F local`";
    Error::new(ErrorKind::Config, message)
}

impl Policy {
    /// `quote` is the provider's own list price.
    pub fn pricing(&self, listing: Option<Listing>, quote: Option<Price>) -> Pricing {
        let listing = listing.map(|listing| listing.with_own_list(self.price_list.clone()));
        let pricing = self.price.map(Pricing::Own).or(listing.map(Pricing::Listed));
        pricing.or(quote.map(Pricing::Quoted)).unwrap_or(Pricing::Unknown)
    }

    pub fn check(&self) -> Result<()> {
        self.settings.check()?;
        check_nonzero_if_set("timeout", self.timeout)?;
        check_nonzero_if_set("concurrency", self.caps.concurrency)?;
        check_nonzero_if_set("requests_per_minute", self.caps.requests_per_minute)?;
        check_nonzero_if_set("tokens_per_minute", self.caps.tokens_per_minute)?;
        check_price(self.price)
    }
}

impl fmt::Debug for LmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LmBuilder")
            .field("model", &self.model)
            .field("settings", &self.policy.settings)
            .finish_non_exhaustive()
    }
}
