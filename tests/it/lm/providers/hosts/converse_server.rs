//! Made-up responses of Bedrock's Converse API.

use dspy_tests::{Received, Response};
use serde_json::{Value, json};

use crate::lm::providers::fixtures::{ARGUMENTS, SIGNATURE, TEXT, THOUGHT};

/// One frame of an AWS event stream. It also has two headers whose values are not strings.
pub fn frame(text_headers: &[(&str, &str)], payload: &str) -> Vec<u8> {
    let mut headers = b"\x01a\x00\x01b\x04\0\0\0\x07".to_vec();
    for (name, value) in text_headers {
        headers.push(name.len() as u8);
        headers.extend(name.bytes());
        headers.push(7);
        headers.extend((value.len() as u16).to_be_bytes());
        headers.extend(value.bytes());
    }
    let mut frame = Vec::new();
    frame.extend(((headers.len() + payload.len() + 16) as u32).to_be_bytes());
    frame.extend((headers.len() as u32).to_be_bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers);
    frame.extend(payload.bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

pub fn event(name: &str, payload: Value) -> Vec<u8> {
    frame(&[(":message-type", "event"), (":event-type", name)], &payload.to_string())
}

pub fn delta(index: usize, delta: Value) -> Vec<u8> {
    event("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta, "p": "abcd"}))
}

fn usage() -> Value {
    json!({
        "inputTokens": 70, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 10,
        "outputTokens": 20, "totalTokens": 120,
    })
}

pub fn whole(content: Value, stop_reason: &str) -> Response {
    let message = json!({"role": "assistant", "content": content});
    Response::json(
        json!({"output": {"message": message}, "stopReason": stop_reason, "usage": usage()}),
    )
}

/// Signed reasoning, text and two tool calls.
pub fn full_content() -> Value {
    let call = |index: usize| {
        let input: Value = serde_json::from_str(ARGUMENTS[index]).unwrap();
        json!({"toolUse": {"toolUseId": format!("c{index}"), "name": "weather", "input": input}})
    };
    json!([
        {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}},
        {"text": TEXT},
        call(0),
        call(1),
    ])
}

/// The frames of [`full_content`].
pub fn full_stream() -> Vec<Vec<u8>> {
    let mut frames = vec![
        event("messageStart", json!({"role": "assistant"})),
        delta(0, json!({"reasoningContent": {"text": THOUGHT}})),
        delta(0, json!({"reasoningContent": {"signature": SIGNATURE}})),
        event("contentBlockStop", json!({"contentBlockIndex": 0})),
    ];
    frames.extend(TEXT.split_inclusive(' ').map(|piece| delta(1, json!({"text": piece}))));
    for (index, arguments) in ARGUMENTS.into_iter().enumerate() {
        let start = json!({"toolUse": {"toolUseId": format!("c{index}"), "name": "weather"}});
        frames.push(event(
            "contentBlockStart",
            json!({"contentBlockIndex": index + 2, "start": start}),
        ));
        for piece in arguments.split_inclusive(':') {
            frames.push(delta(index + 2, json!({"toolUse": {"input": piece}})));
        }
    }
    frames.push(event("messageStop", json!({"stopReason": "tool_use"})));
    frames.push(event("metadata", json!({"usage": usage(), "metrics": {"latencyMs": 1}})));
    frames
}

pub fn full_reply(request: &Received) -> Response {
    if request.path.ends_with("-stream") {
        Response::chunks(full_stream())
    } else {
        whole(full_content(), "tool_use")
    }
}
