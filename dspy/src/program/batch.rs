use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, StreamExt};
use indicatif::ProgressBar;
use tokio::sync::Semaphore;

use super::{Module, Prediction};
use crate::context::Context;
use crate::error::Result;

const DEFAULT_CONCURRENCY: usize = 8;
/// How many results may wait behind a slow call, for each call in flight.
const LOOKAHEAD: usize = 16;

/// Many calls of one module, from [`Module::batch`]. Each input gets its own `Result`, in order.
///
/// Await it for all the results, or take them one by one with [`next`](Self::next) or as a
/// [`Stream`]; then memory stays bounded however many inputs there are.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "yes"}"#).context();
/// let inputs = ["Is ice cold?", "Is fire hot?"].map(QaInput::new);
/// let results = Predict::<Qa>::new().batch(&cx, inputs).concurrency(4).await;
/// assert!(results.iter().all(Result::is_ok));
/// # }
/// ```
#[must_use = "nothing is sent until the batch is awaited"]
pub struct Batch<'a, M: Module + ?Sized> {
    module: &'a M,
    cx: Context,
    inputs: std::iter::Fuse<Box<dyn Iterator<Item = M::Input> + Send + 'a>>,
    window: usize,
    permits: Arc<Semaphore>,
    calls: FuturesOrdered<BoxFuture<'a, Result<Prediction<M::Output>>>>,
    bar: Option<ProgressBar>,
}

impl<'a, M: Module + ?Sized> Batch<'a, M> {
    pub(super) fn new(
        module: &'a M,
        cx: Context,
        inputs: Box<dyn Iterator<Item = M::Input> + Send + 'a>,
    ) -> Self {
        let (inputs, permits, calls) =
            (inputs.fuse(), Arc::new(Semaphore::new(0)), FuturesOrdered::new());
        Self { module, cx, inputs, window: 0, permits, calls, bar: None }
            .concurrency(DEFAULT_CONCURRENCY)
    }

    /// Sets how many calls run at once. The default is 8, and the least is 1.
    pub fn concurrency(mut self, calls: usize) -> Self {
        let calls = calls.clamp(1, Semaphore::MAX_PERMITS / LOOKAHEAD);
        (self.window, self.permits) = (calls * LOOKAHEAD, Arc::new(Semaphore::new(calls)));
        self
    }

    /// Shows a progress bar, if standard error is a terminal.
    pub fn progress(mut self) -> Self {
        let len = self.inputs.size_hint().1;
        self.bar =
            Some(len.map_or_else(ProgressBar::new_spinner, |len| ProgressBar::new(len as u64)));
        self
    }

    /// The next input's result, or `None` after the last.
    pub async fn next(&mut self) -> Option<Result<Prediction<M::Output>>> {
        StreamExt::next(self).await
    }
}

// Each call is boxed, so nothing in a batch is ever pinned in place.
impl<M: Module + ?Sized> Unpin for Batch<'_, M> {}

impl<M: Module + ?Sized> Stream for Batch<'_, M> {
    type Item = Result<Prediction<M::Output>>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        while self.calls.len() < self.window
            && let Some(input) = self.inputs.next()
        {
            let (module, cx, permits, bar) =
                (self.module, self.cx.clone(), Arc::clone(&self.permits), self.bar.clone());
            self.calls.push_back(Box::pin(async move {
                let _permit = permits.acquire().await;
                let result = module.call(&cx, input).await;
                bar.inspect(|bar| bar.inc(1));
                result
            }));
        }
        self.calls.poll_next_unpin(task)
    }
}

impl<'a, M: Module + ?Sized> IntoFuture for Batch<'a, M> {
    type Output = Vec<Result<Prediction<M::Output>>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        // Every result is kept anyway, so one slow call need not hold up the rest for long.
        self.window = self.window.saturating_mul(LOOKAHEAD);
        Box::pin(self.collect())
    }
}
