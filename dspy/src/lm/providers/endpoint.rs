//! A vendor and the user's options, resolved to a model's addresses.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};

use super::api::{Call, attachments};
use super::extra::several_replies;
use super::vendor::{self, Vendor};
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::names_credential;
use crate::http::{Env, HttpOptions, Link, address, is_loopback};
use crate::lm::estimate::is_claude;
use crate::lm::price::{Listing, Seller};
use crate::lm::{Request, Role, ToolChoice};
use crate::record::Enforcement;
use crate::schema::Schema;
use crate::util::stored::sha256;

pub(crate) struct Endpoint {
    pub(super) vendor: &'static Vendor,
    /// The model's name without the prefix.
    pub(super) model: String,
    pub(super) url: Url,
    pub(super) stream_url: Url,
    pub link: Link,
}

impl Endpoint {
    pub fn new(model: &str, mut options: HttpOptions, env: Env<'_>) -> Result<Self> {
        let (vendor, name) = vendor::find(model)?;
        let misconfigured = |fix: &str| Error::new(ErrorKind::Config, format!("{model}: {fix}"));
        if let Some(field) = several_replies(&options.extra_body) {
            return Err(misconfigured(&format!(
                "`{field}` in `extra_body` would pay for replies that are never read; use \
                 `BestOfN` or `Majority`"
            )));
        }
        let base = options.base_url.clone().map_or_else(|| (vendor.base_url)(env), Ok);
        let base = base.map_err(misconfigured)?;
        options.base_url = Some(base);
        let link = Link::new(model, vendor.access(), options, env)?;
        let [url, stream_url] =
            [false, true].map(|stream| link.url(&(vendor.api.path)(name, stream)));
        Ok(Self { vendor, model: name.into(), url, stream_url, link })
    }

    /// Headers and extra fields go in as a digest, since a secret may hide under any name.
    pub fn identity(&self) -> String {
        let query = self.url.query_pairs().map(|(name, value)| (name.into(), value.into()));
        let pairs = query.chain(self.link.options.headers.iter().cloned());
        let pairs: Vec<(String, String)> =
            pairs.filter(|(name, _)| !names_credential(name)).collect();
        let digest = sha256(json!([pairs, self.link.options.extra_body]).to_string());
        let (prefix, digest) = (self.vendor.prefix, BASE64_STANDARD.encode(digest));
        format!("{prefix}/{} {} {digest}", self.model, self.address())
    }

    /// The URL without the parts that can hold a key.
    pub(super) fn address(&self) -> String {
        address(&self.url)
    }

    pub fn takes_seed(&self) -> bool {
        self.vendor.api.takes_seed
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
        let seller = match self.vendor.seller {
            Some(id) => Seller::Id(id),
            None if is_loopback(&self.url) => return None,
            None => Seller::Url(self.address()),
        };
        Some(Listing::new(seller, &self.model))
    }

    pub fn enforcement(&self, schema: &Schema, declared: Option<&Enforcement>) -> Enforcement {
        let on_ollama_cloud = self.vendor.prefix == vendor::OLLAMA.prefix
            && (self.model.ends_with("cloud") || self.url.host_str() == Some("ollama.com"));
        if on_ollama_cloud && declared.is_none() {
            return Enforcement::Prompt { reason: "Ollama's cloud enforces no schemas".into() };
        }
        match declared.unwrap_or(&self.vendor.enforcement) {
            prompt @ Enforcement::Prompt { .. } => prompt.clone(),
            enforced => match schema.translate(self.vendor.dialect) {
                Ok(_) => enforced.clone(),
                Err(reason) => Enforcement::Prompt { reason: reason.into() },
            },
        }
    }

    /// Claude refuses to be forced while it thinks, and its newest models always do.
    pub fn forces_tools(&self) -> bool {
        let is_claude = self.vendor.prefix == vendor::ANTHROPIC.prefix || is_claude(&self.model);
        self.vendor.api.forces_tools && !is_claude
    }

    pub fn check(&self, request: &Request) -> Result<()> {
        Call { endpoint: self, request, stream: false }.schema()?;
        if request.messages.is_empty() {
            return Err(Error::new(ErrorKind::Input, "the request has no messages"));
        }
        let forced = matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Named(_));
        if forced && !self.vendor.api.forces_tools {
            let message = "this API cannot force a tool call; use `ToolChoice::Auto`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        for message in &request.messages {
            let refusal = attachments(message).find_map(|media| match message.role {
                Role::User | Role::Tool => (self.vendor.api.refuses)(media),
                Role::System | Role::Assistant => Some("media can only go in a user's message"),
            });
            if let Some(refusal) = refusal {
                return Err(Error::new(ErrorKind::Unsupported, refusal));
            }
        }
        Ok(())
    }
}
