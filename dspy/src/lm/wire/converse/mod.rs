//! Amazon Bedrock's Converse API, as botocore's `bedrock-runtime` model describes it.

mod reply;
mod request;

use super::format::WireFormat;
use request::Family;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: true,
    takes_seed: false,
    takes_stop: true,
    refuses: request::refuses,
    body: |call| request::body(call, Family::Other),
    reader: || Box::<reply::Turn>::default(),
};

/// The same API with Claude's thinking and prompt cache.
pub(in crate::lm) static CLAUDE_FORMAT: WireFormat =
    WireFormat { body: |call| request::body(call, Family::Claude), ..FORMAT };
