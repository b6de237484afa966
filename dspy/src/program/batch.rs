use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};

use super::{InOrder, Module, Prediction};
use crate::context::Context;
use crate::error::Result;
use crate::util::options::zero_option;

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
    calls: InOrder<'a, Result<Prediction<M::Output>>>,
    finished: VecDeque<Result<Prediction<M::Output>>>,
    /// No more calls are queued ahead than this, so a reader who stops early wastes little.
    taken: usize,
    contended: Arc<AtomicBool>,
}

// Nothing here is pinned in place.
impl<M: Module + ?Sized> Unpin for Batch<'_, M> {}

impl<'a, M: Module + ?Sized> Batch<'a, M> {
    pub(super) fn new(
        module: &'a M,
        cx: Context,
        inputs: Box<dyn Iterator<Item = M::Input> + Send + 'a>,
    ) -> Self {
        let contended = cx.env().contended.clone().unwrap_or_default();
        let cx = cx.derive(|env| env.contended = Some(Arc::clone(&contended)));
        let calls = InOrder::new(inputs.map(move |input| {
            let cx = cx.clone();
            async move { module.call(&cx, input).await }
        }));
        Self { calls, finished: VecDeque::new(), taken: 0, contended }
    }

    /// Sets how many calls run at once. The default is 8. With 0, nothing is sent and each input
    /// gets an [`ErrorKind::Config`](crate::ErrorKind::Config).
    pub fn concurrency(self, calls: usize) -> Self {
        let calls = match calls {
            0 => self.calls.replace_jobs(|| Err(zero_option("concurrency"))),
            _ => self.calls.concurrency(calls),
        };
        Self { calls, ..self }
    }

    /// Whether to show a progress bar, if standard error is a terminal. The default is not to.
    pub fn progress(self, shown: bool) -> Self {
        Self { calls: self.calls.progress(shown), ..self }
    }

    /// The next input's result, or `None` after the last.
    pub async fn next(&mut self) -> Option<Result<Prediction<M::Output>>> {
        StreamExt::next(self).await
    }
}

impl<M: Module + ?Sized> fmt::Debug for Batch<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("taken", &self.taken).finish_non_exhaustive()
    }
}

impl<M: Module + ?Sized> Stream for Batch<'_, M> {
    type Item = Result<Prediction<M::Output>>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        if this.finished.is_empty() {
            this.calls.start(this.taken);
            this.finished.extend(ready!(this.calls.poll_started(task)));
        }
        // A call stands still while the reader has a result. If it held a model's slot, part of a
        // budget or a cache entry, a call of the reader's own could wait for that for ever.
        while this.contended.load(Ordering::Relaxed)
            && let Some(result) = ready!(this.calls.poll_started(task))
        {
            this.finished.push_back(result);
        }
        this.taken = this.taken.saturating_add(1);
        Poll::Ready(this.finished.pop_front())
    }
}

impl<'a, M: Module + ?Sized> IntoFuture for Batch<'a, M> {
    type Output = Vec<Result<Prediction<M::Output>>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (finished, rest) = (self.finished, self.calls.all());
        Box::pin(async move { finished.into_iter().chain(rest.await).collect() })
    }
}
