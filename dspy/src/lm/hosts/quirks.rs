//! Where a host departs from the wire format that it serves.

use serde_json::{Value, json};

use crate::util::stored::sha256;

/// Some of a host's models, given by parts of their names in lower case.
#[derive(Clone, Copy)]
pub(super) enum ModelFilter {
    All,
    None,
    Only(&'static [&'static str]),
    Except(&'static [&'static str]),
}

impl ModelFilter {
    pub fn includes(self, model: &str) -> bool {
        let has_any = |parts: &[&str]| {
            let model = model.to_ascii_lowercase();
            parts.iter().any(|part| model.contains(part))
        };
        match self {
            Self::All => true,
            Self::None => false,
            Self::Only(parts) => has_any(parts),
            Self::Except(parts) => !has_any(parts),
        }
    }
}

/// A change to a request's body, made after the format has written it and before the user's
/// `extra_body` is merged in.
#[derive(Clone, Copy)]
pub(crate) enum BodyEdit {
    Add {
        field: &'static str,
        text: &'static str,
    },
    Remove(&'static str),
    Rename {
        from: &'static str,
        to: &'static str,
    },
    /// Gives this field an empty text in each assistant message with tool calls that lacks it.
    RequireWithToolCalls(&'static str),
    /// Replaces each tool call's id that is not exactly this many letters and digits.
    FitCallIds(usize),
    /// Puts an assistant's message between a tool's result and a user's message that follows it.
    AcknowledgeResults,
}

impl BodyEdit {
    pub(super) fn apply(self, body: &mut Value) {
        let Some(fields) = body.as_object_mut() else { return };
        match self {
            Self::Add { field, text } => {
                fields.insert(field.into(), text.into());
            }
            Self::Remove(field) => {
                fields.shift_remove(field);
            }
            Self::Rename { from, to } => {
                if let Some(value) = fields.shift_remove(from) {
                    fields.insert(to.into(), value);
                }
            }
            Self::RequireWithToolCalls(field) => {
                for message in items_in(body, "messages") {
                    if message["tool_calls"].is_array() && message[field].is_null() {
                        message[field] = "".into();
                    }
                }
            }
            Self::FitCallIds(length) => {
                for message in items_in(body, "messages") {
                    fit_id(message.get_mut("tool_call_id"), length);
                    for call in items_in(message, "tool_calls") {
                        fit_id(call.get_mut("id"), length);
                    }
                }
            }
            Self::AcknowledgeResults => {
                if let Some(Value::Array(messages)) = fields.get_mut("messages") {
                    acknowledge_results(messages);
                }
            }
        }
    }
}

fn items_in<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> {
    object.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The new id is a digest of the old one, so that a call and its result still match.
fn fit_id(id: Option<&mut Value>, length: usize) {
    let Some(Value::String(id)) = id else { return };
    if id.len() != length || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        let digest = sha256(id.as_str());
        *id = digest.iter().take(length).map(|byte| char::from(b'a' + byte % 26)).collect();
    }
}

fn acknowledge_results(messages: &mut Vec<Value>) {
    for message in std::mem::take(messages) {
        if message["role"] == "user" && messages.last().is_some_and(|last| last["role"] == "tool") {
            messages.push(json!({"role": "assistant", "content": "OK"}));
        }
        messages.push(message);
    }
}
