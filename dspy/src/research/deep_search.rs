use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::Findings;
use super::gather::{Gatherer, search_options};
use super::roles::{check_sources, role_models};
use super::{AnswerFromNotes, AnswerFromNotesInput, Note, Source};
use crate::Parameters;
use crate::context::Context;
use crate::error::Result;
use crate::predict::Predict;
use crate::program::{Module, ModuleKind};
use crate::record::Passage;

/// The share of each budget that is kept for writing the answer.
const WRITING_SHARE: f64 = 0.2;

/// Searches, reads and reasons until it can answer a question, and cites what it read.
///
/// It stops at its step cap or the context's budget, and then answers from what it has. If a
/// failure or the budget left it with no notes at all, that is its error.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"query": "tide"}"#, r#"{"notes": ["At noon."]}"#,
/// #     r#"{"next": "answer"}"#, r#"{"answer": "At noon.", "sources": [1]}"#]).context();
/// let search = DeepSearch::new(Index::bm25([Passage::new("tides", "High tide is at noon.")])?);
/// let cx = cx.with_budget(Budget::tokens(20_000));
/// let out = search.call(&cx, "When is high tide?".into()).await?;
/// assert!(out.complete);
/// assert_eq!((&*out.answer, &*out.citations[0].id), ("At noon.", "tides"));
/// # Ok(()) }
/// ```
#[derive(Clone, Parameters)]
pub struct DeepSearch {
    search: Gatherer,
    writer: Predict<AnswerFromNotes>,
}

/// What [`DeepSearch`] takes. A string converts into it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeepSearchInput {
    /// What is to be found out.
    pub question: String,
}

impl DeepSearchInput {
    /// The input for this question.
    pub fn new(question: impl Into<String>) -> Self {
        Self { question: question.into() }
    }
}

impl<T: Into<String>> From<T> for DeepSearchInput {
    fn from(question: T) -> Self {
        Self::new(question)
    }
}

/// What [`DeepSearch`] found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DeepSearchOutput {
    /// The answer. It is the notes, a line each, if no model could write one, and so is empty if
    /// nothing was found.
    pub answer: String,
    /// Whether the notes were judged to be enough, and the answer was written from them.
    pub complete: bool,
    /// Every note that was taken.
    pub notes: Vec<Note>,
    /// The pages that the answer rests on, each with the text that was read.
    pub citations: Vec<Passage>,
    /// Whether a budget cut the work short.
    pub budget_exhausted: bool,
    /// A message for each thing that was skipped or cut short, such as a page that failed to load.
    pub warnings: Vec<String>,
}

impl DeepSearch {
    /// Searches `source`, which may be any [`Retriever`](crate::Retriever).
    pub fn new(source: impl Source) -> Self {
        let writer = Predict::<AnswerFromNotes>::new()
            .validate(|input, out| check_sources(&input.notes, &out.sources));
        Self { search: Gatherer::new(source), writer }
    }

    search_options!();

    role_models! {
        /// Has this model write the answer.
        writer_lm: writer;
    }
}

impl Module for DeepSearch {
    type Input = DeepSearchInput;
    type Output = DeepSearchOutput;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, input: DeepSearchInput) -> Result<DeepSearchOutput> {
        let question = input.question;
        self.search.check(&question)?;
        let mut found = Findings::default();
        let searching = cx.holding_back(WRITING_SHARE, 1);
        let is_enough = self.search.gather(&searching, &question, None, &mut found).await?;
        if !is_enough && !found.log.budget_exhausted {
            found
                .log
                .warn(cx, "`max_steps` or the queries ran out before the notes were enough".into());
        }
        let written = if found.notes.is_empty() {
            found.log.check()?;
            None
        } else {
            let input = AnswerFromNotesInput { question, notes: found.notes.clone() };
            let answer = self.writer.call(cx, input).await;
            found.log.tolerate(cx, "no answer was written", answer)?
        };
        let notes = found.all_notes();
        let (answer, citations) = match &written {
            Some(out) => (out.answer.clone(), found.cited(&out.sources).cloned().collect()),
            None => {
                (notes.iter().map(|note| &*note.text).collect::<Vec<_>>().join("\n"), found.pages)
            }
        };
        Ok(DeepSearchOutput {
            answer,
            complete: is_enough && written.is_some(),
            notes,
            citations,
            budget_exhausted: found.log.budget_exhausted,
            warnings: found.log.warnings,
        })
    }
}

impl fmt::Debug for DeepSearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeepSearch")
            .field("max_steps", &self.search.max_steps)
            .finish_non_exhaustive()
    }
}
