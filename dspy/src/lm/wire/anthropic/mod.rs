//! Anthropic's Messages API.

mod reply;
mod request;

use super::format::WireFormat;
pub(super) use request::{ThinkingFields, thinking};

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: false,
    takes_stop: true,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Turn>::default(),
};
