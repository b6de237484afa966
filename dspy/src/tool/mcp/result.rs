//! A tool's result, to and from the protocol's form.
//!
//! Structured content has to be an object in most versions of the protocol. As the official Python
//! package does, any other value goes in `{"result": value}`, beside a text of the value alone.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::tool::ToolOutcome;

const WRAPPER: &str = "result";

pub(super) fn write(outcome: ToolOutcome, max_bytes: usize) -> CallToolResult {
    let ToolOutcome { step, result, .. } = outcome;
    let is_whole = step.observation.len() <= max_bytes;
    let content = vec![ContentBlock::text(step.observation)];
    let Ok(json) = result else { return CallToolResult::error(content) };
    let mut written = CallToolResult::success(content);
    let value = is_whole.then(|| serde_json::from_str::<Value>(&json).ok()).flatten();
    let exact = value.filter(|value| !is_rounded(value, &json));
    written.structured_content =
        exact.map(|value| if value.is_object() { value } else { json!({ WRAPPER: value }) });
    written
}

/// Whether the JSON has an integer too long for a `Value`.
fn is_rounded(value: &Value, json: &str) -> bool {
    json.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18)
        && value.to_string().ne(json)
}

pub(super) fn read(result: CallToolResult) -> Result<Value> {
    let text = result.content.iter().map(as_text).collect::<Vec<_>>().join("\n");
    let is_wrapped = |value: &Value| {
        value.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key(WRAPPER))
            && !serde_json::from_str::<Value>(&text).is_ok_and(|shown| shown == *value)
    };
    match result.structured_content {
        Some(value) if result.is_error == Some(true) && text.is_empty() => {
            Err(Error::other(value.to_string()))
        }
        _ if result.is_error == Some(true) => Err(Error::other(text)),
        Some(mut value) if is_wrapped(&value) => Ok(value[WRAPPER].take()),
        Some(value) => Ok(value),
        None => Ok(text.into()),
    }
}

fn as_text(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::Image(image) => {
            format!("[an image ({}) that cannot be shown]", image.mime_type)
        }
        ContentBlock::Audio(audio) => {
            format!("[audio ({}) that cannot be played]", audio.mime_type)
        }
        ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text.clone(),
            _ => "[a binary resource that cannot be shown]".into(),
        },
        _ => "[content that cannot be shown]".into(),
    }
}
