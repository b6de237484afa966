//! Gemini's `generateContent` API.

mod reply;
mod request;

use percent_encoding::utf8_percent_encode;

use super::api::Api;
use crate::http::secrets::RESERVED;

/// The model as the API names it, fit for a URL's path.
pub(super) fn resource(model: &str) -> String {
    let name = model.strip_prefix("models/").unwrap_or(model);
    format!("models/{}", utf8_percent_encode(name, RESERVED))
}

pub(super) static API: Api = Api {
    path: |model, stream| {
        let method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{}:{method}", resource(model))
    },
    streams_lines: false,
    forces_tools: true,
    takes_seed: true,
    refuses: |_| None,
    body: request::body,
    reader: || Box::<reply::Generation>::default(),
};
