use crate::error::Result;
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{
    attachments, has_content, media_url, result_text, role_name, tool_calls, tool_results,
};
use crate::lm::wire::prompt_cache;
use crate::lm::{
    Media, MediaKind, MediaSource, Message, Part, Reasoning, Settings, ToolChoice, ToolSpec,
};

pub(super) fn refuses(media: &Media) -> Option<&'static str> {
    match (media.kind, &media.source) {
        (MediaKind::Image, _) | (MediaKind::Document, MediaSource::Base64(_)) => None,
        (_, MediaSource::Url(_)) => Some("this API takes documents and audio as bytes, not by URL"),
        (MediaKind::Audio, _) => {
            audio_format(media).is_none().then_some("this API takes audio only as WAV or MP3")
        }
    }
}

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, stream } = *call;
    let settings = &request.settings;
    let routed = target.is_openrouter;
    let schema = call.schema()?;
    let asks_for_more =
        schema.is_some() || !request.tools.is_empty() || *settings != Settings::default();
    let mut messages = Vec::with_capacity(request.messages.len());
    let marks_prefixes = routed && target.model.starts_with("anthropic/");
    let breakpoints = if marks_prefixes { prompt_cache::breakpoints(call) } else { Vec::new() };
    for (index, message) in request.messages.iter().enumerate() {
        add_message(call, message, breakpoints.contains(&index), &mut messages);
    }
    Ok(object! {
        "model": &target.model,
        "messages": messages,
        "response_format": schema.map(|schema| object! {
            "type": "json_schema",
            "json_schema": object! { "name": "output", "strict": true, "schema": schema },
        }),
        "tools": request.tools.iter().map(|tool| function(call, tool)).collect::<Json>().or_unset(),
        "tool_choice": (!request.tools.is_empty()).then(|| tool_choice(&request.tool_choice)),
        "parallel_tool_calls": (request.wants_one_call && !routed).then_some(false),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_tokens": settings.max_tokens.filter(|_| !target.renames_max_tokens),
        "max_completion_tokens": settings.max_tokens.filter(|_| target.renames_max_tokens),
        "seed": call.seed(),
        "stop": call.stop(),
        "reasoning_effort": settings.reasoning.filter(|_| !routed).map(|level| level.effort("high")),
        "reasoning": settings.reasoning.filter(|_| routed).map(routed_reasoning),
        // Otherwise OpenRouter may pick a host that drops what it cannot honour.
        "provider": (routed && asks_for_more).then(|| object! { "require_parameters": true }),
        "stream": stream.then_some(true),
        "stream_options": stream.then(|| object! { "include_usage": true }),
    })
}

fn routed_reasoning(reasoning: Reasoning) -> Json<'static> {
    match reasoning {
        Reasoning::Budget(tokens @ 1..) => object! { "max_tokens": tokens },
        level => object! { "effort": level.effort("xhigh") },
    }
}

pub(in crate::lm::wire) fn function<'a>(call: &WireRequest<'a>, tool: &'a ToolSpec) -> Json<'a> {
    object! {
        "type": "function",
        "function": object! {
            "name": &tool.name,
            "description": &tool.description,
            "parameters": call.parameters(tool).0,
        },
    }
}

fn tool_choice(choice: &ToolChoice) -> Json<'_> {
    match choice {
        ToolChoice::Auto => Json::Unset,
        ToolChoice::Required => "required".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Named(name) => {
            object! { "type": "function", "function": object! { "name": name } }
        }
    }
}

fn add_message<'a>(
    call: &WireRequest<'a>,
    message: &'a Message,
    ends_prefix: bool,
    messages: &mut Vec<Json<'a>>,
) {
    if let Some(raw) = call.raw(message) {
        return messages.push(raw.into());
    }
    messages.extend(tool_results(message).map(|result| {
        object! { "role": "tool", "tool_call_id": &result.id, "content": result_text(result) }
    }));
    if has_content(message) || tool_calls(message).next().is_some() {
        let calls = tool_calls(message).map(|call| {
            let function = object! { "name": &call.name, "arguments": &call.arguments };
            object! { "id": &call.id, "type": "function", "function": function }
        });
        messages.push(object! {
            "role": role_name(message.role),
            "content": has_content(message).then(|| content(message, ends_prefix)),
            "tool_calls": calls.collect::<Json>().or_unset(),
        });
    }
}

fn content(message: &Message, ends_prefix: bool) -> Json<'_> {
    if !ends_prefix && attachments(message).next().is_none() {
        return message.text().into();
    }
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(object! { "type": "text", "text": text }),
        Part::Media(media) => Some(attachment(media)),
        Part::ToolCall(_) | Part::ToolResult(_) => None,
    });
    let mut parts: Vec<_> = parts.collect();
    if ends_prefix {
        prompt_cache::mark(&mut parts);
    }
    parts.into()
}

fn attachment(media: &Media) -> Json<'_> {
    match (media.kind, &media.source) {
        (MediaKind::Audio, MediaSource::Base64(data)) => object! {
            "type": "input_audio",
            "input_audio": object! { "data": &**data, "format": audio_format(media) },
        },
        (MediaKind::Image, _) => {
            object! { "type": "image_url", "image_url": object! { "url": media_url(media) } }
        }
        _ => object! {
            "type": "file",
            "file": object! { "filename": "document.pdf", "file_data": media_url(media) },
        },
    }
}

fn audio_format(media: &Media) -> Option<&'static str> {
    match media.media_type.as_str() {
        "audio/wav" | "audio/x-wav" | "audio/wave" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}
