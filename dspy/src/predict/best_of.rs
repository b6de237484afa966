use std::fmt;
use std::sync::Arc;

use crate::context::{Context, Event};
use crate::error::{Error, Result};
use crate::program::{Module, Update, delegate_parameters};
use crate::record::Trace;
use crate::util::options::{bad_option, zero_option};

type Reward<M> = Arc<dyn Fn(&<M as Module>::Input, &<M as Module>::Output) -> f64 + Send + Sync>;

/// Runs a module up to `n` times, one after another, and gives the output with the best reward.
///
/// It stops early at a reward of 1, or at the [`threshold`](Self::threshold). Every try is counted
/// in the usage, and only the winner is in the trace.
///
/// ```
/// # use dspy::prelude::*;
/// # use dspy::testing::Scripted;
/// sig!(Qa: question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let model = Scripted::replies([r#"{"answer": "It is Oslo"}"#, r#"{"answer": "Oslo"}"#]);
/// let one_word = BestOfN::new(Predict::<Qa>::new(), 3, |_, out| {
///     1.0 / out.answer.split_whitespace().count().max(1) as f64
/// });
/// let out = one_word.call(&model.context(), QaInput::new("Capital of Norway?")).await?;
/// assert_eq!(out.answer, "Oslo");
/// assert_eq!(model.calls(), 2); // the second try had a reward of 1
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct BestOfN<M: Module> {
    module: M,
    n: usize,
    reward: Reward<M>,
    threshold: f64,
}

/// One successful run of a module that runs several times.
pub(super) struct Try<T> {
    pub output: T,
    pub trace: Trace,
}

/// Runs `module` without adding to the caller's trace.
pub(super) async fn run_aside<M: Module>(
    module: &M,
    cx: &Context,
    input: M::Input,
) -> Result<Try<M::Output>> {
    let cx = cx.aside();
    let prediction = module.call(&cx, input).await?;
    Ok(Try { trace: prediction.trace().clone(), output: prediction.into_inner() })
}

impl<M: Module<Input: Clone>> BestOfN<M> {
    /// Wraps `module`. A higher reward is better.
    pub fn new(
        module: M,
        n: usize,
        reward: impl Fn(&M::Input, &M::Output) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { module, n, reward: Arc::new(reward), threshold: 1.0 }
    }

    /// Sets the reward that is good enough to stop at. The default is 1.
    #[must_use]
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// `prepare` gives the next try's context, from the trace and reward of one that fell short.
    pub(super) async fn search<F>(
        &self,
        cx: &Context,
        input: M::Input,
        prepare: impl Fn(Trace, f64, f64) -> F,
    ) -> Result<M::Output>
    where
        F: Future<Output = Result<Context>>,
    {
        if self.threshold.is_nan() {
            return Err(bad_option("`threshold` is NaN, which no reward can reach"));
        }
        let mut best: Option<(f64, Try<M::Output>)> = None;
        let mut last_error = zero_option("n");
        let mut next = Ok(cx.clone());
        for number in 0..self.n {
            let tried = match &next {
                Ok(next) => {
                    run_aside(&self.module, &next.with_sample(number as u32), input.clone()).await
                }
                Err(error) => Err(Error::clone(error)),
            };
            match tried {
                Ok(tried) => {
                    let reward = (self.reward)(&input, &tried.output);
                    if reward.is_nan() {
                        return Err(Error::other("the reward is NaN"));
                    }
                    cx.emit_with(|path| Event::Score {
                        path,
                        name: "reward".into(),
                        value: reward.into(),
                        comment: None,
                        span: cx.span_id(),
                    });
                    let trace = tried.trace.clone();
                    if best.as_ref().is_none_or(|(best, _)| reward > *best) {
                        best = Some((reward, tried));
                    }
                    if reward >= self.threshold || number + 1 == self.n {
                        break;
                    }
                    next = prepare(trace, reward, self.threshold).await;
                }
                Err(error) if error.is_bad_answer() => last_error = error,
                // Another try would fail the same way, but what was paid for is still good.
                Err(error) => {
                    last_error = error;
                    break;
                }
            }
            cx.send_update(Update::Restart { predictor: None, failures: Vec::new() });
        }
        let (_, best) = best.ok_or(last_error)?;
        cx.adopt(&best.trace);
        Ok(best.output)
    }
}

delegate_parameters!([M: Module] BestOfN<M>, module as "module");

impl<M: Module<Input: Clone>> Module for BestOfN<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        self.search(cx, input, |_, _, _| std::future::ready(Ok(cx.clone()))).await
    }

    fn module_name(&self) -> &'static str {
        "BestOfN"
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for BestOfN<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BestOfN")
            .field("module", &self.module)
            .field("n", &self.n)
            .field("threshold", &self.threshold)
            .finish_non_exhaustive()
    }
}
