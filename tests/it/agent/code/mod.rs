//! `ProgramOfThought`, `CodeAct` and their sandbox.

mod act;
mod program;
mod recovery;
mod sandbox;

use dspy::serde_json::json;
use dspy::testing::Scripted;

fn reply(code: &str) -> String {
    json!({ "reasoning": "A plan.", "generated_code": code }).to_string()
}

/// A model that writes these pieces of code, in order.
fn writes(pieces: &[&str]) -> Scripted {
    Scripted::replies(pieces.iter().map(|code| reply(code)))
}

/// What the model was last told in its request with this number.
fn told(model: &Scripted, request: usize) -> String {
    model.requests()[request].messages.last().unwrap().text().to_string()
}
