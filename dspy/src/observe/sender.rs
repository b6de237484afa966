//! Posts to a receiver, with retries. Its errors hold no address, header or response text, as
//! any of those may hold a key.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Url};

use crate::error::{Error, ErrorKind, Result};
use crate::http::{HttpClient, address, retry, status, take_basic_auth};

const RETRIES: u32 = 3;
const LONGEST_RESPONSE: usize = 1 << 20;

pub(super) struct Sender {
    /// Who receives, for errors.
    name: &'static str,
    client: HttpClient,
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
        let mut url = url.ok_or_else(|| fault("its address must be an http:// or https:// URL"))?;
        let header = |(name, value): &(String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let basic_auth = take_basic_auth(&mut url).map(|value| ("authorization".to_owned(), value));
        let headers = basic_auth.iter().chain(headers).map(header).collect::<Option<_>>();
        let headers = headers.ok_or_else(|| fault("a header has characters that HTTP forbids"))?;
        Ok(Self { name, client: HttpClient::for_server(&url)?, url, headers, timeout })
    }

    /// The body of a successful response.
    pub async fn post(&self, content_type: &'static str, body: Vec<u8>) -> Result<Vec<u8>> {
        retry::run(
            |_| self.post_once(content_type, body.clone()),
            |error, retries_so_far| retry::delay(error, retries_so_far, RETRIES),
        )
        .await
    }

    async fn post_once(&self, content_type: &'static str, body: Vec<u8>) -> Result<Vec<u8>> {
        let mut request = Request::new(Method::POST, self.url.clone());
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        *request.timeout_mut() = Some(self.timeout);
        *request.body_mut() = Some(body.into());
        let mut response = self.client.send(request).await.map_err(|error| {
            let message = error.message().replace(&address(&self.url), self.name);
            error.with_message(message)
        })?;
        let code = response.status();
        if !code.is_success() {
            let advice = match code.as_u16() {
                401 | 403 => "; check the keys",
                300..=399 | 404 => "; check the address",
                _ => "",
            };
            let message = format!("{} answered {code}{advice}", self.name);
            return Err(status::refusal(&response, &[], message));
        }
        let mut body = Vec::new();
        while body.len() < LONGEST_RESPONSE
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
