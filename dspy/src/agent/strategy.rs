//! What a kind of agent supplies to the loop: how it prompts, how it reads, and how it acts.

use std::sync::Arc;

use super::module::AgentSettings;
use super::state::Position;
use super::submission::AnswerPlace;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::lm::{Lm, Message, Reply, Request};
use crate::predict::attempt::{PredictorCall, Streaming, Verdict};
use crate::record::{Enforcement, Step};

pub(super) trait Strategy: Clone + Send + Sync + 'static {
    /// What is the same in every turn, for one tuning and one model.
    type Prompt: Send + Sync;
    /// A reply and the response to it, in a form that can be written for any model.
    type Turn: Send + Sync;
    /// Whatever else it keeps from turn to turn.
    type Memory: Default + Send;

    /// Tells the model that its oldest turns have been left out.
    const DROPPED_TURNS_NOTE: &'static str;
    /// Whether a null in a submission stands for a field that is left out.
    const NULL_OMITS: bool;

    fn settings(&self) -> &AgentSettings;

    fn settings_mut(&mut self) -> &mut AgentSettings;

    /// Refuses settings under which no run could go well.
    fn check(&self) -> Result<()>;

    /// How many replies a run may have in all.
    fn max_turns(&self) -> usize;

    /// Whether the model is told in this turn that it has to answer now.
    fn demands_answer(&self, position: Position) -> bool;

    /// Writes the request that a run begins with.
    fn open(&self, call: &PredictorCall<'_>, lm: &Lm) -> Result<Opening<Self::Prompt>>;

    fn write_turn(
        memory: &Self::Memory,
        prompt: &Self::Prompt,
        turn: &Self::Turn,
        messages: &mut Vec<Message>,
    ) -> Result<()>;

    /// Adds what only this turn's request has.
    fn prepare(
        &self,
        memory: &mut Self::Memory,
        prompt: &Self::Prompt,
        lm: &Lm,
        position: Position,
        request: &mut Request,
    );

    /// Finds out what a reply amounts to.
    ///
    /// # Errors
    /// If the reply cannot be made into a turn. Nothing has been done then.
    fn read(
        &self,
        scope: TurnScope<'_, Self::Memory>,
        prompt: &Self::Prompt,
        reply: &Reply,
    ) -> impl Future<Output = Result<(Self::Turn, Reading)>> + Send;

    /// The turn that reminds a model whose reply was empty.
    fn remind(prompt: &Self::Prompt, error: &Error) -> Self::Turn;

    /// Does what is left to do for a judged turn, and writes the response to the model into it.
    ///
    /// # Errors
    /// One that ends the run.
    fn act(
        &self,
        scope: TurnScope<'_, Self::Memory>,
        turn: &mut Self::Turn,
        verdict: &Verdict,
    ) -> impl Future<Output = Result<()>> + Send;

    /// The predictor's output and reasoning for the trace, if `answer` ends the run.
    fn trace(
        &self,
        memory: &Self::Memory,
        turn: &Self::Turn,
        answer: &str,
    ) -> (String, Option<String>);

    /// The tool calls that a turn made, with what the model was told of each.
    fn steps(turn: &Self::Turn) -> Vec<Step>;

    /// Where in a reply the answer is written, if the model writes it and no code computes it.
    fn answer_place(&self, _prompt: &Self::Prompt) -> Option<AnswerPlace> {
        None
    }

    /// Whether the last turn that acted got no further than the one before it.
    fn is_stuck(_memory: &Self::Memory) -> bool {
        false
    }

    /// The tool through which the model has handed the conversation on, if it has.
    fn hand_off(_memory: &Self::Memory) -> Option<&str> {
        None
    }

    /// Changes its requests so that a server which gave `error` may take them, if it can.
    fn adapt_to(&self, _memory: &mut Self::Memory, _error: &Error) -> bool {
        false
    }
}

/// The first request of a run, as written for one model.
pub(super) struct Opening<P> {
    pub request: Request,
    pub prompt: Arc<P>,
    pub enforcement: Enforcement,
    pub streaming: Streaming,
}

/// What a strategy has at hand during one turn.
pub(super) struct TurnScope<'a, M> {
    pub call: &'a PredictorCall<'a>,
    pub memory: &'a mut M,
    pub position: Position,
}

/// The context for tools. They spend from the agent's limit, and their traces go to its caller.
pub(super) fn tool_context(call: &PredictorCall<'_>) -> Context {
    call.cx.with_budgets_of(&call.limited).at_step_of(&call.limited)
}

/// What a reply amounts to.
pub(super) enum Reading {
    /// An answer as JSON, which the loop holds to the contract.
    Submitted(String),
    /// Anything else, which needs no further judging.
    Other(Verdict),
}
