use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::error::Result;

/// The updates of a call in progress. The last is its result or its error.
///
/// The call starts when this is first polled, and dropping it cancels the call. It is also a
/// `futures` [`Stream`].
#[must_use = "nothing is sent until the updates are read"]
pub struct Updates<'a, T> {
    call: Option<BoxFuture<'a, Result<T>>>,
    /// Drained before the call is polled again, so it holds only what one poll produced.
    queue: UnboundedReceiver<T>,
    last: Option<Box<Result<T>>>,
}

impl<'a, T: Send + 'static> Updates<'a, T> {
    /// `start` gets the function that sends an update, and gives the call that ends in the last.
    pub(crate) fn new<F>(start: impl FnOnce(Arc<dyn Fn(T) + Send + Sync>) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let (sender, queue) = unbounded_channel();
        let call = start(Arc::new(move |update| drop(sender.send(update))));
        Self { call: Some(Box::pin(call)), queue, last: None }
    }

    /// The next update, or `None` after the last.
    pub async fn next(&mut self) -> Option<Result<T>> {
        futures_util::StreamExt::next(self).await
    }
}

impl<T> Stream for Updates<'_, T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.queue.is_empty()
            && let Some(call) = &mut self.call
            && let Poll::Ready(last) = call.as_mut().poll(cx)
        {
            self.call = None;
            self.last = Some(Box::new(last));
            self.queue.close();
        }
        match self.queue.poll_recv(cx) {
            Poll::Ready(Some(update)) => Poll::Ready(Some(Ok(update))),
            Poll::Ready(None) if self.call.is_none() => {
                Poll::Ready(self.last.take().map(|last| *last))
            }
            _ => Poll::Pending,
        }
    }
}

impl<T> fmt::Debug for Updates<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").field("running", &self.call.is_some()).finish_non_exhaustive()
    }
}
