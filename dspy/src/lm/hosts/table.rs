//! What each model prefix stands for.

use crate::error::{Error, ErrorKind, Result};
use crate::http::framing::Framing;
use crate::http::{Access, Env};
use crate::lm::wire::{WireFormat, anthropic, chat, gemini, ollama, responses};
use crate::record::Enforcement;
use crate::schema::Dialect;

/// A wire format as a host serves it. Another host may serve the same format under another path
/// and framing.
pub(super) struct Api {
    pub format: &'static WireFormat,
    /// What follows the base URL, given the model and whether the reply is streamed.
    pub path: fn(&str, bool) -> String,
    pub framing: Framing,
}

static CHAT: Api = Api {
    format: &chat::FORMAT,
    path: |_, _| "chat/completions".into(),
    framing: Framing::ServerSentEvents,
};

static RESPONSES: Api = Api {
    format: &responses::FORMAT,
    path: |_, _| "responses".into(),
    framing: Framing::ServerSentEvents,
};

static MESSAGES: Api = Api {
    format: &anthropic::FORMAT,
    path: |_, _| "messages".into(),
    framing: Framing::ServerSentEvents,
};

static OLLAMA_CHAT: Api =
    Api { format: &ollama::FORMAT, path: |_, _| "api/chat".into(), framing: Framing::JsonLines };

static GENERATE_CONTENT: Api = Api {
    format: &gemini::FORMAT,
    path: |model, stream| {
        let method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{}:{method}", gemini::resource(model))
    },
    framing: Framing::ServerSentEvents,
};

/// One row of the table of hosts.
pub(crate) struct HostSpec {
    pub prefix: &'static str,
    pub(super) api: &'static Api,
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

impl HostSpec {
    pub fn access(&self) -> Access {
        let Self { key_variables, needs_key, key_header, headers, .. } = *self;
        Access { subject: "the model's name", key_variables, needs_key, key_header, headers }
    }
}

const COMPATIBLE: HostSpec = HostSpec {
    prefix: "openai-compatible",
    api: &CHAT,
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

pub(crate) const OPENROUTER: HostSpec = HostSpec {
    prefix: "openrouter",
    api: &CHAT,
    base_url: |_| Ok("https://openrouter.ai/api/v1".into()),
    key_variables: &["OPENROUTER_API_KEY"],
    tool_dialect: Dialect::Tool,
    seller: Some("openrouter"),
    ..OPENAI
};

const OPENAI: HostSpec = HostSpec {
    prefix: "openai",
    api: &RESPONSES,
    base_url: |env| Ok(env("OPENAI_BASE_URL").unwrap_or("https://api.openai.com/v1".into())),
    key_variables: &["OPENAI_API_KEY"],
    needs_key: true,
    key_header: "authorization",
    headers: &[],
    dialect: Dialect::OpenAi,
    tool_dialect: Dialect::OpenAi,
    enforcement: Enforcement::Native,
    seller: Some("openai"),
};

const AZURE: HostSpec = HostSpec {
    prefix: "azure",
    base_url: |env| match env("AZURE_OPENAI_ENDPOINT") {
        Some(endpoint) => Ok(ending_in(&endpoint, "/openai/v1")),
        None => Err(
            "set AZURE_OPENAI_ENDPOINT, or `base_url` to `https://<resource>.openai.azure.com/openai/v1`",
        ),
    },
    key_variables: &["AZURE_OPENAI_API_KEY"],
    key_header: "api-key",
    seller: Some("azure"),
    ..OPENAI
};

pub(crate) const ANTHROPIC: HostSpec = HostSpec {
    prefix: "anthropic",
    api: &MESSAGES,
    base_url: |env| {
        let root = env("ANTHROPIC_BASE_URL");
        Ok(ending_in(root.as_deref().unwrap_or("https://api.anthropic.com"), "/v1"))
    },
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: "x-api-key",
    headers: &[("anthropic-version", "2023-06-01")],
    dialect: Dialect::Anthropic,
    // Strict tools share one small allowance of optional and union fields with the output schema.
    tool_dialect: Dialect::Tool,
    seller: Some("anthropic"),
    ..OPENAI
};

pub(crate) const GEMINI: HostSpec = HostSpec {
    prefix: "gemini",
    api: &GENERATE_CONTENT,
    base_url: |env| {
        let root = env("GOOGLE_GEMINI_BASE_URL");
        let root = root.as_deref().unwrap_or("https://generativelanguage.googleapis.com");
        Ok(ending_in(root, "/v1beta"))
    },
    key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    key_header: "x-goog-api-key",
    dialect: Dialect::Gemini,
    tool_dialect: Dialect::Gemini,
    seller: Some("google"),
    ..OPENAI
};

pub(crate) const OLLAMA: HostSpec = HostSpec {
    prefix: "ollama",
    api: &OLLAMA_CHAT,
    base_url: |env| Ok(ollama_url(&env("OLLAMA_HOST").unwrap_or_default())),
    key_variables: &["OLLAMA_API_KEY"],
    tool_dialect: Dialect::Tool,
    ..COMPATIBLE
};

static HOSTS: &[HostSpec] = &[OPENAI, AZURE, ANTHROPIC, GEMINI, OPENROUTER, OLLAMA, COMPATIBLE];

fn ending_in(root: &str, version: &str) -> String {
    format!("{}{version}", root.trim_end_matches('/').trim_end_matches(version))
}

/// `OLLAMA_HOST` may leave out the scheme, the host and the port.
fn ollama_url(host: &str) -> String {
    if host.contains("://") {
        return host.into();
    }
    let (authority, path) = host.split_at(host.find('/').unwrap_or(host.len()));
    let name = if authority.is_empty() || authority.starts_with(':') { "127.0.0.1" } else { "" };
    let port = if authority.contains(':') && !authority.ends_with(']') { "" } else { ":11434" };
    format!("http://{name}{authority}{port}{path}")
}

/// The host of `prefix/name`, and the name.
pub(super) fn find(model: &str) -> Result<(&'static HostSpec, &str)> {
    let (prefix, name) = model.split_once('/').unwrap_or((model, ""));
    let fault = match HOSTS.iter().find(|host| host.prefix == prefix) {
        Some(host) if !name.trim().is_empty() => return Ok((host, name)),
        Some(_) => "names no model",
        None => "has no known prefix",
    };
    let prefixes: Vec<_> = HOSTS.iter().map(|host| host.prefix).collect();
    let prefixes = prefixes.join(", ");
    let message = format!("`{model}` {fault}; write `prefix/name` with one of {prefixes} or local");
    Err(Error::new(ErrorKind::Config, message))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::super::Endpoint;
    use super::*;
    use crate::http::{HttpOptions, finish_client};

    fn endpoint(model: &str, options: HttpOptions, variables: &[(&str, &str)]) -> Result<Endpoint> {
        let env = |name: &str| {
            variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).into())
        };
        // Nothing is sent, so the client needs no certificates.
        let client = finish_client(reqwest::Client::builder().tls_certs_only([])).ok();
        Endpoint::new(model, HttpOptions { default_client: client, ..options }, &env)
    }

    fn sent_headers(endpoint: &Endpoint) -> reqwest::header::HeaderMap {
        let request = endpoint.link.request(&endpoint.url, None);
        endpoint.link.authorize(request).now_or_never().unwrap().unwrap().headers().clone()
    }

    fn at(url: &str) -> HttpOptions {
        HttpOptions { base_url: Some(url.into()), ..HttpOptions::default() }
    }

    const KEYS: &[(&str, &str)] = &[
        ("OPENAI_API_KEY", "o"),
        ("AZURE_OPENAI_API_KEY", "z"),
        ("AZURE_OPENAI_ENDPOINT", "https://r.openai.azure.com/"),
        ("ANTHROPIC_API_KEY", "a"),
        ("GEMINI_API_KEY", "g"),
        ("OPENROUTER_API_KEY", "r"),
        ("OLLAMA_API_KEY", "l"),
    ];

    #[test]
    fn each_prefix_has_its_address_and_its_own_key() {
        let gemini = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent";
        for (model, url, header, value) in [
            ("openai/m", "https://api.openai.com/v1/responses", "authorization", "Bearer o"),
            ("azure/m", "https://r.openai.azure.com/openai/v1/responses", "api-key", "z"),
            ("anthropic/m", "https://api.anthropic.com/v1/messages", "x-api-key", "a"),
            ("gemini/models/m", gemini, "x-goog-api-key", "g"),
            (
                "openrouter/a/m",
                "https://openrouter.ai/api/v1/chat/completions",
                "authorization",
                "Bearer r",
            ),
            ("ollama/m", "http://127.0.0.1:11434/api/chat", "authorization", "Bearer l"),
        ] {
            let endpoint = endpoint(model, HttpOptions::default(), KEYS).unwrap();
            assert_eq!(
                (endpoint.url.as_str(), sent_headers(&endpoint)[header].to_str().unwrap()),
                (url, value)
            );
        }
    }

    #[test]
    fn a_compatible_server_gets_no_vendors_key() {
        let endpoint = endpoint("openai-compatible/m", at("http://127.0.0.1:1/v1"), KEYS).unwrap();
        assert!(!sent_headers(&endpoint).contains_key("authorization"));
    }

    #[test]
    fn what_is_missing_is_named() {
        for (model, fix) in [
            ("openai/m", "OPENAI_API_KEY"),
            ("azure/m", "AZURE_OPENAI_ENDPOINT"),
            ("anthropic/m", "ANTHROPIC_API_KEY"),
            ("gemini/m", "GOOGLE_API_KEY or GEMINI_API_KEY"),
            ("openrouter/m", "OPENROUTER_API_KEY"),
            ("openai-compatible/m", "base_url"),
            ("openai/", "names no model"),
            ("gpt-6-luna", "openai, azure, anthropic"),
        ] {
            let error = endpoint(model, HttpOptions::default(), &[]).err().unwrap();
            assert!(
                error.kind() == ErrorKind::Config && error.to_string().contains(fix),
                "{error}"
            );
        }
    }

    #[test]
    fn the_identity_covers_what_changes_the_answer_and_no_credential() {
        let identity = |url: &str, header: (&str, &str), key: &str, extra: u8| {
            let headers = vec![(header.0.into(), header.1.into())];
            let extra_body = vec![("top_k".into(), extra.into())];
            let options = HttpOptions { api_key: Some(key.into()), headers, extra_body, ..at(url) };
            endpoint("openai-compatible/m", options, &[]).unwrap().fingerprint()
        };
        let base = identity("http://h/v1", ("x-token", "1"), "a", 1);
        assert_eq!(base, identity("http://u:p@h/v1/?key=s", ("x-token", "2"), "b", 1));
        assert_ne!(base, identity("http://h:81/v1", ("x-token", "1"), "a", 1));
        assert_ne!(base, identity("http://h/v1?api-version=2", ("x-token", "1"), "a", 1));
        assert_ne!(base, identity("http://h/v1", ("x-route", "1"), "a", 1));
        assert_ne!(base, identity("http://h/v1", ("x-token", "1"), "a", 2));
    }

    #[test]
    fn ollama_hosts_are_completed_as_its_own_client_does() {
        for (host, url) in [
            ("box", "http://box:11434"),
            (":99", "http://127.0.0.1:99"),
            ("[::1]/p", "http://[::1]:11434/p"),
            ("https://box", "https://box"),
        ] {
            assert_eq!(ollama_url(host), url);
        }
    }
}
