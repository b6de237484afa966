use std::fmt;
use std::sync::Arc;

use super::{CodeStyle, CodeWriting, Sandbox};
use crate::ModuleKind;
use crate::agent::module::Agent;
use crate::context::Context;
use crate::error::Result;
use crate::predict::Predict;
use crate::predict::options::predict_options;
use crate::program::{Module, Signature, delegate_parameters};
use crate::tool::Tools;

/// The model writes a program, and the output is what the program submits. If it fails, the model
/// is shown why and writes another.
///
/// It takes every option of [`Predict`], and its predictor is named `code_generate`.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Total: prices: Vec<u32> -> total: u32);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([
/// #     r#"{"reasoning": "Add.", "generated_code": "submit({total: prices.reduce((a, b) => a + b)})"}"#,
/// # ]).context();
/// let out = ProgramOfThought::<Total>::new().call(&cx, TotalInput::new(vec![3, 4])).await?;
/// assert_eq!(out.total, 7);
/// println!("{}", out.trajectory()[0].arguments["code"]);
/// # Ok(()) }
/// ```
pub struct ProgramOfThought<S: Signature> {
    agent: Agent<S, CodeWriting>,
}

impl<S: Signature> ProgramOfThought<S> {
    /// A module with the signature's instruction, the context's model and the default sandbox.
    pub fn new() -> Self {
        Self::from_predict(Predict::new())
    }

    /// Like [`new`](Self::new), but with a predictor's signature, tuning, rules and models. The
    /// signature may be one made at run time.
    pub fn from_predict(predict: Predict<S>) -> Self {
        let Predict { mut asker, rules, .. } = predict;
        let strategy = CodeWriting::new(&mut asker, CodeStyle::OneProgram, Tools::new());
        Self { agent: Agent::new(asker, rules, strategy) }
    }

    /// Limits how often the model writes code. The default is 3.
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

impl<S: Signature> Default for ProgramOfThought<S> {
    fn default() -> Self {
        Self::new()
    }
}

delegate_parameters!([S: Signature] ProgramOfThought<S>, agent);

impl<S: Signature> Module for ProgramOfThought<S> {
    type Input = S::Input;
    type Output = S::Output;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        self.agent.forward(cx, input).await
    }
}

impl<S: Signature> Clone for ProgramOfThought<S> {
    fn clone(&self) -> Self {
        Self { agent: self.agent.clone() }
    }
}

impl<S: Signature> fmt::Debug for ProgramOfThought<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.debug_as("ProgramOfThought", f)
    }
}
