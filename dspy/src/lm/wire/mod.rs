//! Wire formats: a request as an API's JSON, and that API's responses as a reply.
//!
//! Nothing here knows an address, a key or a connection, so one format serves every host that
//! speaks it, and a batch API can use it too.

pub(super) mod anthropic;
pub(super) mod chat;
mod chat_template;
pub(super) mod converse;
pub(crate) mod extra;
mod finish;
mod format;
pub(crate) mod gemini;
pub(crate) mod json;
mod logprobs;
pub(super) mod ollama;
mod parts;
mod prompt_cache;
mod reading;
pub(super) mod responses;
mod usage;

pub(super) use format::{Reader, StreamState, Target, WireFormat, WireRequest};
pub(crate) use format::{malformed, parse};
