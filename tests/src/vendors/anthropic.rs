//! Anthropic's Messages API.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    Api, Call, Checked, is_identifier, is_one_of, items, only_fields, require, schema, text,
};
use crate::Received;

// The lists of models are from pydantic-ai's `profiles/anthropic.py`.
const THINK_BY_DEFAULT: &[&str] = &["fable-5", "opus-5", "sonnet-5", "haiku-5"];
const ALWAYS_THINK: &[&str] = &["fable-5", "opus-5-5", "opus-5-6", "sonnet-5-6"];
const TAKE_ONLY_A_BUDGET: &[&str] = &["haiku-4-5", "sonnet-4-5"];
const REFUSE_FORCED_TOOLS: &[&str] =
    &["fable-5-", "opus-5-5", "opus-5-6", "sonnet-5-5", "sonnet-5-6"];

pub struct Messages;

impl Api for Messages {
    fn check(&self, request: &Received) -> Checked {
        let has_version = request.headers.contains_key("anthropic-version")
            || request.body["anthropic_version"].is_string();
        require(has_version, "a version is required")?;
        let names_model = request.body.get("model").is_some();
        require(names_model != is_on_vertex(request), "only Vertex has the model in the path")?;
        check_body(&with_model(request))
    }

    fn schema(&self, body: &Value) -> Value {
        body["output_config"]["format"]["schema"].clone()
    }

    fn reply(&self, request: &Received, text: &str, calls: &[Call], _: usize) -> Value {
        let mut content = Vec::new();
        if let Some(signature) = next_signature(&with_model(request)) {
            content.push(json!({"type": "thinking", "thinking": "Hm.", "signature": signature}));
        }
        content.extend((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
        content.extend(calls.iter().map(|call| {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        }));
        let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
        let usage = json!({"input_tokens": 10, "output_tokens": 5});
        json!({"content": content, "stop_reason": reason, "usage": usage})
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    }

    fn overflow(&self) -> &'static str {
        "prompt is too long: 200001 tokens > 200000 maximum"
    }
}

fn is_on_vertex(request: &Received) -> bool {
    request.path.contains("/publishers/")
}

/// The body as the Claude API would have got it. Source: the SDK's Vertex client.
fn with_model(request: &Received) -> Value {
    let mut body = request.body.clone();
    if is_on_vertex(request) {
        body.as_object_mut().unwrap().remove("anthropic_version");
        body["model"] = request.path.as_str().into();
    }
    body
}

pub fn check_body(body: &Value) -> Checked {
    // Source: the SDK's `MessageCreateParams`.
    only_fields(
        body,
        "model max_tokens messages system tools tool_choice thinking output_config stream \
             temperature top_p top_k stop_sequences metadata service_tier cache_control",
    )?;
    require(body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    for tool in items(&body["tools"]) {
        require(is_identifier(&tool["name"]), "a tool's name is not valid")?;
        require(tool["input_schema"]["type"] == "object", "input_schema must be an object")?;
    }
    // Source: the prompt caching guide.
    let breakpoints = body.to_string().matches("\"cache_control\"").count();
    require(breakpoints <= 4, "a maximum of 4 blocks with cache_control may be provided")?;
    schema::check_anthropic(&Messages.schema(body))?;
    // The API answers with a refusal and not a 400. Source: the refusals guide, "Keep reasoning
    // in thinking blocks".
    let asks_for_reasoning = Messages.schema(body)["properties"].get("reasoning").is_some();
    require(!asks_for_reasoning, "a `reasoning` field invites a refusal")?;
    check_thinking(body)?;
    check_messages(body)
}

/// The signature of the thinking in the reply to this request, if the model thinks.
pub fn next_signature(body: &Value) -> Option<String> {
    thinks(body).then(|| signature(body, items(&body["messages"]).len()))
}

fn thinks(body: &Value) -> bool {
    match text(&body["thinking"]["type"]) {
        "" => is_one_of(text(&body["model"]), THINK_BY_DEFAULT),
        mode => mode != "disabled",
    }
}

/// Sources: the extended thinking guide, and the lists of models above.
fn check_thinking(body: &Value) -> Checked {
    let is = |families: &[&str]| is_one_of(text(&body["model"]), families);
    let mode = text(&body["thinking"]["type"]);
    let is_supported = match mode {
        "" => true,
        "disabled" => !is(ALWAYS_THINK) && !is(&["sonnet-5-5"]),
        "between_tools" => is(&["sonnet-5-5"]),
        "enabled" => !is(THINK_BY_DEFAULT),
        "adaptive" => !is(TAKE_ONLY_A_BUDGET),
        _ => false,
    };
    require(is_supported, format!("thinking.type `{mode}` is not supported for this model"))?;
    let has_effort = body["output_config"].get("effort").is_some();
    require(!(has_effort && is(TAKE_ONLY_A_BUDGET)), "this model does not support effort")?;
    if mode == "enabled" {
        let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
        let room = 1024..body["max_tokens"].as_u64().unwrap_or(0);
        require(room.contains(&budget), "budget_tokens must be from 1024 to below max_tokens")?;
    }
    let is_forced = matches!(text(&body["tool_choice"]["type"]), "any" | "tool");
    let refuses_force = mode == "enabled" || is(REFUSE_FORCED_TOOLS);
    require(!(is_forced && refuses_force), "this model cannot be forced to use a tool")?;
    let samples = body.get("temperature").or(body.get("top_p")).is_some();
    require(!(samples && is(THINK_BY_DEFAULT)), "this model takes no sampling settings")
}

/// Sources: the API reference and the tool use guide, "Handling results from client tools".
fn check_messages(body: &Value) -> Checked {
    let messages = items(&body["messages"]);
    let last_role = messages.last().map(|last| text(&last["role"]));
    require(last_role == Some("user"), "the conversation must end with a user message")?;
    let mut ids = HashSet::new();
    let mut unanswered: Vec<&Value> = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        require(!blocks.is_empty(), "all messages must have non-empty content")?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let answered: Vec<_> = results.map(|block| &block["tool_use_id"]).collect();
        require(answered == unanswered, "each tool_use needs its tool_result immediately after")?;
        unanswered.clear();
        for block in &blocks[answered.len()..] {
            check_block(body, position, block)?;
            if block["type"] == "tool_use" {
                require(ids.insert(text(&block["id"])), "tool_use ids must be unique")?;
                unanswered.push(&block["id"]);
            }
        }
    }
    Ok(())
}

fn check_block(body: &Value, position: usize, block: &Value) -> Checked {
    match text(&block["type"]) {
        "text" => require(!text(&block["text"]).trim().is_empty(), "text blocks must be non-empty"),
        "image" => {
            let types = ["", "image/jpeg", "image/png", "image/gif", "image/webp"];
            require(types.contains(&text(&block["source"]["media_type"])), "unknown image type")?;
            require(body["messages"][position]["role"] == "user", "only a user can send an image")
        }
        "document" => Ok(()),
        "tool_use" => {
            require(is_identifier(&block["id"]), "tool_use.id does not match its pattern")?;
            require(block["input"].is_object(), "tool_use.input must be an object")
        }
        // Source: the preserved thinking guide. Only the newest models check this.
        "thinking" => {
            only_fields(block, "type thinking signature")?;
            let is_bound = is_one_of(text(&body["model"]), THINK_BY_DEFAULT);
            let is_valid = !is_bound || block["signature"] == signature(body, position);
            require(is_valid, "the thinking block is bound to a different conversation")
        }
        other => Err(format!("unexpected `{other}` block")),
    }
}

/// Binds thinking to the system prompt, the tools and the first `count` messages.
fn signature(body: &Value, count: usize) -> String {
    let mut prefix = json!([body["system"], body["tools"], items(&body["messages"])[..count]]);
    remove_cache_marks(&mut prefix);
    let mut hasher = DefaultHasher::new();
    prefix.to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

fn remove_cache_marks(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(remove_cache_marks),
        Value::Object(fields) => {
            fields.retain(|name, _| name != "cache_control");
            fields.values_mut().for_each(remove_cache_marks);
        }
        _ => {}
    }
}
