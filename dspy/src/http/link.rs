//! A server's address, key and client: what models, embedders and vector stores all need.

use std::ops::Deref;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Response, Url};

use super::auth::{Auth, SentToken, secret_value};
use super::secrets::Secrets;
use super::url::{join, take_basic_auth, url_secrets};
use super::{Access, Env, HttpClient, HttpOptions, read_env, status};
use crate::error::{Error, ErrorKind, Result};
use crate::util::options::check_nonzero;

const LONGEST_ERROR_BODY: usize = 64 << 10;

pub(crate) struct Link {
    access: Access,
    base: Url,
    client: HttpClient,
    headers: HeaderMap,
    auth: Auth,
    /// The user name and password that the base URL held.
    basic_auth: Option<HeaderValue>,
    pub options: HttpOptions,
    pub secrets: Secrets,
}

impl Link {
    /// `name` stands for the server in errors.
    pub fn new(name: &str, access: Access, mut options: HttpOptions, env: Env<'_>) -> Result<Self> {
        let misconfigured = |fix: &str| Error::new(ErrorKind::Config, format!("{name}: {fix}"));
        check_nonzero("max_reply_bytes", options.max_reply_bytes)?;
        // The address is not quoted, as it may hold a key.
        let base = options.base_url.as_deref().and_then(|base| Url::parse(base).ok());
        let mut base = base
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| misconfigured("the base URL must be a valid http:// or https:// URL"))?;
        let secrets = url_secrets(&base);
        options.extra_body.iter().for_each(|(name, value)| secrets.add_body_field(name, value));
        let basic_auth = take_basic_auth(&mut base).and_then(|value| secret_value(&value));
        let auth =
            Auth::choose(access, &mut options, env, &secrets).map_err(|fix| misconfigured(&fix))?;
        let headers = headers(access, &options, &secrets).map_err(|fix| misconfigured(&fix))?;
        let client = match (&options.own_client, &options.default_client) {
            (Some(client), _) => client.clone()?,
            (None, Some(client)) => client.clone(),
            (None, None) => options.default_client.insert(HttpClient::for_server(&base)?).clone(),
        };
        Ok(Self { access, base, client, headers, auth, basic_auth, options, secrets })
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
        let request = self.request(url, body);
        let mut response = self.open(request).await?;
        let mut body = Vec::new();
        let mut size = 0;
        while let Some(chunk) = self.next_chunk(&mut response, &mut size).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// A request that posts `body`, or gets if there is none. It has no credentials yet.
    pub fn request(&self, url: &Url, body: Option<Vec<u8>>) -> Request {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = Request::new(method, url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = body.map(Into::into);
        request
    }

    /// Adds the credentials to a request that is otherwise final.
    pub async fn authorize(&self, request: &mut Request) -> Result<Option<SentToken>> {
        let token = self.auth.apply(request, self.options.region.as_deref(), &self.secrets).await;
        // Nothing has been sent, so the try has cost nothing.
        let token = token.map_err(|error| error.with_cost(0.0))?;
        if let Some(value) = self.basic_auth.clone() {
            request.headers_mut().entry(AUTHORIZATION).or_insert(value);
        }
        Ok(token)
    }

    /// Authorizes and sends the request, and gives its response if that is a success.
    pub async fn open(&self, mut request: Request) -> Result<Response> {
        let token = self.authorize(&mut request).await?;
        let mut response = self.client.send(request).await?;
        if response.status().is_success() {
            self.check_size(response.content_length().unwrap_or(0))?;
            // The token has to stay masked for as long as the server can echo it.
            response.extensions_mut().insert(token.map(Arc::new));
            return Ok(response);
        }
        let mut body = Vec::new();
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let error = status::from_response(self.access, &response, &body);
        Err(match token {
            Some(token) => token.after_error(error),
            None => error,
        })
    }

    /// More of the body. `size` counts what has come so far.
    pub async fn next_chunk(
        &self,
        response: &mut Response,
        size: &mut u64,
    ) -> Result<Option<impl Deref<Target = [u8]> + use<>>> {
        let chunk = response.chunk().await;
        let chunk = chunk.map_err(|error| status::from_network(response.url(), error))?;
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

fn headers(access: Access, options: &HttpOptions, secrets: &Secrets) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in access.headers {
        headers.insert(*name, HeaderValue::from_static(value));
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
