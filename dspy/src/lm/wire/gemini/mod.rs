//! Gemini's `generateContent` API.

mod reply;
mod request;

use percent_encoding::utf8_percent_encode;

use super::format::WireFormat;
use crate::http::secrets::RESERVED;

/// The model as the API names it, fit for a URL's path.
pub(crate) fn resource(model: &str) -> String {
    let name = model.strip_prefix("models/").unwrap_or(model);
    format!("models/{}", utf8_percent_encode(name, RESERVED))
}

/// What follows the model and a colon in the URL.
pub(in crate::lm) fn method(stream: bool) -> &'static str {
    if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }
}

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: true,
    takes_stop: true,
    refuses: |_, _| None,
    body: request::body,
    reader: || Box::<reply::Generation>::default(),
};
