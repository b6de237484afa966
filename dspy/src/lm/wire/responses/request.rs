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
    Effort, Media, MediaKind, MediaSource, Message, ModelRules, Part, PromptCache, Reasoning,
    Thinking, ToolChoice, ToolSpec,
};

pub(super) fn refuses(media: &Media, rules: &ModelRules) -> Option<&'static str> {
    match (media.kind, &media.source) {
        (MediaKind::Audio, _) if !rules.takes_audio_in_responses => Some(
            "this model takes no audio through the Responses API; use `gemini` or `openai-compatible`",
        ),
        (MediaKind::Audio, MediaSource::Url(_)) => {
            Some("this API takes audio as bytes, not by URL")
        }
        _ => None,
    }
}

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, stream } = *call;
    let settings = &request.settings;
    let mut input = Vec::with_capacity(request.messages.len());
    let form = match target.rules.prompt_cache {
        PromptCache::Breakpoints => PromptCache::Breakpoints,
        _ => PromptCache::Automatic,
    };
    let marks = Marks::new(call, form);
    for (index, message) in request.messages.iter().enumerate() {
        add_items(call, message, marks.on(index), &mut input);
    }
    let included = [
        asks_for_encrypted_reasoning(target).then_some("reasoning.encrypted_content"),
        call.top_logprobs().map(|_| "message.output_text.logprobs"),
    ];
    Ok(object! {
        "model": &target.model,
        "input": input,
        "store": false,
        "include": included.into_iter().flatten().map(Json::from).collect::<Json>().or_unset(),
        "top_logprobs": call.top_logprobs(),
        "prompt_cache_options": marks.options(),
        "text": call.schema()?.map(|schema| object! {
            "format": object! { "type": "json_schema", "name": "output", "strict": true, "schema": schema },
        }),
        "tools": request.tools.iter().map(|tool| function(call, tool)).collect::<Json>().or_unset(),
        "tool_choice": (!request.tools.is_empty()).then(|| tool_choice(&request.tool_choice)),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_output_tokens": settings.max_tokens,
        "reasoning": settings.reasoning.map(|reasoning| thinking(target, reasoning)),
        "chat_template_kwargs": chat_template::arguments(call),
        "thinking_budget_tokens": chat_template::budget(call),
        "reasoning_budget_message": chat_template::budget_message(call),
        "stream": stream.then_some(true),
    })
}

/// With `store: false`, reasoning can be replayed only in its encrypted form. OpenAI sends that
/// unasked, but Azure may not.
fn asks_for_encrypted_reasoning(target: &Target) -> bool {
    target.provider == "azure"
        && target.sends_optional_fields
        && target.rules.thinking != Thinking::Never
}

fn thinking(target: &Target, reasoning: Reasoning) -> Json<'static> {
    let Some(effort) = target.rules.thinking.effort(reasoning, Effort::ExtraHigh) else {
        return Json::Unset;
    };
    // OpenAI shows no reasoning unless it is asked for a summary, which it refuses to an
    // organization that it has not verified.
    let asks_for_summary = reasoning.budget() > 0 && target.sends_optional_fields;
    object! { "effort": effort.name(), "summary": asks_for_summary.then_some("auto") }
}

fn function<'a>(call: &WireRequest<'a>, tool: &'a ToolSpec) -> Json<'a> {
    let (parameters, strict) = call.parameters(tool);
    object! {
        "type": "function",
        "name": &tool.name,
        "description": &tool.description,
        "parameters": parameters,
        "strict": strict,
    }
}

fn tool_choice(choice: &ToolChoice) -> Json<'_> {
    match choice {
        ToolChoice::Auto => Json::Unset,
        ToolChoice::Required => "required".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Named(name) => object! { "type": "function", "name": name },
    }
}

fn add_items<'a>(
    call: &WireRequest<'a>,
    message: &'a Message,
    mark: Option<PromptCache>,
    input: &mut Vec<Json<'a>>,
) {
    if let Some(raw) = call.raw(message) {
        return input.extend(Json::items(raw));
    }
    input.extend(tool_results(message).map(|result| {
        object! { "type": "function_call_output", "call_id": &result.id, "output": result_text(result) }
    }));
    if has_content(message) {
        let role = role_name(message.role);
        input.push(object! { "type": "message", "role": role, "content": content(message, &call.target.rules, mark) });
    }
    input.extend(tool_calls(message).map(|call| {
        object! {
            "type": "function_call",
            "call_id": &call.id,
            "name": &call.name,
            "arguments": arguments_text(call),
        }
    }));
}

fn content<'a>(message: &'a Message, rules: &ModelRules, mark: Option<PromptCache>) -> Json<'a> {
    if mark.is_none() && attachments(message).next().is_none() {
        return message.text().into();
    }
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(object! { "type": "input_text", "text": text }),
        Part::Media(media) => Some(attachment(media, rules)),
        Part::ToolCall(_) | Part::ToolResult(_) => None,
    });
    let mut parts: Vec<_> = parts.collect();
    prompt_cache::mark(&mut parts, mark);
    parts.into()
}

fn attachment<'a>(media: &'a Media, rules: &ModelRules) -> Json<'a> {
    let url = media_url(media);
    match (media.kind, &media.source) {
        (MediaKind::Image, _) => {
            object! { "type": "input_image", "image_url": url, "detail": rules.image_detail.name() }
        }
        (MediaKind::Audio, _) => object! { "type": "input_audio", "audio_url": url },
        (_, MediaSource::Url(_)) => object! { "type": "input_file", "file_url": url },
        _ => object! { "type": "input_file", "filename": "document.pdf", "file_data": url },
    }
}
