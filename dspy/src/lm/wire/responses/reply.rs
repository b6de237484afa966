use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::format::{Reader, StreamState, WireRequest};
use crate::lm::wire::json::{append, items_of, text_of};
use crate::lm::wire::logprobs::Position;
use crate::lm::wire::reading::{
    DONE, answer_text, check_unknown_part, is_blank, no_reply, parse_body, replayable_arguments,
    unreadable,
};
use crate::lm::wire::usage;
use crate::lm::{Finish, Reply};

/// The starts of the types of items that record what the server did by itself. They are no part of
/// the answer, and only go back.
const SERVER_ITEMS: [&str; 15] = [
    "web_search_",
    "file_search_",
    "tool_search_",
    "code_interpreter_",
    "mcp_call",
    "mcp_list_tools",
    "program",
    "clock_",
    "video_",
    "compaction",
    "additional_tools",
    "reasoning_deadline",
    "current_time_reminder",
    "configuration_update",
    "item_reference",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    status: Option<String>,
    output: Option<Vec<Value>>,
    #[serde(deserialize_with = "even_null")]
    incomplete_details: Option<Value>,
    error: Value,
    usage: Value,
}

fn even_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    output_index: Option<u64>,
    delta: Value,
    arguments: Value,
    item: Value,
    response: Option<Body>,
    error: Value,
}

#[derive(Default)]
pub(super) struct Response {
    body: Body,
    streamed: Streamed,
}

/// What a stream's events have brought, for servers whose closing event leaves some of it out.
#[derive(Default)]
struct Streamed {
    done_items: Vec<Value>,
    text: String,
    in_commentary: bool,
    /// Each call as it was announced, with the arguments that have come since.
    calls: Vec<Value>,
    /// The position in `calls` for each index in the output.
    by_index: HashMap<Option<u64>, usize>,
}

impl Streamed {
    fn start_item(&mut self, event: Event<'_>) {
        self.in_commentary = is_commentary(&event.item);
        if is_call(&event.item) {
            self.by_index.insert(event.output_index, self.calls.len());
            self.calls.push(event.item);
        }
    }

    fn call_at(&mut self, index: Option<u64>) -> Option<&mut serde_json::Map<String, Value>> {
        self.calls[*self.by_index.get(&index)?].as_object_mut()
    }

    /// The closing event's output, with whatever it lacks of the stream.
    fn complete(self, output: Vec<Value>) -> Result<Vec<Value>> {
        let mut items = if output.len() < self.done_items.len() { self.done_items } else { output };
        let has_text = |item: &Value| {
            item["type"] == "message" && !is_commentary(item) && !is_blank(&item["content"])
        };
        if !self.text.is_empty() && !items.iter().any(has_text) {
            let content = json!([{"type": "output_text", "text": self.text, "annotations": []}]);
            items.retain(|item| item["type"] != "message" || is_commentary(item));
            items.push(json!({"type": "message", "role": "assistant", "content": content}));
        }
        match items.iter().filter(|item| is_call(item)).count() {
            0 => items.extend(self.calls),
            listed if listed < self.calls.len() => {
                return Err(unreadable("fewer tool calls at its end than were streamed"));
            }
            listed if listed == self.calls.len() => {
                for (item, streamed) in
                    items.iter_mut().filter(|item| is_call(item)).zip(self.calls)
                {
                    let lacks_arguments = is_blank(&item["arguments"]) || item["arguments"] == "{}";
                    if lacks_arguments && item["name"] == streamed["name"] {
                        item["arguments"] = streamed["arguments"].clone();
                    }
                }
            }
            _ => {}
        }
        Ok(items)
    }
}

impl Reader for Response {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        self.body = parse_body(body)?;
        match self.body.output {
            None => Err(no_reply(body, "it has no output")),
            Some(_) => Ok(()),
        }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        if data == DONE {
            return Ok(());
        }
        let event: Event = parse_body(data)?;
        status::check_report(&event.error)?;
        let Some(kind) = event.kind.strip_prefix("response.") else {
            return status::check_body(data);
        };
        if !matches!(kind, "in_progress" | "queued") {
            stream.note_progress();
        }
        let streamed = &mut self.streamed;
        match kind {
            "output_text.delta" if streamed.in_commentary => stream.reasoning(delta(&event)?),
            "output_text.delta" => {
                stream.text(delta(&event)?);
                streamed.text.push_str(delta(&event)?);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                stream.reasoning(event.delta.as_str().unwrap_or_default());
            }
            "function_call_arguments.delta" => {
                if let Some(call) = streamed.call_at(event.output_index) {
                    append(call, "arguments", delta(&event)?);
                    let name = call.get("name").and_then(Value::as_str);
                    stream.arguments(name.unwrap_or_default(), delta(&event)?);
                }
            }
            "function_call_arguments.done" if !is_blank(&event.arguments) => {
                if let Some(call) = streamed.call_at(event.output_index) {
                    call.insert("arguments".into(), event.arguments);
                }
            }
            "output_item.added" => streamed.start_item(event),
            "output_item.done" => streamed.done_items.push(event.item),
            "completed" | "done" | "incomplete" | "failed" | "cancelled" => {
                self.body = event.response.unwrap_or_default();
                if !matches!(kind, "completed" | "done") {
                    self.body.status = Some(kind.into());
                }
                stream.closed = true;
            }
            "error" => return Err(status::from_error_event(data)),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let Self { mut body, streamed } = *self;
        reply.usage = usage::openai_style(&body.usage);
        let items = streamed.complete(body.output.take().unwrap_or_default());
        let read = items.and_then(|items| read_items(call, items, reply));
        // The server's own account of a failure says more than what is odd about its output.
        status::check_report(&body.error)?;
        if let Some(finish) = cut_short(&body, call, reply)? {
            reply.finish = finish;
            return Ok(());
        }
        reply.keep_raw(call, read?.into());
        Ok(())
    }
}

fn delta<'a>(event: &'a Event<'_>) -> Result<&'a str> {
    match &event.delta {
        Value::Null => Ok(""),
        delta => delta.as_str().ok_or_else(|| unreadable("a `delta` that is not text")),
    }
}

/// Why the response is not whole, if it is not.
fn cut_short(body: &Body, call: &WireRequest<'_>, reply: &Reply) -> Result<Option<Finish>> {
    let reason = body.incomplete_details.as_ref().map(|details| text_of(details, "reason"));
    let limit = call.request.settings.max_tokens.map(u64::from);
    match (body.status.as_deref().unwrap_or("completed"), reason) {
        (status @ ("failed" | "cancelled" | "queued" | "in_progress"), _) => {
            Err(Error::new(ErrorKind::Server, format!("the response's status is `{status}`")))
        }
        (_, Some("content_filter")) => Ok(Some(Finish::Blocked)),
        // llama.cpp has no `incomplete_details`, and calls a reply that hit the limit completed.
        ("completed", None) if limit == Some(reply.usage.output_tokens) => Ok(Some(Finish::Length)),
        ("completed", None | Some("")) => Ok(None),
        ("completed" | "incomplete", _) => Ok(Some(Finish::Length)),
        (status, _) => Err(unreadable(format_args!("the status `{status}`"))),
    }
}

/// Adds the items to the reply, and gives them as they can be sent back.
fn read_items(
    call: &WireRequest<'_>,
    mut items: Vec<Value>,
    reply: &mut Reply,
) -> Result<Vec<Value>> {
    for item in &items {
        if item["status"] == "incomplete" {
            reply.finish = Finish::Length;
        }
        match text_of(item, "type") {
            "function_call" => {
                let name = text_of(item, "name");
                reply.add_call(call, text_of(item, "call_id"), name, &item["arguments"]);
            }
            "message" | "" if item.get("content").is_some() => read_message(item, reply)?,
            "reasoning" => {
                for part in items_of(item, "summary").iter().chain(items_of(item, "content")) {
                    reply.add_reasoning(text_of(part, "text"));
                }
            }
            kind if SERVER_ITEMS.iter().any(|start| kind.starts_with(start)) => {}
            _ => check_unknown_part(item)?,
        }
    }
    let parts = items.iter_mut().filter_map(|item| item.get_mut("content")?.as_array_mut());
    let mut positions = Vec::new();
    for logprobs in parts.flatten().filter_map(|part| part.get_mut("logprobs")) {
        positions.extend(Position::read_all(logprobs));
        // They are large, and the next request has no use for them.
        if let Value::Array(tokens) = logprobs {
            tokens.clear();
        }
    }
    reply.score_choices(call, &positions);
    reply.settle_calls(call)?;
    for (item, tool_call) in items.iter_mut().filter(|item| is_call(item)).zip(&reply.tool_calls) {
        item["call_id"] = tool_call.id.as_str().into();
        item["arguments"] = replayable_arguments(tool_call).into();
    }
    Ok(items)
}

fn read_message(item: &Value, reply: &mut Reply) -> Result<()> {
    let mut text = String::new();
    if !item["content"].is_array() {
        text.push_str(answer_text(item, "content")?);
    }
    for part in items_of(item, "content") {
        match text_of(part, "type") {
            "output_text" | "text" => text.push_str(answer_text(part, "text")?),
            "summary_text" | "reasoning_text" => reply.add_reasoning(text_of(part, "text")),
            "refusal" => {
                text.push_str(text_of(part, "refusal"));
                reply.finish = Finish::Refusal;
            }
            _ => check_unknown_part(part)?,
        }
    }
    if is_commentary(item) {
        reply.add_reasoning(&text);
    } else {
        reply.text.push_str(&text);
    }
    Ok(())
}

fn is_call(item: &Value) -> bool {
    item["type"] == "function_call"
}

/// A remark on the way to the answer, which must not be read as part of it.
fn is_commentary(item: &Value) -> bool {
    item["phase"] == "commentary"
}
