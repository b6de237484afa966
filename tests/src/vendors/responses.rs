//! The Responses API of OpenAI and Azure.

use serde_json::{Value, json};

use super::{
    Api, Call, Checked, is_identifier, is_one_of, items, only_fields, require, schema, text,
};
use crate::Received;

// The lists of models are from pydantic-ai's `profiles/openai.py`.
const ALWAYS_REASON: &[&str] = &["-astra", "gpt-6.1-sol", "gpt-6.2-sol"];
const NEVER_REASON: &[&str] = &["gpt-4"];

pub struct Responses;

impl Api for Responses {
    fn check(&self, request: &Received) -> Checked {
        let body = &request.body;
        // Source: the SDK's `ResponseCreateParams`.
        only_fields(
            body,
            "model input instructions store include text tools tool_choice parallel_tool_calls \
             temperature top_p top_logprobs max_output_tokens reasoning stream service_tier \
             prompt_cache_key prompt_cache_options prompt_cache_retention",
        )?;
        let limit = body["max_output_tokens"].as_u64();
        require(limit.is_none_or(|limit| limit >= 16), "max_output_tokens is below 16")?;
        if !self.schema(body).is_null() {
            schema::check_openai_strict(&self.schema(body))?;
        }
        let tools = items(&body["tools"]);
        for tool in tools {
            require(is_identifier(&tool["name"]), "a tool's name is not valid")?;
            schema::check_parameters(&tool["parameters"])?;
            if tool["strict"] != false {
                schema::check_openai_strict(&tool["parameters"])?;
            }
        }
        let chosen = body["tool_choice"].get("name");
        let is_offered = chosen.is_none_or(|name| tools.iter().any(|tool| tool["name"] == *name));
        require(is_offered, "the tool choice is not among the tools")?;
        check_reasoning(body)?;
        check_input(items(&body["input"]))
    }

    fn schema(&self, body: &Value) -> Value {
        body["text"]["format"]["schema"].clone()
    }

    fn reply(&self, request: &Received, text: &str, calls: &[Call], serial: usize) -> Value {
        let mut output = Vec::new();
        if reasons(&request.body) {
            let mut item =
                json!({"type": "reasoning", "id": format!("rs_{serial}"), "summary": []});
            // Azure may leave this out unless it is asked for. Source: earendil-works/pi#6409.
            let is_included =
                items(&request.body["include"]).contains(&json!("reasoning.encrypted_content"));
            if is_included || !request.headers.contains_key("api-key") {
                item["encrypted_content"] = "signed".into();
            }
            output.push(item);
        }
        if !text.is_empty() {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            output.push(json!({"type": "message", "role": "assistant", "content": content}));
        }
        output.extend(calls.iter().map(|call| {
            let arguments = call.arguments.to_string();
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
        }));
        let usage = json!({"input_tokens": 10, "output_tokens": 5});
        json!({"status": "completed", "incomplete_details": null, "output": output, "usage": usage})
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"error": {"type": "invalid_request_error", "message": message}})
    }

    fn overflow(&self) -> &'static str {
        "Your input exceeds the context window of this model."
    }
}

fn reasons(body: &Value) -> bool {
    !is_one_of(text(&body["model"]), NEVER_REASON) && body["reasoning"]["effort"] != "none"
}

fn check_reasoning(body: &Value) -> Checked {
    let model = text(&body["model"]);
    let effort = text(&body["reasoning"]["effort"]);
    let is_supported = match effort {
        "" => true,
        _ if is_one_of(model, NEVER_REASON) => false,
        "none" => !is_one_of(model, ALWAYS_REASON),
        _ => ["low", "medium", "high", "xhigh", "max"].contains(&effort),
    };
    require(is_supported, format!("the effort `{effort}` is not supported with this model"))?;
    let samples = body.get("temperature").or(body.get("top_p")).is_some();
    require(!(samples && reasons(body)), "sampling settings are not supported while reasoning")?;
    // Source: the prompt caching guide. Breakpoints came with GPT-5.6.
    let has_breakpoints = body.to_string().contains("\"prompt_cache_breakpoint\"")
        || body.get("prompt_cache_options").is_some();
    require(!(has_breakpoints && is_one_of(model, NEVER_REASON)), "this model has no breakpoints")
}

/// Sources: the SDK's `ResponseInputItemParam`, and the reasoning and function calling guides.
fn check_input(input: &[Value]) -> Checked {
    let mut unanswered = Vec::new();
    for (position, item) in input.iter().enumerate() {
        match text(&item["type"]) {
            "reasoning" => {
                let is_whole = item["encrypted_content"].is_string();
                require(is_whole, "items are not persisted when `store` is false")?;
                let next = input.get(position + 1);
                let is_followed = next.is_some_and(|next| {
                    next["type"] == "function_call" || next["role"] == "assistant"
                });
                require(is_followed, "a reasoning item lacks its required following item")?;
            }
            "function_call" => {
                require(is_identifier(&item["name"]), "a call's name is not valid")?;
                unanswered.push(&item["call_id"]);
            }
            "function_call_output" => {
                require(
                    unanswered.contains(&&item["call_id"]),
                    "no tool call found for an output",
                )?;
                unanswered.retain(|id| **id != item["call_id"]);
            }
            "message" => check_message(item)?,
            other => return Err(format!("unexpected `{other}` item")),
        }
    }
    require(unanswered.is_empty(), "no tool output found for a function call")
}

fn check_message(message: &Value) -> Checked {
    let allowed: &[&str] = match text(&message["role"]) {
        "assistant" => &["output_text", "refusal"],
        "user" => &["input_text", "input_image", "input_file", "input_audio"],
        _ => &["input_text"],
    };
    items(&message["content"]).iter().try_for_each(|part| {
        let complaint = format!("{} cannot hold {}", message["role"], part["type"]);
        require(allowed.contains(&text(&part["type"])), complaint)
    })
}
