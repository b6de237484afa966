//! Runs any module through a vendor's batch API, at half price.
//!
//! The program is run on each input until it needs a reply that its journal lacks. Those requests
//! go to the vendor together. When the replies are in the journal, the program is run again.

mod batches;
mod job;
mod record;
mod rows;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;

pub(crate) use self::job::{Job, JobOptions, check_models};
use crate::context::Context;
use crate::error::Result;
use crate::journal::StepId;
use crate::program::{Module, Prediction};
use crate::util::canonical::comparable;

/// Many calls of one module through a vendor's batch API, from [`Module::provider_batch`].
///
/// Await it for each input's `Result`, in order, or take them one by one with
/// [`next`](Self::next). The outer error is the job's own, such as a rejected key. Nothing is lost
/// by it: the same job, run again, goes on where it was.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = Context::new(Lm::new("anthropic/claude-haiku-5-5")?);
/// let inputs = (0..1_000_000).map(|number| QaInput::new(format!("Is {number} prime?")));
/// let qa = Predict::<Qa>::new();
/// let mut job = qa.provider_batch(&cx, inputs, "job.jsonl");
/// while let Some(result) = job.next().await? {
///     println!("{}", result?.answer);
/// }
/// # Ok(()) }
/// ```
#[must_use = "nothing is sent until the batch is awaited"]
pub struct ProviderBatch<'a, M: Module + ?Sized> {
    job: Job<'a, M::Input, Result<Prediction<M::Output>>>,
    /// Whether each of the module's models can be used.
    check: Result<()>,
}

impl<'a, M: Module<Input: Clone> + ?Sized> ProviderBatch<'a, M> {
    pub(crate) fn new(
        module: &'a M,
        cx: &Context,
        inputs: Box<dyn Iterator<Item = M::Input> + Send + 'a>,
        path: &Path,
    ) -> Self
    where
        M::Input: Serialize,
    {
        let run = move |cx: Context, input| async move {
            let result = module.call(&cx, input).await;
            let error = result.as_ref().err().cloned();
            (result, error)
        };
        let options = JobOptions { path: path.into(), ..JobOptions::default() };
        let job = Job::new(cx, options, StepId::ROOT, inputs, Box::new(comparable), run);
        Self { job, check: check_models(cx, module) }
    }

    /// Sets how often the vendor is asked whether a batch has ended. The default is 60 seconds.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.job.options.poll_interval = interval;
        self
    }

    /// Sets how many inputs may be unfinished at once, which bounds both the memory and the size
    /// of a round. The default is 20,000.
    pub fn max_open_inputs(mut self, inputs: usize) -> Self {
        self.job.options.max_open_inputs = inputs;
        self
    }

    /// Sets for how many inputs your own code, such as a tool, runs at once. The default is 8.
    pub fn concurrency(mut self, inputs: usize) -> Self {
        self.job.options.concurrency = inputs;
        self
    }

    /// The next input's result, or `None` after the last. The job moves only while this is awaited.
    ///
    /// # Errors
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported) for a model with no batch API,
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for an option of zero, the errors of
    /// [`Journal::open`](crate::Journal::open), or the vendor's refusal to take or show a batch.
    pub async fn next(&mut self) -> Result<Option<Result<Prediction<M::Output>>>> {
        self.check.clone()?;
        Ok(self.job.next().await?.map(Result::flatten))
    }
}

impl<'a, M: Module<Input: Clone> + ?Sized + 'a> IntoFuture for ProviderBatch<'a, M> {
    type Output = Result<Vec<Result<Prediction<M::Output>>>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut results = Vec::new();
            while let Some(result) = self.next().await? {
                results.push(result);
            }
            Ok(results)
        })
    }
}

impl<M: Module + ?Sized> fmt::Debug for ProviderBatch<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderBatch").field("options", &self.job.options).finish_non_exhaustive()
    }
}
