//! One turn of a run, kept so that it can be written for any model: an escalation may go from one
//! without native tool calls to one with them.

use serde_json::value::RawValue;
use serde_json::{Map, json};

use super::{SUBMIT, union};
use crate::agent::transcript::say;
use crate::lm::{Media, Message, Part, Role, ToolCall};
use crate::record::Step;
use crate::tool::attachment_parts;

/// How a model calls tools.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallStyle {
    /// Through its provider's API.
    Native,
    /// By replying with a `_type` union of them.
    Union,
}

#[derive(Clone, Default)]
pub(super) struct Turn {
    /// The turn as the model wrote it, with any signed reasoning, and the style that it is in.
    pub verbatim: Option<(CallStyle, Message)>,
    pub thought: Option<String>,
    pub calls: Vec<ToolCall>,
    /// One for each call.
    pub observations: Vec<Observation>,
    /// Whether calls that have been made already are kept from running again.
    pub skips_repeats: bool,
    /// What the model is told after a turn without calls.
    pub note: Option<String>,
}

#[derive(Clone)]
pub(super) struct Observation {
    pub text: String,
    pub is_error: bool,
    pub attachments: Vec<Media>,
}

impl Observation {
    pub fn new(text: impl Into<String>, is_error: bool) -> Self {
        Self { text: text.into(), is_error, attachments: Vec::new() }
    }
}

/// A call that no provider gave an id. Mistral takes only ids of nine letters and digits.
pub(super) fn call(turn: usize, index: usize, name: &str, arguments: String) -> ToolCall {
    ToolCall { id: format!("c{turn:05}{index:03}"), name: name.into(), arguments }
}

impl Turn {
    pub fn write(&self, style: CallStyle, messages: &mut Vec<Message>) {
        match &self.verbatim {
            Some((own, message)) if *own == style => messages.push(message.clone()),
            _ if self.calls.is_empty() => {}
            _ => messages.push(self.rewritten(style)),
        }
        let answered = self.calls.iter().zip(&self.observations);
        match style {
            CallStyle::Native => messages.extend(answered.map(|(call, observation)| {
                let write =
                    if observation.is_error { Message::tool_error } else { Message::tool_result };
                let mut message = write(call, observation.text.as_str());
                message.parts.extend(attachment_parts(&call.name, &observation.attachments));
                message
            })),
            // As JSON on one line, a result cannot pose as another, or as the user's own words.
            CallStyle::Union => answered.for_each(|(call, observation)| {
                let verb = if observation.is_error { "failed" } else { "returned" };
                let is_json = serde_json::from_str::<&RawValue>(&observation.text).is_ok()
                    && !observation.text.contains(['\n', '\r']);
                let value = if is_json {
                    observation.text.clone()
                } else {
                    json!(observation.text).to_string()
                };
                let name = call.name.escape_debug();
                say(messages, &format!("{name} {verb}: {value}"));
                if let Some(message) = messages.last_mut() {
                    // They go before the text, to which the next line is added.
                    let text = message.parts.pop();
                    message.parts.extend(attachment_parts(&call.name, &observation.attachments));
                    message.parts.extend(text);
                }
            }),
        }
        self.note.iter().for_each(|note| say(messages, note));
    }

    /// The turn for a model that does not take attachments.
    pub fn without_attachments(&self) -> Self {
        let mut turn = self.clone();
        for observation in &mut turn.observations {
            if !std::mem::take(&mut observation.attachments).is_empty() {
                observation.text.push_str("\n(Its attachments cannot be shown to you.)");
            }
        }
        turn
    }

    /// Its calls of tools, with what the model was told of each.
    pub fn steps(&self) -> Vec<Step> {
        let answered = self.calls.iter().zip(&self.observations);
        let step = |(call, observation): (&ToolCall, &Observation)| {
            let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
            let step = Step::new(&call.name, arguments, &observation.text);
            Step { is_error: observation.is_error, ..step }
        };
        answered.filter(|(call, _)| call.name != SUBMIT).map(step).collect()
    }

    fn rewritten(&self, style: CallStyle) -> Message {
        if style == CallStyle::Native {
            let thought = self.thought.iter().cloned().map(Part::Text);
            let calls = self.calls.iter().cloned().map(Part::ToolCall);
            return Message::new(Role::Assistant, thought.chain(calls));
        }
        let calls = self.calls.iter().map(|call| {
            let arguments: Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
            (&call.name[..], arguments)
        });
        Message::assistant(union::write(calls))
    }
}
