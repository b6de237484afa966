//! Amazon Bedrock's Converse API.

use serde_json::{Value, json};

use super::{Api, Call, Checked, anthropic, is_identifier, items, only_fields, require, text};
use crate::Received;

pub struct Converse;

impl Api for Converse {
    /// Source: botocore's `bedrock-runtime` model, except where one is named.
    fn check(&self, request: &Received) -> Checked {
        let body = &request.body;
        only_fields(
            body,
            "messages system inferenceConfig toolConfig outputConfig additionalModelRequestFields",
        )?;
        only_fields(&body["inferenceConfig"], "maxTokens temperature topP stopSequences")?;
        only_fields(&body["toolConfig"]["toolChoice"], "auto any tool")?;
        for tool in items(&body["toolConfig"]["tools"]) {
            let spec = &tool["toolSpec"];
            require(is_identifier(&spec["name"]), "a tool's name is not valid")?;
            require(spec["description"] != "", "a tool's description must not be empty")?;
        }
        let format = &body["outputConfig"]["textFormat"];
        require(format.is_null() || self.schema(body).is_object(), "the schema must be a string")?;
        let messages = items(&body["messages"]);
        let uses_tools = body["messages"].to_string().contains("\"toolUse\"");
        require(!uses_tools || self.has_tools(body), "the toolConfig field must be defined")?;
        check_turns(messages, is_claude(request))?;
        if is_claude(request) { anthropic::check_body(&as_messages(request)) } else { Ok(()) }
    }

    fn schema(&self, body: &Value) -> Value {
        let written = &body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"];
        serde_json::from_str(text(written)).unwrap_or_default()
    }

    fn has_tools(&self, body: &Value) -> bool {
        !items(&body["toolConfig"]["tools"]).is_empty()
    }

    fn reply(&self, request: &Received, text: &str, calls: &[Call], _: usize) -> Value {
        let mut content = Vec::new();
        if is_claude(request)
            && let Some(signature) = anthropic::next_signature(&as_messages(request))
        {
            let reasoning = json!({"text": "Hm.", "signature": signature});
            content.push(json!({"reasoningContent": {"reasoningText": reasoning}}));
        }
        content.extend((!text.is_empty()).then(|| json!({"text": text})));
        content.extend(calls.iter().map(|call| {
            json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}})
        }));
        json!({
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": if calls.is_empty() { "end_turn" } else { "tool_use" },
            "usage": {"inputTokens": 10, "outputTokens": 5},
        })
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"message": message})
    }

    fn overflow(&self) -> &'static str {
        "Input is too long for requested model."
    }
}

fn is_claude(request: &Received) -> bool {
    request.path.contains("claude")
}

/// Source: pydantic-ai's `models/bedrock.py`.
fn check_turns(messages: &[Value], is_claude: bool) -> Checked {
    let mut unanswered = Vec::new();
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        require(message["role"] == role, "turns must alternate, and begin with the user's")?;
        let blocks = items(&message["content"]);
        let ids = |kind: &str| -> Vec<&Value> {
            blocks.iter().filter_map(|block| block[kind].get("toolUseId")).collect()
        };
        let answered = ids("toolResult");
        require(answered == unanswered, "each toolUse needs its toolResult in the next turn")?;
        let is_mixed = !answered.is_empty() && blocks.iter().any(|block| block["text"].is_string());
        require(is_claude || !is_mixed, "text and tool results cannot be in the same turn")?;
        let mut texts = blocks.iter().filter_map(|block| block["text"].as_str());
        require(
            !blocks.is_empty() && texts.all(|text| !text.trim().is_empty()),
            "a text is blank",
        )?;
        unanswered = ids("toolUse");
    }
    require(messages.len() % 2 == 1, "the conversation must end with the user's turn")
}

/// The request as Bedrock passes it on to Claude, whose own rules then apply.
fn as_messages(request: &Received) -> Value {
    let body = &request.body;
    let blocks = |list: &Value| Value::from_iter(items(list).iter().filter_map(as_block));
    let messages = items(&body["messages"])
        .iter()
        .map(|message| json!({"role": message["role"], "content": blocks(&message["content"])}));
    let tools = items(&body["toolConfig"]["tools"]).iter().filter_map(|tool| tool.get("toolSpec"));
    let tools = tools
        .map(|spec| json!({"name": spec["name"], "input_schema": spec["inputSchema"]["json"]}));
    let mut passed = body["additionalModelRequestFields"].clone();
    passed["model"] = request.path.as_str().into();
    passed["max_tokens"] = body["inferenceConfig"]["maxTokens"].clone();
    passed["system"] = blocks(&body["system"]);
    passed["messages"] = messages.collect();
    passed["tools"] = tools.collect();
    passed["output_config"]["format"]["schema"] = Converse.schema(body);
    if let Some((choice, _)) =
        body["toolConfig"]["toolChoice"].as_object().into_iter().flatten().next()
    {
        passed["tool_choice"]["type"] = choice.as_str().into();
    }
    passed
}

fn as_block(block: &Value) -> Option<Value> {
    let (kind, inner) = block.as_object()?.iter().next()?;
    Some(match kind.as_str() {
        "cachePoint" => return None,
        "text" => json!({"type": "text", "text": inner}),
        "toolUse" => json!({"type": "tool_use", "id": inner["toolUseId"], "input": inner["input"]}),
        "toolResult" => {
            json!({"type": "tool_result", "tool_use_id": inner["toolUseId"], "content": inner["content"]})
        }
        "reasoningContent" => {
            json!({"type": "thinking", "signature": inner["reasoningText"]["signature"]})
        }
        other => json!({"type": other}),
    })
}
