//! The options of a connection over HTTP.

use std::fmt;

use reqwest::ClientBuilder;

use super::McpClient;
use super::connection::Transport;
use super::http::Http;
use crate::error::Result;
use crate::http::{Credentials, HttpOptions, finish_client};

/// A connection to an MCP server over streamable HTTP, from [`McpClient::http`].
///
/// Keys are masked in errors and results, and redirects are not followed.
///
/// ```no_run
/// # async fn connect(key: String) -> dspy::Result<()> {
/// let server = dspy::McpClient::http("https://example.com/mcp").header("x-api-key", key).connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "nothing is sent until `connect` is awaited"]
pub struct McpClientBuilder(HttpOptions);

impl McpClientBuilder {
    pub(super) fn new(url: String) -> Self {
        Self(HttpOptions { base_url: Some(url), ..HttpOptions::default() })
    }

    /// Sends this key or token as `Authorization: Bearer`.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.0.api_key = Some(key.into());
        self.0.credentials = None;
        self
    }

    /// Authorizes requests with tokens that rotate, in place of a key.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.0.credentials = Some(credentials);
        self.0.api_key = None;
        self
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Sends with your own client, such as for a proxy or a private certificate authority.
    pub fn http_client(mut self, client: ClientBuilder) -> Self {
        self.0.own_client = Some(finish_client(client));
        self
    }

    /// Sets the most bytes that one response may have. The default is 64 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.0.max_reply_bytes = bytes;
        self
    }

    /// Connects, and lists the server's tools.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) for a bad URL or header,
    /// [`Connection`](crate::ErrorKind::Connection) if the server cannot be reached,
    /// [`Auth`](crate::ErrorKind::Auth) if it refuses the key, and those of [`McpClient::connect`].
    pub async fn connect(self) -> Result<McpClient> {
        McpClient::open(Transport::Http(Http::new(self.0)?), None).await
    }
}

// The URL may hold a key too.
impl fmt::Debug for McpClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClientBuilder").finish_non_exhaustive()
    }
}
