//! Restates a span's attributes in Langfuse's own terms.

use opentelemetry::trace::Status;
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use serde_json::json;

const RENAMED: [(&str, &str); 6] = [
    ("gen_ai.input.messages", "langfuse.observation.input"),
    ("gen_ai.output.messages", "langfuse.observation.output"),
    ("gen_ai.tool.call.arguments", "langfuse.observation.input"),
    ("gen_ai.tool.call.result", "langfuse.observation.output"),
    ("dspy.input", "langfuse.observation.input"),
    ("dspy.output", "langfuse.observation.output"),
];

pub(super) fn restate(span: &mut SpanData, environment: Option<&str>) {
    for attribute in &mut span.attributes {
        if let Some((_, name)) = RENAMED.iter().find(|(ours, _)| *ours == attribute.key.as_str()) {
            attribute.key = (*name).into();
        }
    }
    let find = |key: &str| {
        span.attributes
            .iter()
            .find(|attribute| attribute.key.as_str() == key)
            .map(|attribute| &attribute.value)
    };
    let mut added = Vec::new();
    if let Some(model) = find("gen_ai.request.model") {
        let count = |key| match find(key) {
            Some(Value::I64(count)) => *count,
            _ => 0,
        };
        added.push(("langfuse.observation.model.name", model.to_string()));
        added.push(("langfuse.observation.usage_details", usage_details(count)));
        if let Some(Value::F64(usd)) = find("dspy.cost_usd") {
            added.push(("langfuse.observation.cost_details", json!({"total": usd}).to_string()));
        }
    }
    if let Status::Error { description } = &span.status {
        added.push(("langfuse.observation.level", "ERROR".into()));
        added.push(("langfuse.observation.status_message", description.to_string()));
    } else if find("dspy.cancelled").is_some() {
        added.push(("langfuse.observation.level", "WARNING".into()));
        added.push(("langfuse.observation.status_message", "cancelled".into()));
    }
    added.extend(environment.map(|name| ("langfuse.environment", name.into())));
    // What the application set on its own spans stands.
    added.retain(|(key, _)| find(key).is_none());
    span.attributes.extend(added.into_iter().map(|(key, value)| KeyValue::new(key, value)));
}

/// Langfuse adds up the buckets, where OpenTelemetry's input and output include the others.
fn usage_details(count: impl Fn(&'static str) -> i64) -> String {
    let read = count("gen_ai.usage.cache_read.input_tokens");
    let written = count("gen_ai.usage.cache_creation.input_tokens");
    let reasoning = count("gen_ai.usage.reasoning.output_tokens");
    let without = |total: i64, part: i64| total.saturating_sub(part).max(0);
    let mut details = json!({
        "input": without(count("gen_ai.usage.input_tokens"), read.saturating_add(written)),
        "output": without(count("gen_ai.usage.output_tokens"), reasoning),
    });
    let parts = [
        ("input_cached_tokens", read),
        ("input_cache_creation", written),
        ("output_reasoning_tokens", reasoning),
    ];
    for (bucket, tokens) in parts.into_iter().filter(|(_, tokens)| *tokens > 0) {
        details[bucket] = tokens.into();
    }
    details.to_string()
}
