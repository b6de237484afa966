//! The Responses API: OpenAI and Azure.

mod reply;
mod request;

use super::format::WireFormat;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: false,
    takes_stop: false,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Response>::default(),
};
