//! Masks a key that a server repeats in its answer, before anything can show or store it.

use std::sync::Mutex;

use serde_json::Value;

use super::{Delta, Reply, Sink};
use crate::http::secrets::Secrets;
use crate::util::sync::lock;

pub(super) struct KeyFilter<'a> {
    secrets: &'a Secrets,
    sink: Option<Sink<'a>>,
    /// The end of the reasoning so far, where it may be the start of a key.
    held_reasoning: Mutex<String>,
    /// The same for the text.
    held_text: Mutex<String>,
    /// The only tool whose arguments are passed on.
    streamed_tool: Option<&'a str>,
    held_arguments: Mutex<String>,
}

impl<'a> KeyFilter<'a> {
    pub fn new(
        secrets: &'a Secrets,
        sink: Option<Sink<'a>>,
        streamed_tool: Option<&'a str>,
    ) -> Self {
        Self {
            secrets,
            sink,
            held_reasoning: Mutex::default(),
            held_text: Mutex::default(),
            streamed_tool,
            held_arguments: Mutex::default(),
        }
    }

    pub fn push(&self, delta: Delta) {
        self.send(match delta {
            Delta::Reasoning(piece) => Delta::Reasoning(self.release(&self.held_reasoning, &piece)),
            Delta::Text(piece) => Delta::Text(self.release(&self.held_text, &piece)),
            Delta::Arguments { tool, piece } if self.streamed_tool == Some(&tool) => {
                Delta::Arguments { tool, piece: self.release(&self.held_arguments, &piece) }
            }
            Delta::Arguments { .. } => return,
        });
    }

    /// Passes on what was held back, and masks the whole reply.
    pub fn finish(&self, mut reply: Reply) -> Reply {
        let reasoning = std::mem::take(&mut *lock(&self.held_reasoning));
        self.send(Delta::Reasoning(reasoning));
        let text = std::mem::take(&mut *lock(&self.held_text));
        self.send(Delta::Text(text));
        if let Some(tool) = self.streamed_tool {
            let piece = std::mem::take(&mut *lock(&self.held_arguments));
            self.send(Delta::Arguments { tool: tool.into(), piece });
        }

        let calls = reply.tool_calls.iter_mut();
        let calls = calls.flat_map(|call| [&mut call.id, &mut call.name, &mut call.arguments]);
        for text in calls.chain([&mut reply.text]).chain(&mut reply.reasoning) {
            self.secrets.mask_keys(text);
        }
        if let Some(turn) = &mut reply.raw {
            self.mask_json(&mut turn.json);
        }
        reply
    }

    /// Adds a piece to what is `held`, and gives as much as can no longer become a key.
    fn release(&self, held: &Mutex<String>, piece: &str) -> String {
        let mut held = lock(held);
        let mut text = std::mem::take(&mut *held) + piece;
        self.secrets.mask_keys(&mut text);
        if let Some(start) = self.secrets.unfinished_key(&text) {
            *held = text.split_off(start);
        }
        text
    }

    fn send(&self, delta: Delta) {
        if let Some(sink) = self.sink.filter(|_| !delta.is_empty()) {
            sink(delta);
        }
    }

    fn mask_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => self.secrets.mask_keys(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(entries) => {
                for (mut name, mut value) in std::mem::take(entries) {
                    self.secrets.mask_keys(&mut name);
                    self.mask_json(&mut value);
                    entries.insert(name, value);
                }
            }
            _ => {}
        }
    }
}
