//! A model call's span, in OpenTelemetry's GenAI terms.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Kind, Span};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::lm::{Lm, Message, Part, Reply, Request};
use crate::record::Spend;

impl Context {
    /// The context that it gives keeps a tally, so that the span can tell of every retry's tokens.
    pub(in crate::context) fn open_model(&self, lm: &Lm, request: &Request) -> (Self, Span) {
        let (cx, span) = self.clone().open(Kind::Model, || format!("chat {}", names(lm.model()).1));
        if !span.is_on() {
            return (cx, span);
        }
        span.set_model(lm.model());
        span.set("gen_ai.request.max_tokens", request.settings.max_tokens.map(i64::from));
        span.set("gen_ai.request.temperature", request.settings.temperature);
        span.set("gen_ai.request.top_p", request.settings.top_p);
        span.set_text("gen_ai.input.messages", || {
            masked(lm, request.messages.iter().map(message_json).collect())
        });
        (cx.aside(), span)
    }

    pub(in crate::context) fn open_embedding(self, model: &str) -> (Self, Span) {
        let (cx, span) = self.open(Kind::Embedding, || format!("embeddings {}", names(model).1));
        span.set_model(model);
        (cx, span)
    }

    pub(in crate::context) fn log_retry(&self, error: &Error, delay: Duration) {
        tracing::info!(
            target: "dspy",
            parent: &self.parent_span(),
            { "error.type" = ?error.kind(), status = error.status().map(i64::from), ?delay },
            "retry"
        );
    }
}

impl Span {
    fn set_model(&self, model: &str) {
        let (provider, name) = names(model);
        self.set("otel.kind", "client");
        self.set("gen_ai.provider.name", provider);
        self.set("gen_ai.request.model", name);
    }

    pub(in crate::context) fn set_usage(&self, Spend { usage, cost }: Spend) {
        self.set_count("gen_ai.usage.input_tokens", usage.input_tokens);
        self.set_count("gen_ai.usage.output_tokens", usage.output_tokens);
        let parts = [
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
        ];
        for (field, tokens) in parts.into_iter().filter(|(_, tokens)| *tokens > 0) {
            self.set_count(field, tokens);
        }
        self.set("dspy.cost_usd", cost);
    }

    /// `cx` is the context that came with this span.
    pub(in crate::context) fn end_model(self, cx: &Context, lm: &Lm, result: &Result<Reply>) {
        if self.is_on() {
            self.set_usage(cx.take_tally().spend);
        }
        if let Ok(reply) = result {
            self.set("dspy.cached", reply.cached);
            self.set_text("gen_ai.output.messages", || {
                let mut message = message_json(&reply.message());
                let calls_tools = !reply.tool_calls.is_empty();
                message["finish_reason"] = if calls_tools { "tool_call" } else { "stop" }.into();
                masked(lm, json!([message]))
            });
        }
        self.end(result.as_ref().err());
    }
}

/// The provider as OpenTelemetry names it, and the model's own name.
fn names(model: &str) -> (&str, &str) {
    match model.split_once('/') {
        Some(("gemini", name)) => ("gcp.gemini", name),
        Some(("azure", name)) => ("azure.ai.openai", name),
        Some(names) => names,
        None => (model, model),
    }
}

fn masked(lm: &Lm, json: Value) -> String {
    let mut text = json.to_string();
    lm.mask_keys(&mut text);
    text
}

fn message_json(message: &Message) -> Value {
    json!({"role": message.role, "parts": message.parts.iter().map(part_json).collect::<Value>()})
}

fn part_json(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "content": text}),
        // Its bytes are large, and its address may be signed.
        Part::Media(media) => json!({"type": "media", "mime_type": media.media_type}),
        Part::ToolCall(call) => json!({
            "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments,
        }),
        Part::ToolResult(result) => {
            json!({"type": "tool_call_response", "id": result.id, "response": result.content})
        }
    }
}
