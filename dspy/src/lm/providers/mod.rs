//! The HTTP providers. Each API is a request and a reply mapping over one transport.

mod anthropic;
mod api;
mod chat;
mod embeddings;
mod endpoint;
mod extra;
mod failure;
mod framing;
mod gemini;
mod json;
mod link;
mod ollama;
mod prompt_cache;
mod responses;
mod transport;
mod vendor;

pub(super) use embeddings::EmbeddingEndpoint;
pub(super) use endpoint::Endpoint;
pub(crate) use failure::causes;
pub(super) use link::is_loopback;
pub(crate) use link::{Access, HttpOptions, Link, finish_client};
pub(crate) use vendor::read_env;
#[cfg(feature = "otel")]
pub(crate) use {failure::header_delay, link::default_client};
