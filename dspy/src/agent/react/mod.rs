//! The agent that calls tools until it submits an answer.

mod demo;
mod protocol;
mod repeats;
mod strategy;
mod turn;
mod union;

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::protocol::Protocol;
use self::strategy::ToolCalling;
use super::ConversationWriter;
use super::hand_off::HandOff;
use super::module::{Agent, AgentSettings, SUBMIT};
use crate::ModuleKind;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::predict::options::predict_options;
use crate::predict::{Predict, Recent};
use crate::program::{Module, Signature, delegate_parameters};
use crate::tool::{IntoTools, Tool, ToolRunner, Tools, runner_options};

const DEFAULT_MAX_ITERS: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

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
        let Predict { asker, rules, .. } = predict;
        let shape = Arc::clone(&asker.predictor.shape);
        if shape.output.graph().fields().is_empty() {
            let message = "an agent's output must be an object with named fields";
            return Err(Error::new(ErrorKind::Schema, message));
        }
        let predictor_output = shape.output.clone();
        let settings = AgentSettings {
            predictor_name: "react",
            shape,
            tools: Tools::new(),
            runner: ToolRunner::new(),
            max_iters: DEFAULT_MAX_ITERS,
        };
        let strategy = ToolCalling {
            settings,
            parallel_calls: false,
            hand_offs: Vec::new(),
            predictor_output,
            protocols: Recent::default(),
        };
        Self { agent: Agent::new(asker, rules, strategy) }.with_tools(tools)
    }

    /// Adds tools, and writes anew whatever lists them.
    fn with_tools(mut self, added: impl IntoTools) -> Result<Self> {
        let Agent { asker, strategy, .. } = &mut self.agent;
        let tools = std::mem::take(&mut strategy.settings.tools).with(added);
        tools.check()?;
        if tools.get(SUBMIT).is_some() {
            let message =
                "an agent gives its answer through `submit`; rename the tool of that name";
            return Err(Error::new(ErrorKind::Config, message));
        }
        strategy.predictor_output = demo::with_trajectory(&strategy.settings.shape.output, &tools);
        strategy.settings.tools = tools;
        strategy.protocols = Recent::default();
        asker.reshape(strategy.predictor_output.clone());
        asker.set_models(asker.models.clone());
        let for_export = strategy.clone();
        asker.predictor.attach(ConversationWriter::new(move |tuning, lm, demo| {
            let protocol = Protocol::get(&for_export, tuning, lm)?;
            let mut call = protocol.prompt.worked(demo)?;
            protocol.offer_tools(&mut call.request);
            Ok(call)
        }));
        Ok(self)
    }

    /// Lets the model pass the conversation to `agent`, by calling a tool with this name.
    ///
    /// That agent gets the same input, with any [`History`](crate::History) in it, and is told of
    /// the calls made so far. Its answer ends the run, and has to meet this agent's rules too. Its
    /// steps are part of the trajectory, and its predictors are tuned and saved with this agent's.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// sig!(Support: history: History, message -> reply);
    ///
    /// let billing = ReAct::<Support>::new(tools![])?.instruction("Settle questions of payment.");
    /// let triage = ReAct::<Support>::new(tools![])?
    ///     .hand_off("billing", "Pass on a question about a payment.", billing)?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`new`](Self::new), for the name.
    pub fn hand_off(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        agent: impl Module<Input = S::Input, Output = S::Output> + 'static,
    ) -> Result<Self> {
        let name = name.into();
        let agent = Arc::new(agent.boxed());
        let tool = Tool::new(&name, description, |_, NoArguments {}| async { Ok("Handed over.") });
        let tool = tool.with_predictors_of(agent.clone()).safe_to_repeat();
        self.agent.strategy.hand_offs.push(name.clone());
        self.agent.hand_offs.push(HandOff { name, agent });
        self.with_tools(tool)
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

    /// Lets a self-hosted or embedded model without native calls make several calls in one turn.
    ///
    /// By default it makes one, because a small model otherwise acts before it has read the results
    /// that its action depends on. Allow more for a capable model, to save turns.
    #[must_use]
    pub fn parallel_calls(mut self, allowed: bool) -> Self {
        self.agent.strategy.parallel_calls = allowed;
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
