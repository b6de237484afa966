//! The HTTP providers. Each API is a request and a reply mapping over one transport.

mod anthropic;
mod api;
mod chat;
mod endpoint;
mod failure;
mod framing;
mod gemini;
mod json;
mod ollama;
mod prompt_cache;
mod responses;
mod transport;
mod vendor;

pub(super) use endpoint::{Endpoint, HttpOptions, finish_client, is_loopback};
pub(super) use failure::causes;
pub(super) use vendor::read_env;
