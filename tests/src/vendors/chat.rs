//! Chat Completions, by OpenAI's rules. A host's own rules apply to the models that it is known by.

use serde_json::{Value, json};

use super::{
    Api, Call, Checked, is_identifier, is_json_object, items, only_fields, require, schema, text,
};
use crate::Received;

pub struct ChatCompletions;

impl Api for ChatCompletions {
    fn check(&self, request: &Received) -> Checked {
        let body = &request.body;
        // Source: the SDK's `CompletionCreateParams`.
        require(body["stream"] == true || body["stream_options"].is_null(), "no stream to set up")?;
        let is_about_tools = body.get("tool_choice").or(body.get("parallel_tool_calls")).is_some();
        require(self.has_tools(body) || !is_about_tools, "a setting for tools needs `tools`")?;
        if !self.schema(body).is_null() {
            schema::check_openai_strict(&self.schema(body))?;
        }
        for tool in items(&body["tools"]) {
            require(is_identifier(&tool["function"]["name"]), "a tool's name is not valid")?;
            schema::check_parameters(&tool["function"]["parameters"])?;
        }
        check_messages(items(&body["messages"]))?;
        match text(&body["model"]) {
            model if model.starts_with("mistral-") => check_mistral(body),
            model if model.starts_with("deepseek-") => check_deepseek(body),
            model if model.starts_with("openai/gpt-oss") => check_groq(body),
            _ => Ok(()),
        }
    }

    fn schema(&self, body: &Value) -> Value {
        body["response_format"]["json_schema"]["schema"].clone()
    }

    fn reply(&self, request: &Received, text: &str, calls: &[Call], _: usize) -> Value {
        let reason = if calls.is_empty() { "stop" } else { "tool_calls" };
        let calls = calls.iter().enumerate().map(|(index, call)| {
            let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
            json!({"index": index, "id": call.id, "type": "function", "function": function})
        });
        let mut message =
            json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)});
        if is_thinking_deepseek(&request.body) {
            message["reasoning_content"] = "Hm.".into();
        }
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
        json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage})
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"error": {"type": "invalid_request_error", "message": message}})
    }

    fn overflow(&self) -> &'static str {
        "This model's maximum context length is 128000 tokens."
    }
}

/// Sources: the SDK's `ChatCompletionMessageParam` and the function calling guide.
fn check_messages(messages: &[Value]) -> Checked {
    let mut unanswered = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            let id = &message["tool_call_id"];
            require(unanswered.contains(&id), "a tool message must answer a preceding call")?;
            unanswered.retain(|open| *open != id);
            continue;
        }
        require(unanswered.is_empty(), "tool calls must be followed by a tool message each")?;
        let calls = items(&message["tool_calls"]);
        require(!(calls.is_empty() && message["content"].is_null()), "a message is empty")?;
        let has_image = items(&message["content"]).iter().any(|part| part["type"] == "image_url");
        require(!has_image || message["role"] == "user", "only a user can send an image")?;
        for call in calls {
            // Source: mistralai/mistral-vibe#216.
            require(is_json_object(&call["function"]["arguments"]), "arguments must be JSON")?;
            unanswered.push(&call["id"]);
        }
    }
    require(unanswered.is_empty(), "tool calls must be followed by a tool message each")
}

/// Sources: the SDK's `ChatCompletionRequest`, and pydantic-ai's `models/mistral.py`.
fn check_mistral(body: &Value) -> Checked {
    only_fields(
        body,
        "model messages temperature top_p max_tokens stream stop random_seed response_format \
         tools tool_choice parallel_tool_calls reasoning_effort prompt_mode prompt_cache_key",
    )?;
    let messages = items(&body["messages"]);
    for pair in messages.windows(2) {
        let is_abrupt = pair[0]["role"] == "tool" && pair[1]["role"] == "user";
        require(!is_abrupt, "Unexpected role 'user' after role 'tool'")?;
    }
    messages.iter().flat_map(|message| items(&message["tool_calls"])).try_for_each(|call| {
        let id = text(&call["id"]);
        let is_valid = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        require(is_valid, "a call's id must be nine letters and digits")
    })
}

/// Source: the description of `reasoning_effort` in Groq's SDK.
fn check_groq(body: &Value) -> Checked {
    let is_known = ["", "low", "medium", "high"].contains(&text(&body["reasoning_effort"]));
    require(is_known, "`reasoning_effort` must be one of `low`, `medium`, or `high`")
}

fn is_thinking_deepseek(body: &Value) -> bool {
    let is_off = body["thinking"]["type"] == "disabled" || body["reasoning_effort"] == "none";
    text(&body["model"]).starts_with("deepseek-v4") && !is_off
}

/// Source: pydantic-ai's `providers/deepseek.py`.
fn check_deepseek(body: &Value) -> Checked {
    let has_schema = body["response_format"]["type"] == "json_schema";
    require(!has_schema, "This response_format type is unavailable now")?;
    if !is_thinking_deepseek(body) {
        return Ok(());
    }
    let is_forced = body["tool_choice"] == "required" || body["tool_choice"].is_object();
    require(!is_forced, "Thinking mode does not support this tool_choice")?;
    let messages = items(&body["messages"]).iter().rev();
    let mut this_turn = messages.take_while(|message| message["role"] != "user");
    let lacks_reasoning = this_turn
        .any(|message| message["tool_calls"].is_array() && message["reasoning_content"].is_null());
    require(!lacks_reasoning, "The reasoning_content in the thinking mode must be passed back")
}
