//! The options that say how a server is reached.

use std::sync::Arc;

use reqwest::ClientBuilder;
use serde_json::Value;

use super::LmBuilder;
use crate::http::{Credentials, finish_client};

impl LmBuilder {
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
}
