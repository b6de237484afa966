use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};

use super::{InOrder, Module, Prediction};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::util::options::zero_option;
use crate::util::sync::lock;

/// One input may be refused for its own content. After this many in a row, the account is at fault.
const REFUSALS_IN_A_ROW: usize = 8;

/// Many calls of one module, from [`Module::batch`]. Each input gets its own `Result`, in order.
///
/// Await it for all the results, or take them one by one with [`next`](Self::next) or as a
/// [`Stream`]; then memory stays bounded however many inputs there are.
///
/// A panic fails only its own input. When eight calls in a row are refused for their key, their
/// quota or an unknown model, the remaining inputs get that error and are not sent.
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
    breaker: Arc<Mutex<CircuitBreaker>>,
}

/// Stops a batch from starting calls that are sure to fail.
#[derive(Default)]
struct CircuitBreaker {
    refusals_in_a_row: usize,
    /// The error of every input that has not started yet.
    error: Option<Error>,
}

impl CircuitBreaker {
    fn note_success(&mut self, was_cached: bool) {
        // An answer from the cache says nothing about the key.
        if !was_cached {
            self.refusals_in_a_row = 0;
        }
    }

    fn note_error(&mut self, error: &Error) {
        let is_refusal = matches!(error.kind(), ErrorKind::Auth | ErrorKind::Quota)
            || error.status() == Some(404);
        self.refusals_in_a_row = if is_refusal { self.refusals_in_a_row + 1 } else { 0 };
        if self.refusals_in_a_row == REFUSALS_IN_A_ROW {
            let message = format!(
                "this input was not sent, because {REFUSALS_IN_A_ROW} calls in a row failed with: \
                 {error}"
            );
            self.error = Some(Error::unspent(error.kind(), message));
        }
    }
}

impl<'a, M: Module + ?Sized> Batch<'a, M> {
    pub(super) fn new(
        module: &'a M,
        cx: Context,
        inputs: Box<dyn Iterator<Item = M::Input> + Send + 'a>,
    ) -> Self {
        let cx = cx.pausable();
        let breaker = Arc::<Mutex<CircuitBreaker>>::default();
        let shared = Arc::clone(&breaker);
        let calls = inputs.map(move |input| {
            let cx = cx.clone();
            let breaker = Arc::clone(&shared);
            async move {
                if let Some(error) = &lock(&breaker).error {
                    return Err(error.clone());
                }
                let result = module.call(&cx, input).await;
                match &result {
                    Ok(prediction) => {
                        let attempts = prediction.attempts();
                        let was_cached =
                            !attempts.is_empty() && attempts.iter().all(|attempt| attempt.cached);
                        lock(&breaker).note_success(was_cached);
                    }
                    Err(error) => lock(&breaker).note_error(error),
                }
                result
            }
        });
        Self { calls: InOrder::new(calls), breaker }
    }

    /// Sets how many calls run at once. The default is 8. With 0, nothing is sent and each input
    /// gets an [`ErrorKind::Config`].
    pub fn concurrency(self, calls: usize) -> Self {
        if calls == 0 {
            lock(&self.breaker).error = Some(zero_option("concurrency"));
        }
        Self { calls: self.calls.concurrency(calls), ..self }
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
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}

impl<M: Module + ?Sized> Stream for Batch<'_, M> {
    type Item = Result<Prediction<M::Output>>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        self.calls.poll_next_unpin(task)
    }
}

impl<'a, M: Module + ?Sized> IntoFuture for Batch<'a, M> {
    type Output = Vec<Result<Prediction<M::Output>>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.calls.all()
    }
}
