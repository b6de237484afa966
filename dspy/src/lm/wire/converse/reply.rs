use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::http::status;
use crate::lm::Reply;
use crate::lm::wire::finish::Ending;
use crate::lm::wire::format::{Reader, StreamState, WireRequest, malformed, parse};
use crate::lm::wire::json::text_of;
use crate::lm::wire::reading::{no_reply, unreadable};
use crate::record::Usage;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    /// Only the part of the input that was neither read from the cache nor written to it.
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
}

/// What has come for one index of the content. The API puts one kind of content in each.
#[derive(Default)]
struct Block {
    text: String,
    reasoning: String,
    signature: String,
    redacted_reasoning: Vec<u8>,
    tool_use: Option<ToolUse>,
}

struct ToolUse {
    id: String,
    name: String,
    /// The arguments as JSON text, which a stream delivers in pieces.
    input: String,
}

#[derive(Default)]
pub(super) struct Turn {
    blocks: BTreeMap<u64, Block>,
    stop_reason: String,
    counts: Counts,
}

impl Turn {
    fn count(&mut self, usage: &Value) -> Result<()> {
        if !usage.is_null() {
            self.counts =
                Counts::deserialize(usage).map_err(|error| malformed(&error.to_string()))?;
        }
        Ok(())
    }

    fn block_of(&mut self, event: &Value) -> Result<&mut Block> {
        let index = event["contentBlockIndex"].as_u64();
        Ok(self.blocks.entry(index.ok_or_else(|| malformed("a block has no index"))?).or_default())
    }
}

impl Reader for Turn {
    fn whole(&mut self, json: &[u8]) -> Result<()> {
        let body: Value = parse(json)?;
        self.count(&body["usage"])?;
        let content = body["output"]["message"]["content"].as_array();
        let content = content.ok_or_else(|| no_reply(json, "it has no content"))?;
        for (index, block) in (0..).zip(content) {
            self.blocks.entry(index).or_default().read_whole(block)?;
        }
        self.stop_reason = text_of(&body, "stopReason").into();
        Ok(())
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        let event: Value = parse(data)?;
        let (name, event) = only_field(&event)?;
        match name {
            "contentBlockStart" => self.block_of(event)?.start(&event["start"])?,
            "contentBlockDelta" => self.block_of(event)?.extend(&event["delta"], stream)?,
            "messageStop" => {
                self.stop_reason = text_of(event, "stopReason").into();
                stream.may_end = true;
            }
            "metadata" => {
                self.count(&event["usage"])?;
                stream.closed = stream.may_end;
            }
            "messageStart" | "contentBlockStop" => {}
            _ if name == "error" || name.ends_with("Exception") => {
                return Err(stream_error(name, event));
            }
            // AWS may add events, and its SDKs skip those that they do not know.
            _ => return Ok(()),
        }
        stream.note_progress();
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        reply.usage = self.counts.usage();
        let mut raw = Vec::new();
        for block in self.blocks.values() {
            reply.text.push_str(&block.text);
            reply.add_reasoning(&block.reasoning);
            if let Some(ToolUse { id, name, input }) = &block.tool_use {
                reply.add_call(call, id, name, &input.as_str().into());
            }
            block.write(&mut raw);
        }
        reply.settle_calls(call)?;
        let mut ending = Ending::default();
        if !ending.note(Some(&self.stop_reason)) {
            return Err(unreadable("no `stopReason`"));
        }
        reply.finish = ending.finish(call, reply)?;
        reply.keep_raw(call, raw.into());
        Ok(())
    }
}

impl Block {
    fn read_whole(&mut self, block: &Value) -> Result<()> {
        let silent = &mut StreamState::default();
        match only_field(block)? {
            ("toolUse", call) => {
                self.start(block)?;
                self.extend(&json!({"toolUse": {"input": call["input"].to_string()}}), silent)
            }
            ("reasoningContent", reasoning) => {
                self.extend_reasoning(reasoning.get("reasoningText").unwrap_or(reasoning), silent)
            }
            ("citationsContent", cited) => {
                let pieces = cited["content"].as_array().into_iter().flatten();
                pieces.into_iter().try_for_each(|piece| self.extend(piece, silent))
            }
            _ => self.extend(block, silent),
        }
    }

    fn start(&mut self, start: &Value) -> Result<()> {
        if start.as_object().is_none_or(Map::is_empty) {
            return Ok(());
        }
        let (kind, call) = only_field(start)?;
        // A call with a `type` is one that Bedrock runs by itself.
        if kind != "toolUse" || call["type"] == "server_tool_use" || self.tool_use.is_some() {
            return Err(unknown_content(kind));
        }
        let id = string_in(&call["toolUseId"])?.into();
        let name = string_in(&call["name"])?.into();
        self.tool_use = Some(ToolUse { id, name, input: String::new() });
        Ok(())
    }

    fn extend(&mut self, delta: &Value, stream: &mut StreamState<'_>) -> Result<()> {
        match only_field(delta)? {
            ("text", piece) => {
                let piece = string_in(piece)?;
                self.text.push_str(piece);
                stream.text(piece);
            }
            ("toolUse", piece) => {
                let call = self.tool_use.as_mut();
                let call = call.ok_or_else(|| malformed("arguments came without their call"))?;
                let piece = string_in(&piece["input"])?;
                call.input.push_str(piece);
                stream.arguments(&call.name, piece);
            }
            ("reasoningContent", piece) => self.extend_reasoning(piece, stream)?,
            // A citation only points at the source of text that has come already.
            ("citation", _) => {}
            (kind, _) => return Err(unknown_content(kind)),
        }
        Ok(())
    }

    fn extend_reasoning(&mut self, piece: &Value, stream: &mut StreamState<'_>) -> Result<()> {
        self.reasoning.push_str(text_of(piece, "text"));
        stream.reasoning(text_of(piece, "text"));
        self.signature.push_str(text_of(piece, "signature"));
        let redacted = BASE64_STANDARD.decode(text_of(piece, "redactedContent"));
        self.redacted_reasoning.extend(redacted.map_err(|error| malformed(&error.to_string()))?);
        Ok(())
    }

    /// Adds the block in the form in which the API takes it back.
    fn write(&self, blocks: &mut Vec<Value>) {
        if !self.signature.is_empty() {
            let reasoning = json!({"text": self.reasoning, "signature": self.signature});
            blocks.push(json!({"reasoningContent": {"reasoningText": reasoning}}));
        }
        if !self.redacted_reasoning.is_empty() {
            let redacted = BASE64_STANDARD.encode(&self.redacted_reasoning);
            blocks.push(json!({"reasoningContent": {"redactedContent": redacted}}));
        }
        // The API sends blank text, but refuses to take it back.
        if !self.text.trim().is_empty() {
            blocks.push(json!({"text": self.text}));
        }
        if let Some(ToolUse { id, name, input }) = &self.tool_use {
            let input: Map<String, Value> = serde_json::from_str(input).unwrap_or_default();
            blocks.push(json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}));
        }
    }
}

impl Counts {
    fn usage(&self) -> Usage {
        let cache_read_tokens = self.cache_read_input_tokens.unwrap_or(0);
        let cache_write_tokens = self.cache_write_input_tokens.unwrap_or(0);
        let cached = cache_read_tokens.saturating_add(cache_write_tokens);
        let usage = Usage::new(self.input_tokens.saturating_add(cached), self.output_tokens);
        Usage { cache_read_tokens, cache_write_tokens, ..usage }
    }
}

/// The name and value in one of the API's unions, which are objects with a single field set.
fn only_field(union: &Value) -> Result<(&str, &Value)> {
    let mut fields = union.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    match (fields.next(), fields.next()) {
        (Some((name, value)), None) => Ok((name, value)),
        _ => Err(malformed("a block does not have exactly one kind of content")),
    }
}

fn string_in(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| malformed("a field that must be a string is not one"))
}

fn unknown_content(kind: &str) -> Error {
    unreadable(format_args!("a block of type `{kind}`"))
}

/// The error for an exception in mid-stream, sorted as if it had come with its HTTP status.
fn stream_error(name: &str, exception: &Value) -> Error {
    let status = match name {
        "validationException" => 400,
        "throttlingException" => 429,
        _ => 500,
    };
    let said = exception["message"].as_str().or(exception["Message"].as_str());
    status::from_report(&json!({"code": status, "message": said.unwrap_or(name)}))
}
