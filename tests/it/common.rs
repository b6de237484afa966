//! A signature and helpers that many tests share.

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
