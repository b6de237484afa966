use std::fmt;
use std::future::ready;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{IntoScore, Score};
use crate::context::Context;
use crate::error::Result;
use crate::program::Example;
use crate::record::Trace;

/// Scores a program's output on one example.
///
/// A [`Judge`](super::Judge) is a metric, and so is a function or closure of one of these shapes
/// that returns `bool`, `f64`, [`Score`] or a `Result` of one. Write a closure's parameter types.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
/// type Ex = ExampleOf<Qa>;
///
/// Evaluate::new(|ex: &Ex, out: &QaOutput| ex.expected.answer == out.answer);
/// Evaluate::new(|_: &Ex, _: &QaOutput, trace: &Trace| trace.steps().len() < 3);
/// Evaluate::new(|cx: Context, _: Ex, out: QaOutput| async move {
///     let reply = cx.chat([Message::user(format!("Is this polite? {}", out.answer))]).await?;
///     Ok(reply.text().starts_with("Yes"))
/// });
///
/// async fn is_a_file(_: &Context, _: &Ex, out: &QaOutput) -> Result<bool> {
///     Ok(tokio::fs::try_exists(&out.answer).await?)
/// }
/// Evaluate::new(is_a_file);
/// ```
///
/// `Shape` only tells those forms apart. Leave it out when you implement the trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a metric",
    label = "cannot score an output",
    note = "a metric is `|example: &ExampleOf<S>, output: &SOutput| ..`, with both types written out, and returns `bool`, `f64` or `Score`",
    note = "it may take `trace: &Trace` third; an async one takes `(cx, example, output)`"
)]
pub trait Metric<Input, Label, Output, Shape = ()>: Send + Sync {
    /// Scores `output`. Model calls made with `cx` are counted apart from the program's.
    fn score(
        &self,
        cx: &Context,
        example: &Example<Input, Label>,
        output: &Output,
        trace: &Trace,
    ) -> impl Future<Output = Result<Score>> + Send;
}

/// The forms of function that are a [`Metric`]. You never need to name them.
pub mod shape {
    /// `|example: &Ex, output: &Out|`
    #[derive(Debug)]
    pub enum Plain {}
    /// `|example: &Ex, output: &Out, trace: &Trace|`
    #[derive(Debug)]
    pub enum Traced {}
    /// `|cx: Context, example: Ex, output: Out| async move { .. }`
    #[derive(Debug)]
    pub enum Async {}
    /// `async fn(cx: &Context, example: &Ex, output: &Out)`
    #[derive(Debug)]
    pub enum AsyncFn {}
}

impl<I, L, O, F, R> Metric<I, L, O, shape::Plain> for F
where
    F: Fn(&Example<I, L>, &O) -> R + Send + Sync,
    R: IntoScore,
{
    fn score(
        &self,
        _: &Context,
        example: &Example<I, L>,
        output: &O,
        _: &Trace,
    ) -> impl Future<Output = Result<Score>> + Send {
        ready(self(example, output).into_score())
    }
}

impl<I, L, O, F, R> Metric<I, L, O, shape::Traced> for F
where
    F: Fn(&Example<I, L>, &O, &Trace) -> R + Send + Sync,
    R: IntoScore,
{
    fn score(
        &self,
        _: &Context,
        example: &Example<I, L>,
        output: &O,
        trace: &Trace,
    ) -> impl Future<Output = Result<Score>> + Send {
        ready(self(example, output, trace).into_score())
    }
}

impl<I: Clone, L: Clone, O: Clone, F, R> Metric<I, L, O, shape::Async> for F
where
    F: Fn(Context, Example<I, L>, O) -> R + Send + Sync,
    R: Future<Output: IntoScore> + Send,
{
    fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        _: &Trace,
    ) -> impl Future<Output = Result<Score>> + Send {
        let scoring = self(cx.clone(), example.clone(), output.clone());
        async { scoring.await.into_score() }
    }
}

/// Names the future of a function that borrows its arguments, so that it can be bound by `Send`.
#[expect(unnameable_types, reason = "sealed")]
pub trait Lending<'a, E: 'a, O: 'a>: Fn(&'a Context, &'a E, &'a O) -> Self::Future {
    type Future: Future<Output: IntoScore> + Send + 'a;
}

impl<'a, E: 'a, O: 'a, F, R> Lending<'a, E, O> for F
where
    F: Fn(&'a Context, &'a E, &'a O) -> R,
    R: Future<Output: IntoScore> + Send + 'a,
{
    type Future = R;
}

impl<I: Sync, L: Sync, O: Sync, F> Metric<I, L, O, shape::AsyncFn> for F
where
    F: for<'a> Lending<'a, Example<I, L>, O> + Send + Sync,
{
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        _: &Trace,
    ) -> Result<Score> {
        self(cx, example, output).await.into_score()
    }
}

/// Any [`Metric`] with these types. Clones share it.
pub struct BoxMetric<'m, I, L, O>(Arc<dyn DynMetric<I, L, O> + 'm>);

trait DynMetric<I, L, O>: Send + Sync {
    fn score<'a>(
        &'a self,
        cx: &'a Context,
        example: &'a Example<I, L>,
        output: &'a O,
        trace: &'a Trace,
    ) -> BoxFuture<'a, Result<Score>>;
}

struct Shaped<M, S>(M, PhantomData<fn(S)>);

impl<I, L, O, S, M: Metric<I, L, O, S>> DynMetric<I, L, O> for Shaped<M, S> {
    fn score<'a>(
        &'a self,
        cx: &'a Context,
        example: &'a Example<I, L>,
        output: &'a O,
        trace: &'a Trace,
    ) -> BoxFuture<'a, Result<Score>> {
        Box::pin(self.0.score(cx, example, output, trace))
    }
}

impl<'m, I, L, O> BoxMetric<'m, I, L, O> {
    /// Hides the metric's type.
    pub fn new<S: 'm>(metric: impl Metric<I, L, O, S> + 'm) -> Self {
        Self(Arc::new(Shaped(metric, PhantomData)))
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, L: Sync, O: Sync> Metric<I, L, O> for BoxMetric<'_, I, L, O> {
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        trace: &Trace,
    ) -> Result<Score> {
        self.0.score(cx, example, output, trace).await?.checked()
    }
}

impl<I, L, O> Clone for BoxMetric<'_, I, L, O> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<I, L, O> fmt::Debug for BoxMetric<'_, I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxMetric").finish_non_exhaustive()
    }
}
