//! Modules run through mocks of the vendors' batch APIs.

mod restarts;
mod rounds;
mod sdks;

use std::path::PathBuf;
use std::time::Duration;

use dspy::prelude::*;
use dspy::{LmBuilder, Price};
use dspy_tests::vendors::{Answer, BatchMock, Mishap, Question};
use serde_json::json;

use crate::common::{Qa, QaInput, QaOutput, answer};

const MODELS: [&str; 3] =
    ["openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"];
const POLL: Duration = Duration::from_millis(1);

/// The number in the latest `Q7?` of a request.
fn number_in(question: &Question) -> u32 {
    let after = |(start, _)| question.text[start + 1..].split_once('?')?.0.parse().ok();
    question.text.rmatch_indices('Q').find_map(after).unwrap()
}

/// Answers `Q7?` with `A7`.
fn echo(question: &Question) -> Answer {
    Answer::Text(answer(&format!("A{}", number_in(question))))
}

fn questions(count: u32) -> impl Iterator<Item = QaInput> {
    (0..count).map(|number| QaInput::new(format!("Q{number}?")))
}

fn answers(results: &[Result<Prediction<QaOutput>>]) -> Vec<String> {
    let show = |result: &Result<Prediction<QaOutput>>| match result {
        Ok(out) => out.answer.clone(),
        Err(error) => format!("{:?}", error.kind()),
    };
    results.iter().map(show).collect()
}

/// A vendor, and a folder for a job's journal.
struct Setup {
    mock: BatchMock,
    model: &'static str,
    folder: tempfile::TempDir,
}

impl Setup {
    async fn new(
        model: &'static str,
        answer: impl FnMut(&Question) -> Answer + Send + 'static,
    ) -> Self {
        Self { mock: BatchMock::start(answer).await, model, folder: tempfile::tempdir().unwrap() }
    }

    fn lm(&self) -> LmBuilder {
        self.mock.server.lm_named(self.model).price(Price::new(2.0, 2.0))
    }

    fn cx(&self) -> Context {
        Context::new(self.lm().build().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("job.jsonl")
    }

    async fn run(&self, cx: &Context, count: u32) -> Result<Vec<Result<Prediction<QaOutput>>>> {
        Predict::<Qa>::new()
            .provider_batch(cx, questions(count), self.path())
            .poll_every(POLL)
            .await
    }
}
