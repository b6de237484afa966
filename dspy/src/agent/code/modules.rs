//! The two public modules.

use std::sync::Arc;

use super::run::Run;
use super::{Kit, Sandbox, Style};
use crate::agent::module::agent_module;
use crate::error::Result;
use crate::predict::Predict;
use crate::predict::ask::Asker;
use crate::program::Signature;
use crate::program::rules::Rules;
use crate::tool::{IntoTools, Tools, runner_options};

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
    asker: Asker,
    rules: Rules<S::Input, S::Output>,
    kit: Kit,
}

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
    asker: Asker,
    rules: Rules<S::Input, S::Output>,
    kit: Kit,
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
        let kit = Kit::new(&mut asker, Style::OneProgram, Tools::new(), 3);
        Self { asker, rules, kit }
    }
}

impl<S: Signature> Default for ProgramOfThought<S> {
    fn default() -> Self {
        Self::new()
    }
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
        let kit = Kit::new(&mut asker, Style::Steps, tools.into_tools(), 10);
        kit.check().map(|()| Self { asker, rules, kit })
    }

    /// Limits the tool calls of one piece of code. The default is 100.
    #[must_use]
    pub fn max_tool_calls(mut self, calls: usize) -> Self {
        self.kit.max_tool_calls = calls;
        self
    }

    /// Its tools.
    pub fn tools(&self) -> &Tools {
        &self.kit.tools
    }

    runner_options!(kit.runner);
}

macro_rules! code_module {
    ($module:ident, $predictor:literal, $max_iters:literal) => {
        impl<S: Signature> $module<S> {
            #[doc = concat!("Limits how often the model writes code. The default is ", $max_iters, ".")]
            ///
            /// If none of it submits an answer, the call fails with
            /// [`ErrorKind::StepLimit`](crate::ErrorKind::StepLimit).
            #[must_use]
            pub fn max_iters(mut self, turns: usize) -> Self {
                self.kit.max_iters = turns;
                self
            }

            /// Runs the code in this sandbox, such as a [`JavaScript`](crate::JavaScript) with
            /// other limits.
            #[must_use]
            pub fn sandbox(mut self, sandbox: impl Sandbox) -> Self {
                self.kit.sandbox = Arc::new(sandbox);
                self
            }
        }

        agent_module!($module, Run, $predictor);
    };
}

code_module!(ProgramOfThought, "code_generate", 3);
code_module!(CodeAct, "codeact", 10);
