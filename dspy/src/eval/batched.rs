//! An evaluation through a vendor's batch API.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::Evaluate;
use super::runner::{Fallible, Runner};
use crate::context::Context;
use crate::error::Result;
use crate::journal::StepId;
use crate::provider_batch::{Job, JobOptions};
use crate::util::canonical::comparable;
use crate::util::sync::lock;

/// The journal of a batched evaluation, and how it tells the inputs apart.
pub(super) type BatchJournal<I> = (PathBuf, fn(&I) -> serde_json::Result<Value>);

impl<I, L, O> Evaluate<'_, I, L, O> {
    /// Sends the model calls of the program and of the metric through their vendors' batch APIs, at
    /// half price, as [`Module::provider_batch`](crate::Module::provider_batch) does. `journal` is
    /// the file from which an interrupted evaluation goes on.
    ///
    /// The report's latencies then mean nothing, and errors stop the run only once every example
    /// has been tried.
    pub fn provider_batch(mut self, journal: impl AsRef<Path>) -> Self
    where
        I: Serialize,
    {
        self.batch_journal = Some((journal.as_ref().into(), |input| comparable(input)));
        self
    }

    /// Sets how often the vendor is asked whether a batch has ended. The default is 60 seconds.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// Has `runner` judge the result of `run_one` for the index of each input. `subject` tells the
    /// evaluations that share a journal apart.
    pub(super) async fn run_each<T, F>(
        &self,
        runner: &Runner,
        cx: &Context,
        subject: impl FnOnce() -> Result<StepId>,
        inputs: Vec<&I>,
        run_one: impl Fn(Context, usize) -> F + Sync,
    ) -> Result<Vec<T>>
    where
        I: Sync,
        T: Fallible + Send,
        F: Future<Output = T> + Send,
    {
        let count = inputs.len();
        let Some((path, describe)) = self.batch_journal.clone() else {
            return Ok(runner.run(cx, count, |index| run_one(cx.clone(), index)).await);
        };
        let options = JobOptions {
            path,
            poll_interval: self.options.poll_interval,
            concurrency: self.options.concurrency,
            ..JobOptions::default()
        };
        let run_one = &run_one;
        let run = move |cx, index| async move {
            let result = run_one(cx, index).await;
            let error = result.error().cloned();
            (result, error)
        };
        let describe = Box::new(move |index: &usize| describe(inputs[*index]));
        let mut job = Job::new(cx, options, subject()?, Box::new(0..count), describe, run);
        let mut results = Vec::new();
        while let Some(result) = job.next().await? {
            results.push(Some(result?));
        }
        let results = Mutex::new(results);
        let judged =
            runner.run(cx, count, |index| std::future::ready(lock(&results)[index].take()));
        Ok(judged.await.into_iter().flatten().collect())
    }
}

impl<T: Fallible> Fallible for Option<T> {
    fn error(&self) -> Option<&crate::Error> {
        self.as_ref()?.error()
    }
}
