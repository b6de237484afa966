use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::chat::TokenCounts;
use crate::lm::wire::format::{Reader, StreamState, WireRequest, malformed, parse};
use crate::lm::wire::json::{items_of, text_of};
use crate::lm::{Finish, Reply};

#[derive(Default, Deserialize)]
struct Body {
    status: Option<String>,
    output: Option<Vec<Value>>,
    #[serde(default, deserialize_with = "even_null")]
    incomplete_details: Option<Value>,
    error: Option<Value>,
    usage: Option<TokenCounts>,
}

fn even_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    response: Option<Body>,
    error: Option<Value>,
}

#[derive(Default)]
pub(super) struct Response {
    body: Body,
    /// For servers whose closing event does not repeat the output.
    streamed_items: Vec<Value>,
    in_commentary: bool,
}

impl Reader for Response {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        self.body = parse(body)?;
        match (&self.body.output, &self.body.error) {
            (None, None) => Err(malformed("it has no output")),
            _ => Ok(()),
        }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        // Gateways add Chat's end marker, which says nothing about the response.
        if data == b"[DONE]" {
            return Ok(());
        }
        let event: Event = parse(data)?;
        if let Some(report) = &event.error {
            return Err(status::from_report(report));
        }
        if event.kind.starts_with("response.")
            && !matches!(&*event.kind, "response.in_progress" | "response.queued")
        {
            stream.note_progress();
        }
        let delta = event.delta.as_str().unwrap_or_default();
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" if self.in_commentary => stream.reasoning(delta),
            "output_text.delta" => stream.text(delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => stream.reasoning(delta),
            "output_item.added" => self.in_commentary = is_commentary(&event.item),
            "output_item.done" => self.streamed_items.push(event.item),
            status @ ("completed" | "incomplete" | "failed") => {
                self.body = event.response.unwrap_or_default();
                self.body.status.get_or_insert_with(|| status.into());
                stream.closed = true;
            }
            "error" => return Err(status::from_report(&parse(data)?)),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let Body { status, output, incomplete_details, error, usage } = self.body;
        reply.usage = usage.map(|counts| counts.usage()).unwrap_or_default();
        let items = output.filter(|items| !items.is_empty()).unwrap_or(self.streamed_items);
        for item in &items {
            read_item(call, item, reply);
        }
        if let Some(report) = error {
            return Err(status::from_report(&report));
        }
        let limit = call.request.settings.max_tokens.map(u64::from);
        match status.as_deref() {
            Some("incomplete") => {
                let filtered =
                    incomplete_details.is_some_and(|why| why["reason"] == "content_filter");
                reply.finish = if filtered { Finish::Blocked } else { Finish::Length };
            }
            Some(status @ ("failed" | "cancelled" | "queued" | "in_progress")) => {
                return Err(Error::new(
                    ErrorKind::Server,
                    format!("the response's status is `{status}`"),
                ));
            }
            // llama.cpp has no such field, and calls a reply that hit the limit completed.
            _ if incomplete_details.is_none() && limit == Some(reply.usage.output_tokens) => {
                reply.finish = Finish::Length;
            }
            _ => {}
        }
        reply.keep_raw(call, items.into());
        Ok(())
    }
}

fn read_item(call: &WireRequest<'_>, item: &Value, reply: &mut Reply) {
    if item["status"] == "incomplete" {
        reply.finish = Finish::Length;
    }
    if item["type"] == "function_call" {
        reply.add_call(call, text_of(item, "call_id"), text_of(item, "name"), &item["arguments"]);
    }
    for part in items_of(item, "summary").iter().chain(items_of(item, "content")) {
        match text_of(part, "type") {
            "output_text" if !is_commentary(item) => reply.text.push_str(text_of(part, "text")),
            "output_text" | "summary_text" | "reasoning_text" => {
                reply.add_reasoning(text_of(part, "text"))
            }
            "refusal" => {
                reply.text.push_str(text_of(part, "refusal"));
                reply.finish = Finish::Refusal;
            }
            _ => {}
        }
    }
}

/// A remark on the way to the answer, which must not be read as part of it.
fn is_commentary(item: &Value) -> bool {
    item["phase"] == "commentary"
}
