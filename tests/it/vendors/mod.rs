//! Every module and agent, against mocks that refuse what their vendor refuses.

mod modules;
mod rules;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy::{LmBuilder, Reasoning, Update};
use dspy_tests::vendors::{Answer, Question, VendorMock};
use serde_json::{Map, Value, json};

/// A model for each set of rules that the mocks have.
const MODELS: &[&str] = &[
    "openai/gpt-6-luna",
    "openai/gpt-6.2-astra",
    "openai/gpt-4.1",
    "azure/gpt-6-luna",
    "anthropic/claude-haiku-4-5",
    "anthropic/claude-haiku-5-5",
    "anthropic/claude-sonnet-5-5",
    "anthropic/claude-opus-5-6",
    "gemini/gemini-2.5-pro",
    "gemini/gemini-3.8-flash",
    "gemini/gemini-4-neon",
    "openrouter/openai/gpt-6-luna",
    "openrouter/anthropic/claude-sonnet-5.5",
    "ollama/qwen3",
    "openai-compatible/any",
    "mistral/mistral-large-latest",
    "deepseek/deepseek-v4-pro",
    "groq/openai/gpt-oss-120b",
    "vertex/claude-sonnet-5-5",
    "vertex/gemini-3.8-flash",
    "bedrock/us.anthropic.claude-haiku-5-5",
    "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0",
];

const CANNOT_REASON: [&str; 2] = ["gpt-4", "llama4"];

/// What the model does with a request, before it settles down to right answers.
#[derive(Debug, Clone, Copy)]
enum Move {
    /// It uses tools, or runs code that submits nothing.
    Work,
    /// It talks, and does nothing.
    Idle,
    /// It gives an answer of the wrong type.
    Misfit,
    Overflow,
}

/// A right value for each output field of the library's own signatures and of those here.
fn right_fields() -> Map<String, Value> {
    let fields = json!({
        "reasoning": "I counted.",
        "explanation": "I counted.",
        "count": 12,
        "generated_code": "submit({count: 12})",
        "advice": [{"step": "self", "advice": "Count again."}],
        "query": "mugs",
        "notes": ["There are 12 mugs."],
        "next": "Answer",
        "answer": "12",
        "sources": [1],
        "title": "Mugs",
        "sections": [{"title": "Stock", "question": "How many mugs?"}],
        "paragraphs": [{"text": "There are 12 mugs.", "sources": [1]}],
        "feedback": "",
        "approved": true,
        "summary": "There are 12 mugs.",
        "recall": 1,
        "precision": 1,
        "claims": [{"claim": "There are 12 mugs.", "supported": true}],
    });
    fields.as_object().unwrap().clone()
}

fn answer(question: &Question, next_move: Option<Move>) -> Answer {
    let mut fields = right_fields();
    // Where the server is given no schema, the prompt names the fields.
    fields.retain(|name, _| match question.schema.get("properties") {
        Some(properties) => properties.get(name).is_some(),
        None => question.text.contains(name),
    });
    let change = match (next_move, question.has_tools) {
        (Some(Move::Overflow), _) => return Answer::Overflow,
        (Some(Move::Idle), _) => return Answer::Text("Let me see.".into()),
        (Some(Move::Work), true) => {
            return Answer::Calls(vec![("stock", json!({"item": "mug"})), ("today", json!({}))]);
        }
        (Some(Move::Misfit), true) => return Answer::Calls(vec![("submit", json!({"count": []}))]),
        (None, true) => return Answer::Calls(vec![("submit", json!({"count": 12}))]),
        (Some(Move::Work), false) => Some("console.log(1)"),
        (Some(Move::Misfit), false) if fields.contains_key("generated_code") => {
            Some("submit({count: []})")
        }
        (Some(Move::Misfit), false) => return Answer::Text("{}".into()),
        (None, false) => None,
    };
    fields.extend(change.map(|code| ("generated_code".to_owned(), code.into())));
    Answer::Text(Value::from(fields).to_string())
}

fn lm_on(mock: &VendorMock, model: &str) -> LmBuilder {
    let lm = mock.server.lm_named(model);
    match model.split('/').next() {
        Some("bedrock") => lm.region("us-east-1"),
        Some("vertex") => lm.region("global").project("shop"),
        _ => lm,
    }
}

/// Runs `module` on every model, at each level of reasoning, through each script of moves.
async fn run_everywhere<M: Module<Input: Clone>>(module: M, input: M::Input, scripts: &[&[Move]]) {
    let moves = Arc::new(Mutex::new(VecDeque::new()));
    let upcoming = Arc::clone(&moves);
    let mock =
        VendorMock::start(move |question| answer(question, upcoming.lock().unwrap().pop_front()))
            .await;
    let mut faults = Vec::new();
    for model in MODELS {
        let plain = lm_on(&mock, model).max_retries(0).build().unwrap();
        let levels = [None, Some(Reasoning::Off), Some(Reasoning::Max)];
        for (position, level) in levels.into_iter().enumerate() {
            if level.is_some() && CANNOT_REASON.iter().any(|name| model.contains(name)) {
                continue;
            }
            let cx = Context::new(match level {
                Some(level) => plain.to_builder().reasoning(level).build().unwrap(),
                None => plain.clone(),
            });
            let is_streamed = position % 2 == 1 && !model.starts_with("bedrock/");
            for script in scripts {
                *moves.lock().unwrap() = script.iter().copied().collect();
                let outcome = run(&module, &cx, input.clone(), is_streamed).await;
                let complaints = mock.take_complaints();
                let unplayed = moves.lock().unwrap().len();
                // A prompt that overflows from the start has nothing that could be dropped.
                let expected =
                    matches!(script, [Move::Overflow]).then_some(ErrorKind::ContextOverflow);
                let kind = outcome.as_ref().err().map(Error::kind);
                if kind != expected || !complaints.is_empty() || unplayed > 0 {
                    faults
                        .push(format!("{model} {level:?} {script:?}: {complaints:?} {outcome:?}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn run<M: Module>(
    module: &M,
    cx: &Context,
    input: M::Input,
    is_streamed: bool,
) -> Result<()> {
    if !is_streamed {
        return module.call(cx, input).await.map(drop);
    }
    let mut updates = module.stream(cx, input);
    while !matches!(updates.next().await.unwrap()?, Update::Done(_)) {}
    Ok(())
}
