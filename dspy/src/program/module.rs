use std::path::Path;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::OpenCall;
use super::hooks::{After, Around, Before};
use super::partial::{self, HasPartial, PartialUpdate};
use super::pause::{self, PausedRun, RunOutcome};
use super::{Batch, BoxModule, Checked, Parameters, Pipeline, Prediction, Update};
use crate::context::{Context, Updates, short_name};
use crate::error::Result;
use crate::provider_batch::ProviderBatch;
use crate::util::sync::catch_panic;

/// A program: Rust control flow around typed model calls.
///
/// Implement [`forward`](Self::forward), and use the module through [`call`](Self::call),
/// [`stream`](Self::stream) or [`batch`](Self::batch).
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Draft: topic -> text);
/// sig!(Shorten: text -> summary);
///
/// #[derive(Parameters)]
/// struct Brief {
///     draft: ChainOfThought<Draft>,
///     shorten: Predict<Shorten>,
/// }
///
/// impl Module for Brief {
///     type Input = DraftInput;
///     type Output = String;
///
///     async fn forward(&self, cx: &Context, input: DraftInput) -> Result<String> {
///         let text = self.draft.call(cx, input).await?.into_inner().text;
///         if text.len() < 200 {
///             return Ok(text);
///         }
///         Ok(self.shorten.call(cx, ShortenInput { text }).await?.into_inner().summary)
///     }
/// }
/// ```
pub trait Module: Parameters + Send + Sync {
    /// What it takes.
    type Input: Send + 'static;
    /// What it gives.
    type Output: Send + 'static;

    /// The module's logic. Pass `cx` on to each call that it makes.
    fn forward(
        &self,
        cx: &Context,
        input: Self::Input,
    ) -> impl Future<Output = Result<Self::Output>> + Send;

    /// The module's name in events and errors: its type's, unless you give another.
    fn module_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// What kind of span a call of the module gets.
    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Workflow
    }

    /// Runs the module, and gives its output with the usage, attempts and trace under it.
    ///
    /// A panic under the call becomes its error, for which [`Error::is_panic`](crate::Error::is_panic) is true.
    fn call(
        &self,
        cx: &Context,
        input: Self::Input,
    ) -> impl Future<Output = Result<Prediction<Self::Output>>> + Send {
        async move {
            let name = self.module_name();
            let call = OpenCall::start(cx, name, self.module_kind(), &|| self.named_predictors())?;
            let forward = catch_panic(|| short_name(name), boxed_forward(self, &call.cx, input));
            let mut result = call.span.over(forward).await;
            let tally = call.finish(cx, result.as_mut().err());
            result.map(|output| Prediction { output, tally })
        }
    }

    /// Like [`call`](Self::call), but streams each predictor's reply as the model writes it.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::replies([r#"{"answer": "Oslo"}"#]).context();
    /// let qa = Predict::<Qa>::new();
    /// let mut updates = qa.stream(&cx, QaInput::new("Capital of Norway?"));
    /// while let Some(update) = updates.next().await {
    ///     match update? {
    ///         Update::Text { text, .. } => print!("{text}"),
    ///         Update::Done(out) => assert_eq!(out.answer, "Oslo"),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    fn stream<'a>(&'a self, cx: &Context, input: Self::Input) -> Updates<'a, Update<Self::Output>> {
        stream(self, cx, input)
    }

    /// Like [`stream`](Self::stream), but the updates own the module, so that a request handler
    /// can return them. To share one module between requests, give each an `Arc` of it.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # use std::sync::Arc;
    /// # sig!(Qa: question -> answer);
    /// fn answer(qa: Arc<Predict<Qa>>, cx: &Context) -> dspy::Updates<'static, Update<QaOutput>> {
    ///     qa.stream_owned(cx, QaInput::new("Capital of Norway?"))
    /// }
    /// ```
    fn stream_owned<'a>(self, cx: &Context, input: Self::Input) -> Updates<'a, Update<Self::Output>>
    where
        Self: Sized + 'a,
    {
        stream(self, cx, input)
    }

    /// Like [`stream`](Self::stream), but gives the output so far as a typed value.
    ///
    /// It follows each predictor in the module that has the module's output type, which needs
    /// `#[signature(partial)]`. [`HasPartial`] lists the partial form of each type.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// use dspy::PartialUpdate;
    ///
    /// #[signature(partial)]
    /// struct Plan {
    ///     #[input] goal: String,
    ///     #[output] steps: Vec<String>,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::replies([r#"{"steps": ["Boil", "Pour"]}"#]).context();
    /// let plan = Predict::<Plan>::new();
    /// let mut updates = plan.stream_partial(&cx, PlanInput::new("Tea"));
    /// while let Some(update) = updates.next().await {
    ///     if let PartialUpdate::Partial(PartialPlanOutput { steps: Some(steps) }) = update? {
    ///         println!("{} steps done", steps.iter().filter_map(|step| step.as_final()).count());
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    fn stream_partial<'a>(
        &'a self,
        cx: &Context,
        input: Self::Input,
    ) -> Updates<'a, PartialUpdate<Self::Output>>
    where
        Self::Output: HasPartial,
    {
        partial::stream(self, cx, input)
    }

    /// Like [`stream_partial`](Self::stream_partial), but the updates own the module.
    fn stream_partial_owned<'a>(
        self,
        cx: &Context,
        input: Self::Input,
    ) -> Updates<'a, PartialUpdate<Self::Output>>
    where
        Self: Sized + 'a,
        Self::Output: HasPartial,
    {
        partial::stream(self, cx, input)
    }

    /// Like [`call`](Self::call), for code that is not async. See [`Context::block_on`].
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # let cx = dspy::testing::Scripted::replies([r#"{"answer": "Oslo"}"#]).context();
    /// let out = Predict::<Qa>::new().call_blocking(&cx, QaInput::new("Capital of Norway?"))?;
    /// assert_eq!(out.answer, "Oslo");
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of the call.
    fn call_blocking(&self, cx: &Context, input: Self::Input) -> Result<Prediction<Self::Output>> {
        cx.block_on(self.call(cx, input))
    }

    /// Like [`call`](Self::call), but pauses when a tool call needs approval, however deep it is.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Support: message -> reply);
    /// /// Refund an order.
    /// #[tool(needs_approval)]
    /// fn refund(order: String) -> String {
    ///     format!("{order} is refunded")
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::new().replies_for::<Support>([
    /// #     r#"{"calls": [{"_type": "refund", "order": "A-1"}]}"#,
    /// #     r#"{"calls": [{"_type": "submit", "reply": "Done."}]}"#,
    /// # ]).context();
    /// let agent = ReAct::<Support>::new(tools![refund])?;
    /// let mut outcome = agent.start(&cx, SupportInput::new("Refund A-1, please.")).await?;
    /// while let RunOutcome::Paused(mut run) = outcome {
    ///     let id = run.pending()[0].id.clone();
    ///     run.approve(&id)?;
    ///     outcome = agent.resume(&cx, run).await?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of the call, or [`ErrorKind::Input`](crate::ErrorKind::Input) if the input is not JSON.
    fn start(
        &self,
        cx: &Context,
        input: Self::Input,
    ) -> impl Future<Output = Result<RunOutcome<Self::Output>>> + Send
    where
        Self::Input: Serialize,
    {
        pause::start(self, cx, input)
    }

    /// Goes on with a paused run. It pauses again at a call that is still undecided, or a new one.
    ///
    /// `forward` runs again from its start, and each model call and tool that had finished is
    /// answered from `run`. Resuming two copies of a run would run its approved calls twice, unless
    /// both contexts have the same [journal](Context::with_journal).
    ///
    /// # Errors
    /// Those of the call, or [`ErrorKind::Load`](crate::ErrorKind::Load) if the program has changed
    /// since the pause. Then no tool has run.
    fn resume(
        &self,
        cx: &Context,
        run: PausedRun,
    ) -> impl Future<Output = Result<RunOutcome<Self::Output>>> + Send
    where
        Self::Input: DeserializeOwned,
    {
        pause::resume(self, cx, run)
    }

    /// Calls the module on many inputs, several at a time.
    fn batch<'a, I>(&'a self, cx: &Context, inputs: I) -> Batch<'a, Self>
    where
        I: IntoIterator<Item = Self::Input, IntoIter: Send + 'a>,
    {
        Batch::new(self, cx.clone(), Box::new(inputs.into_iter()))
    }

    /// Calls the module on many inputs through the batch API of OpenAI, Anthropic or Gemini, which
    /// answers within a day at half price. Each step, re-ask or agent's turn goes in the next batch.
    ///
    /// `journal` is a file. After a restart, the same call with the same inputs in the same order
    /// finds its open batches there, and submits nothing twice.
    fn provider_batch<'a, I>(
        &'a self,
        cx: &Context,
        inputs: I,
        journal: impl AsRef<Path>,
    ) -> ProviderBatch<'a, Self>
    where
        I: IntoIterator<Item = Self::Input, IntoIter: Send + 'a>,
        Self::Input: Clone + serde::Serialize,
    {
        ProviderBatch::new(self, cx, Box::new(inputs.into_iter()), journal.as_ref())
    }

    /// Hides the module's type, so that different modules fit in one list.
    fn boxed(self) -> BoxModule<Self::Input, Self::Output>
    where
        Self: Sized + 'static,
    {
        BoxModule::new(self)
    }

    /// Feeds this module's output to `next`.
    fn then<N>(self, next: N) -> Pipeline<Self::Input, N::Output>
    where
        Self: Sized + 'static,
        Self::Output: Serialize,
        N: Module<Input: From<Self::Output>, Output: Serialize> + 'static,
    {
        Pipeline::new(self).then(next)
    }

    /// Feeds this module's output through `convert` to `next`.
    fn then_with<N>(
        self,
        convert: impl Fn(Self::Output) -> N::Input + Send + Sync + 'static,
        next: N,
    ) -> Pipeline<Self::Input, N::Output>
    where
        Self: Sized + 'static,
        Self::Output: Serialize,
        N: Module<Output: Serialize> + 'static,
    {
        Pipeline::new(self).then_with(convert, next)
    }

    /// Runs `hook` first. It may change the input, or stop the call with an error.
    fn before<F>(self, hook: F) -> Before<Self, F>
    where
        Self: Sized,
        F: Fn(&Context, &mut Self::Input) -> Result<()> + Send + Sync,
    {
        Before { module: self, hook }
    }

    /// Runs `hook` on a successful output. It may change the output, or fail the call.
    fn after<F>(self, hook: F) -> After<Self, F>
    where
        Self: Sized,
        F: Fn(&Context, &mut Self::Output) -> Result<()> + Send + Sync,
    {
        After { module: self, hook }
    }

    /// Runs `hook` in place of the module, which it may call any number of times.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// let capped = Predict::<Qa>::new().around(|cx, input, inner| {
    ///     Box::pin(async move { inner.forward(&cx.with_budget(Budget::calls(2)), input).await })
    /// });
    /// ```
    fn around<F>(self, hook: F) -> Around<Self, F>
    where
        Self: Sized,
        F: for<'a> Fn(&'a Context, Self::Input, &'a Self) -> BoxFuture<'a, Result<Self::Output>>
            + Send
            + Sync,
    {
        Around { module: self, hook }
    }

    /// Lets rules span the whole module: see [`Checked`].
    #[must_use]
    fn checked(self) -> Checked<Self>
    where
        Self: Sized,
    {
        Checked::new(self)
    }
}

/// How tracing tools show a module's calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModuleKind {
    /// Code decides what happens next.
    Workflow,
    /// A model decides what happens next.
    Agent,
}

fn stream<'a, M: Module + 'a>(
    module: M,
    cx: &Context,
    input: M::Input,
) -> Updates<'a, Update<M::Output>> {
    Updates::new(|send| {
        let cx = cx.pausable().with_update_handler(move |update| send(update.for_output()));
        async move { module.call(&cx, input).await.map(Update::Done) }
    })
}

/// The box keeps a module's future, and the stack that polls it, from growing with those under it.
fn boxed_forward<'a, M: Module + ?Sized>(
    module: &'a M,
    cx: &'a Context,
    input: M::Input,
) -> BoxFuture<'a, Result<M::Output>> {
    // The block delays the call until the first poll, where a panic is caught.
    match cx.begin_pass() {
        None => Box::pin(async move { module.forward(cx, input).await }),
        Some((cx, pass)) => {
            Box::pin(pass.finish(Box::pin(async move { module.forward(&cx, input).await })))
        }
    }
}
