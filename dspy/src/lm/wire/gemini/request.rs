use crate::error::Result;
use crate::lm::wire::format::{MADE_UP_ID, WireRequest};
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{add_turn, arguments_object};
use crate::lm::{Effort, MediaSource, Message, Part, Reasoning, Role, Thinking, ToolChoice};

/// Stands in for the signature of a call that Gemini did not make. It is the base64 of
/// `skip_thought_signature_validator`.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

/// Stands for the role of a turn of function responses. That is the user's too, but Gemini refuses
/// a turn that has text beside them, so the two must not be joined.
const RESULTS: &str = "results";

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, .. } = *call;
    let settings = &request.settings;
    let mut system = Vec::new();
    let mut turns = Vec::new();
    for message in &request.messages {
        match message.role {
            Role::System => system.extend(parts(call, message)),
            Role::Assistant => add_turn(&mut turns, "model", parts(call, message)),
            Role::User | Role::Tool => {
                let (results, rest): (Vec<_>, Vec<_>) =
                    message.parts.iter().partition(|part| matches!(part, Part::ToolResult(_)));
                add_turn(&mut turns, RESULTS, results.into_iter().filter_map(part).collect());
                add_turn(&mut turns, "user", rest.into_iter().filter_map(part).collect());
            }
        }
    }
    let turns = turns.into_iter().map(|(role, parts)| {
        object! { "role": if role == RESULTS { "user" } else { role }, "parts": parts }
    });
    let functions = request.tools.iter().map(|tool| {
        let schema = call.parameters(tool).0;
        object! { "name": &tool.name, "description": &tool.description, "parametersJsonSchema": schema }
    });
    let has_tools = !request.tools.is_empty();
    let schema = call.schema()?;
    Ok(object! {
        "systemInstruction": (!system.is_empty()).then(|| object! { "parts": system }),
        "contents": turns.collect::<Json>(),
        "tools": has_tools.then(|| vec![object! { "functionDeclarations": functions.collect::<Json>() }]),
        "toolConfig": has_tools.then(|| tool_config(&request.tool_choice)),
        "generationConfig": object! {
            "responseMimeType": schema.map(|_| "application/json"),
            "responseJsonSchema": schema,
            "temperature": settings.temperature,
            "topP": settings.top_p,
            "maxOutputTokens": settings.max_tokens,
            "seed": call.seed(),
            "stopSequences": call.stop(),
            "responseLogprobs": call.top_logprobs().map(|_| true),
            "logprobs": call.top_logprobs(),
            "thinkingConfig": settings.reasoning.map(|reasoning| thinking(target.rules.thinking, reasoning)),
        }
        .or_unset(),
    })
}

/// Models before Gemini 3 take only a budget, and those from 4 on only a level.
fn thinking(thinking: Thinking, reasoning: Reasoning) -> Json<'static> {
    let Some(effort) = thinking.effort(reasoning, Effort::High) else { return Json::Unset };
    let budget = thinking.budget(reasoning);
    // The API has no level for no thinking.
    let level = effort.max(Effort::Minimal).name();
    object! {
        "thinkingBudget": budget,
        "thinkingLevel": budget.is_none().then(|| level.to_ascii_uppercase()),
        "includeThoughts": (reasoning.budget() > 0).then_some(true),
    }
}

fn tool_config(choice: &ToolChoice) -> Json<'_> {
    let config = match choice {
        ToolChoice::Auto => return Json::Unset,
        ToolChoice::Required => object! { "mode": "ANY" },
        ToolChoice::None => object! { "mode": "NONE" },
        ToolChoice::Named(name) => {
            object! { "mode": "ANY", "allowedFunctionNames": vec![Json::from(name)] }
        }
    };
    object! { "functionCallingConfig": config }
}

fn parts<'a>(call: &WireRequest<'a>, message: &'a Message) -> Vec<Json<'a>> {
    match call.raw(message) {
        Some(raw) => Json::items(raw).collect(),
        None => message.parts.iter().filter_map(part).collect(),
    }
}

fn part(part: &Part) -> Option<Json<'_>> {
    Some(match part {
        Part::Text(text) if text.is_empty() => return None,
        Part::Text(text) => object! { "text": text },
        Part::Media(media) => match &media.source {
            MediaSource::Base64(data) => {
                object! { "inlineData": object! { "mimeType": &media.media_type, "data": &**data } }
            }
            MediaSource::Url(url) => {
                object! { "fileData": object! { "mimeType": &media.media_type, "fileUri": url } }
            }
        },
        Part::ToolCall(call) => object! {
            "functionCall": object! { "id": real(&call.id), "name": &call.name, "args": arguments_object(call) },
            "thoughtSignature": NO_SIGNATURE,
        },
        Part::ToolResult(result) => {
            let response = object! {
                "output": (!result.is_error).then_some(&result.content),
                "error": result.is_error.then_some(&result.content),
            };
            let id = real(&result.id);
            object! { "functionResponse": object! { "id": id, "name": &result.name, "response": response } }
        }
    })
}

/// A call that came with no id is answered with none.
fn real(id: &str) -> Option<&str> {
    (!id.starts_with(MADE_UP_ID)).then_some(id)
}
