//! The HTTP providers. Each API is a request and a reply mapping over one transport.

mod anthropic;
mod api;
mod chat;
mod embeddings;
mod endpoint;
mod extra;
mod gemini;
mod json;
mod ollama;
mod prompt_cache;
mod responses;
mod transport;
mod vendor;

pub(crate) use embeddings::EmbeddingEndpoint;
pub(crate) use endpoint::Endpoint;
