use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::format::{Reader, StreamState, WireRequest, malformed, parse};
use crate::lm::wire::json::{append, text_of};
use crate::lm::{Finish, Reply};
use crate::record::Usage;

type Object = Map<String, Value>;

/// The fields in which a piece may equal all that came before it, and still be new.
const GROWING_FIELDS: [&str; 7] =
    ["content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary"];

/// A whole response or one event of a stream.
#[derive(Deserialize)]
struct Body {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<TokenCounts>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u64>,
    message: Option<Object>,
    delta: Option<Object>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    error: Option<Box<Value>>,
}

/// Usage as Chat Completions reports it. Responses has the same counts under other names.
#[derive(Deserialize)]
pub(in crate::lm::wire) struct TokenCounts {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    cost: Option<Value>,
    is_byok: Option<bool>,
    cost_details: Option<Value>,
}

#[derive(Deserialize, Default, Clone, Copy)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl TokenCounts {
    pub fn usage(&self) -> Usage {
        let input = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let output = self.completion_tokens_details.or(self.output_tokens_details);
        Usage {
            input_tokens: self.prompt_tokens.or(self.input_tokens).unwrap_or(0),
            output_tokens: self.completion_tokens.or(self.output_tokens).unwrap_or(0),
            cache_read_tokens: input.cached_tokens.unwrap_or(0),
            cache_write_tokens: input.cache_write_tokens.unwrap_or(0),
            reasoning_tokens: output.and_then(|output| output.reasoning_tokens).unwrap_or(0),
        }
    }

    /// OpenRouter's charge. With the user's own upstream key, that is only its fee.
    fn routed_cost(&self) -> Option<f64> {
        let upstream = match self.is_byok {
            Some(true) => self.cost_details.as_ref()?["upstream_inference_cost"].as_f64()?,
            _ => 0.0,
        };
        Some(self.cost.as_ref()?.as_f64()? + upstream)
    }
}

#[derive(Default)]
pub(super) struct Completion {
    /// Kept as JSON, because servers sign their reasoning in fields of their own.
    message: Object,
    calls: Fragments,
    reasoning_details: Fragments,
    finish_reason: String,
    native_finish_reason: String,
    counts: Option<Box<TokenCounts>>,
}

impl Completion {
    /// Takes in everything but the message, and returns the choice that holds it.
    fn absorb(&mut self, json: &[u8]) -> Result<Option<Choice>> {
        let body: Body = parse(json)?;
        self.counts = body.usage.or(self.counts.take());
        let mut choice =
            body.choices.into_iter().flatten().find(|choice| choice.index.unwrap_or(0) == 0);
        if let Some(report) = body.error.or_else(|| choice.as_mut()?.error.take()) {
            return Err(status::from_report(&report));
        }
        if let Some(choice) = &mut choice
            && let Some(reason) = choice.finish_reason.take()
            && matches!(self.stop(), Ok(Finish::Stop))
        {
            self.finish_reason = reason;
            self.native_finish_reason = choice.native_finish_reason.take().unwrap_or_default();
        }
        Ok(choice)
    }

    fn stop(&self) -> Result<Finish> {
        let reasons = [&self.finish_reason, &self.native_finish_reason];
        let is = |names: &[&str]| {
            names.iter().any(|name| reasons.iter().any(|reason| reason.eq_ignore_ascii_case(name)))
        };
        if is(&["length", "max_tokens", "max_output_tokens", "model_length"]) {
            Ok(Finish::Length)
        } else if is(&["refusal"]) {
            Ok(Finish::Refusal)
        } else if is(&["content_filter"]) {
            Ok(Finish::Blocked)
        } else if is(&["error", "abort", "insufficient_system_resource"]) {
            let message = format!("the server gave up on the reply ({})", self.finish_reason);
            Err(Error::new(ErrorKind::Server, message))
        } else {
            Ok(Finish::Stop)
        }
    }
}

impl Reader for Completion {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let choice = self.absorb(body)?.ok_or_else(|| malformed("it has no choices"))?;
        self.message = choice.message.unwrap_or_default();
        flatten_content(&mut self.message);
        Ok(())
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        if data == b"[DONE]" {
            stream.closed = true;
            return Ok(());
        }
        let Some(mut delta) = self.absorb(data)?.and_then(|choice| choice.delta) else {
            return Ok(());
        };
        flatten_content(&mut delta);
        stream.reasoning(reasoning(&delta));
        stream.text(field(&delta, "content"));
        for (name, value) in delta {
            if name != "role" && name != "content" && !is_empty(&value) && value != "" {
                stream.note_progress();
            }
            match (name.as_str(), value) {
                ("tool_calls", Value::Array(pieces)) => self.calls.extend(pieces, "id"),
                ("reasoning_details", Value::Array(pieces)) => {
                    self.reasoning_details.extend(pieces, "type")
                }
                (_, value) => merge(&mut self.message, name, value),
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let stop = self.stop();
        let Self { mut message, calls, reasoning_details, counts, .. } = *self;
        if let Some(counts) = counts {
            reply.usage = counts.usage();
            reply.cost = counts.routed_cost().filter(|_| call.target.is_openrouter);
        }
        for (name, fragments) in [("tool_calls", calls), ("reasoning_details", reasoning_details)] {
            if !fragments.items.is_empty() {
                message.insert(name.into(), fragments.items.into());
            }
        }
        reply.add_reasoning(reasoning(&message));
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for item in calls.into_iter().flatten() {
            reply.add_function_call(call, item);
            if let (Value::Object(item), Some(added)) = (item, reply.tool_calls.last()) {
                item.shift_remove("index");
                item.insert("id".into(), added.id.as_str().into());
                item.insert("type".into(), "function".into());
                // Servers parse what they are sent back, even if they wrote nothing themselves.
                if added.arguments.is_empty()
                    && let Some(Value::Object(function)) = item.get_mut("function")
                {
                    function.insert("arguments".into(), "{}".into());
                }
            }
        }
        // A turn of plain text is rebuilt exactly, so it needs no second copy.
        if message
            .iter()
            .any(|(name, value)| name != "role" && name != "content" && !is_empty(value))
        {
            message.retain(|name, value| name != "annotations" && !is_empty(value));
            message.insert("role".into(), "assistant".into());
            reply.keep_raw(call, message.clone().into());
        }
        let is_refusal = !field(&message, "refusal").is_empty();
        if let Some(Value::String(text)) =
            message.swap_remove(if is_refusal { "refusal" } else { "content" })
        {
            reply.text = text;
        }
        reply.finish = if is_refusal { Finish::Refusal } else { stop? };
        Ok(())
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn field<'a>(message: &'a Object, name: &str) -> &'a str {
    message.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn reasoning(message: &Object) -> &str {
    match field(message, "reasoning_content") {
        "" => field(message, "reasoning"),
        text => text,
    }
}

/// Some servers send content as a list of parts.
fn flatten_content(message: &mut Object) {
    if let Some(content) = message.get_mut("content")
        && let Value::Array(parts) = content
    {
        let texts = parts.iter().filter(|part| part["type"] == "text");
        *content = texts.map(|part| text_of(part, "text")).collect::<String>().into();
    }
}

/// A list whose items arrive in pieces, each with the `index` of its item.
#[derive(Default)]
struct Fragments {
    items: Vec<Object>,
    positions: HashMap<u64, usize>,
}

impl Fragments {
    /// Some servers give every item the same index, or none, so a new `label` also starts an item.
    fn extend(&mut self, pieces: Vec<Value>, label: &str) {
        for piece in pieces {
            let Value::Object(piece) = piece else { continue };
            let index = piece.get("index").and_then(Value::as_u64).unwrap_or(0);
            let continued = self.positions.get(&index).copied().filter(|&position| {
                let old = field(&self.items[position], label);
                let new = field(&piece, label);
                // An encrypted item comes whole.
                (old.is_empty() || new.is_empty() || old == new) && !piece.contains_key("data")
            });
            let position = continued.unwrap_or_else(|| {
                self.positions.insert(index, self.items.len());
                self.items.push(Object::new());
                self.items.len() - 1
            });
            for (name, value) in piece {
                merge(&mut self.items[position], name, value);
            }
        }
    }
}

fn merge(target: &mut Object, name: String, value: Value) {
    let is_label = !GROWING_FIELDS.contains(&name.as_str());
    match (target.get_mut(&name), value) {
        (_, Value::Null) => {}
        // Servers repeat labels in every piece.
        (Some(old), Value::String(new)) if is_label && *old == *new => {}
        (Some(_), Value::String(more)) => append(target, &name, &more),
        (Some(Value::Object(inner)), Value::Object(fields)) => {
            fields.into_iter().for_each(|(name, value)| merge(inner, name, value));
        }
        (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
        (_, value) => drop(target.insert(name, value)),
    }
}
