use crate::error::Result;
use crate::lm::wire::chat;
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{
    arguments_object, attachments, has_content, result_text, role_name, tool_calls, tool_results,
};
use crate::lm::{
    Effort, Media, MediaKind, MediaSource, Message, ModelRules, Reasoning, Thinking, ToolChoice,
};

pub(super) fn refuses(media: &Media, _: &ModelRules) -> Option<&'static str> {
    image(media).is_none().then_some("Ollama takes no media but images, as bytes")
}

fn image(media: &Media) -> Option<&str> {
    match (media.kind, &media.source) {
        (MediaKind::Image, MediaSource::Base64(data)) => Some(data),
        _ => None,
    }
}

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, stream } = *call;
    let settings = &request.settings;
    let mut messages = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        add_message(call, message, &mut messages);
    }
    let tools = request.tools.iter().filter(|_| request.tool_choice != ToolChoice::None);
    Ok(object! {
        "model": &target.model,
        "messages": messages,
        "format": call.schema()?,
        "tools": tools.map(|tool| chat::function(call, tool)).collect::<Json>().or_unset(),
        "think": settings.reasoning.map(|reasoning| think(target.rules.thinking, reasoning)),
        "options": object! {
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "num_predict": settings.max_tokens,
            "seed": call.seed(),
            "stop": call.stop(),
        }
        .or_unset(),
        "logprobs": call.top_logprobs().map(|_| true),
        "top_logprobs": call.top_logprobs(),
        // By default a full context silently loses its oldest part, before or during the reply.
        "truncate": false,
        "shift": false,
        "stream": stream,
    })
}

/// A model with efforts, such as gpt-oss, takes only a level. Every other takes a switch.
fn think(thinking: Thinking, reasoning: Reasoning) -> Json<'static> {
    match (thinking, thinking.effort(reasoning, Effort::High)) {
        (_, None | Some(Effort::None)) => false.into(),
        (Thinking::Efforts(_), Some(effort)) => effort.name().into(),
        _ => true.into(),
    }
}

fn add_message<'a>(call: &WireRequest<'a>, message: &'a Message, messages: &mut Vec<Json<'a>>) {
    if let Some(raw) = call.raw(message) {
        return messages.push(raw.into());
    }
    messages.extend(tool_results(message).map(|result| {
        object! { "role": "tool", "tool_name": &result.name, "content": result_text(result) }
    }));
    if has_content(message) || tool_calls(message).next().is_some() {
        let calls = tool_calls(message).map(|call| {
            object! { "function": object! { "name": &call.name, "arguments": arguments_object(call) } }
        });
        messages.push(object! {
            "role": role_name(message.role),
            "content": message.text(),
            "images": attachments(message).filter_map(image).map(Json::from).collect::<Json>().or_unset(),
            "tool_calls": calls.collect::<Json>().or_unset(),
        });
    }
}
