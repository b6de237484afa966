//! A host and the user's options, resolved to a model's addresses.

use std::sync::atomic::AtomicBool;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};

use super::spec::{HostSpec, Place};
use super::table;
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::names_credential;
use crate::http::{Env, HttpOptions, Link, address, is_loopback};
use crate::lm::ModelRules;
use crate::lm::price::{Listing, Seller};
use crate::lm::wire::Target;
use crate::lm::wire::extra::several_replies;
use crate::lm::wire::json::Json;
use crate::util::stored::sha256;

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
        resolve_place(host, &mut options, env).map_err(|fix| misconfigured(&fix))?;
        let region = options.region.as_deref();
        let place = Place { model: name, region, project: options.project.as_deref(), env };
        let paths = [false, true].map(|stream| (host.api.path)(&place, stream));
        if options.base_url.is_none() {
            options.base_url = Some((host.base_url)(&place).map_err(misconfigured)?);
            options.is_default_base_url = true;
        }
        options.default_credentials = host.default_credentials;
        let link = Link::new(model, host.access(), options, env)?;
        let [url, stream_url] = paths.map(|path| link.url(&path));
        let domain = url.host_str().unwrap_or_default();
        let is_openai = domain.ends_with(".openai.com") || domain.ends_with(".openai.azure.com");
        let is_vendor = is_openai || domain.ends_with(".anthropic.com");
        let target = Target {
            model: name.into(),
            provider: host.turn_format.unwrap_or(host.prefix),
            dialect: host.dialect,
            tool_dialect: host.tool_dialect,
            prompt_caching: link.options.prompt_caching,
            is_openrouter: host.prefix == table::OPENROUTER.prefix,
            renames_max_tokens: is_openai,
            rules: ModelRules::of(model),
            may_be_self_hosted: host.may_be_self_hosted && !is_vendor,
            sends_optional_fields: true,
            top_logprobs: host.top_logprobs,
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

    /// The bytes of a body, after the host's edits and with the user's extra fields.
    pub fn encode(&self, body: Json<'_>, reply_limit: Option<u32>) -> Result<Vec<u8>> {
        let extra = &self.link.options.extra_body;
        if self.host.edits.is_empty() {
            return Ok(body.encode(extra, reply_limit)?);
        }
        let mut body = serde_json::to_value(body)?;
        self.host.edits.iter().for_each(|edit| edit.apply(&mut body));
        Ok(Json::from(body).encode(extra, reply_limit)?)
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
            "serviceTier" => value["type"] != "default",
            "performanceConfig" => value["latency"] != "standard",
            "model" | "models" => !value.is_null(),
            _ => false,
        };
        let HttpOptions { extra_body, region, .. } = &self.link.options;
        let is_other_region = |listed| region.as_deref() != Some(listed);
        if extra_body.iter().any(changes_price)
            || self.host.listed_region.is_some_and(is_other_region)
        {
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

/// Fills in the region and the project from the environment. The error says what to change.
fn resolve_place(host: &HostSpec, options: &mut HttpOptions, env: Env<'_>) -> Result<(), String> {
    for (option, value, variables) in [
        ("region", &mut options.region, host.region),
        ("project", &mut options.project, host.project),
    ] {
        match variables {
            Some(variables) => *value = value.take().or_else(|| variables.read(env)),
            None if value.is_some() => {
                return Err(format!("this host has no `{option}`; leave it unset"));
            }
            None => {}
        }
    }
    // The region becomes a part of the host's name, so it must not be able to name another host.
    let is_name = |region: &str| {
        !region.is_empty()
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    if !options.region.as_deref().is_none_or(is_name) {
        return Err("a region's name has only letters, digits and hyphens".into());
    }
    match host.project {
        Some(variables) if options.project.as_deref().is_none_or(str::is_empty) => {
            Err(format!("set {}, or call `project`", variables.names.join(" or ")))
        }
        _ => Ok(()),
    }
}
