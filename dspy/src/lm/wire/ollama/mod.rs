//! Ollama's own chat API, which unlike its `/v1` can be told not to cut a long prompt.

mod reply;
mod request;

use super::format::WireFormat;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: false,
    takes_seed: true,
    takes_stop: true,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Chat>::default(),
};
