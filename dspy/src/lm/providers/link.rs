//! A server's address, key and client: what models, embedders and vector stores all need.

use std::net::IpAddr;
use std::ops::Deref;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, Url, redirect};
use serde_json::Value;

use super::failure::{self, causes};
use super::vendor::{Env, read_env};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::secrets::Secrets;
use crate::util::options::check_nonzero;

const MOST_REPLY_BYTES: usize = 64 << 20;
const LONGEST_ERROR_BODY: usize = 64 << 10;
const USER_AGENT: &str = concat!("dspy-rs/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The builder's options that concern HTTP.
#[derive(Clone)]
pub(crate) struct HttpOptions {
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
            max_reply_bytes: MOST_REPLY_BYTES,
            prompt_caching: true,
        }
    }
}

impl HttpOptions {
    /// The name of an option that has been set, if there is one.
    pub(in crate::lm) fn any_set(&self) -> Option<&'static str> {
        let options = [
            ("base_url", self.base_url.is_some()),
            ("api_key", self.api_key.is_some()),
            ("header", !self.headers.is_empty()),
            ("extra_body", !self.extra_body.is_empty()),
            ("http_client", self.own_client.is_some()),
            ("max_reply_bytes", self.max_reply_bytes != MOST_REPLY_BYTES),
        ];
        options.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }
}

/// How a server wants to be addressed.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    /// What to check after a 404, besides the address.
    pub subject: &'static str,
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// The header that carries the key. `authorization` takes it as a bearer token.
    pub key_header: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
}

pub(crate) struct Link {
    access: Access,
    base: Url,
    client: Client,
    pub(super) headers: HeaderMap,
    pub options: HttpOptions,
    pub secrets: Secrets,
}

impl Link {
    /// `name` stands for the server in errors.
    pub(super) fn new(
        name: &str,
        access: Access,
        mut options: HttpOptions,
        env: Env<'_>,
    ) -> Result<Self> {
        let misconfigured = |fix: &str| Error::new(ErrorKind::Config, format!("{name}: {fix}"));
        check_nonzero("max_reply_bytes", options.max_reply_bytes)?;
        // The address is not quoted, as it may hold a key.
        let base = options.base_url.as_deref().and_then(|base| Url::parse(base).ok());
        let base = base
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| misconfigured("the base URL must be a valid http:// or https:// URL"))?;
        let mut secrets = url_secrets(&base);
        let headers =
            headers(access, &options, env, &mut secrets).map_err(|fix| misconfigured(&fix))?;
        let client = match (&options.own_client, &options.default_client) {
            (Some(client), _) => client.clone()?,
            (None, Some(client)) => client.clone(),
            (None, None) => options.default_client.insert(default_client(&base)?).clone(),
        };
        Ok(Self { access, base, client, headers, options, secrets })
    }

    /// A link whose key, where the options have none, comes from the process's environment.
    pub fn to(name: &str, access: Access, options: HttpOptions) -> Result<Self> {
        Self::new(name, access, options, &read_env)
    }

    /// The base URL with a path, and perhaps a query, appended.
    pub fn url(&self, suffix: &str) -> Url {
        if suffix.is_empty() { self.base.clone() } else { join(&self.base, suffix) }
    }

    /// Posts `body`, or gets if there is none, and reads the whole response.
    pub async fn fetch(&self, url: &Url, body: Option<Vec<u8>>) -> Result<Vec<u8>> {
        let request = match body {
            Some(body) => self.request(Method::POST, url).body(body),
            None => self.request(Method::GET, url),
        };
        let mut response = self.open(url, request).await?;
        let (mut body, mut size) = (Vec::new(), 0);
        while let Some(chunk) = self.next_chunk(&mut response, &mut size).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub(super) fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.client.request(method, url.clone()).headers(self.headers.clone())
    }

    /// Sends the request, and gives its response if that is a success.
    pub(super) async fn open(&self, url: &Url, request: RequestBuilder) -> Result<Response> {
        let mut response =
            request.send().await.map_err(|error| failure::from_network(url, error))?;
        if response.status().is_success() {
            self.check_size(response.content_length().unwrap_or(0))?;
            return Ok(response);
        }
        let mut body = Vec::new();
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        Err(failure::from_response(self.access, &response, &body))
    }

    /// More of the body. `size` counts what has come so far.
    pub(super) async fn next_chunk(
        &self,
        response: &mut Response,
        size: &mut u64,
    ) -> Result<Option<impl Deref<Target = [u8]> + use<>>> {
        let chunk = response.chunk().await;
        let chunk = chunk.map_err(|error| failure::from_network(response.url(), error))?;
        *size += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        self.check_size(*size).map(|()| chunk)
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        let limit = self.options.max_reply_bytes;
        if bytes <= limit as u64 {
            return Ok(());
        }
        let message = format!("the response is larger than {limit} bytes; raise `max_reply_bytes`");
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}

/// The URL without the parts that can hold a key.
pub(super) fn address(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

fn headers(
    access: Access,
    options: &HttpOptions,
    env: Env<'_>,
    secrets: &mut Secrets,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in access.headers {
        headers.insert(*name, HeaderValue::from_static(value));
    }

    let signs_in = |name: &str| {
        ["authorization", access.key_header].iter().any(|known| name.eq_ignore_ascii_case(known))
    };
    let has_own_auth = options.headers.iter().any(|(name, _)| signs_in(name));
    let from_env =
        || access.key_variables.iter().filter(|_| !has_own_auth).find_map(|name| env(name));
    let key = options.api_key.clone().or_else(from_env);
    match key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
        Some(key) => {
            secrets.add(key);
            let scheme = if access.key_header == "authorization" { "Bearer " } else { "" };
            let value = secret_value(&format!("{scheme}{key}"));
            headers.insert(access.key_header, value.ok_or("the key holds a control character")?);
        }
        None if access.needs_key && !has_own_auth => {
            let variables = access.key_variables.join(" or ");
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

pub(crate) fn default_client(url: &Url) -> Result<Client> {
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

pub(crate) fn finish_client(client: ClientBuilder) -> Result<Client> {
    client.redirect(redirect::Policy::none()).build().map_err(|error| {
        Error::new(ErrorKind::Config, format!("the HTTP client cannot be built: {}", causes(error)))
    })
}
