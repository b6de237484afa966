//! A tool's result in the protocol's form.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::lm::{Media, MediaKind, MediaSource};
use crate::tool::ToolOutcome;
use crate::tool::mcp::WRAPPER;

pub(super) fn write(outcome: ToolOutcome, max_bytes: usize) -> CallToolResult {
    let ToolOutcome { step, result, attachments } = outcome;
    let is_whole = step.observation.len() <= max_bytes;
    let content = vec![ContentBlock::text(step.observation)];
    let Ok(json) = result else { return CallToolResult::error(content) };
    let mut written = CallToolResult::success(content);
    if !attachments.is_empty() {
        // Structured content would hold their bytes a second time.
        written.content.extend(attachments.iter().zip(1..).map(attachment));
        return written;
    }
    let value = is_whole.then(|| serde_json::from_str::<Value>(&json).ok()).flatten();
    let exact = value.filter(|value| !is_rounded(value, &json));
    written.structured_content =
        exact.map(|value| if value.is_object() { value } else { json!({ WRAPPER: value }) });
    written
}

fn attachment((media, number): (&Media, usize)) -> ContentBlock {
    match (&media.source, media.kind) {
        (MediaSource::Url(url), _) => ContentBlock::text(format!("{}: {url}", media.label(number))),
        (MediaSource::Base64(data), MediaKind::Image) => {
            ContentBlock::image(&**data, &media.media_type)
        }
        (MediaSource::Base64(data), MediaKind::Audio) => {
            ContentBlock::audio(&**data, &media.media_type)
        }
        (MediaSource::Base64(data), MediaKind::Document) => {
            let blob = ResourceContents::blob(&**data, format!("attachment:{number}"));
            ContentBlock::resource(blob.with_mime_type(&media.media_type))
        }
    }
}

/// Whether the JSON has an integer too long for a `Value`.
fn is_rounded(value: &Value, json: &str) -> bool {
    json.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18)
        && value.to_string().ne(json)
}
