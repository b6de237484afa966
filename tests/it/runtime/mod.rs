//! One typed call: its prompt, its attempts, and what the context does around it.

mod budgets;
mod cache;
mod contracts;
mod dialects;
mod events;
mod keys;
mod prompts;
mod readers;
mod real_model;
mod streaming;

use dspy::prelude::*;

sig!(
    /// Answer briefly.
    pub Qa: question -> answer
);

pub fn question() -> QaInput {
    QaInput::new("Capital of Norway?")
}

pub fn answer(text: &str) -> String {
    serde_json::json!({ "answer": text }).to_string()
}

pub fn texts(request: &dspy::Request) -> Vec<String> {
    request.messages.iter().map(|message| message.text().into_owned()).collect()
}
