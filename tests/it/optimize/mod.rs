//! Optimizers, on a model that needs the right prompt to do a task.

mod checkpoint;
mod confirmation;
mod demos;
mod instructions;
mod length;
mod proposer;
mod reports;
mod search;
#[path = "../../../dspy/benches/task/mod.rs"]
mod task;
#[path = "../../../dspy/benches/task/world.rs"]
mod world;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use dspy::optimize::{BoxAlgorithm, Run, Verdict};
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Algorithm, Optimizer, Reply, Request, State};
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
                let rules = [json!({ "about": "questions", "then": text })];
                json!({ "instruction": text, "advice": text, "rules": rules, "description": "Questions." })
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

type QaOptimizer<A = BoxAlgorithm> = Optimizer<'static, A, QaInput, QaOutput, QaOutput>;

/// The optimizers that race many candidates.
fn searches() -> Vec<QaOptimizer> {
    vec![
        Mipro::new(exact).boxed(),
        Gepa::new(exact).boxed(),
        RandomSearch::new(exact).boxed(),
        Copro::new(exact).boxed(),
        Simba::new(exact).boxed(),
    ]
}

fn all_optimizers() -> Vec<QaOptimizer> {
    let mut optimizers = searches();
    optimizers.push(LabeledFewShot::new(exact).boxed());
    optimizers.push(Bootstrap::new(exact).boxed());
    optimizers.push(KnnFewShot::new(exact).boxed());
    optimizers
}

/// Compiles on the usual training and validation sets.
async fn compile(
    optimizer: QaOptimizer<impl Algorithm>,
    cx: &Context,
    program: &mut impl Module<Input = QaInput, Output = QaOutput>,
) -> Result<Run> {
    let (train, val) = data();
    optimizer.compile(cx, program, &train, &val).await
}

/// The examples on which a run's two scores were measured.
fn compared(run: &Run, train: &[Ex], val: &[Ex]) -> Vec<Ex> {
    let from_val = run.examples.iter().map(|&index| val[index].clone());
    from_val.chain(run.train_examples.iter().map(|&index| train[index].clone())).collect()
}
