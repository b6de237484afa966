//! Gemini's `generateContent` API.

mod reply;
mod request;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::api::Api;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) static API: Api = Api {
    path: |model, stream| {
        let model = utf8_percent_encode(model.strip_prefix("models/").unwrap_or(model), ESCAPED);
        let method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("models/{model}:{method}")
    },
    streams_lines: false,
    forces_tools: true,
    refuses: |_| None,
    body: request::body,
    reader: || Box::<reply::Generation>::default(),
};
