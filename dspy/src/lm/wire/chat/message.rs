//! The assistant's message, gathered from a whole response or from the deltas of a stream.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::calls::Calls;
use crate::error::Result;
use crate::lm::Reply;
use crate::lm::wire::format::{StreamState, WireRequest};
use crate::lm::wire::json::{append, items_of, text_of};
use crate::lm::wire::reading::{
    answer_text, check_unknown_part, is_blank, replayable_arguments, unreadable,
};

pub(super) type Object = Map<String, Value>;

/// The names under which servers send the model's thinking. Some use two at once.
const REASONING_FIELDS: [&str; 4] =
    ["reasoning_content", "reasoning", "reasoning_text", "thinking"];

/// A whole message, or one delta.
#[derive(Default)]
pub(super) struct Piece(Object);

impl<'de> Deserialize<'de> for Piece {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Object::new();
        for (name, json) in BTreeMap::<String, &RawValue>::deserialize(deserializer)? {
            let value: Value =
                serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
            // Some servers parse a token that looks like JSON. It is taken exactly as written,
            // since parsing would turn `1.50` into `1.5`.
            let was_parsed = match &value {
                Value::Number(_) | Value::Bool(_) => true,
                Value::Object(object) => name == "content" && !object.contains_key("type"),
                _ => false,
            };
            let is_text = matches!(name.as_str(), "content" | "reasoning_content" | "reasoning");
            fields.insert(name, if is_text && was_parsed { json.get().into() } else { value });
        }
        Ok(Self(fields))
    }
}

impl Piece {
    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|(name, value)| name == "role" || is_blank(value))
    }
}

#[derive(Default)]
pub(super) struct Draft {
    text: String,
    reasoning: String,
    calls: Calls,
    reasoning_details: Details,
    /// The other fields, kept as JSON because servers sign their reasoning in fields of their own.
    fields: Object,
    /// The index of the choice that the text is from.
    text_choice: Option<u64>,
}

impl Draft {
    pub fn has_answer(&self) -> bool {
        !self.text.is_empty() || self.calls.len() > 0
    }

    /// Whether a whole message holds no text or call beyond what the deltas have brought.
    pub fn covers(&self, message: &Piece) -> bool {
        let content = message.0.get("content").filter(|content| !is_blank(content));
        let calls = message.0.get("tool_calls").and_then(Value::as_array).map_or(0, Vec::len);
        content.is_none_or(|content| *content == self.text) && calls <= self.calls.len()
    }

    pub fn add_message(
        &mut self,
        choice: u64,
        mut message: Piece,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        for item in take_calls(&mut message)? {
            self.calls.add_whole(item)?;
        }
        if let Some(Value::Array(items)) = message.0.remove("reasoning_details") {
            self.reasoning_details.items.extend(items);
        }
        self.add_delta(choice, message, stream)
    }

    pub fn add_delta(
        &mut self,
        choice: u64,
        mut delta: Piece,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        let content = delta.0.remove("content").unwrap_or_default();
        if !delta.is_blank() {
            stream.note_progress();
        }
        let thoughts = REASONING_FIELDS.iter().filter_map(|name| delta.0.get(*name)?.as_str());
        self.add_reasoning(thoughts.max_by_key(|text| text.len()).unwrap_or_default(), stream);
        self.add_content(choice, &content, stream)?;
        for item in take_calls(&mut delta)? {
            self.calls.add_piece(item, stream)?;
        }
        for (name, value) in delta.0 {
            match (name.as_str(), value) {
                (_, value) if is_blank(&value) => {}
                ("role" | "annotations", _) => {}
                ("audio" | "images", _) => return Err(unreadable(name)),
                ("reasoning_details", Value::Array(pieces)) => {
                    self.reasoning_details.extend(pieces)
                }
                (_, value) => merge(&mut self.fields, name, value),
            }
        }
        Ok(())
    }

    /// Content is text, or a list of parts.
    fn add_content(
        &mut self,
        choice: u64,
        content: &Value,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        match (content, text_of(content, "type")) {
            (Value::String(text), _) => self.add_text(choice, text, stream)?,
            (Value::Array(parts), _) => {
                parts.iter().try_for_each(|part| self.add_content(choice, part, stream))?;
            }
            (_, "text" | "output_text") => {
                self.add_text(choice, answer_text(content, "text")?, stream)?;
            }
            (_, "refusal") => append(&mut self.fields, "refusal", answer_text(content, "refusal")?),
            (_, kind @ ("thinking" | "reasoning")) => {
                let nested = items_of(content, kind).iter().chain(items_of(content, "summary"));
                self.add_reasoning(text_of(content, kind), stream);
                for part in [content].into_iter().chain(nested) {
                    self.add_reasoning(text_of(part, "text"), stream);
                }
            }
            (_, "redacted_thinking" | "reference") => {}
            _ => check_unknown_part(content)?,
        }
        Ok(())
    }

    fn add_text(&mut self, choice: u64, piece: &str, stream: &mut StreamState<'_>) -> Result<()> {
        // Nothing tells whether a second text is more of the answer, or another answer.
        if !piece.is_empty() && *self.text_choice.get_or_insert(choice) != choice {
            return Err(unreadable("text in several choices"));
        }
        stream.text(piece);
        self.text.push_str(piece);
        Ok(())
    }

    fn add_reasoning(&mut self, piece: &str, stream: &mut StreamState<'_>) {
        stream.reasoning(piece);
        self.reasoning.push_str(piece);
    }

    /// Fills in the reply, and tells whether it is a refusal.
    pub fn finish(self, call: &WireRequest<'_>, reply: &mut Reply) -> Result<bool> {
        let mut turn = self.fields;
        let refusal = turn.get("refusal").and_then(Value::as_str).filter(|text| !text.is_empty());
        let is_refusal = refusal.is_some();
        reply.text = refusal.map_or(self.text, str::to_owned);
        reply.add_reasoning(&self.reasoning);
        let details = self.reasoning_details.items;
        if self.reasoning.is_empty() {
            for detail in &details {
                reply.add_reasoning(text_of(detail, "text"));
                reply.add_reasoning(text_of(detail, "summary"));
            }
        }
        let calls = self.calls.finish();
        for written in &calls {
            reply.add_call(call, &written.id, &written.name, &written.arguments.as_str().into());
        }
        reply.settle_calls(call)?;
        let calls = calls.into_iter().zip(&reply.tool_calls);
        let calls =
            calls.map(|(written, read)| written.into_item(&read.id, replayable_arguments(read)));
        for (name, items) in [("tool_calls", calls.collect()), ("reasoning_details", details)] {
            if !items.is_empty() {
                turn.insert(name.into(), items.into());
            }
        }
        // A turn of plain text is rebuilt exactly, so it needs no second copy.
        if !turn.is_empty() {
            turn.insert("role".into(), "assistant".into());
            // A gateway to Claude would pass an empty text on, and Claude refuses one.
            if !reply.text.is_empty() {
                turn.insert("content".into(), reply.text().into());
            }
            reply.keep_raw(call, turn.into());
        }
        Ok(is_refusal)
    }
}

/// Takes the tool calls out of a piece. Older servers send one `function_call` instead.
fn take_calls(piece: &mut Piece) -> Result<Vec<Value>> {
    let mut take = |name: &str| piece.0.remove(name).filter(|value| !is_blank(value));
    match (take("tool_calls"), take("function_call")) {
        (Some(Value::Array(items)), _) => {
            Ok(items.into_iter().filter(|item| !item.is_null()).collect())
        }
        (Some(item @ Value::Object(_)), _) => Ok(vec![item]),
        (Some(_), _) => Err(unreadable("`tool_calls` that are not a list")),
        (None, function) => Ok(Vec::from_iter(function.map(|call| json!({"function": call})))),
    }
}

/// OpenRouter's list of reasoning blocks, whose items arrive in pieces.
#[derive(Default)]
struct Details {
    items: Vec<Value>,
    /// The position of the latest item with each index.
    by_index: HashMap<u64, usize>,
}

impl Details {
    /// Some servers give every item the same index, or none, so a new `type` also begins an item.
    fn extend(&mut self, pieces: Vec<Value>) {
        for piece in pieces {
            let index = piece["index"].as_u64().unwrap_or(0);
            let continued = self.by_index.get(&index).copied().filter(|&position| {
                let old = text_of(&self.items[position], "type");
                let new = text_of(&piece, "type");
                // An encrypted item comes whole.
                (old.is_empty() || new.is_empty() || old == new) && piece.get("data").is_none()
            });
            let position = continued.unwrap_or_else(|| {
                self.by_index.insert(index, self.items.len());
                self.items.push(Object::new().into());
                self.items.len() - 1
            });
            if let (Value::Object(item), Value::Object(fields)) = (&mut self.items[position], piece)
            {
                fields.into_iter().for_each(|(name, value)| merge(item, name, value));
            }
        }
    }
}

/// Adds a piece of a field to what has come of it before.
pub(super) fn merge(target: &mut Object, name: String, value: Value) {
    let is_prose = REASONING_FIELDS.contains(&name.as_str())
        || matches!(name.as_str(), "refusal" | "text" | "summary");
    match (target.get_mut(&name), value) {
        (_, Value::Null) => {}
        // Servers repeat a label in every piece, whereas prose may really repeat itself.
        (Some(old), Value::String(new)) if !is_prose && *old == *new => {}
        (Some(_), Value::String(more)) => append(target, &name, &more),
        (Some(Value::Object(inner)), Value::Object(fields)) => {
            fields.into_iter().for_each(|(name, value)| merge(inner, name, value));
        }
        (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
        (_, value) => drop(target.insert(name, value)),
    }
}
