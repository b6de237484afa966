//! What a user and a service each say about how a server is reached.

use serde_json::Value;

use super::{Credentials, HttpClient};
use crate::error::Result;

const MOST_REPLY_BYTES: usize = 64 << 20;

/// The builder's options that concern HTTP.
#[derive(Clone)]
pub(crate) struct HttpOptions {
    pub base_url: Option<String>,
    /// Whether `base_url` is the host's own, so that a variant in another region needs a new one.
    pub is_default_base_url: bool,
    pub region: Option<String>,
    pub project: Option<String>,
    pub api_key: Option<String>,
    pub credentials: Option<Credentials>,
    /// The service's own way to find credentials, for when there is no key either.
    pub default_credentials: Option<DefaultCredentials>,
    pub headers: Vec<(String, String)>,
    pub extra_body: Vec<(String, Value)>,
    pub own_client: Option<Result<HttpClient>>,
    /// The client made for `base_url`, kept so that variants of a model share connections.
    pub default_client: Option<HttpClient>,
    pub max_reply_bytes: usize,
    pub prompt_caching: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            base_url: None,
            is_default_base_url: false,
            region: None,
            project: None,
            api_key: None,
            credentials: None,
            default_credentials: None,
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
    pub fn any_set(&self) -> Option<&'static str> {
        let options = [
            ("base_url", self.base_url.is_some()),
            ("api_key", self.api_key.is_some()),
            ("credentials", self.credentials.is_some()),
            ("region", self.region.is_some()),
            ("project", self.project.is_some()),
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

/// Gives a cloud's default credentials, or says what the user has to do instead.
pub(crate) type DefaultCredentials = fn() -> Result<Credentials, &'static str>;

/// Reads an environment variable.
pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable counts as unset.
pub(crate) fn read_env(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
