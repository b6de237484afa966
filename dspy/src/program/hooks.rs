//! Modules wrapped in a hook. Their predictors keep their names, so saves still load.

use std::fmt;

use futures_util::future::BoxFuture;

use super::{Module, ModuleKind, delegate_parameters};
use crate::context::Context;
use crate::error::Result;

macro_rules! hook {
    ($name:ident, $method:literal) => {
        #[doc = concat!("A module wrapped by [`Module::", $method, "`].")]
        #[derive(Clone)]
        #[must_use]
        pub struct $name<M, F> {
            pub(super) module: M,
            pub(super) hook: F,
        }

        impl<M: fmt::Debug, F> fmt::Debug for $name<M, F> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("module", &self.module).finish_non_exhaustive()
            }
        }

        delegate_parameters!([M: Module, F] $name<M, F>, module);
    };
}

hook!(Before, "before");
hook!(After, "after");
hook!(Around, "around");

impl<M, F> Module for Before<M, F>
where
    M: Module,
    F: Fn(&Context, &mut M::Input) -> Result<()> + Send + Sync,
{
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, mut input: M::Input) -> Result<M::Output> {
        (self.hook)(cx, &mut input)?;
        self.module.forward(cx, input).await
    }

    fn module_name(&self) -> &'static str {
        self.module.module_name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.module_kind()
    }
}

impl<M, F> Module for After<M, F>
where
    M: Module,
    F: Fn(&Context, &mut M::Output) -> Result<()> + Send + Sync,
{
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        let mut output = self.module.forward(cx, input).await?;
        (self.hook)(cx, &mut output)?;
        Ok(output)
    }

    fn module_name(&self) -> &'static str {
        self.module.module_name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.module_kind()
    }
}

impl<M, F> Module for Around<M, F>
where
    M: Module,
    F: for<'a> Fn(&'a Context, M::Input, &'a M) -> BoxFuture<'a, Result<M::Output>> + Send + Sync,
{
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        (self.hook)(cx, input, &self.module).await
    }

    fn module_name(&self) -> &'static str {
        self.module.module_name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.module_kind()
    }
}
