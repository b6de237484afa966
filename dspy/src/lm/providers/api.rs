//! What a wire format has to supply, and the pieces that the formats share.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Endpoint;
use super::json::{Json, text_of};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::message::RawTurn;
use crate::lm::{
    Delta, Media, MediaSource, Message, Part, Reply, Request, Role, Sink, ToolCall, ToolResult,
    ToolSpec,
};
use crate::schema::Dialect;

/// Starts the id of a tool call that came without one.
pub(super) const MADE_UP_ID: &str = "dspy_call_";

/// A wire format.
pub(super) struct Api {
    /// What follows the base URL, given the model and whether the reply is streamed.
    pub path: fn(&str, bool) -> String,
    /// Whether a stream is lines of JSON rather than server-sent events.
    pub streams_lines: bool,
    /// Whether the model can be made to call a tool.
    pub forces_tools: bool,
    pub takes_seed: bool,
    /// Why the API cannot take this attachment, if it cannot.
    pub refuses: fn(&Media) -> Option<&'static str>,
    pub body: for<'a> fn(&Call<'a>) -> Result<Json<'a>>,
    pub reader: fn() -> Box<dyn Reader>,
}

/// One request on its way to an endpoint.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub endpoint: &'a Endpoint,
    pub request: &'a Request,
    pub stream: bool,
}

impl<'a> Call<'a> {
    /// The output schema in the endpoint's dialect.
    pub fn schema(&self) -> Result<Option<&'a RawValue>> {
        let Some(schema) = &self.request.schema else { return Ok(None) };
        schema.translate_to_text(self.endpoint.vendor.dialect).map(Some).map_err(|reason| {
            let message = format!("the provider cannot enforce this schema: {reason}");
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// A tool's parameters, and whether they are in the dialect that the endpoint enforces.
    pub fn parameters(&self, tool: &'a ToolSpec) -> (Json<'a>, bool) {
        let schema = &tool.parameters;
        match schema.translate_to_text(self.endpoint.vendor.tool_dialect) {
            Ok(translated) => (translated.into(), true),
            Err(_) => {
                (schema.translate(Dialect::Tool).unwrap_or(schema.json_schema()).into(), false)
            }
        }
    }

    /// An assistant turn as this provider sent it.
    pub fn raw(&self, message: &'a Message) -> Option<&'a Value> {
        message.raw_for(self.endpoint.vendor.prefix)
    }

    /// The seed, folded into the signed 32 bits that every server takes.
    pub fn seed(&self) -> Option<u32> {
        self.request.settings.seed.map(|seed| (seed % (1 << 31)) as u32)
    }
}

/// Gathers a response, whole or from events, into one state that [`finish`](Self::finish) maps.
pub(super) trait Reader: Send {
    fn whole(&mut self, body: &[u8]) -> Result<()>;
    fn event(&mut self, data: &[u8], live: &mut Live<'_>) -> Result<()>;
    /// Fills in the reply. It is also called after a failure, for the usage so far.
    fn finish(self: Box<Self>, call: &Call<'_>, reply: &mut Reply) -> Result<()>;
}

/// What a stream has shown so far.
#[derive(Default)]
pub(super) struct Live<'a> {
    pub sink: Option<Sink<'a>>,
    pub text: String,
    pub has_reasoned: bool,
    /// Whether the event that marks the reply as whole has come.
    pub closed: bool,
    /// Whether the reply is whole if the body ends now, for an API with no closing event.
    pub may_end: bool,
}

impl Live<'_> {
    pub fn text(&mut self, piece: &str) {
        if let Some(sink) = self.sink.filter(|_| !piece.is_empty()) {
            self.text.push_str(piece);
            sink(Delta::Text(piece.into()));
        }
    }

    pub fn reasoning(&mut self, piece: &str) {
        if let Some(sink) = self.sink.filter(|_| !piece.is_empty()) {
            self.has_reasoned = true;
            sink(Delta::Reasoning(piece.into()));
        }
    }

    /// Shows what came only with the whole reply, as from a server that does not stream.
    pub fn catch_up(&mut self, reply: &Reply) {
        if !self.has_reasoned {
            self.reasoning(reply.reasoning().unwrap_or_default());
        }
        self.text(reply.text.strip_prefix(&self.text).unwrap_or_default());
    }
}

impl Reply {
    pub(super) fn add_reasoning(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.reasoning.get_or_insert_default().push_str(piece);
        }
    }

    /// Adds a tool call whose arguments are JSON text or a JSON value.
    pub(super) fn add_call(&mut self, call: &Call<'_>, id: &str, name: &str, arguments: &Value) {
        let id = match id {
            "" => format!("{MADE_UP_ID}{}_{}", call.request.messages.len(), self.tool_calls.len()),
            id => id.into(),
        };
        let arguments = match arguments {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            value => value.to_string(),
        };
        self.tool_calls.push(ToolCall { id, name: name.into(), arguments });
    }

    /// Adds a tool call in the form that Chat Completions and Ollama share.
    pub(super) fn add_function_call(&mut self, call: &Call<'_>, item: &Value) {
        let function = &item["function"];
        self.add_call(call, text_of(item, "id"), text_of(function, "name"), &function["arguments"]);
    }

    pub(super) fn keep_raw(&mut self, call: &Call<'_>, json: Value) {
        self.raw = Some(RawTurn { api: call.endpoint.vendor.prefix.into(), json });
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| malformed(&error.to_string()))
}

pub(super) fn malformed(fault: &str) -> Error {
    let message = format!("the response is not in this API's format ({fault}); check `base_url`");
    Error::new(ErrorKind::Protocol, message)
}

pub(super) fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User | Role::Tool => "user",
        Role::Assistant => "assistant",
    }
}

pub(super) fn attachments(message: &Message) -> impl Iterator<Item = &Media> {
    message.parts.iter().filter_map(|part| match part {
        Part::Media(media) => Some(media),
        _ => None,
    })
}

pub(super) fn tool_calls(message: &Message) -> impl Iterator<Item = &ToolCall> {
    message.parts.iter().filter_map(|part| match part {
        Part::ToolCall(call) => Some(call),
        _ => None,
    })
}

pub(super) fn tool_results(message: &Message) -> impl Iterator<Item = &ToolResult> {
    message.parts.iter().filter_map(|part| match part {
        Part::ToolResult(result) => Some(result),
        _ => None,
    })
}

/// Whether a message holds text or media, besides any tool calls and results.
pub(super) fn has_content(message: &Message) -> bool {
    message.parts.iter().any(|part| matches!(part, Part::Text(_) | Part::Media(_)))
}

/// A result's text, for APIs that have no flag for failures.
pub(super) fn result_text(result: &ToolResult) -> Cow<'_, str> {
    if result.is_error {
        format!("Error: {}", result.content).into()
    } else {
        (&result.content).into()
    }
}

/// A call's arguments, for APIs that take only an object.
pub(super) fn arguments_object(call: &ToolCall) -> Value {
    Value::Object(serde_json::from_str(&call.arguments).unwrap_or_default())
}

/// Adds to the last turn if it has the same role: the results of parallel calls must share one.
pub(super) fn add_turn<'a>(
    turns: &mut Vec<(&'static str, Vec<Json<'a>>)>,
    role: &'static str,
    parts: Vec<Json<'a>>,
) {
    match turns.last_mut() {
        Some((last, earlier)) if *last == role => earlier.extend(parts),
        _ if parts.is_empty() => {}
        _ => turns.push((role, parts)),
    }
}

/// The major and minor version in a name such as `claude-opus-4-1-20250805` or `gemini-2.5-pro`.
pub(super) fn generation(model: &str) -> Option<(u8, u8)> {
    let words =
        model.split(['-', '.', '@']).map(|word| word.parse().ok().filter(|_| word.len() <= 2));
    let mut numbers = words.skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// An attachment's URL, which is a `data:` URL for bytes.
pub(super) fn media_url(media: &Media) -> Json<'_> {
    match &media.source {
        MediaSource::Base64(data) => Json::DataUrl(&media.media_type, data),
        MediaSource::Url(url) => url.into(),
    }
}
