use serde_json::json;

use crate::error::{Error, ErrorKind, Result};
use crate::lm::wire::anthropic::{ThinkingFields, thinking};
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{add_turn, arguments_object, result_text, role_name};
use crate::lm::wire::prompt_cache::Marks;
use crate::lm::{
    Media, MediaKind, MediaSource, Message, ModelRules, Part, PromptCache, Role, ToolChoice,
    ToolSpec,
};

/// Stands in where the API demands text and the request has none.
const FILLER: &str = ".";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Claude,
    Other,
}

pub(super) fn refuses(media: &Media, _: &ModelRules) -> Option<&'static str> {
    match &media.source {
        MediaSource::Url(url) if !url.starts_with("s3://") => {
            Some("Bedrock takes attachments as bytes or by an `s3://` address, not by URL")
        }
        _ => media_format(media).is_none().then_some(
            "Bedrock takes JPEG, PNG, GIF and WebP images, PDF documents, and WAV or MP3 audio",
        ),
    }
}

pub(super) fn body<'a>(call: &WireRequest<'a>, family: Family) -> Result<Json<'a>> {
    let request = call.request;
    let mut writer = BlockWriter::new(call, family);
    let (system, messages) = writer.conversation();
    let (max_tokens, model_fields) = model_settings(call, family)?;
    let tool_config = writer.sends_tools.then(|| {
        object! {
            "tools": request.tools.iter().map(|tool| tool_spec(call, tool)).collect::<Json>(),
            "toolChoice": tool_choice(&request.tool_choice),
        }
    });
    let output_config = call.schema()?.map(|schema| {
        // The schema goes as a string that holds its JSON.
        let schema = object! { "name": "output", "schema": schema.get() };
        let structure = object! { "jsonSchema": schema };
        object! { "textFormat": object! { "type": "json_schema", "structure": structure } }
    });
    Ok(object! {
        "system": system.or_unset(),
        "messages": messages,
        "inferenceConfig": object! {
            "maxTokens": max_tokens,
            "temperature": request.settings.temperature,
            "topP": request.settings.top_p,
            "stopSequences": call.stop(),
        }
        .or_unset(),
        "toolConfig": tool_config,
        "outputConfig": output_config,
        "additionalModelRequestFields": model_fields.or_unset(),
    })
}

/// The limit on the reply, and the fields that Converse hands to the model unread.
fn model_settings<'a>(call: &WireRequest<'a>, family: Family) -> Result<(Option<u32>, Json<'a>)> {
    let request = call.request;
    if family == Family::Other {
        if request.settings.reasoning.is_some() {
            let message = "on Bedrock, `reasoning` is translated only for Claude; give this model's \
                           own field with `extra_body(\"additionalModelRequestFields\", ..)`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        return Ok((request.settings.max_tokens, Json::Unset));
    }
    let ThinkingFields { mode, effort, max_tokens } = thinking(call)?;
    let forbids_tools = !request.tools.is_empty() && request.tool_choice == ToolChoice::None;
    let fields = object! {
        "thinking": mode,
        "output_config": object! { "effort": effort }.or_unset(),
        "tool_choice": forbids_tools.then(|| object! { "type": "none" }),
    };
    Ok((Some(max_tokens), fields))
}

fn tool_spec<'a>(call: &WireRequest<'a>, tool: &'a ToolSpec) -> Json<'a> {
    let spec = object! {
        "name": &tool.name,
        // The API refuses an empty description.
        "description": (!tool.description.is_empty()).then_some(&tool.description),
        "inputSchema": object! { "json": call.parameters(tool).0 },
    };
    object! { "toolSpec": spec }
}

fn tool_choice(choice: &ToolChoice) -> Json<'_> {
    match choice {
        ToolChoice::Auto | ToolChoice::None => Json::Unset,
        ToolChoice::Required => json!({"any": {}}).into(),
        ToolChoice::Named(name) => object! { "tool": object! { "name": name } },
    }
}

/// Turns the messages of one request into content blocks.
struct BlockWriter<'a> {
    call: WireRequest<'a>,
    is_claude: bool,
    /// Without tools the API refuses earlier calls and results, so those then go as text.
    sends_tools: bool,
    /// Each document in a request needs a name of its own.
    documents: usize,
}

impl<'a> BlockWriter<'a> {
    fn new(call: &WireRequest<'a>, family: Family) -> Self {
        let is_claude = family == Family::Claude;
        // Converse cannot forbid tool calls. Claude has its own field, and the others get no tools.
        let hides_tools = call.request.tool_choice == ToolChoice::None && !is_claude;
        let sends_tools = !call.request.tools.is_empty() && !hides_tools;
        Self { call: *call, is_claude, sends_tools, documents: 0 }
    }

    /// The system prompt and the turns.
    fn conversation(&mut self) -> (Json<'a>, Json<'a>) {
        let caching =
            if self.is_claude { PromptCache::CacheControl } else { PromptCache::Automatic };
        let marks = Marks::new(&self.call, caching);
        let mut system = Vec::new();
        let mut turns = Vec::new();
        let mut previous_role = Role::System;
        for (index, message) in self.call.request.messages.iter().enumerate() {
            let mut blocks = self.blocks(message);
            if marks.on(index).is_some() && !blocks.is_empty() {
                blocks.push(object! { "cachePoint": object! { "type": "default" } });
            }
            if message.role == Role::System {
                system.extend(blocks);
                continue;
            }
            // Llama, Mistral and Writer models refuse text in a turn that holds tool results.
            let follows_results = previous_role == Role::Tool && message.role == Role::User;
            if follows_results && self.sends_tools && !self.is_claude && !blocks.is_empty() {
                add_turn(&mut turns, "assistant", vec![object! { "text": FILLER }]);
            }
            // Most models refuse a conversation that the user does not open.
            if turns.is_empty() && message.role == Role::Assistant {
                add_turn(&mut turns, "user", vec![object! { "text": FILLER }]);
            }
            add_turn(&mut turns, role_name(message.role), blocks);
            previous_role = message.role;
        }
        let turns =
            turns.into_iter().map(|(role, blocks)| object! { "role": role, "content": blocks });
        (system.into(), turns.collect())
    }

    fn blocks(&mut self, message: &'a Message) -> Vec<Json<'a>> {
        let has_calls = message.parts.iter().any(|part| matches!(part, Part::ToolCall(_)));
        // Only Claude needs its reasoning back, and other models refuse Claude's.
        let can_replay = self.is_claude && (self.sends_tools || !has_calls);
        match self.call.raw(message).filter(|_| can_replay) {
            Some(raw) => Json::items(raw).collect(),
            None => message.parts.iter().filter_map(|part| self.block(part)).collect(),
        }
    }

    fn block(&mut self, part: &'a Part) -> Option<Json<'a>> {
        Some(match part {
            // The API refuses a blank block.
            Part::Text(text) if text.trim().is_empty() => return None,
            Part::Text(text) => object! { "text": text },
            Part::Media(media) => self.attachment(media),
            Part::ToolCall(call) if !self.sends_tools => {
                object! { "text": format!("Called `{}` with {}", call.name, call.arguments) }
            }
            Part::ToolResult(result) if !self.sends_tools => {
                object! { "text": format!("`{}` returned: {}", result.name, result_text(result)) }
            }
            Part::ToolCall(call) => object! {
                "toolUse": object! {
                    "toolUseId": &call.id,
                    "name": &call.name,
                    "input": arguments_object(call),
                },
            },
            Part::ToolResult(result) => {
                // Not every model takes the `status` field, so a failure is told in the text.
                let text = result_text(result);
                let text = if text.trim().is_empty() { "(no output)".into() } else { text };
                let content = vec![object! { "text": text }];
                object! { "toolResult": object! { "toolUseId": &result.id, "content": content } }
            }
        })
    }

    fn attachment(&mut self, media: &'a Media) -> Json<'a> {
        let format = media_format(media);
        let source = match &media.source {
            MediaSource::Base64(data) => object! { "bytes": &**data },
            MediaSource::Url(url) => object! { "s3Location": object! { "uri": url } },
        };
        match media.kind {
            MediaKind::Image => object! { "image": object! { "format": format, "source": source } },
            MediaKind::Audio => object! { "audio": object! { "format": format, "source": source } },
            MediaKind::Document => {
                self.documents += 1;
                let name = format!("Document {}", self.documents);
                object! { "document": object! { "format": format, "name": name, "source": source } }
            }
        }
    }
}

fn media_format(media: &Media) -> Option<&'static str> {
    match (media.kind, media.media_type.as_str()) {
        (MediaKind::Image, "image/jpeg") => Some("jpeg"),
        (MediaKind::Image, "image/png") => Some("png"),
        (MediaKind::Image, "image/gif") => Some("gif"),
        (MediaKind::Image, "image/webp") => Some("webp"),
        (MediaKind::Document, "application/pdf") => Some("pdf"),
        (MediaKind::Audio, "audio/wav" | "audio/x-wav" | "audio/wave") => Some("wav"),
        (MediaKind::Audio, "audio/mpeg" | "audio/mp3") => Some("mp3"),
        _ => None,
    }
}
