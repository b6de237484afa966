use std::fmt;

use futures_util::future::BoxFuture;

use super::confusion::choices_of;
use super::outcome::run_and_score;
use super::partial::Partial;
use super::prompts::Room;
use super::score::check_mark;
use super::stop::{Brake, Tolerance};
use super::{BoxMetric, Metric, Report, Row, Score, Summary};
use crate::context::{Context, Kind, short_name};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{DEFAULT_CONCURRENCY, Example, InOrder, Module};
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
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Options {
    pub concurrency: usize,
    pub tolerance: Tolerance,
    pub progress: bool,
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

    pub fn marked(&self, score: Score) -> Score {
        self.pass_mark.into_iter().fold(score, Score::pass_at)
    }
}

impl<'m, I, L, O> Evaluate<'m, I, L, O> {
    /// An evaluation with this metric.
    pub fn new<S: 'm>(metric: impl Metric<I, L, O, S> + 'm) -> Self {
        let options = Options {
            concurrency: DEFAULT_CONCURRENCY,
            tolerance: Tolerance::OwnFaults,
            progress: true,
            pass_mark: None,
            prompts_kept: DEFAULT_PROMPTS_KEPT,
        };
        Self { metric: BoxMetric::new(metric), options }
    }

    /// Sets how many examples run at once. The default is 8.
    pub fn concurrency(mut self, examples: usize) -> Self {
        self.options.concurrency = examples;
        self
    }

    /// Stops once more than this many examples have ended in an error. A wrong answer is not one.
    ///
    /// Within this number, an example that finds the server away or busy scores 0 like any other
    /// error. By default that stops the run.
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
        Box::pin(async move { self.run_apart(cx, program, cx, examples, &mut Vec::new()).await })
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

    /// Runs with the metric under a context of its own. An error takes the `finished` runs along.
    pub(super) async fn run_apart(
        &self,
        cx: &Context,
        program: &impl Module<Input = I, Output = O>,
        judge_cx: &Context,
        examples: &[Example<I, L>],
        finished: &mut Vec<Report<I, L, O>>,
    ) -> Result<Report<I, L, O>> {
        let Self { metric, options } = self;
        options.check(examples.len())?;
        let name = short_name(program.module_name());
        let (cx, span) = cx.clone().open(Kind::Evaluation, || format!("evaluate {name}"));
        let cx = &cx;
        let brake = &Brake::new(options.tolerance, examples.len());
        let room = &Room::new(options.prompts_kept);
        let row = |index: usize| async move {
            if brake.cause().is_some() {
                return None;
            }
            let (example, (tapped, tap)) = (&examples[index], room.tap(cx));
            let (output, mut outcome) =
                run_and_score(&tapped, program, judge_cx, metric, example).await;
            brake.note(cx, index, outcome.error.as_ref());
            outcome.score = options.marked(outcome.score);
            let exchanges = room.keep(tap, outcome.score.passed());
            Some(Row { index, example: example.clone(), output, outcome, exchanges })
        };
        let jobs = (0..examples.len()).take_while(|_| brake.cause().is_none()).map(row);
        let jobs = InOrder::new(jobs).concurrency(options.concurrency).progress(options.progress);
        let mut rows: Vec<_> = jobs.all().await.into_iter().flatten().collect();
        let is_cut_short = |row: &mut Row<I, L, O>| {
            row.error.as_ref().is_some_and(|error| brake.cut_short(cx, error))
        };
        let unscored: Vec<_> = rows.extract_if(.., is_cut_short).collect();

        let outcomes: Vec<_> = rows.iter().map(|row| &row.outcome).collect();
        let summary = Summary::of(name, examples.len(), &outcomes);
        let mut report = Report { summary, rows, choices: choices_of(program) };
        span.set_count("dspy.examples", report.rows.len());
        span.set("dspy.score", brake.cause().is_none().then(|| report.score()));
        span.end(brake.cause());
        let Some(cause) = brake.cause() else { return Ok(report) };
        let summary = &mut report.summary;
        summary.stopped = Some(cause.to_string());
        for row in unscored {
            summary.spend = summary.spend + row.spend;
            summary.judge_spend = summary.judge_spend + row.judge_spend;
        }
        Err(Partial { report, finished: std::mem::take(finished) }.into_error(cause.clone()))
    }
}

impl<I, L, O> Clone for Evaluate<'_, I, L, O> {
    fn clone(&self) -> Self {
        Self { metric: self.metric.clone(), options: self.options }
    }
}

impl<I, L, O> fmt::Debug for Evaluate<'_, I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluate").field("options", &self.options).finish_non_exhaustive()
    }
}
