use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Media;

/// Who a [`Message`] is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Standing instructions.
    System,
    /// The caller.
    User,
    /// The model.
    Assistant,
    /// The result of a tool call.
    Tool,
}

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its content, in order.
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) raw: Option<RawMessage>,
}

/// A raw turn with the parts that it stands for, so that an edit to the parts is not ignored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RawMessage {
    pub turn: RawTurn,
    pub parts: Vec<Part>,
}

/// An assistant turn as its provider sent it. Signed reasoning must go back unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RawTurn {
    /// The provider's prefix, so that another provider rebuilds the turn from its parts instead.
    pub api: String,
    pub json: Value,
}

/// A piece of a [`Message`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// An image, a document or audio.
    Media(Media),
    /// The model's request to run a tool.
    ToolCall(ToolCall),
    /// What a tool returned.
    ToolResult(ToolResult),
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Ties the result to the call. Made up where the provider sends none.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them: JSON text, not yet checked.
    pub arguments: String,
}

/// The answer to a [`ToolCall`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// What the model gets to read.
    pub content: String,
    /// Whether the content describes a failure.
    pub is_error: bool,
}

impl Message {
    /// A message made of the given parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { role, parts: parts.into_iter().collect(), raw: None }
    }

    /// Standing instructions.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, [Part::Text(text.into())])
    }

    /// The caller's turn.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// The model's turn. To replay a real one, use [`Reply::message`](super::Reply::message).
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::Text(text.into())])
    }

    /// What a tool returned for `call`.
    pub fn tool_result(call: &ToolCall, content: impl Into<String>) -> Self {
        Self::tool(call, content.into(), false)
    }

    /// Why the tool failed for `call`.
    pub fn tool_error(call: &ToolCall, content: impl Into<String>) -> Self {
        Self::tool(call, content.into(), true)
    }

    fn tool(call: &ToolCall, content: String, is_error: bool) -> Self {
        let result = ToolResult { id: call.id.clone(), name: call.name.clone(), content, is_error };
        Self::new(Role::Tool, [Part::ToolResult(result)])
    }

    /// Forgets a raw turn that no longer matches the parts, as it holds what an edit took out.
    pub(super) fn drop_outdated_raw_turn(&mut self) {
        self.raw.take_if(|raw| raw.parts != self.parts);
    }

    /// What `provider` gave to [`Reply::with_raw_turn`](super::Reply::with_raw_turn), unless the
    /// message has been edited since.
    pub fn raw_turn(&self, provider: &str) -> Option<&Value> {
        let RawMessage { turn, parts } = self.raw.as_ref()?;
        let unedited = self.role == Role::Assistant && *parts == self.parts;
        (unedited && turn.api == provider).then_some(&turn.json)
    }

    /// Whether it holds Claude's signed thinking, whose signature also covers the tools and every
    /// message before it. Gateways pass that on in blocks with a `signature` too.
    pub(crate) fn has_signed_thinking(&self) -> bool {
        fn is_signed(json: &Value) -> bool {
            match json {
                Value::Array(items) => items.iter().any(is_signed),
                Value::Object(fields) => {
                    fields.contains_key("signature")
                        || fields.contains_key("redactedContent")
                        || json["type"] == "redacted_thinking"
                        || fields.values().any(is_signed)
                }
                _ => false,
            }
        }
        self.raw.as_ref().is_some_and(|raw| is_signed(&raw.turn.json))
    }

    /// The text parts, joined.
    pub fn text(&self) -> Cow<'_, str> {
        if let [Part::Text(text)] = self.parts.as_slice() {
            return Cow::Borrowed(text);
        }
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        Cow::Owned(texts.collect())
    }
}
