//! What the readers share, so that no part of a response is passed over in silence.

use std::collections::HashSet;
use std::fmt::Display;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::format::{MADE_UP_ID, WireRequest, malformed, parse};
use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::{Reply, ToolCall};

/// Ends a stream of Chat Completions. Gateways add it to the other formats too.
pub(super) const DONE: &[u8] = b"[DONE]";

/// Parses a response or an event. One that does not fit may be a server's report of an error.
pub(super) fn parse_body<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    parse(json).or_else(|unfit| status::check_body(json).and(Err(unfit)))
}

/// The error for a response that holds no reply: its own report if it has one, else `fault`.
pub(super) fn no_reply(json: &[u8], fault: &str) -> Error {
    status::check_body(json).err().unwrap_or_else(|| malformed(fault))
}

/// The error for a response with something in it that could only be dropped or guessed at.
pub(super) fn unreadable(what: impl Display) -> Error {
    let message = format!("the response has {what}, so it cannot be read as a whole reply");
    Error::new(ErrorKind::Protocol, message)
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// The text in a field that holds part of the answer. It may be absent, but not of another type.
pub(super) fn answer_text<'a>(object: &'a Value, field: &str) -> Result<&'a str> {
    match &object[field] {
        Value::Null => Ok(""),
        Value::String(text) => Ok(text),
        _ => Err(unreadable(format_args!("a `{field}` that is not text"))),
    }
}

/// Accepts a part of an unknown type only if it holds nothing but labels, so that nothing is lost.
pub(super) fn check_unknown_part(part: &Value) -> Result<()> {
    const LABELS: [&str; 5] = ["type", "id", "index", "status", "role"];
    let holds_more = match part.as_object() {
        Some(fields) => {
            fields.iter().any(|(name, value)| !LABELS.contains(&name.as_str()) && !is_blank(value))
        }
        None => !is_blank(part),
    };
    match (holds_more, part["type"].as_str()) {
        (false, _) => Ok(()),
        (true, Some(kind)) => Err(unreadable(format_args!("a part of type `{kind}`"))),
        (true, None) => Err(unreadable("a part with no type")),
    }
}

/// A call's arguments as they can be sent back. Servers parse them, even what they wrote
/// themselves, and refuse the request unless they are a JSON object.
pub(super) fn replayable_arguments(call: &ToolCall) -> &str {
    let is_object = call.arguments.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    if is_object { &call.arguments } else { "{}" }
}

impl Reply {
    /// Gives each tool call an id of its own, since results are matched to calls by id, and
    /// refuses a call that names no tool.
    pub(super) fn settle_calls(&mut self, call: &WireRequest<'_>) -> Result<()> {
        let mut ids = HashSet::new();
        for (position, tool_call) in self.tool_calls.iter_mut().enumerate() {
            if tool_call.name.is_empty() {
                return Err(unreadable("a tool call with no name"));
            }
            if !ids.insert(tool_call.id.clone()) {
                tool_call.id = format!("{MADE_UP_ID}{}_{position}", call.request.messages.len());
            }
        }
        Ok(())
    }
}
