use std::pin::Pin;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};

use super::{InOrder, Module, Prediction};
use crate::context::Context;
use crate::error::Result;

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
pub struct Batch<'a, M: Module + ?Sized>(InOrder<'a, Result<Prediction<M::Output>>>);

impl<'a, M: Module + ?Sized> Batch<'a, M> {
    pub(super) fn new(
        module: &'a M,
        cx: Context,
        inputs: Box<dyn Iterator<Item = M::Input> + Send + 'a>,
    ) -> Self {
        Self(InOrder::new(inputs.map(move |input| {
            let cx = cx.clone();
            async move { module.call(&cx, input).await }
        })))
    }

    /// Sets how many calls run at once. The default is 8, and the least is 1.
    pub fn concurrency(self, calls: usize) -> Self {
        Self(self.0.concurrency(calls))
    }

    /// Shows a progress bar, if standard error is a terminal.
    pub fn progress(self) -> Self {
        Self(self.0.progress(true))
    }

    /// The next input's result, or `None` after the last.
    pub async fn next(&mut self) -> Option<Result<Prediction<M::Output>>> {
        self.0.next().await
    }
}

impl<M: Module + ?Sized> Stream for Batch<'_, M> {
    type Item = Result<Prediction<M::Output>>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(task)
    }
}

impl<'a, M: Module + ?Sized> IntoFuture for Batch<'a, M> {
    type Output = Vec<Result<Prediction<M::Output>>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.0.all()
    }
}
