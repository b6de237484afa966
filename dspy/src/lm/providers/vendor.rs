//! What each model prefix stands for.

use super::api::Api;
use super::chat;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Enforcement;
use crate::schema::Dialect;

/// Reads an environment variable.
pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable counts as unset.
pub(in crate::lm) fn read_env(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) struct Vendor {
    pub prefix: &'static str,
    pub api: &'static Api,
    /// The base URL where the user gives none, or what they have to set.
    pub base_url: fn(Env<'_>) -> Result<String, &'static str>,
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// The header that carries the key. `authorization` takes it as a bearer token.
    pub key_header: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    pub dialect: Dialect,
    pub tool_dialect: Dialect,
    pub enforcement: Enforcement,
    /// Its id in the price list.
    pub seller: Option<&'static str>,
}

const COMPATIBLE: Vendor = Vendor {
    prefix: "openai-compatible",
    api: &chat::API,
    base_url: |_| {
        Err("set `base_url` (DSPY_BASE_URL for `Lm::from_env`), such as `http://127.0.0.1:8080/v1`")
    },
    key_variables: &[],
    needs_key: false,
    key_header: "authorization",
    headers: &[],
    dialect: Dialect::Compatible,
    tool_dialect: Dialect::Compatible,
    enforcement: Enforcement::Grammar,
    seller: None,
};

pub(super) const OPENROUTER: Vendor = Vendor {
    prefix: "openrouter",
    api: &chat::API,
    base_url: |_| Ok("https://openrouter.ai/api/v1".into()),
    key_variables: &["OPENROUTER_API_KEY"],
    needs_key: true,
    key_header: "authorization",
    headers: &[],
    dialect: Dialect::OpenAi,
    tool_dialect: Dialect::Plain,
    enforcement: Enforcement::Native,
    seller: Some("openrouter"),
};

static VENDORS: &[Vendor] = &[OPENROUTER, COMPATIBLE];

/// The vendor of `prefix/name`, and the name.
pub(super) fn find(model: &str) -> Result<(&'static Vendor, &str)> {
    let (prefix, name) = model.split_once('/').unwrap_or((model, ""));
    let fault = match VENDORS.iter().find(|vendor| vendor.prefix == prefix) {
        Some(vendor) if !name.trim().is_empty() => return Ok((vendor, name)),
        Some(_) => "names no model",
        None => "has no known prefix",
    };
    let prefixes: Vec<_> = VENDORS.iter().map(|vendor| vendor.prefix).collect();
    let prefixes = prefixes.join(", ");
    let message = format!("`{model}` {fault}; write `prefix/name` with one of {prefixes} or local");
    Err(Error::new(ErrorKind::Config, message))
}
