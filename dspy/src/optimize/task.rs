//! The program, the metric and the examples, behind a trait that hides their Rust types.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::dataset::Dataset;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::eval::outcome::run_and_score;
use crate::eval::runner::Fallible;
use crate::eval::text::{json, not_json};
use crate::eval::{BoxMetric, Metric, Outcome, Score};
use crate::program::{Example, Module, Predictor, State};
use crate::record::Trace;
use crate::util::canonical;
use crate::util::stored::sha256;
use crate::util::sync::lock;

pub(super) trait Task: Sync {
    fn predictors(&self) -> Vec<(String, &Predictor)>;
    fn overlay(&self, cx: &Context, state: &State) -> Result<Context>;
    fn dataset(&self) -> Result<Dataset>;
    /// Runs the program on a row of the dataset under `cx`, and the metric under `judge_cx`.
    fn run<'a>(
        &'a self,
        cx: &'a Context,
        judge_cx: &'a Context,
        row: usize,
    ) -> BoxFuture<'a, RowOutcome>;
}

pub(super) struct RowOutcome {
    pub outcome: Outcome,
    /// Whether the program gave an output. If it did, an error in the outcome is the metric's.
    pub has_output: bool,
}

impl Fallible for RowOutcome {
    fn error(&self) -> Option<&Error> {
        self.outcome.error.as_ref()
    }
}

pub(super) struct TypedTask<'a, M: Module, L> {
    program: &'a M,
    metric: BoxMetric<'a, M::Input, L, M::Output>,
    train: &'a [Example<M::Input, L>],
    val: &'a [Example<M::Input, L>],
    scores: Mutex<ScoreCache>,
}

/// Scores by row and by the digest of the trace. Candidates whose steps all gave the same outputs
/// share one score, so that a judge is paid once.
type ScoreCache = HashMap<(usize, [u8; 32]), Arc<OnceCell<Score>>>;

impl<'a, M: Module, L> TypedTask<'a, M, L> {
    pub fn new(
        program: &'a M,
        metric: &BoxMetric<'a, M::Input, L, M::Output>,
        train: &'a [Example<M::Input, L>],
        val: &'a [Example<M::Input, L>],
    ) -> Self {
        Self { program, metric: metric.clone(), train, val, scores: Mutex::default() }
    }
}

impl<M, L> Task for TypedTask<'_, M, L>
where
    M: Module<Input: Serialize + Clone + Sync, Output: Sync>,
    L: Serialize + Sync,
{
    fn predictors(&self) -> Vec<(String, &Predictor)> {
        self.program.named_predictors()
    }

    fn overlay(&self, cx: &Context, state: &State) -> Result<Context> {
        self.program.overlay(cx, state)
    }

    fn dataset(&self) -> Result<Dataset> {
        let mut rows = Vec::new();
        let mut input_keys = Vec::new();
        for example in self.train.iter().chain(self.val) {
            rows.push(Example::new(json(&example.input)?, json(&example.expected)?));
            input_keys.push(canonical::comparable(&example.input).map_err(not_json)?);
        }
        Ok(Dataset::new(rows, input_keys, self.train.len()))
    }

    fn run<'a>(
        &'a self,
        cx: &'a Context,
        judge_cx: &'a Context,
        row: usize,
    ) -> BoxFuture<'a, RowOutcome> {
        let example = self.train.get(row).unwrap_or_else(|| &self.val[row - self.train.len()]);
        let metric = BoxMetric::new::<()>(CachedMetric { task: self, row });
        Box::pin(async move {
            let (output, outcome) =
                run_and_score(cx, self.program, judge_cx, &metric, example).await;
            RowOutcome { outcome, has_output: output.is_some() }
        })
    }
}

struct CachedMetric<'a, 't, M: Module, L> {
    task: &'a TypedTask<'t, M, L>,
    row: usize,
}

impl<M, L: Sync> Metric<M::Input, L, M::Output> for CachedMetric<'_, '_, M, L>
where
    M: Module<Input: Sync, Output: Sync>,
{
    async fn score(
        &self,
        cx: &Context,
        example: &Example<M::Input, L>,
        output: &M::Output,
        trace: &Trace,
    ) -> Result<Score> {
        let score = || self.task.metric.score(cx, example, output, trace);
        // A trace with no calls says nothing about the output, so it cannot serve as a key.
        if trace.calls().len() == 0 {
            return score().await;
        }
        let key = (self.row, sha256(format!("{trace:?}")));
        let cell = Arc::clone(lock(&self.task.scores).entry(key).or_default());
        cell.get_or_try_init(score).await.cloned()
    }
}
