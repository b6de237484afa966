use crate::context::Context;
use crate::error::Result;
use crate::eval::{BoxMetric, Metric, Score};
use crate::program::Example;
use crate::record::Trace;

/// Metrics that must all pass, from [`all_of`].
#[derive(Debug, Clone)]
#[must_use]
pub struct AllOf<'m, I, L, O>(Vec<BoxMetric<'m, I, L, O>>);

/// A weighted mean of metrics, from [`weighted`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Weighted<'m, I, L, O>(Vec<(f64, BoxMetric<'m, I, L, O>)>);

/// Joins metrics of any form as [`Score::all_of`] does. They run in order, and a score of zero
/// skips the rest, so put a judge last.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let metric = dspy::metrics::all_of(|ex: &ExampleOf<Qa>, out: &QaOutput| ex.expected == *out)
///     .and(|_: &ExampleOf<Qa>, _: &QaOutput, trace: &Trace| trace.steps().len() < 3);
/// ```
pub fn all_of<'m, I, L, O, S: 'm>(first: impl Metric<I, L, O, S> + 'm) -> AllOf<'m, I, L, O> {
    AllOf(Vec::new()).and(first)
}

/// Joins metrics of any form as [`Score::weighted`] does.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let metric = dspy::metrics::weighted(3.0, |ex: &ExampleOf<Qa>, out: &QaOutput| ex.expected == *out)
///     .and(1.0, |_: &ExampleOf<Qa>, out: &QaOutput| out.answer.len() < 80);
/// ```
pub fn weighted<'m, I, L, O, S: 'm>(
    weight: f64,
    first: impl Metric<I, L, O, S> + 'm,
) -> Weighted<'m, I, L, O> {
    Weighted(Vec::new()).and(weight, first)
}

impl<'m, I, L, O> AllOf<'m, I, L, O> {
    /// Adds a metric.
    pub fn and<S: 'm>(mut self, metric: impl Metric<I, L, O, S> + 'm) -> Self {
        self.0.push(BoxMetric::new(metric));
        self
    }
}

impl<'m, I, L, O> Weighted<'m, I, L, O> {
    /// Adds a metric with its weight.
    pub fn and<S: 'm>(mut self, weight: f64, metric: impl Metric<I, L, O, S> + 'm) -> Self {
        self.0.push((weight, BoxMetric::new(metric)));
        self
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, L: Sync, O: Sync> Metric<I, L, O> for AllOf<'_, I, L, O> {
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        trace: &Trace,
    ) -> Result<Score> {
        let mut all = Score::new(1.0);
        for metric in &self.0 {
            all = Score::all_of([all, metric.score(cx, example, output, trace).await?]);
            if all.value() == 0.0 {
                break;
            }
        }
        Ok(all)
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, L: Sync, O: Sync> Metric<I, L, O> for Weighted<'_, I, L, O> {
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        trace: &Trace,
    ) -> Result<Score> {
        let mut scores = Vec::new();
        for (weight, metric) in &self.0 {
            scores.push((*weight, metric.score(cx, example, output, trace).await?));
        }
        Ok(Score::weighted(scores))
    }
}
