//! How `ReAct` prompts, reads and acts: the model calls tools, of which `submit` is one.

use futures_util::{StreamExt, stream};

use super::demo::{self, DemoStep};
use super::protocol::Protocol;
use super::repeats::MadeCalls;
use super::turn::{CallStyle, Observation, Turn};
use crate::agent::feedback::{KEEP_FACTS, has_wrong_value, rejection_reasons};
use crate::agent::module::{AgentSettings, SUBMIT};
use crate::agent::state::Position;
use crate::agent::strategy::{Opening, Reading, Strategy, TurnScope, tool_context};
use crate::agent::submission::AnswerPlace;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::signs::mentions_any;
use crate::lm::{Lm, Message, Reply, Request, ToolCall, ToolChoice};
use crate::predict::Recent;
use crate::predict::ask::offer_labels;
use crate::predict::attempt::{PredictorCall, Streaming, Verdict};
use crate::record::Step;
use crate::schema::Schema;
use crate::tool::{Tool, ToolOutcome};

const CONCURRENT_CALLS: usize = 16;
/// A model that is stuck may repeat a call until its reply is full, and each may cost money.
const MAX_CALLS_PER_TURN: usize = 100;
/// Keeps the ids that are made up for a run's calls apart from those of its demos.
const FIRST_TURN_ID: usize = 50_000;
const NOT_RUN_AGAIN: &str = "Not run again, as it is done. Go on with the next step, or submit.";

#[derive(Clone)]
pub(super) struct ToolCalling {
    pub settings: AgentSettings,
    /// Whether a self-hosted model without native calls may make several calls in one turn.
    pub parallel_calls: bool,
    /// The names of the tools that hand the conversation on.
    pub hand_offs: Vec<String>,
    /// The output schema of the agent's predictor, by which a model remembers a rejection.
    pub predictor_output: Schema,
    pub protocols: Recent<Protocol>,
}

#[derive(Default)]
pub(super) struct CallMemory {
    /// The steps that are worth showing in a demo.
    demo_steps: Vec<DemoStep>,
    made_calls: MadeCalls,
    /// Whether the latest request made the model call a tool.
    required_call: bool,
    /// Whether a server has rejected such a request.
    cannot_require_call: bool,
    /// Whether a tool's result has had an attachment.
    has_attachments: bool,
    /// Whether the model has turned out not to take one of them.
    cannot_attach: bool,
    /// The tool through which the conversation was handed on.
    hand_off: Option<String>,
}

impl Strategy for ToolCalling {
    type Prompt = Protocol;
    type Turn = Turn;
    type Memory = CallMemory;

    const DROPPED_TURNS_NOTE: &'static str = "(Your earliest tool calls are no longer shown.)";
    const NULL_OMITS: bool = true;

    fn settings(&self) -> &AgentSettings {
        &self.settings
    }

    fn settings_mut(&mut self) -> &mut AgentSettings {
        &mut self.settings
    }

    fn check(&self) -> Result<()> {
        self.settings.check_limits()
    }

    fn max_turns(&self) -> usize {
        // The turn in which the model can only submit comes after those for tools.
        self.settings.max_iters.saturating_add(1)
    }

    fn demands_answer(&self, position: Position) -> bool {
        position.is_last
    }

    fn open(&self, call: &PredictorCall<'_>, lm: &Lm) -> Result<Opening<Protocol>> {
        let protocol = Protocol::get(self, call.asker.predictor.tuning_in(call.cx), lm)?;
        let input = call.shown_input();
        let mut request = call.asker.request_with(call.cx, lm, &protocol.prompt, &input)?;
        protocol.offer_tools(&mut request);
        let submit = request.tools.last_mut().map(|submit| &mut submit.parameters);
        if let Some(schema) = submit.or(request.schema.as_mut()) {
            offer_labels(schema, lm, &input);
        }
        request.streamed_tool = Some(SUBMIT);
        let enforcement = protocol.prompt.enforcement.clone();
        Ok(Opening { request, prompt: protocol, enforcement, streaming: Streaming::Hidden })
    }

    fn write_turn(
        memory: &CallMemory,
        protocol: &Protocol,
        turn: &Turn,
        messages: &mut Vec<Message>,
    ) -> Result<()> {
        if memory.cannot_attach {
            turn.without_attachments().write(protocol.style, messages);
        } else {
            turn.write(protocol.style, messages);
        }
        Ok(())
    }

    fn prepare(
        &self,
        memory: &mut CallMemory,
        protocol: &Protocol,
        lm: &Lm,
        position: Position,
        request: &mut Request,
    ) {
        if position.is_last {
            protocol.demand_answer(request);
        }
        if !memory.cannot_require_call && lm.forces_tools() {
            protocol.require_call(request, position);
        }
        memory.required_call = request.tool_choice != ToolChoice::Auto;
    }

    async fn read(
        &self,
        scope: TurnScope<'_, CallMemory>,
        protocol: &Protocol,
        reply: &Reply,
    ) -> Result<(Turn, Reading)> {
        let (mut turn, fault) = protocol.read(reply, FIRST_TURN_ID + scope.position.number);
        if let Some(error) = fault {
            turn.note = Some(protocol.reminder(&error));
            return Ok((turn, Reading::Other(Verdict::NoAction(error))));
        }
        if protocol.style == CallStyle::Union
            && let Some(thought) = &turn.thought
        {
            scope.call.announce_thought(thought.clone());
        }
        let reading = match scope.memory.made_calls.submission_in(&turn.calls) {
            Some(answer) => Reading::Submitted(answer.into()),
            None if scope.position.is_last => {
                let error = Error::new(ErrorKind::Decode, "the model went on calling tools");
                Reading::Other(Verdict::NoAction(error))
            }
            None => {
                if self.takes_one_call(protocol, scope.position) {
                    self.keep_one_call(&scope.memory.made_calls, &mut turn);
                }
                turn.skips_repeats |= turn.calls.iter().any(|call| call.name == SUBMIT);
                Reading::Other(Verdict::Continued)
            }
        };
        Ok((turn, reading))
    }

    fn remind(protocol: &Protocol, error: &Error) -> Turn {
        Turn { note: Some(protocol.reminder(error)), ..Turn::default() }
    }

    async fn act(
        &self,
        scope: TurnScope<'_, CallMemory>,
        turn: &mut Turn,
        verdict: &Verdict,
    ) -> Result<()> {
        let reasons = match verdict {
            Verdict::Continued => return self.run_calls(scope, turn).await,
            Verdict::Rejected(error) | Verdict::MissedSuggestion(error) => rejection_reasons(error),
            Verdict::ActionFailed(error) => format!("- {error}\n"),
            _ => return Ok(()),
        };
        let text = format!("Rejected:\n{reasons}Submit the whole answer, corrected.");
        let observation = |call: &ToolCall| {
            Observation::new(if call.name == SUBMIT { &text } else { NOT_RUN_AGAIN }, true)
        };
        turn.observations = turn.calls.iter().map(observation).collect();
        Ok(())
    }

    fn trace(&self, memory: &CallMemory, turn: &Turn, answer: &str) -> (String, Option<String>) {
        let output = demo::output(&self.settings.shape.output, &memory.demo_steps, answer);
        (output, turn.thought.clone())
    }

    fn steps(turn: &Turn) -> Vec<Step> {
        turn.steps()
    }

    fn answer_place(&self, protocol: &Protocol) -> Option<AnswerPlace> {
        Some(match protocol.style {
            CallStyle::Native => AnswerPlace::Arguments,
            CallStyle::Union => AnswerPlace::Text(self.settings.shape.output.clone()),
        })
    }

    fn is_stuck(memory: &CallMemory) -> bool {
        memory.made_calls.is_stuck()
    }

    fn hand_off(memory: &CallMemory) -> Option<&str> {
        memory.hand_off.as_deref()
    }

    fn adapt_to(&self, memory: &mut CallMemory, error: &Error) -> bool {
        if memory.has_attachments && !memory.cannot_attach && blames_attachment(error) {
            memory.cannot_attach = true;
            return true;
        }
        // A gateway may hide a model that cannot be made to call a tool.
        let is_the_cause = memory.required_call
            && error.kind() == ErrorKind::BadRequest
            && mentions_any(error, &["toolchoice", "paralleltoolcalls"]);
        memory.cannot_require_call |= is_the_cause;
        is_the_cause
    }
}

impl ToolCalling {
    /// A small model that may make several calls acts before it has read the results that its
    /// action depends on. In the last turn for tools, though, no call could be left for later.
    ///
    /// Native calls all run. Held to one by the server, such a model repeats its first call, and
    /// with its list cut, it makes up the results of the rest.
    fn takes_one_call(&self, protocol: &Protocol, position: Position) -> bool {
        protocol.is_self_hosted
            && protocol.style == CallStyle::Union
            && !self.parallel_calls
            && position.number + 1 < self.settings.max_iters
    }

    /// Cuts a turn down to its next call. The model is later shown only that one.
    ///
    /// A grammar for one call would not do. Such a model starts each reply with the calls that it
    /// has made already, and so would make the first of them for ever.
    fn keep_one_call(&self, made: &MadeCalls, turn: &mut Turn) {
        let is_looping = |call: &ToolCall| {
            let tool = self.settings.tools.get(&call.name);
            made.is_latest(call) && !tool.is_some_and(Tool::can_be_polled)
        };
        let next = match made.first_open(&turn.calls) {
            Some(open) => open,
            None if turn.calls.iter().any(|call| call.name == SUBMIT || is_looping(call)) => {
                turn.skips_repeats = true;
                return;
            }
            None => &turn.calls[0],
        };
        if turn.calls.len() > 1 {
            turn.calls = vec![next.clone()];
            turn.verbatim = None;
        }
    }

    /// Runs a turn's calls together. Each that has begun is seen to its end, even if the run ends.
    async fn run_calls(&self, scope: TurnScope<'_, CallMemory>, turn: &mut Turn) -> Result<()> {
        let AgentSettings { tools, runner, .. } = &self.settings;
        let cx = tool_context(scope.call);
        let Turn { calls, thought, observations, skips_repeats, .. } = turn;
        let first_hand_off = calls.iter().position(|call| self.hand_offs.contains(&call.name));
        let is_repeat = |call| *skips_repeats && scope.memory.made_calls.contains(call);
        let repeats: Vec<bool> = calls.iter().map(is_repeat).collect();
        let run = async |index: usize| {
            let ToolCall { name, arguments, .. } = &calls[index];
            if name == SUBMIT {
                // It was written before the results that it may depend on were known.
                Err("Not accepted. Read any results first, then call `submit` once, by itself.")
            } else if repeats[index] {
                Err(NOT_RUN_AGAIN)
            } else if index >= MAX_CALLS_PER_TURN {
                Err("Not run: too many calls in one turn.")
            } else if self.hand_offs.contains(name) && first_hand_off != Some(index) {
                Err("Not run: only one agent can take over.")
            } else {
                Ok(runner.run(&cx, tools, name, arguments, thought.as_deref()).await)
            }
        };
        let runs: Vec<_> = (0..calls.len()).map(run).collect();
        let mut outcomes = stream::iter(runs).buffered(CONCURRENT_CALLS);
        let mut fatal = None;
        while let Some(outcome) = outcomes.next().await {
            let outcome = match outcome {
                Ok(outcome) => outcome,
                Err(refusal) => {
                    observations.push(Observation::new(refusal, true));
                    continue;
                }
            };
            fatal = fatal.or_else(|| outcome.fatal().cloned());
            let ToolOutcome { step, result, attachments } = outcome;
            if result.is_ok() && self.hand_offs.contains(&step.tool) {
                scope.memory.hand_off = Some(step.tool.clone());
            }
            let mut text = step.observation.clone();
            let malformed = result.err().filter(|error| error.kind() == ErrorKind::Input);
            if malformed.as_ref().is_some_and(has_wrong_value) {
                text.extend(["\n", KEEP_FACTS]);
            }
            scope.memory.has_attachments |= !attachments.is_empty();
            observations.push(Observation { text, is_error: step.is_error, attachments });
            cx.record_step(scope.call.name, step.clone());
            // A demo should not teach a call that was malformed.
            if malformed.is_none() {
                scope.memory.demo_steps.push(DemoStep::new(scope.position.number, step));
            }
        }
        scope.memory.made_calls.add_turn(calls, observations);
        fatal.map_or(Ok(()), Err)
    }
}

fn blames_attachment(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Unsupported => true,
        // llama.cpp reports an image for a text model as a fault of its own.
        ErrorKind::BadRequest | ErrorKind::Server => {
            mentions_any(error, &["image", "audio", "pdf", "multimodal"])
        }
        _ => false,
    }
}
