//! Optimizers, on a model that needs the right prompt to do a task.

mod checkpoint;
mod demos;
mod engine;
mod instructions;
#[path = "../../../dspy/benches/task/mod.rs"]
mod task;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use dspy::optimize::Run;
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Request};
use serde_json::json;

use self::task::*;

fn data() -> (Vec<Ex>, Vec<Ex>) {
    (examples(0..30), examples(100..130))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a request for one of the task's own signatures shows.
struct Asked {
    system: String,
    /// The questions of the demos.
    demos: Vec<u32>,
    question: u32,
    input: String,
}

impl Asked {
    fn of(request: &Request) -> Option<Self> {
        let number = |message: &Message| {
            // With the `toon` feature, a search also tries the question without its quotes.
            let text = message.text().replace("question: \"", "question: ");
            text.split_once("question: Q")?.1.split_once('?')?.0.parse().ok()
        };
        let (last, earlier) = request.messages.split_last()?;
        Some(Self {
            question: number(last).filter(|_| last.text().starts_with("question"))?,
            system: earlier[0].text().into(),
            demos: earlier.iter().filter_map(number).collect(),
            input: last.text().into(),
        })
    }
}

/// A model that is right where `is_right` says, and proposes what `propose` writes.
fn model(
    is_right: impl Fn(&Asked) -> bool + Send + Sync + 'static,
    propose: impl Fn(&Request) -> String + Send + Sync + 'static,
) -> Scripted {
    Scripted::new().otherwise(move |request| {
        let reply = match Asked::of(request) {
            Some(asked) if is_right(&asked) => {
                json!({ "answer": format!("A{}", asked.question), "clue": "good" })
            }
            Some(_) => json!({ "answer": "no idea", "clue": "bad" }),
            None => {
                let text = propose(request);
                json!({ "instruction": text, "advice": text, "description": "Questions." })
            }
        };
        Ok(Reply::new(reply.to_string()))
    })
}

fn numbered(request: &Request) -> String {
    format!("Tactic {}.", hash((format!("{:?}", request.messages), request.sample)) % 10_000)
}

/// Each prompt has a hidden chance of being right, and the bare one has the least.
fn noisy() -> Scripted {
    let is_right = |asked: &Asked| {
        let is_bare = asked.demos.is_empty() && !asked.system.contains("Tactic");
        let prompt = hash((asked.system.split("Reply").next(), &asked.demos));
        hash((prompt, asked.question)) % 100 < if is_bare { 30 } else { 35 + prompt % 55 }
    };
    model(is_right, numbered)
}

const SEARCHES: [&str; 5] = ["Mipro", "Gepa", "RandomSearch", "Copro", "Simba"];
const FEW_SHOTS: [&str; 3] = ["LabeledFewShot", "Bootstrap", "KnnFewShot"];

/// Compiles with the optimizer of this name, given these options.
macro_rules! compile {
    ($name:expr, $cx:expr, $program:expr $(, $option:ident($($argument:expr),*))*) => {{
        let (train, val) = data();
        macro_rules! with {
            ($optimizer:ident) => {
                $optimizer::new(exact)$(.$option($($argument),*))*.compile($cx, $program, &train, &val).await
            };
        }
        let run: Result<Run> = match $name {
            "Mipro" => with!(Mipro),
            "Gepa" => with!(Gepa),
            "RandomSearch" => with!(RandomSearch),
            "Copro" => with!(Copro),
            "Simba" => with!(Simba),
            "LabeledFewShot" => with!(LabeledFewShot),
            "Bootstrap" => with!(Bootstrap),
            _ => with!(KnnFewShot),
        };
        run
    }};
}
use compile;
