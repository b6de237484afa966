//! Made-up requests and replies. Each reply follows its API's documented shape.

use dspy::{Media, MediaKind, MediaSource, Message, Part, Reply, Request, Role};
use dspy::{Schema, ToolSpec};
use dspy_tests::{MockServer, Received, Response};
use serde_json::{Value, json};

pub const TEXT: &str = "Olá, 世界 🌍";
pub const THOUGHT: &str = "Two cities.";
pub const SIGNATURE: &str = "c2lnbmVk";
pub const ARGUMENTS: [&str; 2] = [r#"{"city":"Oslo"}"#, r#"{"city":"Lima"}"#];

pub fn city() -> Schema {
    let properties = json!({"city": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["city"]});
    Schema::from_json(schema).unwrap()
}

pub fn with_tool(mut request: Request) -> Request {
    let description = "Get the weather in a city.".into();
    request.tools.push(ToolSpec { name: "weather".into(), description, parameters: city() });
    request
}

/// The request, the model's turn, and a result for each of its calls. The second one failed.
pub fn follow_up(mut request: Request, reply: &Reply) -> Request {
    request.messages.push(reply.message());
    for (index, call) in reply.tool_calls().iter().enumerate() {
        let failed = index == 1;
        request.messages.push(if failed {
            Message::tool_error(call, "offline")
        } else {
            Message::tool_result(call, "sunny")
        });
    }
    request
}

pub fn attachment(kind: MediaKind, by_url: bool) -> Request {
    let media_type = match kind {
        MediaKind::Image => "image/png",
        MediaKind::Document => "application/pdf",
        _ => "audio/wav",
    };
    let source = if by_url {
        MediaSource::Url("http://127.0.0.1/QUJD".into())
    } else {
        MediaSource::Base64("QUJD".into())
    };
    let media = Media { kind, media_type: media_type.into(), source, tokens: None };
    Request::new([Message::new(
        Role::User,
        [Part::Text("Describe it.".into()), Part::Media(media)],
    )])
}

/// A server that answers every API with [`full_reply`].
pub async fn any_api() -> MockServer {
    MockServer::answering(full_reply).await
}

/// Signed reasoning, text and two tool calls, for 100 input tokens and 20 output tokens.
pub fn full_reply(request: &Received) -> Response {
    let stream = request.body["stream"] == true || request.path.ends_with("alt=sse");
    let (whole, events) = match request.path.rsplit('/').next().unwrap().split('?').next().unwrap()
    {
        "completions" => chat(),
        "responses" => responses(),
        "messages" => messages(),
        "chat" if stream => {
            let lines: Vec<_> = ollama().1.iter().map(|line| format!("{line}\n")).collect();
            return Response::chunks(lines);
        }
        "chat" => ollama(),
        _ => gemini(),
    };
    let done = request.path.ends_with("completions").then(|| "[DONE]".into());
    if stream {
        Response::events(events.iter().map(Value::to_string).chain(done))
    } else {
        Response::json(whole)
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn arguments(index: usize) -> Value {
    serde_json::from_str(ARGUMENTS[index]).unwrap()
}

fn chat() -> (Value, Vec<Value>) {
    let call = |index: usize, arguments: &str| {
        let function = json!({"name": "weather", "arguments": arguments});
        json!({"index": index, "id": format!("c{index}"), "type": "function", "function": function})
    };
    let detail =
        json!({"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": SIGNATURE});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    let message = json!({
        "role": "assistant", "reasoning": THOUGHT, "content": TEXT, "refusal": null,
        "tool_calls": [call(0, ARGUMENTS[0]), call(1, ARGUMENTS[1])], "reasoning_details": [detail],
    });
    let rest = |index: usize| json!({"index": index, "function": {"arguments": halves(ARGUMENTS[index])[1]}});
    let deltas = [
        json!({"role": "assistant", "reasoning": THOUGHT, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": THOUGHT}]}),
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": SIGNATURE}]}),
        json!({"content": halves(TEXT)[0]}),
        json!({"role": "assistant", "content": halves(TEXT)[1]}),
        json!({"tool_calls": [call(0, halves(ARGUMENTS[0])[0]), call(1, halves(ARGUMENTS[1])[0])]}),
        json!({"tool_calls": [rest(1), rest(0)]}),
    ];
    let mut events =
        deltas.map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})).to_vec();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}));
    events.push(json!({"choices": [], "usage": usage}));
    (
        json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}),
        events,
    )
}

fn responses() -> (Value, Vec<Value>) {
    let call = |index: usize| json!({"type": "function_call", "call_id": format!("c{index}"), "name": "weather", "arguments": ARGUMENTS[index]});
    let summary = json!([{"type": "summary_text", "text": THOUGHT}]);
    let content = json!([{"type": "output_text", "text": TEXT, "annotations": []}]);
    let whole = json!({
        "status": "completed",
        "incomplete_details": null,
        "output": [
            {"type": "reasoning", "id": "r", "summary": summary, "encrypted_content": SIGNATURE},
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content},
            call(0),
            call(1),
        ],
        "usage": {"input_tokens": 100, "output_tokens": 20},
    });
    let events = vec![
        json!({"type": "response.reasoning_summary_text.delta", "delta": THOUGHT}),
        json!({"type": "response.not_invented_yet", "delta": {}}),
        json!({"type": "response.output_text.delta", "delta": halves(TEXT)[0]}),
        json!({"type": "response.output_text.delta", "delta": halves(TEXT)[1]}),
        json!({"type": "response.completed", "response": whole}),
    ];
    (whole, events)
}

fn messages() -> (Value, Vec<Value>) {
    let call = |index: usize, input: Value| json!({"type": "tool_use", "id": format!("c{index}"), "name": "weather", "input": input});
    let whole = json!({
        "content": [
            {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
            {"type": "text", "text": TEXT},
            call(0, arguments(0)),
            call(1, arguments(1)),
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    });
    let start = |index: usize, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: usize, kind: &str, field: &str, piece: &str| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}});
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}}),
        json!({"type": "ping"}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, "thinking_delta", "thinking", THOUGHT),
        delta(0, "signature_delta", "signature", SIGNATURE),
        start(1, json!({"type": "text", "text": ""})),
    ];
    events.extend(halves(TEXT).map(|piece| delta(1, "text_delta", "text", piece)));
    for (index, arguments) in ARGUMENTS.into_iter().enumerate() {
        events.push(start(index + 2, call(index, json!({}))));
        events.extend(
            halves(arguments)
                .map(|piece| delta(index + 2, "input_json_delta", "partial_json", piece)),
        );
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}}));
    events.push(json!({"type": "message_stop"}));
    (whole, events)
}

fn gemini() -> (Value, Vec<Value>) {
    let thought = json!({"text": THOUGHT, "thought": true});
    let first = json!({"functionCall": {"name": "weather", "args": arguments(0)}, "thoughtSignature": SIGNATURE});
    let second = json!({"functionCall": {"name": "weather", "args": arguments(1)}});
    let last = |parts: Value| {
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20},
        })
    };
    let whole = last(json!([thought, {"text": TEXT}, first, second]));
    let [start, end] = halves(TEXT).map(|piece| json!({"text": piece}));
    let parts = [thought, start, end, first, second];
    let mut events =
        parts.map(|part| json!({"candidates": [{"content": {"parts": [part]}}]})).to_vec();
    events.push(last(json!([{"text": ""}])));
    (whole, events)
}

fn ollama() -> (Value, Vec<Value>) {
    let call = |index| json!({"function": {"name": "weather", "arguments": arguments(index)}});
    let last = |message: Value| json!({"message": message, "done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20});
    let whole =
        last(json!({"content": TEXT, "thinking": THOUGHT, "tool_calls": [call(0), call(1)]}));
    let pieces = [
        json!({"thinking": THOUGHT}),
        json!({"content": halves(TEXT)[0]}),
        json!({"content": halves(TEXT)[1], "tool_calls": [call(0)]}),
        json!({"tool_calls": [call(1)]}),
    ];
    let mut lines = pieces.map(|message| json!({"message": message, "done": false})).to_vec();
    lines.push(last(json!({"content": ""})));
    (whole, lines)
}
