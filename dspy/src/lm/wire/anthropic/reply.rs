use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::format::{Reader, StreamState, WireRequest, malformed, parse};
use crate::lm::wire::json::{append, text_of};
use crate::lm::{Finish, Reply};
use crate::record::Usage;

/// Where a streamed tool call's arguments gather until they are whole.
const PARTIAL_INPUT: &str = "partial_json";

/// A whole message or one event of a stream.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Body {
    #[serde(rename = "type")]
    kind: String,
    content: Option<Vec<Map<String, Value>>>,
    stop_reason: Option<String>,
    stop_details: Value,
    usage: Option<Counts>,
    error: Option<Value>,
    message: Value,
    index: usize,
    content_block: Map<String, Value>,
    delta: Value,
}

#[derive(Deserialize, Default)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(default)]
    output_tokens_details: Value,
}

#[derive(Default)]
pub(super) struct Turn {
    blocks: BTreeMap<usize, Map<String, Value>>,
    stop_reason: String,
    stop_details: Value,
    /// Its input is only the uncached part, as on the wire.
    usage: Usage,
}

impl Turn {
    fn read(&mut self, json: &[u8]) -> Result<Body> {
        let mut body: Body = parse(json)?;
        self.count(body.usage.take().unwrap_or_default());
        body.error.take().map_or(Ok(body), |report| Err(status::from_report(&report)))
    }

    /// Counts are totals so far, and an event may leave some out.
    fn count(&mut self, counts: Counts) {
        let usage = &mut self.usage;
        for (total, reported) in [
            (&mut usage.input_tokens, counts.input_tokens),
            (&mut usage.output_tokens, counts.output_tokens),
            (&mut usage.cache_read_tokens, counts.cache_read_input_tokens),
            (&mut usage.cache_write_tokens, counts.cache_creation_input_tokens),
            (&mut usage.reasoning_tokens, counts.output_tokens_details["thinking_tokens"].as_u64()),
        ] {
            *total = reported.unwrap_or(*total);
        }
    }

    fn extend_block(&mut self, index: usize, delta: &Value, stream: &mut StreamState<'_>) {
        let (kind, field) = match text_of(delta, "type") {
            "text_delta" => ("text", "text"),
            "thinking_delta" => ("thinking", "thinking"),
            "signature_delta" => ("thinking", "signature"),
            "input_json_delta" => ("tool_use", PARTIAL_INPUT),
            _ => return,
        };
        let unannounced = || Map::from_iter([("type".into(), kind.into())]);
        let piece = text_of(delta, field);
        append(self.blocks.entry(index).or_insert_with(unannounced), field, piece);
        match field {
            "text" => stream.text(piece),
            "thinking" => stream.reasoning(piece),
            _ => {}
        }
    }
}

impl Reader for Turn {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let body = self.read(body)?;
        let blocks = body.content.ok_or_else(|| malformed("it has no content"))?;
        self.blocks = blocks.into_iter().enumerate().collect();
        self.stop_reason = body.stop_reason.unwrap_or_default();
        self.stop_details = body.stop_details;
        Ok(())
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        let event = self.read(data)?;
        if event.kind.starts_with("content_block") || event.kind.starts_with("message") {
            stream.note_progress();
        }
        match event.kind.as_str() {
            "message_start" => {
                self.count(Counts::deserialize(&event.message["usage"]).unwrap_or_default())
            }
            "content_block_start" => {
                stream.text(
                    event.content_block.get("text").and_then(Value::as_str).unwrap_or_default(),
                );
                self.blocks.insert(event.index, event.content_block);
            }
            "content_block_delta" => self.extend_block(event.index, &event.delta, stream),
            "message_delta" if event.delta["stop_reason"].is_string() => {
                self.stop_reason = text_of(&event.delta, "stop_reason").into();
                self.stop_details = event.delta["stop_details"].clone();
            }
            "message_stop" => stream.closed = true,
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let cached = self.usage.cache_read_tokens.saturating_add(self.usage.cache_write_tokens);
        reply.usage = self.usage + Usage::new(cached, 0);
        let mut blocks = Vec::with_capacity(self.blocks.len());
        for mut block in self.blocks.into_values() {
            let unparsed = close_input(&mut block);
            let block = Value::Object(block);
            match text_of(&block, "type") {
                "text" => reply.text.push_str(text_of(&block, "text")),
                "thinking" => reply.add_reasoning(text_of(&block, "thinking")),
                "tool_use" => {
                    let arguments = unparsed.as_ref().unwrap_or(&block["input"]);
                    reply.add_call(call, text_of(&block, "id"), text_of(&block, "name"), arguments);
                }
                _ => {}
            }
            // The API sends blank text blocks, but refuses to take them back.
            if block["type"] != "text" || !text_of(&block, "text").trim().is_empty() {
                blocks.push(block);
            }
        }
        reply.finish = match self.stop_reason.as_str() {
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Finish::Length,
            "refusal" => Finish::Refusal,
            "schema_enforcement_failed" => {
                return Err(Error::new(
                    ErrorKind::Server,
                    "the server failed to enforce the schema",
                ));
            }
            _ => Finish::Stop,
        };
        if reply.finish == Finish::Refusal && reply.text.is_empty() {
            reply.text = text_of(&self.stop_details, "explanation").into();
        }
        reply.keep_raw(call, blocks.into());
        Ok(())
    }
}

/// Turns streamed arguments into the block's `input`, or returns their text if they do not parse.
fn close_input(block: &mut Map<String, Value>) -> Option<Value> {
    let streamed = block.shift_remove(PARTIAL_INPUT).filter(|text| text != "");
    if streamed.is_some() || block.get("type").is_some_and(|kind| kind == "tool_use") {
        block.entry("input").or_insert_with(|| Map::new().into());
    }
    let streamed = streamed?;
    let Ok(input) = serde_json::from_str(streamed.as_str()?) else { return Some(streamed) };
    block.insert("input".into(), Value::Object(input));
    None
}
