//! Passes a conversation to another agent, whose answer then ends the run.

use std::sync::Arc;

use super::module::Agent;
use super::run::AgentRun;
use super::strategy::{Strategy, tool_context};
use crate::error::Result;
use crate::predict::attempt::PredictorCall;
use crate::program::{BoxModule, Module, Signature};
use crate::record::describe_steps;
use crate::schema::to_json_text;

/// An agent that can take over, and the name of the tool by which the model asks for it.
pub(super) struct HandOff<S: Signature> {
    pub name: String,
    pub agent: Arc<BoxModule<S::Input, S::Output>>,
}

impl<S: Signature> Clone for HandOff<S> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), agent: Arc::clone(&self.agent) }
    }
}

impl<S: Signature, K: Strategy> Agent<S, K> {
    /// If the run was handed on, calls the agent that takes over and gives the run its answer.
    pub(super) async fn follow_hand_off(
        &self,
        call: &PredictorCall<'_>,
        run: &mut AgentRun<'_, K, S::Output>,
        input: &S::Input,
    ) -> Result<()> {
        let wanted = |hand_off: &&HandOff<S>| run.hand_off() == Some(&hand_off.name);
        let Some(HandOff { name, agent }) = self.hand_offs.iter().find(wanted) else {
            return Ok(());
        };
        let Some(tool) = self.strategy.settings().tools.get(name) else { return Ok(()) };
        let mut cx = tool.context(&tool_context(call));
        let mut steps = run.steps();
        steps.retain(|step| step.tool != *name);
        if !steps.is_empty() {
            let heading = "Another agent has already made these calls for this request";
            cx = cx.with_advice(None, describe_steps(heading, &steps));
        }
        let output = agent.call(&cx, input.clone()).await?.into_inner();
        // Unlike a tool's, its steps are part of this conversation.
        call.cx.adopt(&cx.take_tally().trace);
        let missed = self.rules.judge(input, &output)?;
        let json = to_json_text(&output)?;
        run.accept(output, &json, &missed);
        Ok(())
    }
}
