//! A host and the user's options, resolved to a model's addresses.

use std::sync::atomic::AtomicBool;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};

use super::table::{self, HostSpec};
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::names_credential;
use crate::http::{Env, HttpOptions, Link, address, is_loopback};
use crate::lm::ModelRules;
use crate::lm::price::{Listing, Seller};
use crate::lm::wire::Target;
use crate::lm::wire::extra::several_replies;
use crate::util::stored::sha256;

/// The prefixes with which llama.cpp and its relatives are reached.
const SELF_HOSTED_PREFIXES: [&str; 5] =
    ["openai-compatible", "openai", "anthropic", "vllm", "lmstudio"];

pub(crate) struct Endpoint {
    pub host: &'static HostSpec,
    pub(super) target: Target,
    pub url: Url,
    pub(super) stream_url: Url,
    pub link: Link,
    /// Whether the server has refused a request that it then took without its optional fields.
    pub(super) refuses_optional_fields: AtomicBool,
}

impl Endpoint {
    pub fn new(model: &str, mut options: HttpOptions, env: Env<'_>) -> Result<Self> {
        let (host, name) = table::find(model)?;
        let misconfigured = |fix: &str| Error::new(ErrorKind::Config, format!("{model}: {fix}"));
        if let Some(field) = several_replies(&options.extra_body) {
            return Err(misconfigured(&format!(
                "`{field}` in `extra_body` would pay for replies that are never read; use \
                 `BestOfN` or `Majority`"
            )));
        }
        let base = options.base_url.clone().map_or_else(|| (host.base_url)(env), Ok);
        let base = base.map_err(misconfigured)?;
        options.base_url = Some(base);
        let link = Link::new(model, host.access(), options, env)?;
        let [url, stream_url] =
            [false, true].map(|stream| link.url(&(host.api.path)(name, stream)));
        let domain = url.host_str().unwrap_or_default();
        let is_openai = domain.ends_with(".openai.com") || domain.ends_with(".openai.azure.com");
        let is_vendor = is_openai || domain.ends_with(".anthropic.com");
        let target = Target {
            model: name.into(),
            provider: host.prefix,
            dialect: host.dialect,
            tool_dialect: host.tool_dialect,
            prompt_caching: link.options.prompt_caching,
            is_openrouter: host.prefix == table::OPENROUTER.prefix,
            renames_max_tokens: is_openai,
            rules: ModelRules::of(model),
            may_be_self_hosted: SELF_HOSTED_PREFIXES.contains(&host.prefix) && !is_vendor,
            sends_optional_fields: true,
        };
        Ok(Self {
            host,
            target,
            url,
            stream_url,
            link,
            refuses_optional_fields: AtomicBool::new(false),
        })
    }

    pub fn with_rules(mut self, rules: ModelRules) -> Self {
        self.target.rules = rules;
        self
    }

    /// The model's name without the prefix.
    pub fn model(&self) -> &str {
        &self.target.model
    }

    /// What decides the answers besides the model's name.
    ///
    /// Headers and extra fields go in as a digest, since a secret may hide under any name.
    pub fn fingerprint(&self) -> String {
        let query = self.url.query_pairs().map(|(name, value)| (name.into(), value.into()));
        let pairs = query.chain(self.link.options.headers.iter().cloned());
        let pairs: Vec<(String, String)> =
            pairs.filter(|(name, _)| !names_credential(name)).collect();
        let digest = sha256(json!([pairs, self.link.options.extra_body]).to_string());
        format!("{} {}", self.address(), BASE64_STANDARD.encode(digest))
    }

    /// The URL without the parts that can hold a key.
    pub(super) fn address(&self) -> String {
        address(&self.url)
    }

    pub fn listing(&self) -> Option<Listing> {
        // The list has only the standard tier's rates, and is searched by the model's own name.
        let changes_price = |(field, value): &(String, Value)| match &field[..] {
            "service_tier" => value != "default",
            "model" | "models" => !value.is_null(),
            _ => false,
        };
        if self.link.options.extra_body.iter().any(changes_price) {
            return None;
        }
        let seller = match self.host.seller {
            Some(id) => Seller::Id(id),
            None if is_loopback(&self.url) => return None,
            None => Seller::Url(self.address()),
        };
        Some(Listing::new(seller, self.model()))
    }
}
