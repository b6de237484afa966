//! How a request proves who sent it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::options::{Access, Env, HttpOptions};
use super::secrets::Secrets;
use crate::error::Result;

/// Adds credentials to a request. It runs for each try, once the address, the headers and the body
/// are final, so it may fetch a fresh token or sign the body.
pub(crate) trait Auth: Send + Sync {
    fn authorize<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Result<()>>;
}

/// A fixed key in a header.
struct ApiKey {
    header: &'static str,
    value: HeaderValue,
}

impl Auth for ApiKey {
    fn authorize<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Result<()>> {
        // A header of the same name that the user has set is left as it is.
        request.headers_mut().entry(self.header).or_insert_with(|| self.value.clone());
        Box::pin(async { Ok(()) })
    }
}

/// The key from the options or else the environment, which is also added to `secrets`. The error
/// says what the user has to do.
pub(super) fn api_key(
    access: Access,
    options: &HttpOptions,
    env: Env<'_>,
    secrets: &Secrets,
) -> Result<Option<Arc<dyn Auth>>, String> {
    let carries_key = |name: &str| {
        ["authorization", access.key_header].iter().any(|known| name.eq_ignore_ascii_case(known))
    };
    let has_own_auth = options.headers.iter().any(|(name, _)| carries_key(name));
    let from_env =
        || access.key_variables.iter().filter(|_| !has_own_auth).find_map(|name| env(name));
    let key = options.api_key.clone().or_else(from_env);
    match key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
        Some(key) => {
            secrets.add(key);
            let scheme = if access.key_header == "authorization" { "Bearer " } else { "" };
            let value = secret_value(&format!("{scheme}{key}"))
                .ok_or("the key holds a control character")?;
            Ok(Some(Arc::new(ApiKey { header: access.key_header, value })))
        }
        None if access.needs_key && !has_own_auth => {
            let variables = access.key_variables.join(" or ");
            Err(format!("no key was given; set {variables}, or call `api_key`"))
        }
        None => Ok(None),
    }
}

/// A header's value that `Debug` does not show.
pub(super) fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
