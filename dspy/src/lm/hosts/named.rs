//! The hosts that serve Chat Completions under a prefix of their own.
//!
//! The addresses, variables and quirks are those of each host's Python SDK where one is named, and
//! otherwise those of the providers in pydantic-ai 2.85.

use super::quirks::{BodyEdit, ModelFilter};
use super::spec::HostSpec;
use super::table::COMPATIBLE;
use crate::record::Enforcement;
use crate::schema::Dialect;

/// A service that runs open models. Such a service may hold a reply to a schema without showing
/// the schema to the model, so the prompt has to describe the output.
const HOSTED: HostSpec = HostSpec {
    needs_key: true,
    tool_dialect: Dialect::Tool,
    may_be_self_hosted: false,
    ..COMPATIBLE
};

/// From `groq` 1.7.
pub(super) const GROQ: HostSpec = HostSpec {
    prefix: "groq",
    base_url: |_| Ok("https://api.groq.com/openai/v1".into()),
    key_variables: &["GROQ_API_KEY"],
    dialect: Dialect::OpenAi,
    // The other models refuse a schema, or take it only without `strict`.
    takes_schema: ModelFilter::Only(&["openai/gpt-oss", "qwen/qwen3.8"]),
    has_embeddings: false,
    top_logprobs: 0,
    seller: Some("groq"),
    ..HOSTED
};

pub(super) const DEEPSEEK: HostSpec = HostSpec {
    prefix: "deepseek",
    base_url: |_| Ok("https://api.deepseek.com".into()),
    key_variables: &["DEEPSEEK_API_KEY"],
    takes_schema: ModelFilter::None,
    // While a model thinks, which most do by default, it refuses a forced call and any earlier
    // call that comes without its reasoning.
    forces_tools: ModelFilter::None,
    edits: &[BodyEdit::RequireWithToolCalls("reasoning_content")],
    has_embeddings: false,
    seller: Some("deepseek"),
    ..HOSTED
};

/// From `mistralai` 3.14. The API refuses any field that it does not know.
pub(super) const MISTRAL: HostSpec = HostSpec {
    prefix: "mistral",
    base_url: |_| Ok("https://api.mistral.ai/v1".into()),
    key_variables: &["MISTRAL_API_KEY"],
    dialect: Dialect::OpenAi,
    edits: &[
        BodyEdit::Rename { from: "seed", to: "random_seed" },
        BodyEdit::Rename { from: "dimensions", to: "output_dimension" },
        BodyEdit::Remove("stream_options"),
        BodyEdit::FitCallIds(9),
        BodyEdit::AcknowledgeResults,
    ],
    top_logprobs: 0,
    seller: Some("mistral"),
    ..HOSTED
};

pub(super) const XAI: HostSpec = HostSpec {
    prefix: "xai",
    base_url: |_| Ok("https://api.x.ai/v1".into()),
    key_variables: &["XAI_API_KEY"],
    dialect: Dialect::OpenAi,
    enforcement: Enforcement::Native,
    // Nearly every Grok model refuses stop sequences.
    takes_stop: false,
    has_embeddings: false,
    top_logprobs: 0,
    seller: Some("x-ai"),
    ..HOSTED
};

/// From `together` 3.7.
pub(super) const TOGETHER: HostSpec = HostSpec {
    prefix: "together",
    base_url: |_| Ok("https://api.together.ai/v1".into()),
    key_variables: &["TOGETHER_API_KEY"],
    forces_tools: ModelFilter::Except(&["deepseek-v4"]),
    edits: &[BodyEdit::Remove("parallel_tool_calls")],
    top_logprobs: 0,
    seller: Some("together"),
    ..HOSTED
};

pub(super) const FIREWORKS: HostSpec = HostSpec {
    prefix: "fireworks",
    base_url: |_| Ok("https://api.fireworks.ai/inference/v1".into()),
    key_variables: &["FIREWORKS_API_KEY"],
    top_logprobs: 5,
    seller: Some("fireworks"),
    ..HOSTED
};

/// From `cerebras-cloud-sdk` 2.0.
pub(super) const CEREBRAS: HostSpec = HostSpec {
    prefix: "cerebras",
    base_url: |_| Ok("https://api.cerebras.ai/v1".into()),
    key_variables: &["CEREBRAS_API_KEY"],
    dialect: Dialect::OpenAi,
    has_embeddings: false,
    seller: Some("cerebras"),
    ..HOSTED
};

/// The variables are LiteLLM's.
pub(super) const LM_STUDIO: HostSpec = HostSpec {
    prefix: "lmstudio",
    base_url: |place| Ok(place.variable_or("LM_STUDIO_API_BASE", "http://127.0.0.1:1234/v1")),
    key_variables: &["LM_STUDIO_API_KEY"],
    // It refuses a `tool_choice` that names a tool.
    forces_tools: ModelFilter::None,
    ..COMPATIBLE
};

pub(super) const VLLM: HostSpec = HostSpec {
    prefix: "vllm",
    base_url: |place| Ok(place.variable_or("VLLM_BASE_URL", "http://127.0.0.1:8000/v1")),
    key_variables: &["VLLM_API_KEY"],
    ..COMPATIBLE
};
