use std::fmt;

use futures_util::future::BoxFuture;

use super::{Module, ModuleKind, Parameters, delegate_parameters};
use crate::context::{Context, short_name};
use crate::error::Result;

/// Any module with this input and output.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let routes: Vec<BoxModule<QaInput, QaOutput>> =
///     vec![Predict::<Qa>::new().boxed(), ChainOfThought::<Qa>::new().boxed()];
/// assert_eq!(routes.named_predictors()[1].0, "[1].predict");
/// ```
pub struct BoxModule<I, O> {
    module: Box<dyn DynModule<I, O>>,
}

trait DynModule<I, O>: Parameters + Send + Sync {
    fn forward_boxed<'a>(&'a self, cx: &'a Context, input: I) -> BoxFuture<'a, Result<O>>;
    fn name(&self) -> &'static str;
    fn kind(&self) -> ModuleKind;
}

impl<M: Module> DynModule<M::Input, M::Output> for M {
    fn forward_boxed<'a>(
        &'a self,
        cx: &'a Context,
        input: M::Input,
    ) -> BoxFuture<'a, Result<M::Output>> {
        Box::pin(self.forward(cx, input))
    }

    fn name(&self) -> &'static str {
        self.module_name()
    }

    fn kind(&self) -> ModuleKind {
        self.module_kind()
    }
}

impl<I, O> BoxModule<I, O> {
    pub(super) fn new(module: impl Module<Input = I, Output = O> + 'static) -> Self {
        Self { module: Box::new(module) }
    }
}

delegate_parameters!([I, O] BoxModule<I, O>, module);

impl<I: Send + 'static, O: Send + 'static> Module for BoxModule<I, O> {
    type Input = I;
    type Output = O;

    async fn forward(&self, cx: &Context, input: I) -> Result<O> {
        self.module.forward_boxed(cx, input).await
    }

    fn module_name(&self) -> &'static str {
        self.module.name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.kind()
    }
}

impl<I, O> fmt::Debug for BoxModule<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BoxModule").field(&short_name(self.module.name())).finish()
    }
}
