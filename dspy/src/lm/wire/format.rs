//! What a wire format has to supply, and the pieces that the formats share.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::{Json, text_of};
use super::parts::attachments;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::message::RawTurn;
use crate::lm::{
    Delta, Media, Message, ModelRules, Reply, Request, Role, Sink, ToolCall, ToolChoice, ToolSpec,
};
use crate::schema::Dialect;

/// Starts the id of a tool call that came without one.
pub(super) const MADE_UP_ID: &str = "dspy_call_";

/// A wire format.
pub(in crate::lm) struct WireFormat {
    /// Whether the model can be made to call a tool.
    pub forces_tools: bool,
    pub takes_seed: bool,
    pub takes_stop: bool,
    /// Why the API cannot take this attachment, if it cannot.
    pub refuses: fn(&Media, &ModelRules) -> Option<&'static str>,
    pub body: for<'a> fn(&WireRequest<'a>) -> Result<Json<'a>>,
    pub reader: fn() -> Box<dyn Reader>,
}

impl WireFormat {
    /// Refuses a request that the format cannot express.
    pub fn check(&self, call: &WireRequest<'_>) -> Result<()> {
        let request = call.request;
        call.schema()?;
        if request.messages.is_empty() {
            return Err(Error::new(ErrorKind::Input, "the request has no messages"));
        }
        let forced = matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Named(_));
        if forced && !self.forces_tools {
            let message = "this API cannot force a tool call; use `ToolChoice::Auto`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        for message in &request.messages {
            let refusal = attachments(message).find_map(|media| match message.role {
                Role::User | Role::Tool => (self.refuses)(media, &call.target.rules),
                Role::System | Role::Assistant => Some("media can only go in a user's message"),
            });
            if let Some(refusal) = refusal {
                return Err(Error::new(ErrorKind::Unsupported, refusal));
            }
        }
        Ok(())
    }
}

/// What a format has to know about the model and its host.
#[derive(Clone)]
pub(in crate::lm) struct Target {
    /// The model's name without the prefix.
    pub model: String,
    /// The host's prefix. Signed reasoning goes back only to the host that sent it.
    pub provider: &'static str,
    pub dialect: Dialect,
    pub tool_dialect: Dialect,
    pub prompt_caching: bool,
    /// Whether the host takes OpenRouter's routing fields, and states its charge.
    pub is_openrouter: bool,
    /// Whether Chat Completions' limit is `max_completion_tokens`. OpenAI's reasoning models refuse
    /// the old name, and some other servers know no other.
    pub renames_max_tokens: bool,
    pub rules: ModelRules,
    /// Whether the server may be llama.cpp or a relative, which applies a chat template.
    pub may_be_self_hosted: bool,
    /// Whether to send the fields that some servers refuse, and that a request can do without.
    pub sends_optional_fields: bool,
    /// How many tokens the host lists with their log-probabilities at each position.
    pub top_logprobs: u32,
}

/// A request with what is needed to encode it and to decode its response.
#[derive(Clone, Copy)]
pub(in crate::lm) struct WireRequest<'a> {
    pub target: &'a Target,
    pub request: &'a Request,
    pub stream: bool,
}

impl<'a> WireRequest<'a> {
    /// The output schema in the host's dialect.
    pub fn schema(&self) -> Result<Option<&'a RawValue>> {
        let Some(schema) = &self.request.schema else { return Ok(None) };
        schema.translate_to_text(self.target.dialect).map(Some).map_err(|reason| {
            let message = format!("the provider cannot enforce this schema: {reason}");
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// A tool's parameters, and whether they are in the dialect that the host enforces.
    pub fn parameters(&self, tool: &'a ToolSpec) -> (Json<'a>, bool) {
        let schema = &tool.parameters;
        let dialect = self.target.tool_dialect;
        // A strict dialect writes a map as a list of entries, but parameters must be an object.
        let is_object = schema.translate(dialect).is_ok_and(|json| json["type"] == "object");
        match schema.translate_to_text(dialect) {
            Ok(translated) if is_object => (translated.into(), true),
            _ => (schema.translate(Dialect::Tool).unwrap_or(schema.json_schema()).into(), false),
        }
    }

    /// An assistant turn as this provider sent it.
    pub fn raw(&self, message: &'a Message) -> Option<&'a Value> {
        message.raw_turn(self.target.provider)
    }

    /// The stop sequences, which are unset if there are none.
    pub fn stop(&self) -> Json<'a> {
        self.request.settings.stop.iter().map(Json::from).collect::<Json>().or_unset()
    }

    /// The seed, folded into the signed 32 bits that every server takes.
    pub fn seed(&self) -> Option<u32> {
        self.request.settings.seed.map(|seed| (seed % (1 << 31)) as u32)
    }
}

/// Gathers a response, whole or from events, into one state that [`finish`](Self::finish) maps.
pub(in crate::lm) trait Reader: Send {
    fn whole(&mut self, body: &[u8]) -> Result<()>;
    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()>;
    /// Fills in the reply. It is also called after a failure, for the usage so far.
    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()>;
}

/// What a stream has shown so far.
#[derive(Default)]
pub(in crate::lm) struct StreamState<'a> {
    pub sink: Option<Sink<'a>>,
    pub text: String,
    pub has_reasoned: bool,
    /// Whether the event that marks the reply as whole has come.
    pub closed: bool,
    /// Whether the reply is whole if the body ends now, for an API with no closing event.
    pub may_end: bool,
}

impl StreamState<'_> {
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

    pub fn arguments(&self, tool: &str, piece: &str) {
        if let Some(sink) = self.sink.filter(|_| !piece.is_empty()) {
            sink(Delta::Arguments { tool: tool.into(), piece: piece.into() });
        }
    }

    /// Notes that the model is at work on something that is not shown, such as a tool call. This
    /// keeps the timeout away, so a server's keep-alive messages must not count.
    pub fn note_progress(&self) {
        if let Some(sink) = self.sink {
            sink(Delta::Text(String::new()));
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
    pub(super) fn add_call(
        &mut self,
        call: &WireRequest<'_>,
        id: &str,
        name: &str,
        arguments: &Value,
    ) {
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
    pub(super) fn add_function_call(&mut self, call: &WireRequest<'_>, item: &Value) {
        let function = &item["function"];
        self.add_call(call, text_of(item, "id"), text_of(function, "name"), &function["arguments"]);
    }

    pub(super) fn keep_raw(&mut self, call: &WireRequest<'_>, json: Value) {
        self.raw = Some(RawTurn { api: call.target.provider.into(), json });
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| malformed(&error.to_string()))
}

pub(crate) fn malformed(fault: &str) -> Error {
    let message = format!("the response is not in this API's format ({fault}); check `base_url`");
    Error::new(ErrorKind::Protocol, message)
}
