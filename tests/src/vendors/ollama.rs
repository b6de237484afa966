//! Ollama's own chat API. Its rules are those of the types in its `api/types.go`.

use serde_json::{Value, json};

use super::{Api, Call, Checked, items, require, text};
use crate::Received;

pub struct Ollama;

impl Api for Ollama {
    fn check(&self, request: &Received) -> Checked {
        let think = &request.body["think"];
        let is_level = ["low", "medium", "high", "max"].contains(&text(think));
        require(think.is_null() || think.is_boolean() || is_level, "invalid think value")?;
        for message in items(&request.body["messages"]) {
            require(message["content"].is_string(), "a message's content must be a string")?;
            let has_url = items(&message["images"]).iter().any(|image| text(image).contains(':'));
            require(!has_url, "illegal base64 data in an image")?;
            for call in items(&message["tool_calls"]) {
                require(call["function"]["arguments"].is_object(), "arguments must be an object")?;
            }
        }
        Ok(())
    }

    fn schema(&self, body: &Value) -> Value {
        body["format"].clone()
    }

    fn reply(&self, _: &Received, text: &str, calls: &[Call], _: usize) -> Value {
        let calls = calls.iter().map(|call| {
            json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}})
        });
        json!({
            "message": {"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)},
            "done": true,
            "done_reason": "stop",
            "prompt_eval_count": 10,
            "eval_count": 5,
        })
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"error": message})
    }

    fn overflow(&self) -> &'static str {
        "the input length exceeds the context length"
    }
}
