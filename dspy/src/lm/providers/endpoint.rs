//! A vendor and the user's options, resolved to an address, headers and a client.

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Url, redirect};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{Call, attachments};
use super::failure::causes;
use super::vendor::{self, Env, Vendor};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::price::{Listing, Seller};
use crate::lm::secrets::{Secrets, names_credential};
use crate::lm::{Request, Role, ToolChoice};
use crate::record::Enforcement;
use crate::schema::Schema;

const USER_AGENT: &str = concat!("dspy-rs/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The builder's options that concern HTTP.
#[derive(Clone)]
pub(in crate::lm) struct HttpOptions {
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub extra_body: Vec<(String, Value)>,
    pub own_client: Option<Result<Client>>,
    /// The client made for `base_url`, kept so that variants of a model share connections.
    pub default_client: Option<Client>,
    pub max_reply_bytes: usize,
    pub prompt_caching: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            base_url: None,
            api_key: None,
            headers: Vec::new(),
            extra_body: Vec::new(),
            own_client: None,
            default_client: None,
            max_reply_bytes: 64 << 20,
            prompt_caching: true,
        }
    }
}

pub(in crate::lm) struct Endpoint {
    pub(super) vendor: &'static Vendor,
    /// The model's name without the prefix.
    pub(super) model: String,
    pub(super) url: Url,
    pub(super) stream_url: Url,
    pub(super) headers: HeaderMap,
    pub(super) client: Client,
    pub options: HttpOptions,
    pub secrets: Secrets,
}

impl Endpoint {
    pub fn new(model: &str, mut options: HttpOptions, env: Env<'_>) -> Result<Self> {
        let (vendor, name) = vendor::find(model)?;
        let misconfigured = |fix: &str| Error::new(ErrorKind::Config, format!("{model}: {fix}"));
        let base = options.base_url.clone().map_or_else(|| (vendor.base_url)(env), Ok);
        let base = base.map_err(misconfigured)?;
        // The address is not quoted, as it may hold a key.
        let url = Url::parse(&base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url
            .ok_or_else(|| misconfigured("the base URL must be a valid http:// or https:// URL"))?;
        options.base_url = Some(base);

        let mut secrets = url_secrets(&url);
        let headers =
            headers(vendor, &options, env, &mut secrets).map_err(|fix| misconfigured(&fix))?;
        let client = match (&options.own_client, &options.default_client) {
            (Some(client), _) => client.clone()?,
            (None, Some(client)) => client.clone(),
            (None, None) => options.default_client.insert(default_client(&url)?).clone(),
        };
        let [url, stream_url] =
            [false, true].map(|stream| join(&url, &(vendor.api.path)(name, stream)));
        Ok(Self { vendor, model: name.into(), url, stream_url, headers, client, options, secrets })
    }

    /// Headers and extra fields go in as a digest, since a secret may hide under any name.
    pub fn identity(&self) -> String {
        let query = self.url.query_pairs().map(|(name, value)| (name.into(), value.into()));
        let pairs = query.chain(self.options.headers.iter().cloned());
        let pairs: Vec<(String, String)> =
            pairs.filter(|(name, _)| !names_credential(name)).collect();
        let digest = Sha256::digest(json!([pairs, self.options.extra_body]).to_string());
        let (prefix, digest) = (self.vendor.prefix, BASE64_STANDARD.encode(digest));
        format!("{prefix}/{} {} {digest}", self.model, self.address())
    }

    /// The URL without the parts that can hold a key.
    pub(super) fn address(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    pub fn listing(&self) -> Option<Listing> {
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
        let is_claude = self.vendor.prefix == "anthropic" || self.model.contains("claude");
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

fn headers(
    vendor: &Vendor,
    options: &HttpOptions,
    env: Env<'_>,
    secrets: &mut Secrets,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in vendor.headers {
        headers.insert(*name, HeaderValue::from_static(value));
    }

    let signs_in = |name: &str| {
        ["authorization", vendor.key_header].iter().any(|known| name.eq_ignore_ascii_case(known))
    };
    let has_own_auth = options.headers.iter().any(|(name, _)| signs_in(name));
    let from_env =
        || vendor.key_variables.iter().filter(|_| !has_own_auth).find_map(|name| env(name));
    let key = options.api_key.clone().or_else(from_env);
    match key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
        Some(key) => {
            secrets.add(key);
            let scheme = if vendor.key_header == "authorization" { "Bearer " } else { "" };
            let value = secret_value(&format!("{scheme}{key}"));
            headers.insert(vendor.key_header, value.ok_or("the key holds a control character")?);
        }
        None if vendor.needs_key && !has_own_auth => {
            let variables = vendor.key_variables.join(" or ");
            return Err(format!("no key was given; set {variables}, or call `api_key`"));
        }
        None => {}
    }

    for (name, value) in &options.headers {
        secrets.add_named(name, value.trim());
        // A bad name is not quoted: it may be a whole `Name: key` line.
        let name =
            HeaderName::try_from(name).map_err(|_| "a header's name is not valid in HTTP")?;
        let value = secret_value(value.trim())
            .ok_or_else(|| format!("the header `{name}` holds a control character"))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn url_secrets(url: &Url) -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in url.query_pairs() {
        secrets.add_named(&name, &value);
    }
    if !url.username().is_empty() || url.password().is_some() {
        let (user, password) = (percent_decode(url.username()), url.password().map(percent_decode));
        secrets.add(password.as_ref().unwrap_or(&user));
        secrets.add(&BASE64_STANDARD.encode(format!("{user}:{}", password.unwrap_or_default())));
    }
    secrets
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// Appends a path and its query, keeping the base's own query.
fn join(base: &Url, suffix: &str) -> Url {
    let (path, query) =
        suffix.split_once('?').map_or((suffix, None), |(path, query)| (path, Some(query)));
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    let queries: Vec<_> = base.query().into_iter().chain(query).collect();
    url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
    url
}

pub(in crate::lm) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

fn default_client(url: &Url) -> Result<Client> {
    let mut client = Client::builder().user_agent(USER_AGENT).connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates is slow, and fails in a bare container.
            client = client.tls_certs_only([]);
        }
    }
    finish_client(client)
}

pub(in crate::lm) fn finish_client(client: ClientBuilder) -> Result<Client> {
    client.redirect(redirect::Policy::none()).build().map_err(|error| {
        Error::new(ErrorKind::Config, format!("the HTTP client cannot be built: {}", causes(error)))
    })
}
