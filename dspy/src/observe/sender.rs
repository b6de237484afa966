//! Posts to a receiver, with retries. Its errors hold no address, header or response text, as
//! any of those may hold a key.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};

use crate::error::{Error, ErrorKind, Result};
use crate::lm::{causes, default_client, header_delay, retry_delay};

const RETRIES: u32 = 3;
const LONGEST_RESPONSE: usize = 1 << 20;

pub(super) struct Sender {
    /// Who receives, for errors.
    name: &'static str,
    client: Client,
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
}

impl Sender {
    pub fn new(
        name: &'static str,
        url: &str,
        headers: &[(String, String)],
        timeout: Duration,
    ) -> Result<Self> {
        let fault = |what: &str| Error::unspent(ErrorKind::Config, format!("{name}: {what}"));
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| fault("its address must be an http:// or https:// URL"))?;
        let header = |(name, value): &(String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = headers.iter().map(header).collect::<Option<_>>();
        let headers = headers.ok_or_else(|| fault("a header has characters that HTTP forbids"))?;
        Ok(Self { name, client: default_client(&url)?, url, headers, timeout })
    }

    /// The body of a successful response.
    pub async fn post(&self, content_type: &'static str, body: Vec<u8>) -> Result<Vec<u8>> {
        let mut retries = 0;
        loop {
            let error = match self.post_once(content_type, body.clone()).await {
                Err(error) => error,
                response => return response,
            };
            tokio::time::sleep(retry_delay(&error, retries, RETRIES).ok_or(error)?).await;
            retries += 1;
        }
    }

    async fn post_once(&self, content_type: &'static str, body: Vec<u8>) -> Result<Vec<u8>> {
        let request = self.client.post(self.url.clone()).headers(self.headers.clone());
        let request = request.header(CONTENT_TYPE, content_type).timeout(self.timeout).body(body);
        let mut response = request.send().await.map_err(|error| {
            Error::new(ErrorKind::Connection, format!("{}: {}", self.name, causes(error)))
        })?;
        let status = response.status();
        let (kind, advice) = match status.as_u16() {
            200..300 => {
                let mut body = Vec::new();
                while body.len() < LONGEST_RESPONSE
                    && let Ok(Some(chunk)) = response.chunk().await
                {
                    body.extend_from_slice(&chunk);
                }
                return Ok(body);
            }
            408 | 429 | 500.. => (ErrorKind::Server, ""),
            401 | 403 => (ErrorKind::Auth, "; check the keys"),
            300..=399 | 404 => (ErrorKind::Config, "; check the address"),
            _ => (ErrorKind::BadRequest, ""),
        };
        let error = Error::new(kind, format!("{} answered {status}{advice}", self.name));
        Err(error.with_retry_after(header_delay(response.headers())))
    }
}
