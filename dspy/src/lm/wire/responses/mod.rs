//! The Responses API: OpenAI and Azure.

mod reply;
mod request;

use super::format::WireFormat;
use crate::lm::MediaKind;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: false,
    takes_stop: false,
    refuses: |media| {
        let advice = "the Responses API takes no audio; use `gemini` or `openai-compatible`";
        (media.kind == MediaKind::Audio).then_some(advice)
    },
    body: request::body,
    reader: || Box::<reply::Response>::default(),
};
