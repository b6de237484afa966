//! Gemini's `generateContent` API.

use serde_json::{Value, json};

use super::{Api, Call, Checked, is_one_of, items, only_fields, require, schema, text};
use crate::Received;

// The list of models is from pydantic-ai's `profiles/google.py`.
const REFUSE_MINIMAL: &[&str] = &["gemini-3.7", "gemini-3.8", "gemini-3.1-pro", "gemini-4"];

const SIGNATURE: &str = "c2lnbmVk";
/// The base64 of the placeholder that the thought signatures guide gives for a made-up call.
const PLACEHOLDER: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub struct Gemini;

impl Api for Gemini {
    fn check(&self, request: &Received) -> Checked {
        let body = &request.body;
        let config = &body["generationConfig"];
        // Source: the SDK's converters for `GenerateContentConfig`.
        only_fields(
            body,
            "contents systemInstruction tools toolConfig generationConfig safetySettings",
        )?;
        only_fields(
            config,
            "responseMimeType responseJsonSchema temperature topP maxOutputTokens seed \
             stopSequences thinkingConfig responseLogprobs logprobs",
        )?;
        schema::check_gemini(&self.schema(body))?;
        let is_typed = self.schema(body).is_null() || config["responseMimeType"].is_string();
        require(is_typed, "responseJsonSchema needs responseMimeType")?;
        for function in items(&body["tools"][0]["functionDeclarations"]) {
            let is_object = function["parametersJsonSchema"]["type"] == "object";
            require(is_object, "a function's parameters must be an object")?;
        }
        check_thinking(&request.path, &config["thinkingConfig"])?;
        check_contents(items(&body["contents"]))
    }

    fn schema(&self, body: &Value) -> Value {
        body["generationConfig"]["responseJsonSchema"].clone()
    }

    fn reply(&self, _: &Received, text: &str, calls: &[Call], _: usize) -> Value {
        let mut parts = Vec::from_iter((!text.is_empty()).then(|| json!({"text": text})));
        parts.extend(calls.iter().map(|call| {
            json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}})
        }));
        if let Some(first) = parts.first_mut() {
            first["thoughtSignature"] = SIGNATURE.into();
        }
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
        })
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": message}})
    }

    fn overflow(&self) -> &'static str {
        "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576)."
    }
}

/// Source: the thinking guide. The model's name is in the path.
fn check_thinking(path: &str, thinking: &Value) -> Checked {
    let level = text(&thinking["thinkingLevel"]);
    let budget = thinking.get("thinkingBudget");
    require(level.is_empty() || budget.is_none(), "set only one of a level and a budget")?;
    let is_supported = match level {
        "" => true,
        _ if path.contains("gemini-2") => false,
        "MINIMAL" => !is_one_of(path, REFUSE_MINIMAL),
        "XHIGH" => is_one_of(path, &["gemini-4-hydrogen", "gemini-4-neon"]),
        _ => ["LOW", "MEDIUM", "HIGH"].contains(&level),
    };
    require(is_supported, format!("Thinking level {level} is not supported for this model"))?;
    let is_off = budget.is_some_and(|budget| *budget == 0);
    require(!(is_off && path.contains("gemini-2.5-pro")), "this model only works in thinking mode")
}

/// Sources: the function calling and thought signatures guides, except where one is named.
fn check_contents(contents: &[Value]) -> Checked {
    let last_role = contents.last().map(|last| text(&last["role"]));
    require(last_role == Some("user"), "requests ending with a model turn are not supported")?;
    let mut unanswered = Vec::new();
    let mut last_role = "";
    for content in contents {
        let parts = items(&content["parts"]);
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        require(parts.iter().all(|part| *part != json!({"text": ""})), "a text part is empty")?;
        let labels = |field: &str| -> Vec<Value> {
            let functions = parts.iter().filter_map(|part| part.get(field));
            functions.map(|function| json!([function["id"], function["name"]])).collect()
        };
        let answered = labels("functionResponse");
        require(answered == unanswered, "each function call needs its response in the next turn")?;
        // Source: deepnoodle-ai/dive#287.
        let is_mixed = !answered.is_empty() && answered.len() < parts.len();
        require(!is_mixed, "a turn mixes function responses with other parts")?;
        unanswered = labels("functionCall");
        if let Some(first) = parts.iter().find(|part| part.get("functionCall").is_some()) {
            require(last_role == "user", "a function call must follow a user's turn")?;
            let is_signed = [SIGNATURE, PLACEHOLDER].contains(&text(&first["thoughtSignature"]));
            require(is_signed, "a function call is missing its thought_signature")?;
        }
        last_role = text(&content["role"]);
    }
    Ok(())
}
