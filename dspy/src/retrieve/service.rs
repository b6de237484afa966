//! A search service that speaks JSON over HTTP: a vector store, or Exa.

use std::time::Duration;

use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::http::retry;
use crate::http::{Access, HttpOptions, Link};
use crate::util::options::check_nonzero;

#[derive(Clone)]
pub(super) struct Options {
    pub http: HttpOptions,
    pub timeout: Duration,
    pub max_retries: u32,
}

impl Options {
    pub fn at(url: String) -> Self {
        let http = HttpOptions { base_url: Some(url), ..HttpOptions::default() };
        Self { http, timeout: Duration::from_secs(30), max_retries: 2 }
    }
}

/// Writes the builder methods of a type that has [`Options`] at `self.options`.
macro_rules! service_options {
    () => {
        /// Sets the key, in place of the service's environment variable.
        pub fn api_key(mut self, key: impl Into<String>) -> Self {
            self.options.http.api_key = Some(key.into());
            self
        }

        /// Sends this header with every request, in place of any other of its name.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.options.http.headers.push((name.into(), value.into()));
            self
        }

        /// Uses your own HTTP client, with its redirects turned off.
        pub fn http_client(mut self, client: reqwest::ClientBuilder) -> Self {
            self.options.http.own_client = Some($crate::http::finish_client(client));
            self
        }

        /// Sets the most bytes that a response may have. The default is 64 MiB.
        pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
            self.options.http.max_reply_bytes = bytes;
            self
        }

        /// Sets how long one try may take. The default is 30 seconds.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.timeout = timeout;
            self
        }

        /// Sets how many times a transient failure, such as a 429, is retried. The default is 2.
        pub fn max_retries(mut self, retries: u32) -> Self {
            self.options.max_retries = retries;
            self
        }
    };
}
pub(super) use service_options;

pub(super) struct Service {
    pub name: &'static str,
    pub link: Link,
    pub max_retries: u32,
    timeout: Duration,
}

impl Service {
    pub fn new(name: &'static str, access: Access, options: Options) -> Result<Self> {
        let Options { http, timeout, max_retries } = options;
        check_nonzero("timeout", timeout)?;
        Ok(Self { name, link: Link::to(name, access, http)?, max_retries, timeout })
    }

    /// Posts `body`, or gets if there is none, with retries.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        cx: &Context,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<T> {
        let delay = |error: &Error, retries| retry::delay(error, retries, self.max_retries);
        cx.retrying(|_| self.try_once(url, body), delay).await
    }

    pub async fn try_once<T: DeserializeOwned>(
        &self,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<T> {
        let exchange = self.link.fetch(url, body.map(|json| json.to_string().into_bytes()));
        let Ok(response) = tokio::time::timeout(self.timeout, exchange).await else {
            let message = format!("no reply within {:?}; raise `timeout`", self.timeout);
            return Err(self.fault(ErrorKind::Timeout, message));
        };
        let response = response.map_err(|error| self.report(error))?;
        serde_json::from_slice(&response).map_err(|cause| self.malformed(cause))
    }

    pub fn malformed(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("the response is not in this API's format ({cause}); check the URL");
        self.fault(ErrorKind::Protocol, message)
    }

    pub fn fault(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        self.report(Error::new(kind, message))
    }

    fn report(&self, error: Error) -> Error {
        self.link.secrets.redact(error).attributed_to(self.name)
    }
}

/// A JSON object without its nulls, for APIs that would refuse them.
pub(super) fn without_nulls(mut body: Value) -> Value {
    if let Value::Object(fields) = &mut body {
        fields.retain(|_, value| !value.is_null());
    }
    body
}
