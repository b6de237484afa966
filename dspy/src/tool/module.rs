//! A module as a tool.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tool;
use crate::context::Context;
use crate::program::{ByPredictor, Module, Parameters, Prediction, Predictor, all_predictors};

/// Stands for the tool's own name while its module's predictors are listed.
const ROOT: &str = "_";

/// The predictors of a tool's module.
///
/// Clones of the tool share the module, so it cannot be changed. Each clone has copies of the
/// predictors instead, which are tuned in their place and overlaid on them for a call.
#[derive(Clone)]
pub(super) struct Inner {
    module: Arc<dyn Parameters + Send + Sync>,
    /// Each with what its name adds to the tool's.
    copies: Vec<(String, Predictor)>,
}

impl Tool {
    /// A module as a tool. Its input's fields are the arguments.
    ///
    /// What it spends counts for its caller, and its predictors are tuned and saved with the agent
    /// that has it. If it is an agent itself, its steps stay out of its caller's trajectory.
    ///
    /// After a pause or a crash, its `forward` runs again and a journal replays its steps. So keep
    /// side effects in tools, as in any module that runs under a journal.
    ///
    /// ```
    /// use dspy::prelude::*;
    ///
    /// sig!(Translate: text, language -> translation);
    ///
    /// let tool = Tool::from_module("translate", "Translate a text.", Predict::<Translate>::new());
    /// assert_eq!(tool.parameters().compact(), "{text: string, language: string}");
    /// ```
    pub fn from_module<M>(
        name: impl Into<String>,
        description: impl Into<String>,
        module: M,
    ) -> Self
    where
        M: Module<Input: DeserializeOwned + JsonSchema, Output: Serialize> + 'static,
    {
        let module = Arc::new(module);
        let called = Arc::clone(&module);
        let tool = Self::new(name, description, move |cx, input| {
            let module = Arc::clone(&called);
            async move { module.call(&cx, input).await.map(Prediction::into_inner) }
        });
        // A journal replays the module's own steps, as it does those of the outermost module.
        tool.with_predictors_of(module).safe_to_repeat()
    }

    /// Has the module's predictors tuned and saved under this tool's name.
    pub(crate) fn with_predictors_of(mut self, module: Arc<dyn Parameters + Send + Sync>) -> Self {
        let mut copies = Vec::new();
        module.visit(ROOT, &mut |name, predictor| {
            copies.push((name.strip_prefix(ROOT).unwrap_or(name).into(), predictor.clone()));
        });
        self.inner = Some(Inner { module, copies });
        self
    }

    /// A context set aside from `cx`, for a call of the tool or of its module.
    pub(crate) fn context(&self, cx: &Context) -> Context {
        self.inner.as_ref().map_or_else(|| cx.aside(), |inner| inner.context(cx))
    }
}

impl Inner {
    /// A context set aside from `cx`, in which the predictors have their copies' tunings and names.
    pub fn context(&self, cx: &Context) -> Context {
        let mut tunings = Vec::new();
        let mut names = Vec::new();
        for ((_, own), (_, copy)) in all_predictors(&*self.module).iter().zip(&self.copies) {
            tunings.push((own.key(), Arc::clone(copy.tuning_in(cx))));
            names.push((own.key(), copy.name_in(cx).to_owned()));
        }
        cx.with_overlay(tunings).with_predictor_names(ByPredictor(names)).aside()
    }
}

impl Parameters for Tool {
    fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor)) {
        for (suffix, copy) in self.inner.iter().flat_map(|inner| &inner.copies) {
            copy.visit(format!("{path}{suffix}").trim_start_matches('.'), visit);
        }
    }

    fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor)) {
        for (suffix, copy) in self.inner.iter_mut().flat_map(|inner| &mut inner.copies) {
            copy.visit_mut(format!("{path}{suffix}").trim_start_matches('.'), visit);
        }
    }
}
