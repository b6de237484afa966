//! An algorithm with a metric and options.

use std::fmt;
use std::path::Path;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::forecast::forecast;
use super::options::Options;
use super::predictors::{install, unshare};
use super::search::optimize;
use super::task::TypedTask;
use super::{Algorithm, BoxAlgorithm, Forecast, Run};
use crate::context::{Budget, Context};
use crate::error::Result;
use crate::eval::{BoxMetric, Metric};
use crate::lm::Lm;
use crate::program::{Example, Module};

/// Tunes a program with the [`Algorithm`] `A`. [`Mipro`](super::Mipro) and the other optimizers
/// are names for this type.
///
/// `I`, `L` and `O` are the types of the input, the label and the output. An option that the
/// algorithm has no use for, such as a teacher where no demos are made, is refused by `compile`.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Route: ticket -> team);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let model = dspy::testing::Scripted::new().otherwise(|request| {
/// #     let team = if request.messages.len() > 2 { "billing" } else { "unknown" };
/// #     Ok(dspy::Reply::new(format!(r#"{{"team": "{team}"}}"#)))
/// # });
/// # let cx = model.context();
/// # let examples: Vec<ExampleOf<Route>> = (0..60)
/// #     .map(|number| RouteInput::new(format!("Invoice {number} is wrong.")))
/// #     .map(|input| Example::new(input, RouteOutput { team: "billing".into() }))
/// #     .collect();
/// // The scripted model in `cx` answers correctly only if its prompt has demos.
/// let (train, val) = examples.split_at(20);
/// let metric = |example: &ExampleOf<Route>, out: &RouteOutput| example.expected == *out;
/// let mut program = Predict::<Route>::new();
///
/// let run = LabeledFewShot::new(metric).k(4).compile(&cx, &mut program, train, val).await?;
/// assert!(run.score() > run.baseline());
/// assert!(run.confirmation.verdict.is_installed());
/// # Ok(()) }
/// ```
#[must_use = "nothing is optimized until `compile` is awaited"]
pub struct Optimizer<'m, A, I, L, O> {
    algorithm: A,
    pub(super) metric: BoxMetric<'m, I, L, O>,
    pub(super) options: Options,
}

impl<'m, A: Algorithm, I, L, O> Optimizer<'m, A, I, L, O> {
    /// An optimizer that raises this metric, with the algorithm's default settings.
    pub fn new<S: 'm>(metric: impl Metric<I, L, O, S> + 'm) -> Self
    where
        A: Default,
    {
        Self::with_algorithm(A::default(), metric)
    }

    /// An optimizer that raises this metric with this algorithm.
    pub fn with_algorithm<S: 'm>(algorithm: A, metric: impl Metric<I, L, O, S> + 'm) -> Self {
        Self { algorithm, metric: BoxMetric::new(metric), options: Options::default() }
    }

    /// The algorithm.
    pub fn algorithm(&self) -> &A {
        &self.algorithm
    }

    /// The algorithm, to change its settings.
    pub fn algorithm_mut(&mut self) -> &mut A {
        &mut self.algorithm
    }

    /// Hides the algorithm's type, so that an optimizer can be chosen at run time.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
    /// let optimizers = [Mipro::new(metric).boxed(), KnnFewShot::new(metric).k(8).boxed()];
    /// ```
    pub fn boxed(self) -> Optimizer<'m, BoxAlgorithm, I, L, O>
    where
        A: 'static,
    {
        let algorithm = BoxAlgorithm::new(self.algorithm);
        Optimizer { algorithm, metric: self.metric, options: self.options }
    }

    /// Sets the seed, which is 0 by default. Given the same replies, a seed gives the same result
    /// at any concurrency.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Sets how many examples run at once. The default is 8.
    pub fn concurrency(mut self, examples: usize) -> Self {
        self.options.concurrency = examples;
        self
    }

    /// Limits the total that one `compile` spends, including calls to the proposer and to judges. A
    /// search among many candidates stops early enough to check the best one on held-out examples.
    /// A limit on calls also reduces the planned number of runs to fit.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = Some(budget);
        self
    }

    /// Appends each model reply to this file, so that an interrupted `compile` can resume. If the
    /// file exists, its replies are replayed and only the remaining calls are paid for.
    pub fn checkpoint(mut self, path: impl AsRef<Path>) -> Self {
        self.options.checkpoint = Some(path.as_ref().into());
        self
    }

    /// Leaves alone the predictor with this name, or all those in the field with this name.
    pub fn freeze(mut self, name: impl Into<String>) -> Self {
        self.options.frozen.push(name.into());
        self
    }

    /// Sets the score at which a run passes, in place of the metric's own mark.
    pub fn pass_at(mut self, mark: f64) -> Self {
        self.options.pass_at = Some(mark);
        self
    }

    /// Sets whether a progress bar is shown when standard error is a terminal. By default it is.
    pub fn progress(mut self, shown: bool) -> Self {
        self.options.progress = shown;
        self
    }

    /// Sets the teacher: the model that runs the program on training examples to bootstrap demos.
    pub fn teacher_lm(mut self, lm: Lm) -> Self {
        self.options.teacher = Some(lm);
        self
    }

    /// Has this model write the instructions, in place of the context's.
    pub fn proposer_lm(mut self, lm: Lm) -> Self {
        self.options.proposer = Some(lm);
        self
    }

    /// Keeps this text, word for word, in each instruction that has it now.
    pub fn freeze_text(mut self, text: impl Into<String>) -> Self {
        self.options.frozen_texts.push(text.into());
        self
    }

    /// Sets whether the search also tries other [prompt formats](crate::program::Format). By
    /// default it does, unless the algorithm makes only one candidate.
    pub fn formats(mut self, tried: bool) -> Self {
        self.options.formats = Some(tried);
        self
    }

    /// Stops the search once a candidate's validation score reaches `score`. The default is 1.
    pub fn stop_at(mut self, score: f64) -> Self {
        self.options.stop_at = Some(score);
        self
    }

    /// Confirms the winner on every validation example that took no part in choosing it, at the
    /// cost of the added runs. By default the comparison ends once its result is clear.
    pub fn full_validation(mut self, full: bool) -> Self {
        self.options.full_validation = full;
        self
    }

    /// Sets whether the best candidate's new demos are halved repeatedly, for as long as its score
    /// does not drop. This is on by default for algorithms that compare many candidates, and off
    /// for those that make a single one.
    pub fn prune_demos(mut self, pruned: bool) -> Self {
        self.options.prune_demos = Some(pruned);
        self
    }

    /// Caps each predictor's prompt: its instruction, schema and demos, without the input. A
    /// candidate loses demos until it fits, and is skipped if that is not enough.
    ///
    /// The tokens are estimated from the text, and the estimate leans high, most of all for a demo
    /// with an attachment. `compile` refuses a cap that the program is over already.
    pub fn max_prompt_tokens(mut self, tokens: u64) -> Self {
        self.options.max_prompt_tokens = Some(tokens);
        self
    }

    /// Sets the penalty that is subtracted from a candidate's score for each 1,000 prompt tokens.
    /// The default is 0, so that length only breaks ties.
    ///
    /// With 0.05, a prompt that is 400 tokens longer has to score two points more, and one that
    /// much shorter may score two points less. To work it out from money, divide the price of
    /// 1,000 input tokens by what a wrong answer costs you.
    pub fn token_penalty(mut self, score_per_1000_tokens: f64) -> Self {
        self.options.token_penalty = score_per_1000_tokens;
        self
    }
}

impl<A: Algorithm, I, L, O> Optimizer<'_, A, I, L, O>
where
    I: Serialize + Clone + Send + Sync + 'static,
    L: Serialize + Sync,
    O: Send + Sync + 'static,
{
    /// Tunes `program`. It makes candidates from `train`, chooses the best on `val`, and compares
    /// that one with the original on held-out examples. The program is changed only if the
    /// candidate passes that check, and [`Run::confirmation`] says whether it did.
    ///
    /// Fields that share a predictor each get a copy of it, and are tuned apart.
    ///
    /// # Errors
    ///
    /// A bad key or setting, a server that is away or stops answering, an input that is in both
    /// sets, a predictor made inside `forward`, or an error in every run. An error, like a dropped
    /// future, leaves the state of `program` as it was.
    pub fn compile<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a mut impl Module<Input = I, Output = O>,
        train: &'a [Example<I, L>],
        val: &'a [Example<I, L>],
    ) -> BoxFuture<'a, Result<Run>> {
        Box::pin(async move {
            unshare(program)?;
            let task = TypedTask::new(&*program, &self.metric, train, val);
            let run = optimize(&self.algorithm, &self.options, cx, &task).await?;
            drop(task);
            install(program, &run.trials[run.best].state)?;
            Ok(run)
        })
    }

    /// What [`compile`](Self::compile) is expected to spend, without a call.
    ///
    /// # Errors
    /// Where `compile` would refuse the settings or the examples.
    pub fn estimate(
        &self,
        cx: &Context,
        program: &impl Module<Input = I, Output = O>,
        train: &[Example<I, L>],
        val: &[Example<I, L>],
    ) -> Result<Forecast> {
        let task = TypedTask::new(program, &self.metric, train, val);
        forecast(&self.algorithm, &self.options, cx, &task)
    }
}

impl<A: Clone, I, L, O> Clone for Optimizer<'_, A, I, L, O> {
    fn clone(&self) -> Self {
        Self {
            algorithm: self.algorithm.clone(),
            metric: self.metric.clone(),
            options: self.options.clone(),
        }
    }
}

impl<A: fmt::Debug, I, L, O> fmt::Debug for Optimizer<'_, A, I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("algorithm", &self.algorithm)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
