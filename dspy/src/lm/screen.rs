//! Masks a key that a server repeats in its answer, before anything can show or store it.

use std::sync::Mutex;

use serde_json::Value;

use super::{Delta, Reply, Sink};
use crate::http::secrets::{MASK, Secrets};
use crate::util::sync::lock;

pub(super) struct Screen<'a> {
    keys: &'a [String],
    sink: Option<Sink<'a>>,
    /// The ends of the reasoning and of the text so far, where they may be the start of a key.
    held: Mutex<[String; 2]>,
}

const DELTAS: [fn(String) -> Delta; 2] = [Delta::Reasoning, Delta::Text];

impl<'a> Screen<'a> {
    pub fn new(secrets: &'a Secrets, sink: Option<Sink<'a>>) -> Self {
        Self { keys: &secrets.keys, sink, held: Mutex::default() }
    }

    pub fn push(&self, delta: Delta) {
        let (channel, piece) = match delta {
            Delta::Reasoning(piece) => (0, piece),
            Delta::Text(piece) => (1, piece),
        };
        let mut held = lock(&self.held);
        let mut text = std::mem::take(&mut held[channel]) + &piece;
        self.mask(&mut text);
        let starts = self.keys.iter().filter_map(|key| {
            let mut ends = text.len().saturating_sub(key.len())..text.len();
            ends.find(|&at| text.get(at..).is_some_and(|end| key.starts_with(end)))
        });
        if let Some(start) = starts.min() {
            held[channel] = text.split_off(start);
        }
        drop(held);
        self.send(channel, text);
    }

    pub fn finish(&self, mut reply: Reply) -> Reply {
        let held = std::mem::take(&mut *lock(&self.held));
        held.into_iter().enumerate().for_each(|(channel, text)| self.send(channel, text));
        let calls = reply.tool_calls.iter_mut();
        let calls = calls.flat_map(|call| [&mut call.id, &mut call.name, &mut call.arguments]);
        calls.chain([&mut reply.text]).chain(&mut reply.reasoning).for_each(|it| self.mask(it));
        reply.raw.iter_mut().for_each(|turn| self.mask_json(&mut turn.json));
        reply
    }

    fn send(&self, channel: usize, text: String) {
        if let Some(sink) = self.sink.filter(|_| !text.is_empty()) {
            sink(DELTAS[channel](text));
        }
    }

    fn mask(&self, text: &mut String) {
        for key in self.keys {
            if text.contains(key) {
                *text = text.replace(key, MASK);
            }
        }
    }

    fn mask_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.mask_json(it)),
            Value::Object(entries) => entries.values_mut().for_each(|it| self.mask_json(it)),
            _ => {}
        }
    }
}
