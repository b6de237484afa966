use crate::error::Result;
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{
    arguments_text, attachments, has_content, media_url, result_text, role_name, tool_calls,
    tool_results,
};
use crate::lm::wire::prompt_cache::{self, Marks};
use crate::lm::wire::{Target, chat_template};
use crate::lm::{
    Effort, ImageDetail, Media, MediaKind, MediaSource, Message, ModelRules, Part, PromptCache,
    Reasoning, Settings, Thinking, ToolChoice, ToolSpec,
};

pub(super) fn refuses(media: &Media, _: &ModelRules) -> Option<&'static str> {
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
    let asks_for_more = schema.is_some()
        || !request.tools.is_empty()
        || !request.choices.is_empty()
        || *settings != Settings::default();
    let mut messages = Vec::with_capacity(request.messages.len());
    // Other gateways may refuse the marks, or drop them and keep the field that ends caching.
    let takes_marks = routed || target.renames_max_tokens;
    let form = if takes_marks { target.rules.prompt_cache } else { PromptCache::Automatic };
    let marks = Marks::new(call, form);
    for (index, message) in request.messages.iter().enumerate() {
        add_message(call, message, marks.on(index), &mut messages);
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
        "logprobs": call.top_logprobs().map(|_| true),
        "top_logprobs": call.top_logprobs(),
        "reasoning_effort": settings.reasoning.filter(|_| !routed).and_then(|reasoning| effort(target, reasoning)),
        "reasoning": settings.reasoning.filter(|_| routed).map(|reasoning| routed_reasoning(target, reasoning)),
        "chat_template_kwargs": chat_template::arguments(call),
        "thinking_budget_tokens": chat_template::budget(call),
        "reasoning_budget_message": chat_template::budget_message(call),
        "prompt_cache_options": marks.options(),
        // Otherwise OpenRouter may pick a host that drops what it cannot honour.
        "provider": (routed && asks_for_more).then(|| object! { "require_parameters": true }),
        "stream": stream.then_some(true),
        "stream_options": stream.then(|| object! { "include_usage": true }),
    })
}

fn effort(target: &Target, reasoning: Reasoning) -> Option<&'static str> {
    let usual_highest = if target.is_openrouter { Effort::ExtraHigh } else { Effort::High };
    let effort = target.rules.thinking.effort(reasoning, usual_highest)?;
    // Models that take `max` in their maker's newer API refuse it in this one.
    let below_max = match target.rules.thinking {
        Thinking::Efforts(efforts) if efforts.contains(&Effort::ExtraHigh) => Effort::ExtraHigh,
        _ => usual_highest,
    };
    Some(effort.min(below_max).name())
}

fn routed_reasoning(target: &Target, reasoning: Reasoning) -> Json<'static> {
    match reasoning {
        Reasoning::Budget(tokens @ 1..) => object! { "max_tokens": tokens },
        level => object! { "effort": effort(target, level) }.or_unset(),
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
    mark: Option<PromptCache>,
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
            let function = object! { "name": &call.name, "arguments": arguments_text(call) };
            object! { "id": &call.id, "type": "function", "function": function }
        });
        messages.push(object! {
            "role": role_name(message.role),
            "content": has_content(message).then(|| content(message, &call.target.rules, mark)),
            "tool_calls": calls.collect::<Json>().or_unset(),
        });
    }
}

fn content<'a>(message: &'a Message, rules: &ModelRules, mark: Option<PromptCache>) -> Json<'a> {
    if mark.is_none() && attachments(message).next().is_none() {
        return message.text().into();
    }
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(object! { "type": "text", "text": text }),
        Part::Media(media) => Some(attachment(media, rules)),
        Part::ToolCall(_) | Part::ToolResult(_) => None,
    });
    let mut parts: Vec<_> = parts.collect();
    prompt_cache::mark(&mut parts, mark);
    parts.into()
}

fn attachment<'a>(media: &'a Media, rules: &ModelRules) -> Json<'a> {
    match (media.kind, &media.source) {
        (MediaKind::Audio, MediaSource::Base64(data)) => object! {
            "type": "input_audio",
            "input_audio": object! { "data": &**data, "format": audio_format(media) },
        },
        (MediaKind::Image, _) => {
            let detail =
                (rules.image_detail != ImageDetail::Auto).then(|| rules.image_detail.name());
            let image = object! { "url": media_url(media), "detail": detail };
            object! { "type": "image_url", "image_url": image }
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
