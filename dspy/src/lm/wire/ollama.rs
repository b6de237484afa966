//! Ollama's own chat API, which unlike its `/v1` can be told not to cut a long prompt.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::chat;
use super::format::{Reader, StreamState, WireFormat, WireRequest, malformed, parse};
use super::json::{Json, object};
use super::parts::{
    arguments_object, attachments, has_content, result_text, role_name, tool_calls, tool_results,
};
use crate::error::Result;
use crate::http::status;
use crate::lm::{
    Effort, Finish, Media, MediaKind, MediaSource, Message, Reasoning, Reply, Thinking, ToolChoice,
};
use crate::record::Usage;

pub(in crate::lm) static FORMAT: WireFormat = WireFormat {
    forces_tools: false,
    takes_seed: true,
    takes_stop: true,
    refuses: |media, _| {
        image(media).is_none().then_some("Ollama takes no media but images, as bytes")
    },
    body,
    reader: || Box::<Chat>::default(),
};

fn image(media: &Media) -> Option<&str> {
    match (media.kind, &media.source) {
        (MediaKind::Image, MediaSource::Base64(data)) => Some(data),
        _ => None,
    }
}

fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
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

/// A whole response or one line of a stream.
#[derive(Deserialize)]
struct Line {
    message: Option<Piece>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Piece {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
}

#[derive(Default)]
struct Chat {
    reply: Reply,
    calls: Vec<Value>,
}

impl Reader for Chat {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let mut stream = StreamState::default();
        self.event(body, &mut stream)?;
        if stream.closed { Ok(()) } else { Err(malformed("it is not marked as done")) }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        let line: Line = parse(data)?;
        if let Some(report) = line.error {
            return Err(status::from_report(&report));
        }
        if let Some(piece) = line.message {
            let thinking = piece.thinking.unwrap_or_default();
            let content = piece.content.unwrap_or_default();
            if piece.tool_calls.as_ref().is_some_and(|calls| !calls.is_empty()) {
                stream.note_progress();
            }
            stream.reasoning(&thinking);
            stream.text(&content);
            self.reply.add_reasoning(&thinking);
            self.reply.text.push_str(&content);
            self.calls.extend(piece.tool_calls.into_iter().flatten());
        }
        if line.done == Some(true) {
            stream.closed = true;
            self.reply.usage =
                Usage::new(line.prompt_eval_count.unwrap_or(0), line.eval_count.unwrap_or(0));
            if line.done_reason.as_deref() == Some("length") {
                self.reply.finish = Finish::Length;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let Self { reply: gathered, calls } = *self;
        *reply = gathered;
        calls.iter().for_each(|item| reply.add_function_call(call, item));
        let thinking = reply.reasoning().map(|thinking| ("thinking", thinking.into()));
        let calls = (!calls.is_empty()).then(|| ("tool_calls", calls.into()));
        if thinking.is_some() || calls.is_some() {
            let fields = [("role", "assistant".into()), ("content", reply.text().into())];
            let fields = fields.into_iter().chain(thinking).chain(calls);
            let turn: Map<_, _> = fields.map(|(name, value)| (name.into(), value)).collect();
            reply.keep_raw(call, turn.into());
        }
        Ok(())
    }
}
