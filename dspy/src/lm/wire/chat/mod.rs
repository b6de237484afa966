//! Chat Completions: OpenRouter, llama.cpp, vLLM and gateways.

mod calls;
mod message;
mod reply;
mod request;

use super::format::WireFormat;
pub(super) use request::function;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: true,
    takes_stop: true,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Completion>::default(),
};
