use std::fmt;
use std::sync::Arc;

use super::{CodeStyle, CodeWriting, Sandbox};
use crate::ModuleKind;
use crate::agent::module::Agent;
use crate::agent::strategy::Strategy;
use crate::context::Context;
use crate::error::Result;
use crate::predict::Predict;
use crate::predict::options::predict_options;
use crate::program::{Module, Signature, delegate_parameters};
use crate::tool::{IntoTools, Tools, runner_options};

/// An agent that acts by writing code, in which its tools are functions. It sees what each step
/// prints, and keeps its variables, until a step submits the output.
///
/// It takes every option of [`Predict`], and its predictor is named `codeact`.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Count: items: Vec<String> -> in_stock: u32);
///
/// /// Return how many of an item are in the warehouse.
/// #[tool]
/// fn check_stock(item: &str) -> u32 {
///     if item == "mug" { 12 } else { 1 }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([
/// #     r#"{"reasoning": "Add.", "generated_code": "submit(items.reduce((n, item) => n + check_stock({item}), 0))"}"#,
/// # ]).context();
/// let agent = CodeAct::<Count>::new(tools![check_stock])?.max_iters(5);
/// let out = agent.call(&cx, CountInput::new(vec!["mug".into(), "pen".into()])).await?;
/// assert_eq!(out.in_stock, 13);
/// # Ok(()) }
/// ```
pub struct CodeAct<S: Signature> {
    agent: Agent<S, CodeWriting>,
}

impl<S: Signature> CodeAct<S> {
    /// An agent with the signature's instruction, these tools, the context's model and the default
    /// sandbox.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) if [`Tools::check`] fails, or a tool is
    /// named `submit` or like an input.
    pub fn new(tools: impl IntoTools) -> Result<Self> {
        Self::from_predict(Predict::new(), tools)
    }

    /// Like [`new`](Self::new), but with a predictor's signature, tuning, rules and models. The
    /// signature may be one made at run time.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn from_predict(predict: Predict<S>, tools: impl IntoTools) -> Result<Self> {
        let Predict { mut asker, rules, .. } = predict;
        let strategy = CodeWriting::new(&mut asker, CodeStyle::Steps, tools.into_tools());
        strategy.check()?;
        Ok(Self { agent: Agent::new(asker, rules, strategy) })
    }

    /// Limits the tool calls of one piece of code. The default is 100.
    #[must_use]
    pub fn max_tool_calls(mut self, calls: usize) -> Self {
        self.agent.strategy.max_tool_calls = calls;
        self
    }

    /// Its tools.
    pub fn tools(&self) -> &Tools {
        &self.agent.strategy.settings.tools
    }

    runner_options!(agent.strategy.settings.runner);

    /// Limits how often the model writes code. The default is 10.
    ///
    /// If none of it submits an answer, the call fails with
    /// [`ErrorKind::StepLimit`](crate::ErrorKind::StepLimit).
    #[must_use]
    pub fn max_iters(mut self, turns: usize) -> Self {
        self.agent.strategy.settings.max_iters = turns;
        self
    }

    /// Runs the code in this sandbox, such as a [`JavaScript`](crate::JavaScript) with other limits.
    #[must_use]
    pub fn sandbox(mut self, sandbox: impl Sandbox) -> Self {
        self.agent.strategy.sandbox = Arc::new(sandbox);
        self
    }

    predict_options!(agent);
}

delegate_parameters!([S: Signature] CodeAct<S>, agent);

impl<S: Signature> Module for CodeAct<S> {
    type Input = S::Input;
    type Output = S::Output;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        self.agent.forward(cx, input).await
    }
}

impl<S: Signature> Clone for CodeAct<S> {
    fn clone(&self) -> Self {
        Self { agent: self.agent.clone() }
    }
}

impl<S: Signature> fmt::Debug for CodeAct<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.debug_as("CodeAct", f)
    }
}
