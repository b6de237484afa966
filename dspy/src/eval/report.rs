use std::fmt;
use std::ops::Deref;

use super::{Exchange, Interval, Outcome, Summary};
use crate::program::Example;

/// What [`Evaluate`](super::Evaluate) found: the totals, and one row for each example, in order.
///
/// It prints as a table, and [`save`](Self::save) writes it as JSON, CSV or an HTML page.
/// [`load`](Self::load) reads the JSON back.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#).context();
/// let test = [("Capital of Norway?", "Oslo"), ("Capital of Peru?", "Lima")]
///     .map(|(question, answer)| Example::new(QaInput::new(question), answer));
/// let metric = |ex: &Example<QaInput, &str>, out: &QaOutput| ex.expected == out.answer;
/// let report = Evaluate::new(metric).run(&cx, &Predict::<Qa>::new(), &test).await?;
///
/// let missed: Vec<_> = report.failures().map(|row| row.example.expected).collect();
/// assert_eq!(missed, ["Lima"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Report<I, L, O> {
    pub(super) summary: Summary,
    pub(super) rows: Vec<Row<I, L, O>>,
    /// The names in the enums that the program's predictors answer with.
    pub(super) choices: Vec<String>,
}

/// One example in a [`Report`]. It derefs to its [`Outcome`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Row<I, L, O> {
    /// The example's position among those given, from zero.
    pub index: usize,
    /// The input and the label.
    pub example: Example<I, L>,
    /// The program's output, unless it failed.
    pub output: Option<O>,
    /// The score, the error and what was spent.
    pub outcome: Outcome,
    /// The prompts and replies, within [`keep_prompts`](super::Evaluate::keep_prompts).
    pub exchanges: Vec<Exchange>,
}

impl<I, L, O> Deref for Row<I, L, O> {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl<I, L, O> Report<I, L, O> {
    /// The mean score, from 0 to 1. An error counts as 0.
    pub fn score(&self) -> f64 {
        self.summary.score.mean
    }

    /// The mean score with its 95% confidence interval.
    pub fn interval(&self) -> Interval {
        self.summary.score
    }

    /// The share of the examples that passed.
    pub fn pass_rate(&self) -> f64 {
        self.summary.pass_rate()
    }

    /// The counts, tokens, cost and latency.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Every row, in the order of the examples.
    pub fn rows(&self) -> &[Row<I, L, O>] {
        &self.rows
    }

    /// The rows that did not pass, errors included.
    pub fn failures(&self) -> impl Iterator<Item = &Row<I, L, O>> {
        self.rows.iter().filter(|row| !row.score.passed())
    }
}

impl<I, L, O> fmt::Debug for Report<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("summary", &self.summary).finish_non_exhaustive()
    }
}
