use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::batched::BatchJournal;
use super::confusion::choices_of;
use super::outcome::run_and_score;
use super::partial::Partial;
use super::prompts::ExchangeQuota;
use super::runner::{Fallible, Runner, Tolerance, progress_bar};
use super::score::check_mark;
use super::{BoxMetric, Metric, Report, Row, Score, Summary};
use crate::context::{Context, Kind, short_name};
use crate::error::{Error, ErrorKind, Result};
use crate::journal::StepId;
use crate::program::{DEFAULT_CONCURRENCY, Example, Module};
use crate::provider_batch::{JobOptions, check_models};
use crate::util::options::check_nonzero;

const DEFAULT_PROMPTS_KEPT: usize = 500;

/// Runs a program on examples and scores each output with a [`Metric`].
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#).context();
/// let test = [("Capital of Norway?", "Oslo"), ("Capital of Peru?", "Lima")]
///     .map(|(question, answer)| Example::new(QaInput::new(question), answer));
/// let metric = |example: &Example<QaInput, &str>, out: &QaOutput| example.expected == out.answer;
/// let report = Evaluate::new(metric).concurrency(16).run(&cx, &Predict::<Qa>::new(), &test).await?;
/// assert_eq!(report.score(), 0.5);
/// # Ok(()) }
/// ```
#[must_use = "nothing is evaluated until `run` is awaited"]
pub struct Evaluate<'m, I, L, O> {
    pub(super) metric: BoxMetric<'m, I, L, O>,
    pub(super) options: Options,
    /// It is set if model calls go through batch APIs.
    pub(super) batch_journal: Option<BatchJournal<I>>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Options {
    pub concurrency: usize,
    pub tolerance: Tolerance,
    pub progress: bool,
    pub poll_interval: Duration,
    pass_mark: Option<f64>,
    prompts_kept: usize,
}

impl Options {
    pub fn check(&self, examples: usize) -> Result<()> {
        if examples == 0 {
            return Err(Error::unspent(ErrorKind::Config, "there are no examples to evaluate"));
        }
        check_nonzero("concurrency", self.concurrency)?;
        self.pass_mark.map_or(Ok(()), |mark| check_mark("pass_at", mark))
    }

    pub fn runner(&self, examples: usize) -> Runner {
        Runner::new(self.concurrency, self.tolerance, progress_bar(self.progress, examples))
    }

    /// The score under the user's own pass mark, if there is one.
    pub fn with_pass_mark(&self, score: Score) -> Score {
        match self.pass_mark {
            Some(mark) => score.pass_at(mark),
            None => score,
        }
    }
}

impl<I, L, O> Fallible for Row<I, L, O> {
    fn error(&self) -> Option<&Error> {
        self.outcome.error.as_ref()
    }
}

impl<'m, I, L, O> Evaluate<'m, I, L, O> {
    /// An evaluation with this metric.
    pub fn new<S: 'm>(metric: impl Metric<I, L, O, S> + 'm) -> Self {
        let options = Options {
            concurrency: DEFAULT_CONCURRENCY,
            tolerance: Tolerance::OwnFaults,
            progress: true,
            poll_interval: JobOptions::default().poll_interval,
            pass_mark: None,
            prompts_kept: DEFAULT_PROMPTS_KEPT,
        };
        Self { metric: BoxMetric::new(metric), options, batch_journal: None }
    }

    /// Sets how many examples run at once. The default is 8.
    pub fn concurrency(mut self, examples: usize) -> Self {
        self.options.concurrency = examples;
        self
    }

    /// Stops once more than this many examples have ended in an error. A wrong answer is not one.
    ///
    /// By default, a connection failure, a rate limit or an overloaded server stops the run. With
    /// this option, such an example scores 0 and counts towards the limit like any other error.
    pub fn max_errors(mut self, errors: usize) -> Self {
        self.options.tolerance = Tolerance::AtMost(errors);
        self
    }

    /// Sets the score at which an example passes, in place of the metric's own mark.
    pub fn pass_at(mut self, mark: f64) -> Self {
        self.options.pass_mark = Some(mark);
        self
    }

    /// Sets whether a progress bar is shown when standard error is a terminal. By default it is.
    pub fn progress(mut self, shown: bool) -> Self {
        self.options.progress = shown;
        self
    }

    /// Keeps the prompts and replies of this many failing rows, and as many passing ones. The
    /// default is 500.
    pub fn keep_prompts(mut self, rows: usize) -> Self {
        self.options.prompts_kept = rows;
        self
    }
}

impl<I, L, O> Evaluate<'_, I, L, O>
where
    I: Clone + Send + Sync + 'static,
    L: Clone + Send + Sync + 'static,
    O: Send + Sync + 'static,
{
    /// Scores `program` on every example. One whose call fails scores 0.
    ///
    /// # Errors
    ///
    /// The run stops at a bad key or setting, a used-up quota or budget, a request that a
    /// recording lacks, a metric that panics or gives no score from 0 to 1, a server that is away,
    /// busy or silent, or too many errors. Examples in flight finish, and
    /// [`partial`](Self::partial) gets the rows so far from the error.
    pub fn run<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a impl Module<Input = I, Output = O>,
        examples: &'a [Example<I, L>],
    ) -> BoxFuture<'a, Result<Report<I, L, O>>> {
        Box::pin(
            async move { self.run_with_judge(cx, program, cx, examples, &mut Vec::new()).await },
        )
    }

    /// The rows that a run had scored when it stopped with `error`. Each form of this report says
    /// that it is incomplete.
    pub fn partial<'e>(&self, error: &'e Error) -> Option<&'e Report<I, L, O>> {
        error.downcast_ref().map(|partial: &Partial<I, L, O>| &partial.report)
    }

    /// The whole runs that a comparison had made before it stopped with `error`.
    pub fn finished<'e>(&self, error: &'e Error) -> &'e [Report<I, L, O>] {
        error.downcast_ref().map_or(&[], |partial: &Partial<I, L, O>| &partial.finished)
    }

    /// Like [`run`](Self::run), with the metric under `judge_cx`. If it stops early, the `finished`
    /// reports are moved into the error.
    pub(super) async fn run_with_judge(
        &self,
        cx: &Context,
        program: &impl Module<Input = I, Output = O>,
        judge_cx: &Context,
        examples: &[Example<I, L>],
        finished: &mut Vec<Report<I, L, O>>,
    ) -> Result<Report<I, L, O>> {
        let Self { metric, options, .. } = self;
        options.check(examples.len())?;
        let name = short_name(program.module_name());
        let (cx, span) = cx.clone().open(Kind::Evaluation, || format!("evaluate {name}"));
        let cx = &cx;
        let runner = options.runner(examples.len());
        let quota = &ExchangeQuota::new(options.prompts_kept);
        let run_one = |cx: Context, index: usize| async move {
            let example = &examples[index];
            let (recording_cx, recorder) = quota.record(&cx);
            let judge_cx = &judge_cx.clone().at_step_of(&cx);
            let (output, mut outcome) =
                run_and_score(&recording_cx, program, judge_cx, metric, example).await;
            outcome.score = options.with_pass_mark(outcome.score);
            let exchanges = quota.keep(recorder, outcome.score.passed());
            Row { index, example: example.clone(), output, outcome, exchanges }
        };
        let subject = || {
            check_models(cx, program)?;
            Ok(StepId::ROOT.child(&(cx.lm().model(), program.state())))
        };
        let inputs = examples.iter().map(|example| &example.input).collect();
        let mut rows = self.run_each(&runner, cx, subject, inputs, run_one).await?;
        runner.finish();
        let was_cut_short = |row: &mut Row<I, L, O>| {
            row.error.as_ref().is_some_and(|error| runner.was_cut_short(cx, error))
        };
        let unscored: Vec<_> = rows.extract_if(.., was_cut_short).collect();

        let outcomes: Vec<_> = rows.iter().map(|row| &row.outcome).collect();
        let summary = Summary::of(name, examples.len(), &outcomes);
        let mut report = Report { summary, rows, choices: choices_of(program) };
        span.set_count("dspy.examples", report.rows.len());
        span.set("dspy.score", runner.stop_cause().is_none().then(|| report.score()));
        span.end(runner.stop_cause());
        let Some(cause) = runner.stop_cause() else { return Ok(report) };
        let summary = &mut report.summary;
        summary.stopped = Some(cause.to_string());
        for row in unscored {
            summary.spend += row.spend;
            summary.judge_spend += row.judge_spend;
        }
        Err(Partial { report, finished: std::mem::take(finished) }.into_error(cause.clone()))
    }
}

impl<I, L, O> Clone for Evaluate<'_, I, L, O> {
    fn clone(&self) -> Self {
        Self {
            metric: self.metric.clone(),
            options: self.options,
            batch_journal: self.batch_journal.clone(),
        }
    }
}

impl<I, L, O> fmt::Debug for Evaluate<'_, I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluate").field("options", &self.options).finish_non_exhaustive()
    }
}
