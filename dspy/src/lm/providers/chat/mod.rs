//! Chat Completions: OpenRouter, llama.cpp, vLLM and gateways.

mod reply;
mod request;

use super::api::Api;
pub(super) use reply::TokenCounts;
pub(super) use request::function;

pub(super) static API: Api = Api {
    path: |_, _| "chat/completions".into(),
    streams_lines: false,
    forces_tools: true,
    takes_seed: true,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Completion>::default(),
};
