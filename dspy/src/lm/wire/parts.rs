//! What the encoders share: the parts of a message.

use std::borrow::Cow;

use serde_json::Value;

use super::json::Json;
use crate::lm::{Media, MediaSource, Message, Part, Role, ToolCall, ToolResult};

pub(super) fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User | Role::Tool => "user",
        Role::Assistant => "assistant",
    }
}

pub(super) fn attachments(message: &Message) -> impl Iterator<Item = &Media> {
    message.parts.iter().filter_map(|part| match part {
        Part::Media(media) => Some(media),
        _ => None,
    })
}

pub(super) fn tool_calls(message: &Message) -> impl Iterator<Item = &ToolCall> {
    message.parts.iter().filter_map(|part| match part {
        Part::ToolCall(call) => Some(call),
        _ => None,
    })
}

pub(super) fn tool_results(message: &Message) -> impl Iterator<Item = &ToolResult> {
    message.parts.iter().filter_map(|part| match part {
        Part::ToolResult(result) => Some(result),
        _ => None,
    })
}

/// Whether a message holds text or media, besides any tool calls and results.
pub(super) fn has_content(message: &Message) -> bool {
    message.parts.iter().any(|part| matches!(part, Part::Text(_) | Part::Media(_)))
}

/// A result's text, for APIs that have no flag for failures.
pub(super) fn result_text(result: &ToolResult) -> Cow<'_, str> {
    if result.is_error {
        format!("Error: {}", result.content).into()
    } else {
        (&result.content).into()
    }
}

/// A call's arguments, for APIs that take only an object.
pub(super) fn arguments_object(call: &ToolCall) -> Value {
    Value::Object(serde_json::from_str(&call.arguments).unwrap_or_default())
}

/// A call's arguments, for APIs that take JSON text. Servers refuse any that is not an object.
pub(super) fn arguments_text(call: &ToolCall) -> &str {
    let is_object =
        serde_json::from_str::<Value>(&call.arguments).is_ok_and(|json| json.is_object());
    if is_object { &call.arguments } else { "{}" }
}

/// Adds to the last turn if it has the same role: the results of parallel calls must share one.
pub(super) fn add_turn<'a>(
    turns: &mut Vec<(&'static str, Vec<Json<'a>>)>,
    role: &'static str,
    parts: Vec<Json<'a>>,
) {
    match turns.last_mut() {
        Some((last, earlier)) if *last == role => earlier.extend(parts),
        _ if parts.is_empty() => {}
        _ => turns.push((role, parts)),
    }
}

/// An attachment's URL, which is a `data:` URL for bytes.
pub(super) fn media_url(media: &Media) -> Json<'_> {
    match &media.source {
        MediaSource::Base64(data) => Json::DataUrl(&media.media_type, data),
        MediaSource::Url(url) => url.into(),
    }
}
