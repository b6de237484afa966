//! Runs a program on one example and scores its output.

use std::time::Duration;

use tokio::time::Instant;

use super::stop::{ends_run, is_outage, is_unanswered, stopped_by};
use super::{BoxMetric, Metric, Score};
use crate::context::{BudgetWatch, Context, Kind, Tally};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Example, Module};
use crate::record::{Attempt, AttemptStatus, SpanId, Spend, Trace};
use crate::util::sync::catch_panic;

/// How one example went. A [`Row`](super::Row) derefs to it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The score and feedback. It is 0 after an error.
    pub score: Score,
    /// Why the program gave no output, or else why the metric gave no score.
    pub error: Option<Error>,
    /// What the program spent.
    pub spend: Spend,
    /// What the metric spent.
    pub judge_spend: Spend,
    /// How long the program took.
    pub latency: Duration,
    /// The program's attempts.
    pub attempts: Vec<Attempt>,
    /// The program's successful predictor calls, and its tool calls.
    pub trace: Trace,
    /// The root of the example's own exported trace, if there is one.
    pub span_id: Option<SpanId>,
}

impl Outcome {
    pub(super) fn status(&self) -> &'static str {
        match (&self.error, self.score.passed()) {
            (Some(_), _) => "error",
            (None, true) => "pass",
            (None, false) => "fail",
        }
    }

    /// The error, or else all the feedback, one text a line.
    pub(super) fn remarks(&self) -> String {
        let notes = self.score.notes().map(|(predictor, text)| match predictor {
            Some(predictor) => format!("{predictor}: {text}"),
            None => text.into(),
        });
        self.error.iter().map(Error::to_string).chain(notes).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.error.as_ref().is_some_and(is_unanswered)
    }

    pub(super) fn has_abstained(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Abstained)
    }
}

/// Runs `program` under `cx` and `metric` under `judge_cx`, so that a candidate prompt or another
/// model on the first leaves the judge as it is. Neither adds to the caller's trace.
pub(crate) async fn run_and_score<M, L: Sync>(
    cx: &Context,
    program: &M,
    judge_cx: &Context,
    metric: &BoxMetric<'_, M::Input, L, M::Output>,
    example: &Example<M::Input, L>,
) -> (Option<M::Output>, Outcome)
where
    M: Module<Input: Clone + Sync, Output: Sync> + ?Sized,
{
    let budget_watch = BudgetWatch::of(cx);
    let cx = cx.with_value(budget_watch.clone()).aside();
    let (cx, span) = cx.open(Kind::Example, || "example".into());
    let judge_cx = &judge_cx.under(&cx);
    let started = Instant::now();
    let call = async { Ok(program.call(&cx, example.input.clone()).await?.into_inner()) };
    let result = catch_panic(|| "the program".into(), call).await;
    let latency = started.elapsed();
    let mut tally = cx.take_tally();

    let mut judge_spend = Spend::default();
    let scored = match &result {
        Ok(_) if let Some(error) = hidden_error(&cx, &budget_watch, &tally.attempts) => Err(error),
        Ok(output) => {
            let (scored, spend) =
                score_aside(judge_cx, metric, example, output, &tally.trace).await;
            judge_spend = spend;
            scored
        }
        Err(error) => {
            tally.trace = error.trace().clone();
            Err(error.clone())
        }
    };
    let error = scored.as_ref().err().cloned();
    let score = scored.unwrap_or_else(|_| Score::new(0.0));
    let feedback = || score.notes().map(|(_, text)| text).collect::<Vec<_>>().join("\n");
    // The 0 of an example that a bad key, a used-up budget or an outage cut short is not reported.
    if !error.as_ref().is_some_and(|error| ends_run(&cx, error) || is_outage(error)) {
        judge_cx.score_metric(score.value(), feedback);
        span.set("dspy.score", score.value());
    }
    let span_id = span.id();
    span.end(error.as_ref());
    tally.attempts.shrink_to_fit();
    let Tally { spend, attempts, trace, .. } = tally;
    let outcome = Outcome { score, error, spend, judge_spend, latency, attempts, trace, span_id };
    (result.ok(), outcome)
}

/// An error that the program went on after, and that makes its output say nothing about the model.
/// Either the run's budget refused a call, or no call at all got through.
fn hidden_error(cx: &Context, budget_watch: &BudgetWatch, attempts: &[Attempt]) -> Option<Error> {
    if let Some(refusal) = budget_watch.refusal() {
        return Some(stopped_by("the budget cut the program short", refusal));
    }
    let error_of = |attempt: &Attempt| {
        let AttemptStatus::Failed(kind) = attempt.status else { return None };
        let error =
            Error::new(kind, attempt.failures.first().map_or("", |failure| &failure.expected));
        (ends_run(cx, &error) || is_unanswered(&error)).then_some(error)
    };
    let errors: Vec<_> = attempts.iter().filter_map(error_of).collect();
    let refusal = errors.iter().find(|error| error.kind() == ErrorKind::Budget);
    let cause = refusal.or(errors.last().filter(|_| errors.len() == attempts.len()))?;
    Some(stopped_by("the program went on without the model", cause))
}

/// Runs a metric, and gives what it spent as well.
pub(super) async fn score_aside<I: Sync, L: Sync, O: Sync>(
    cx: &Context,
    metric: &BoxMetric<'_, I, L, O>,
    example: &Example<I, L>,
    output: &O,
    trace: &Trace,
) -> (Result<Score>, Spend) {
    let (cx, span) = cx.aside().open(Kind::Metric, || "metric".into());
    // The inner result tells a panic of the metric from the error of a module that it called.
    let scoring = async { Ok(metric.score(&cx, example, output, trace).await) };
    let score = span.over(catch_panic(|| "the metric".into(), scoring)).await;
    // As with a score of NaN, the fault is not the program's, and a 0 would say that it is.
    let score = score.unwrap_or_else(|panic| Err(panic.with_kind(ErrorKind::Config)));
    let score = score.map_err(|error| error.context("while scoring"));
    span.end(score.as_ref().err());
    (score, cx.take_tally().spend)
}
