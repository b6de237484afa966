//! What each model prefix stands for.

use super::quirks::ModelFilter;
use super::spec::{Api, HostSpec};
use super::{clouds, named};
use crate::error::{Error, ErrorKind, Result};
use crate::http::framing::Framing;
use crate::lm::wire::{anthropic, chat, gemini, ollama, responses};
use crate::record::Enforcement;
use crate::schema::Dialect;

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
    path: |place, stream| format!("{}:{}", gemini::resource(place.model), gemini::method(stream)),
    framing: Framing::ServerSentEvents,
};

pub(super) const COMPATIBLE: HostSpec = HostSpec {
    prefix: "openai-compatible",
    models: ModelFilter::All,
    turn_format: None,
    api: &CHAT,
    base_url: |_| {
        Err("set `base_url` (DSPY_BASE_URL for `Lm::from_env`), such as `http://127.0.0.1:8080/v1`")
    },
    region: None,
    project: None,
    key_variables: &[],
    needs_key: false,
    key_header: "authorization",
    default_credentials: None,
    headers: &[],
    dialect: Dialect::Compatible,
    tool_dialect: Dialect::Compatible,
    enforcement: Enforcement::Grammar,
    takes_schema: ModelFilter::All,
    forces_tools: ModelFilter::All,
    takes_stop: true,
    top_logprobs: 20,
    may_be_self_hosted: true,
    edits: &[],
    has_embeddings: true,
    seller: None,
    listed_region: None,
};

pub(crate) const OPENROUTER: HostSpec = HostSpec {
    prefix: "openrouter",
    api: &CHAT,
    base_url: |_| Ok("https://openrouter.ai/api/v1".into()),
    key_variables: &["OPENROUTER_API_KEY"],
    tool_dialect: Dialect::Tool,
    may_be_self_hosted: false,
    seller: Some("openrouter"),
    ..OPENAI
};

const OPENAI: HostSpec = HostSpec {
    prefix: "openai",
    api: &RESPONSES,
    base_url: |place| Ok(place.variable_or("OPENAI_BASE_URL", "https://api.openai.com/v1")),
    key_variables: &["OPENAI_API_KEY"],
    needs_key: true,
    dialect: Dialect::OpenAi,
    tool_dialect: Dialect::OpenAi,
    enforcement: Enforcement::Native,
    seller: Some("openai"),
    ..COMPATIBLE
};

const AZURE: HostSpec = HostSpec {
    prefix: "azure",
    base_url: |place| match (place.env)("AZURE_OPENAI_ENDPOINT") {
        Some(endpoint) => Ok(ending_in(&endpoint, "/openai/v1")),
        None => Err(
            "set AZURE_OPENAI_ENDPOINT, or `base_url` to `https://<resource>.openai.azure.com/openai/v1`",
        ),
    },
    key_variables: &["AZURE_OPENAI_API_KEY"],
    key_header: "api-key",
    may_be_self_hosted: false,
    seller: Some("azure"),
    ..OPENAI
};

pub(crate) const ANTHROPIC: HostSpec = HostSpec {
    prefix: "anthropic",
    api: &MESSAGES,
    base_url: |place| {
        Ok(ending_in(&place.variable_or("ANTHROPIC_BASE_URL", "https://api.anthropic.com"), "/v1"))
    },
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: "x-api-key",
    headers: &[("anthropic-version", "2023-06-01")],
    dialect: Dialect::Anthropic,
    // Strict tools share one small allowance of optional and union fields with the output schema.
    tool_dialect: Dialect::Tool,
    has_embeddings: false,
    top_logprobs: 0,
    seller: Some("anthropic"),
    ..OPENAI
};

pub(crate) const GEMINI: HostSpec = HostSpec {
    prefix: "gemini",
    api: &GENERATE_CONTENT,
    base_url: |place| {
        let google = "https://generativelanguage.googleapis.com";
        Ok(ending_in(&place.variable_or("GOOGLE_GEMINI_BASE_URL", google), "/v1beta"))
    },
    key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    key_header: "x-goog-api-key",
    dialect: Dialect::Gemini,
    tool_dialect: Dialect::Gemini,
    may_be_self_hosted: false,
    seller: Some("google"),
    ..OPENAI
};

pub(crate) const OLLAMA: HostSpec = HostSpec {
    prefix: "ollama",
    api: &OLLAMA_CHAT,
    base_url: |place| Ok(ollama_url(&place.variable_or("OLLAMA_HOST", ""))),
    key_variables: &["OLLAMA_API_KEY"],
    may_be_self_hosted: false,
    tool_dialect: Dialect::Tool,
    ..COMPATIBLE
};

static HOSTS: &[HostSpec] = &[
    OPENAI,
    AZURE,
    ANTHROPIC,
    GEMINI,
    clouds::BEDROCK_CLAUDE,
    clouds::BEDROCK,
    clouds::VERTEX_CLAUDE,
    clouds::VERTEX_GEMINI,
    OPENROUTER,
    named::GROQ,
    named::DEEPSEEK,
    named::MISTRAL,
    named::XAI,
    named::TOGETHER,
    named::FIREWORKS,
    named::CEREBRAS,
    OLLAMA,
    named::LM_STUDIO,
    named::VLLM,
    COMPATIBLE,
];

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
pub(crate) fn find(model: &str) -> Result<(&'static HostSpec, &str)> {
    let (prefix, name) = model.split_once('/').unwrap_or((model, ""));
    let fault = match HOSTS.iter().find(|host| host.prefix == prefix && host.models.includes(name))
    {
        Some(host) if !name.trim().is_empty() => return Ok((host, name)),
        Some(_) => "names no model",
        None => "has no known prefix",
    };
    let mut prefixes: Vec<_> = HOSTS.iter().map(|host| host.prefix).collect();
    prefixes.dedup();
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
        let mut request = endpoint.link.request(&endpoint.url, None);
        endpoint.link.authorize(&mut request).now_or_never().unwrap().unwrap();
        request.headers().clone()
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
    fn each_named_host_has_its_address_and_its_own_key() {
        for (prefix, base, variable) in [
            ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
            ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
            ("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
            ("xai", "https://api.x.ai/v1", "XAI_API_KEY"),
            ("together", "https://api.together.ai/v1", "TOGETHER_API_KEY"),
            ("fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
            ("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
            ("lmstudio", "http://127.0.0.1:1234/v1", "LM_STUDIO_API_KEY"),
            ("vllm", "http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
        ] {
            let variables = [KEYS, &[(variable, "own")]].concat();
            let model = format!("{prefix}/m");
            let endpoint = endpoint(&model, HttpOptions::default(), &variables).unwrap();
            assert_eq!(endpoint.url.as_str(), format!("{base}/chat/completions"));
            assert_eq!(sent_headers(&endpoint)["authorization"], "Bearer own");
        }
    }

    #[test]
    fn a_clouds_address_follows_its_region() {
        let url = |model: &str, region: Option<&str>| {
            let variables = [("AWS_REGION", "us-east-1"), ("GOOGLE_CLOUD_PROJECT", "p")];
            let region = region.map(String::from);
            let options = HttpOptions { api_key: Some("k".into()), region, ..Default::default() };
            endpoint(model, options, &variables).unwrap().url.to_string()
        };
        for (model, region, start) in [
            ("bedrock/m", None, "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/"),
            ("bedrock/m", Some("eu-west-3"), "https://bedrock-runtime.eu-west-3.amazonaws.com/"),
            ("vertex/m", None, "https://aiplatform.googleapis.com/v1beta1/projects/p/"),
            ("vertex/m", Some("eu"), "https://aiplatform.eu.rep.googleapis.com/v1beta1/"),
            ("vertex/claude", Some("us-east5"), "https://us-east5-aiplatform.googleapis.com/v1/"),
        ] {
            assert!(url(model, region).starts_with(start), "{}", url(model, region));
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
            ("bedrock/m", "AWS_REGION"),
            ("vertex/m", "GOOGLE_CLOUD_PROJECT"),
            ("groq/m", "GROQ_API_KEY"),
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
