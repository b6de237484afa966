//! The options that apply to every kind of provider.

use std::sync::Arc;
use std::time::Duration;

use super::LmBuilder;
use crate::lm::{Middleware, ModelRules, Price, PriceList, Reasoning, Settings};
use crate::record::Enforcement;

impl LmBuilder {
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

    /// Sets how many times a transient failure, such as a 429, is retried. The default is 2.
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

    /// Sets which request parameters the model accepts. By default they are looked up by its name.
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
}
