//! The agent that calls tools until it submits an answer.

mod demo;
mod protocol;
mod strategy;
mod turn;
mod union;

use std::fmt;

use self::protocol::Protocol;
use self::strategy::ToolCalling;
use super::ConversationWriter;
use super::module::{Agent, AgentSettings, SUBMIT};
use crate::ModuleKind;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::predict::options::predict_options;
use crate::predict::{Predict, Recent};
use crate::program::{Module, Signature, delegate_parameters};
use crate::tool::{IntoTools, ToolRunner, Tools, runner_options};

const DEFAULT_MAX_ITERS: usize = 10;

/// An agent: the model calls tools, reads what they return, and submits the signature's outputs.
///
/// It takes every option of [`Predict`]. The submission is held to the same contract as a reply,
/// and `max_cost` covers the whole run.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
///
/// /// Return how many of an item are in the warehouse.
/// #[tool]
/// fn check_stock(item: &str) -> u32 {
///     if item == "mug" { 12 } else { 0 }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([
/// #     r#"{"calls": [{"_type": "check_stock", "item": "mug"}]}"#,
/// #     r#"{"calls": [{"_type": "submit", "answer": "12"}]}"#,
/// # ]).context();
/// let agent = ReAct::<Qa>::new(tools![check_stock])?.max_iters(5);
/// let out = agent.call(&cx, QaInput::new("How many mugs are left?")).await?;
/// assert_eq!(out.answer, "12");
/// assert_eq!(out.trajectory()[0].tool, "check_stock");
/// # Ok(()) }
/// ```
pub struct ReAct<S: Signature> {
    agent: Agent<S, ToolCalling>,
}

impl<S: Signature> ReAct<S> {
    /// An agent with the signature's instruction, these tools and the context's model.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if [`Tools::check`] fails, or a tool is named `submit`.
    pub fn new(tools: impl IntoTools) -> Result<Self> {
        Self::from_predict(Predict::new(), tools)
    }

    /// Like [`new`](Self::new), but with a predictor's signature, tuning, rules and models. The
    /// signature may be one made at run time.
    ///
    /// # Errors
    /// Those of [`new`](Self::new), and [`ErrorKind::Schema`] if the output has no named fields.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// let predict = Predict::parse("log -> errors: int")?;
    /// let agent = ReAct::from_predict(predict, tools![dspy::TextToolset])?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn from_predict(predict: Predict<S>, tools: impl IntoTools) -> Result<Self> {
        let Predict { mut asker, rules, .. } = predict;
        let tools = tools.into_tools();
        tools.check()?;
        if tools.get(SUBMIT).is_some() {
            let message =
                "an agent gives its answer through `submit`; rename the tool of that name";
            return Err(Error::new(ErrorKind::Config, message));
        }
        if asker.predictor.shape.output.graph().fields().is_empty() {
            let message = "an agent's output must be an object with named fields";
            return Err(Error::new(ErrorKind::Schema, message));
        }
        let output = demo::with_trajectory(&asker.predictor.shape.output, &tools);
        let settings = AgentSettings {
            predictor_name: "react",
            shape: asker.reshape(output.clone()),
            tools,
            runner: ToolRunner::new(),
            max_iters: DEFAULT_MAX_ITERS,
        };
        let strategy =
            ToolCalling { settings, predictor_output: output, protocols: Recent::default() };
        let for_export = strategy.clone();
        asker.predictor.attach(ConversationWriter::new(move |tuning, lm, demo| {
            let protocol = Protocol::get(&for_export, tuning, lm)?;
            let mut request = protocol.prompt.worked(demo)?;
            protocol.offer_tools(&mut request);
            Ok(request)
        }));
        Ok(Self { agent: Agent { asker, rules, strategy } })
    }

    /// Limits the turns in which the model may call tools. The default is 10.
    ///
    /// After them it gets one more, in which it can only submit: see
    /// [`Prediction::was_forced`](crate::Prediction::was_forced). If it does not, the call fails
    /// with [`ErrorKind::StepLimit`].
    #[must_use]
    pub fn max_iters(mut self, turns: usize) -> Self {
        self.agent.strategy.settings.max_iters = turns;
        self
    }

    /// Its tools.
    pub fn tools(&self) -> &Tools {
        &self.agent.strategy.settings.tools
    }

    runner_options!(agent.strategy.settings.runner);

    predict_options!(agent);
}

delegate_parameters!([S: Signature] ReAct<S>, agent);

impl<S: Signature> Module for ReAct<S> {
    type Input = S::Input;
    type Output = S::Output;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        self.agent.forward(cx, input).await
    }
}

impl<S: Signature> Clone for ReAct<S> {
    fn clone(&self) -> Self {
        Self { agent: self.agent.clone() }
    }
}

impl<S: Signature> fmt::Debug for ReAct<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.debug_as("ReAct", f)
    }
}
