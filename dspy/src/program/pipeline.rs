use std::any::Any;
use std::marker::PhantomData;

use serde::Serialize;
use serde_json::Value;

use super::{BoxModule, Module, ModuleKind, delegate_parameters};
use crate::context::{Context, short_name};
use crate::error::{Error, Result};
use crate::record::FailedStep;

/// Modules that run in order, each on the output of the one before. Made by [`Module::then`].
///
/// It stops at the first failure, and [`Error::failed_step`] gives that step and the outputs
/// before it. Its predictors are named `steps[0]`, `steps[1]` and so on.
///
/// ```
/// # use dspy::prelude::*;
/// # use dspy::testing::Scripted;
/// sig!(Translate: text -> english);
/// sig!(Summarize: article -> summary);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = Scripted::replies([r#"{"english": "It is raining."}"#, r#"{"summary": "Rain"}"#])
///     .context();
/// let pipeline = Predict::<Translate>::new()
///     .then_with(|out| SummarizeInput::new(out.english), Predict::<Summarize>::new());
/// let out = pipeline.call(&cx, TranslateInput::new("Il pleut.")).await?;
/// assert_eq!(out.summary, "Rain");
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Pipeline<I, O> {
    steps: Vec<BoxModule<Erased, (Erased, Value)>>,
    types: PhantomData<fn(I) -> O>,
}

/// A value between two steps. The builder methods have checked its type.
type Erased = Box<dyn Any + Send>;

fn restore<T: 'static>(value: Erased) -> Result<T> {
    value.downcast().map(|value| *value).map_err(|_| Error::other("a pipeline's steps do not fit"))
}

impl<I: Send + 'static, O: Send + 'static> Pipeline<I, O> {
    pub(super) fn new(first: impl Module<Input = I, Output = O> + 'static) -> Self
    where
        O: Serialize,
    {
        Pipeline::<I, I> { steps: Vec::new(), types: PhantomData }.then(first)
    }

    /// Adds a step that takes the last one's output.
    pub fn then<N>(self, next: N) -> Pipeline<I, N::Output>
    where
        N: Module<Input: From<O>, Output: Serialize> + 'static,
    {
        self.then_with(N::Input::from, next)
    }

    /// Adds a step that takes what `convert` makes of the last one's output.
    pub fn then_with<N>(
        mut self,
        convert: impl Fn(O) -> N::Input + Send + Sync + 'static,
        next: N,
    ) -> Pipeline<I, N::Output>
    where
        N: Module<Output: Serialize> + 'static,
    {
        self.steps.push(
            PipelineStep {
                module: next,
                convert: Box::new(move |value| restore(value).map(&convert)),
            }
            .boxed(),
        );
        Pipeline { steps: self.steps, types: PhantomData }
    }
}

delegate_parameters!([I, O] Pipeline<I, O>, steps as "steps");

impl<I: Send + 'static, O: Send + 'static> Module for Pipeline<I, O> {
    type Input = I;
    type Output = O;

    async fn forward(&self, cx: &Context, input: I) -> Result<O> {
        let mut value: Erased = Box::new(input);
        let mut earlier_outputs = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            match step.forward(cx, value).await {
                Ok((output, json)) => {
                    value = output;
                    earlier_outputs.push(json);
                }
                Err(error) => {
                    let module = short_name(step.module_name());
                    return Err(error.with_failed_step(FailedStep {
                        index,
                        module,
                        earlier_outputs,
                    }));
                }
            }
        }
        restore(value)
    }

    fn module_name(&self) -> &'static str {
        "Pipeline"
    }
}

struct PipelineStep<M: Module> {
    module: M,
    convert: Box<dyn Fn(Erased) -> Result<M::Input> + Send + Sync>,
}

delegate_parameters!([M: Module] PipelineStep<M>, module);

impl<M: Module<Output: Serialize>> Module for PipelineStep<M> {
    type Input = Erased;
    type Output = (Erased, Value);

    async fn forward(&self, cx: &Context, input: Erased) -> Result<Self::Output> {
        let output = self.module.call(cx, (self.convert)(input)?).await?.into_inner();
        let json = crate::util::canonical::to_value(&output).unwrap_or_default();
        Ok((Box::new(output), json))
    }

    fn module_name(&self) -> &'static str {
        self.module.module_name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.module_kind()
    }
}
