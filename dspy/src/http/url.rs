//! Addresses, any part of which may hold a key.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;

use super::secrets::Secrets;

/// The URL without the parts that can hold a key.
pub(crate) fn address(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// The credentials in the query, the user name and the password.
pub(super) fn url_secrets(url: &Url) -> Secrets {
    let secrets = Secrets::default();
    for (name, value) in url.query_pairs() {
        secrets.add_named(&name, &value);
    }
    if let Some(credentials) = basic_credentials(url) {
        secrets.add(&percent_decode(url.password().unwrap_or(url.username())));
        secrets.add(&credentials);
    }
    secrets
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// Appends a path and its query, keeping the base's own query.
pub(super) fn join(base: &Url, suffix: &str) -> Url {
    let (path, query) =
        suffix.split_once('?').map_or((suffix, None), |(path, query)| (path, Some(query)));
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    let queries: Vec<_> = base.query().into_iter().chain(query).collect();
    url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
    url
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// Removes the user name and password, and gives them as the value of an `Authorization` header.
pub(crate) fn take_basic_auth(url: &mut Url) -> Option<String> {
    let credentials = basic_credentials(url)?;
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    Some(format!("Basic {credentials}"))
}

fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let user = percent_decode(url.username());
    let password = percent_decode(url.password().unwrap_or_default());
    Some(BASE64_STANDARD.encode(format!("{user}:{password}")))
}
