use crate::error::{Error, ErrorKind, Result};
use crate::lm::wire::chat_template;
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{add_turn, arguments_object, role_name};
use crate::lm::wire::prompt_cache::{self, Marks};
use crate::lm::{
    Effort, Media, MediaKind, MediaSource, Message, ModelRules, Part, PromptCache, Role, ToolChoice,
};

/// The API demands a limit. Every current model takes this one.
const DEFAULT_MAX_TOKENS: u32 = 16_000;
/// What is left for the answer above a thinking budget, where the user set no limit.
const ANSWER_TOKENS: u32 = 8000;
const SMALLEST_BUDGET: u32 = 1024;
/// The limits on size are in bytes of base64.
const LARGEST_IMAGE: usize = 10 << 20;
const LARGEST_REQUEST: usize = 128 << 20;

pub(super) fn refuses(media: &Media, _: &ModelRules) -> Option<&'static str> {
    let images = ["image/jpeg", "image/png", "image/gif", "image/webp"];
    match (media.kind, &media.source) {
        (MediaKind::Audio, _) => Some("Anthropic takes no audio"),
        (_, MediaSource::Url(_)) => None,
        (MediaKind::Image, _) if !images.contains(&media.media_type.as_str()) => {
            Some("Anthropic takes images only as JPEG, PNG, GIF or WebP")
        }
        (MediaKind::Image, MediaSource::Base64(data)) => (data.len() > LARGEST_IMAGE)
            .then_some("Anthropic takes images of up to 10 MB as base64, or 7.5 MB as a file"),
        (MediaKind::Document, MediaSource::Base64(data)) => {
            (data.len() > LARGEST_REQUEST).then_some("Anthropic takes requests of up to 128 MB")
        }
    }
}

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, stream } = *call;
    let marks = Marks::new(call, PromptCache::CacheControl);
    let mut system = Vec::new();
    let mut turns = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        let mut blocks = blocks(call, message);
        prompt_cache::mark(&mut blocks, marks.on(index));
        match message.role {
            Role::System => system.extend(blocks),
            role => add_turn(&mut turns, role_name(role), blocks),
        }
    }
    let turns = turns.into_iter().map(|(role, blocks)| object! { "role": role, "content": blocks });
    let tools = request.tools.iter().map(|tool| {
        let schema = call.parameters(tool).0;
        object! { "name": &tool.name, "description": &tool.description, "input_schema": schema }
    });
    let format = call.schema()?.map(|schema| object! { "type": "json_schema", "schema": schema });
    let ThinkingFields { mode, effort, max_tokens } = thinking(call)?;
    Ok(object! {
        "model": &target.model,
        "max_tokens": max_tokens,
        "system": Json::from(system).or_unset(),
        "messages": turns.collect::<Json>(),
        "tools": tools.collect::<Json>().or_unset(),
        "tool_choice": (!request.tools.is_empty()).then(|| tool_choice(&request.tool_choice)),
        "output_config": object! { "format": format, "effort": effort }.or_unset(),
        "thinking": mode,
        "chat_template_kwargs": chat_template::arguments(call),
        "temperature": request.settings.temperature,
        "top_p": request.settings.top_p,
        "stop_sequences": call.stop(),
        "stream": stream.then_some(true),
    })
}

pub(in crate::lm::wire) struct ThinkingFields {
    pub mode: Json<'static>,
    pub effort: Option<&'static str>,
    pub max_tokens: u32,
}

/// Older models take a budget and newer ones an effort, and each refuses the other's form.
pub(in crate::lm::wire) fn thinking(call: &WireRequest<'_>) -> Result<ThinkingFields> {
    let settings = &call.request.settings;
    let rules = &call.target.rules;
    let wanted_tokens = settings.reasoning.map_or(0, |reasoning| reasoning.budget());
    let roomy = DEFAULT_MAX_TOKENS.max(wanted_tokens.saturating_add(ANSWER_TOKENS));
    let max_tokens = settings.max_tokens.unwrap_or(roomy);
    let budget = settings.reasoning.and_then(|reasoning| rules.thinking.budget(reasoning));
    let effort =
        settings.reasoning.and_then(|reasoning| rules.thinking.effort(reasoning, Effort::Max));
    let (mode, effort) = match (effort, budget) {
        (None, _) => (Json::Unset, None),
        (Some(Effort::None), _) if rules.thinks_between_tools => {
            (object! { "type": "between_tools" }, None)
        }
        (Some(Effort::None), _) => (object! { "type": "disabled" }, None),
        // Without `display`, the newer models return their thinking as a signature with no text.
        (Some(effort), None) => {
            (object! { "type": "adaptive", "display": "summarized" }, Some(effort.name()))
        }
        (_, Some(_)) if max_tokens <= SMALLEST_BUDGET => {
            let message =
                format!("`reasoning` needs `max_tokens` above {SMALLEST_BUDGET} on this model");
            return Err(Error::new(ErrorKind::Config, message));
        }
        (_, Some(budget)) => {
            let fitting = if budget < max_tokens { budget } else { max_tokens / 2 };
            (object! { "type": "enabled", "budget_tokens": fitting.max(SMALLEST_BUDGET) }, None)
        }
    };
    Ok(ThinkingFields { mode, effort, max_tokens })
}

fn tool_choice(choice: &ToolChoice) -> Json<'_> {
    match choice {
        ToolChoice::Auto => Json::Unset,
        ToolChoice::Required => object! { "type": "any" },
        ToolChoice::None => object! { "type": "none" },
        ToolChoice::Named(name) => object! { "type": "tool", "name": name },
    }
}

fn blocks<'a>(call: &WireRequest<'a>, message: &'a Message) -> Vec<Json<'a>> {
    match call.raw(message) {
        Some(raw) => Json::items(raw).collect(),
        None => message.parts.iter().filter_map(block).collect(),
    }
}

fn block(part: &Part) -> Option<Json<'_>> {
    Some(match part {
        // The API refuses a blank block.
        Part::Text(text) if text.trim().is_empty() => return None,
        Part::Text(text) => object! { "type": "text", "text": text },
        Part::Media(media) => object! {
            "type": if media.kind == MediaKind::Image { "image" } else { "document" },
            "source": match &media.source {
                MediaSource::Base64(data) => {
                    object! { "type": "base64", "media_type": &media.media_type, "data": &**data }
                }
                MediaSource::Url(url) => object! { "type": "url", "url": url },
            },
        },
        Part::ToolCall(call) => object! {
            "type": "tool_use",
            "id": &call.id,
            "name": &call.name,
            "input": arguments_object(call),
        },
        Part::ToolResult(result) => object! {
            "type": "tool_result",
            "tool_use_id": &result.id,
            "content": &result.content,
            "is_error": result.is_error.then_some(true),
        },
    })
}
