//! The Responses API: OpenAI and Azure.

mod reply;
mod request;

use super::api::Api;
use crate::lm::MediaKind;

pub(super) static API: Api = Api {
    path: |_, _| "responses".into(),
    streams_lines: false,
    forces_tools: true,
    takes_seed: false,
    refuses: |media| {
        let advice = "the Responses API takes no audio; use `gemini` or `openai-compatible`";
        (media.kind == MediaKind::Audio).then_some(advice)
    },
    body: request::body,
    reader: || Box::<reply::Response>::default(),
};
