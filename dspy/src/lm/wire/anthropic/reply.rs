use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::finish::Ending;
use crate::lm::wire::format::{Reader, StreamState, WireRequest};
use crate::lm::wire::json::{append, items_of, text_of};
use crate::lm::wire::reading::{
    DONE, answer_text, check_unknown_part, no_reply, parse_body, unreadable,
};
use crate::lm::wire::usage::{self, count};
use crate::lm::{Finish, Reply};
use crate::record::Usage;

/// Where a streamed tool call's arguments gather until they are whole.
const PARTIAL_INPUT: &str = "partial_json";

/// One event of a stream.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    message: Value,
    index: usize,
    content_block: Value,
    delta: Value,
    usage: Value,
    error: Value,
}

#[derive(Default)]
pub(super) struct Turn {
    blocks: Vec<Map<String, Value>>,
    /// The position of the latest block with each index. Some gateways use an index twice.
    by_index: HashMap<usize, usize>,
    ending: Ending,
    stop_details: Value,
    /// Its input is only the uncached part, as on the wire.
    usage: Usage,
}

impl Turn {
    fn count(&mut self, counts: &Value) {
        let reported = Usage {
            input_tokens: count(&counts["input_tokens"]),
            output_tokens: count(&counts["output_tokens"]),
            cache_read_tokens: count(&counts["cache_read_input_tokens"]),
            cache_write_tokens: count(&counts["cache_creation_input_tokens"]),
            reasoning_tokens: count(&counts["output_tokens_details"]["thinking_tokens"]),
        };
        self.usage = usage::updated(self.usage, reported);
    }

    /// Tells whether `source` says why the model stopped.
    fn note_ending(&mut self, source: &Value) -> Result<bool> {
        if source["stop_details"].is_object() {
            self.stop_details = source["stop_details"].clone();
        }
        Ok(self.ending.note(Some(answer_text(source, "stop_reason")?)))
    }

    /// Takes in a whole message, or what a stream's first event has of one.
    fn add_message(&mut self, message: &Value, stream: &mut StreamState<'_>) -> Result<()> {
        self.note_ending(message)?;
        for (index, block) in items_of(message, "content").iter().enumerate() {
            self.start_block(index, block.clone(), stream)?;
        }
        Ok(())
    }

    fn start_block(
        &mut self,
        index: usize,
        block: Value,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        match text_of(&block, "type") {
            "text" => stream.text(answer_text(&block, "text")?),
            "thinking" => stream.reasoning(text_of(&block, "thinking")),
            kind if kind == "tool_use" || is_for_the_server(kind) => {}
            _ => check_unknown_part(&block)?,
        }
        if let Value::Object(block) = block {
            self.push_block(index, block);
        }
        Ok(())
    }

    fn push_block(&mut self, index: usize, block: Map<String, Value>) -> usize {
        self.by_index.insert(index, self.blocks.len());
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    fn extend_block(
        &mut self,
        index: usize,
        delta: &Value,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        let (kind, field) = match text_of(delta, "type") {
            "text_delta" => ("text", "text"),
            "thinking_delta" => ("thinking", "thinking"),
            "signature_delta" => ("thinking", "signature"),
            "input_json_delta" => ("tool_use", PARTIAL_INPUT),
            "compaction_delta" => ("compaction", "content"),
            "citations_delta" => return Ok(()),
            _ => return check_unknown_part(delta),
        };
        let piece = answer_text(delta, field)?;
        if piece.is_empty() {
            return Ok(());
        }
        // Gateways send deltas for a block that they never started, or started as another type.
        let started = self.by_index.get(&index).copied().filter(|&position| {
            let started_as = self.blocks[position].get("type").and_then(Value::as_str);
            started_as.is_some_and(|started_as| started_as.ends_with(kind))
        });
        let position = started.unwrap_or_else(|| {
            self.push_block(index, Map::from_iter([("type".into(), kind.into())]))
        });
        append(&mut self.blocks[position], field, piece);
        match field {
            "text" => stream.text(piece),
            "thinking" => stream.reasoning(piece),
            PARTIAL_INPUT => {
                let name = self.blocks[position].get("name").and_then(Value::as_str);
                stream.arguments(name.unwrap_or_default(), piece);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a block is the server's own record, which is no part of the answer and only goes back.
fn is_for_the_server(kind: &str) -> bool {
    let records = ["redacted_thinking", "container_upload", "compaction", "mcp_tool_listing"];
    records.contains(&kind) || kind.ends_with("_tool_use") || kind.ends_with("_tool_result")
}

impl Reader for Turn {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let message: Value = parse_body(body)?;
        self.count(&message["usage"]);
        status::check_report(&message["error"])?;
        match message["content"].as_array() {
            None => Err(no_reply(body, "it has no content")),
            Some(_) => self.add_message(&message, &mut StreamState::default()),
        }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        if data == DONE {
            return Ok(());
        }
        let event: Event = parse_body(data)?;
        self.count(&event.message["usage"]);
        self.count(&event.usage);
        status::check_report(&event.error)?;
        if event.kind.starts_with("content_block") || event.kind.starts_with("message") {
            stream.note_progress();
        }
        match event.kind.as_str() {
            "message_start" if !self.blocks.is_empty() => {
                return Err(unreadable("a second message in one stream"));
            }
            "message_start" => self.add_message(&event.message, stream)?,
            "content_block_start" => {
                stream.may_end = false;
                self.start_block(event.index, event.content_block, stream)?;
            }
            "content_block_delta" => {
                stream.may_end = false;
                self.extend_block(event.index, &event.delta, stream)?;
            }
            "message_delta" => stream.may_end |= self.note_ending(&event.delta)?,
            "message_stop" => stream.closed = true,
            "content_block_stop" | "ping" => {}
            // The API may add types of events, and asks clients to pass over those.
            _ => status::check_body(data)?,
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let cached = self.usage.cache_read_tokens.saturating_add(self.usage.cache_write_tokens);
        reply.usage = self.usage + Usage::new(cached, 0);
        let mut blocks = Vec::with_capacity(self.blocks.len());
        for mut block in self.blocks {
            let arguments = close_input(&mut block);
            let block = Value::Object(block);
            match text_of(&block, "type") {
                "text" => reply.text.push_str(text_of(&block, "text")),
                "thinking" => reply.add_reasoning(text_of(&block, "thinking")),
                "tool_use" => {
                    let arguments = arguments.as_ref().unwrap_or(&block["input"]);
                    reply.add_call(call, text_of(&block, "id"), text_of(&block, "name"), arguments);
                }
                _ => {}
            }
            // The API sends blank text blocks, but refuses to take them back.
            if block["type"] != "text" || !text_of(&block, "text").trim().is_empty() {
                blocks.push(block);
            }
        }
        reply.settle_calls(call)?;
        let uses = blocks.iter_mut().filter(|block| block["type"] == "tool_use");
        for (block, tool_call) in uses.zip(&reply.tool_calls) {
            block["id"] = tool_call.id.as_str().into();
        }
        reply.finish = self.ending.finish(call, reply)?;
        if reply.finish == Finish::Refusal {
            if reply.text.is_empty() {
                reply.text = text_of(&self.stop_details, "explanation").into();
            }
            if let Some(category) = self.stop_details["category"].as_str() {
                return Err(refusal(category).with_raw_reply(reply.text()));
            }
        }
        reply.keep_raw(call, blocks.into());
        Ok(())
    }
}

fn refusal(category: &str) -> Error {
    let advice = match category {
        "reasoning_extraction" => {
            "; do not ask for its reasoning in the answer, and set `reasoning` to read a summary"
        }
        _ => "",
    };
    Error::new(ErrorKind::Refusal, format!("the model declined to answer ({category}){advice}"))
}

/// Makes a call's `input` the object that the API takes back. Gives the arguments as they were
/// written, unless they came as that object.
fn close_input(block: &mut Map<String, Value>) -> Option<Value> {
    let streamed = block.shift_remove(PARTIAL_INPUT);
    if streamed.is_none() && block.get("type").is_none_or(|kind| kind != "tool_use") {
        return None;
    }
    let input = block.entry("input").or_insert_with(|| Map::new().into());
    let written = streamed.or_else(|| (!input.is_object()).then(|| input.take()))?;
    let parsed = written.as_str().and_then(|text| serde_json::from_str(text).ok());
    let is_parsed = parsed.is_some();
    *input = Value::Object(parsed.unwrap_or_default());
    (!is_parsed).then_some(written)
}
