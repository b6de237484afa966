//! The one loop of an agent, whatever the style of its calls and whether or not it is streamed.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::demo::{self, DemoStep};
use super::protocol::Protocol;
use super::turn::{self, Observation, Style, Turn};
use super::{Kit, SUBMIT};
use crate::agent::transcript::Transcript;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Delta, Lm, Reply, Request, Sink, ToolCall, ToolChoice};
use crate::predict::ask::{Asker, Judge, begin_attempt, decode, end_attempt};
use crate::predict::live::Live;
use crate::program::Update;
use crate::program::rules::{Passable, list_failures};
use crate::record::{AttemptStatus, Trace, TracedCall};
use crate::schema::Mode;
use crate::tool::Outcome;

const CONCURRENT_CALLS: usize = 16;
/// A model that is stuck may repeat a call until its reply is full, and each may cost money.
const MAX_CALLS_PER_TURN: usize = 100;
/// After this many replies in a row with no call, more reminders would only cost more.
const MAX_IDLE_TURNS: usize = 2;
/// Keeps the ids that are made up for a run's calls apart from those of its demos.
const FIRST_TURN_ID: usize = 50_000;

pub(super) struct Run<'a, T> {
    asker: &'a Asker,
    kit: &'a Kit,
    /// The caller's context, whose trace the steps go to.
    cx: &'a Context,
    /// The same with the agent's limit on cost, and a record of the cached replies used.
    limited: Context,
    input: String,
    turns: Vec<Turn>,
    transcript: Option<Transcript<'a, Protocol>>,
    /// How many of the oldest turns no longer fit the model's context.
    dropped: usize,
    idle_turns: usize,
    /// Rejected answers so far, which decide the model and when to give up.
    rejections: usize,
    may_require_call: bool,
    /// The steps that are worth showing in a demo.
    steps: Vec<DemoStep>,
    best: Passable<Answer<T>>,
}

struct Answer<T> {
    output: T,
    json: String,
    /// How many of the demo's steps came before it.
    steps: usize,
    reasoning: Option<String>,
    was_forced: bool,
}

/// What a turn came to.
enum Verdict {
    Accepted,
    Calls(Turn),
    /// It submitted an answer that misses the contract, or only a suggestion.
    Rejected(Turn, Error, bool),
    /// It made no call.
    Idle(Turn, Error),
    Failed(Error),
}

impl<'a, T: Send + Sync> Run<'a, T> {
    pub fn new(asker: &'a Asker, kit: &'a Kit, cx: &'a Context, input: String) -> Self {
        Self {
            asker,
            kit,
            cx,
            limited: asker.limits.context(cx),
            input,
            turns: Vec::new(),
            transcript: None,
            dropped: 0,
            idle_turns: 0,
            rejections: 0,
            may_require_call: true,
            steps: Vec::new(),
            best: Passable(None),
        }
    }

    pub async fn finish(mut self, judge: Judge<'_, T>) -> Result<T> {
        let outcome = self.take_turns(judge).await;
        let predictor = self.name().into();
        let Some((answer, missed_suggestions)) = self.best.0 else {
            self.limited.forget_replies().await;
            return Err(outcome.err().unwrap_or_else(|| Error::other("no model was asked")));
        };
        let Answer { output: value, json, steps, reasoning, was_forced } = answer;
        let output = demo::output(&self.kit.shape.output, &self.steps[..steps], &json);
        if self.cx.wants_updates() {
            Live::new(self.cx, &self.asker.predictor).push(Delta::Text(json));
        }
        let calls = vec![Arc::new(TracedCall { predictor, input: self.input, output, reasoning })];
        self.cx.adopt(&Trace { calls, missed_suggestions, was_forced, ..Trace::default() });
        Ok(value)
    }

    async fn take_turns(&mut self, judge: Judge<'_, T>) -> Result<()> {
        while let Some(lm) = self.asker.model(self.cx, self.rejections) {
            let (request, protocol) = self.request(lm)?;
            let required_call = request.tool_choice == ToolChoice::Required;
            match self.ask(lm, request, &protocol, judge).await {
                Verdict::Accepted => break,
                Verdict::Calls(turn) => self.run_calls(turn).await?,
                Verdict::Rejected(mut turn, error, _) => {
                    self.rejections += 1;
                    if self.is_forced() || self.asker.model(self.cx, self.rejections).is_none() {
                        return Err(error);
                    }
                    let failures = list_failures(error.failures());
                    let text = format!("Rejected:\n{failures}Submit the whole answer, corrected.");
                    turn.observations =
                        vec![Observation { text, is_error: true }; turn.calls.len()];
                    self.idle_turns = 0;
                    self.turns.push(turn);
                }
                Verdict::Idle(_, error) if self.is_forced() => return Err(self.unanswered(error)),
                Verdict::Idle(turn, error) => {
                    let escalated = self.asker.escalate(self.cx, &mut self.rejections);
                    self.idle_turns = if escalated { 0 } else { self.idle_turns + 1 };
                    self.turns.push(Turn { note: Some(protocol.reminder(&error)), ..turn });
                }
                Verdict::Failed(error) => self.recover(error, required_call)?,
            }
        }
        Ok(())
    }

    fn name(&self) -> &'a str {
        self.asker.predictor.name_in(self.cx)
    }

    fn is_forced(&self) -> bool {
        self.turns.len() >= self.kit.max_iters || self.idle_turns >= MAX_IDLE_TURNS
    }

    pub fn request(&mut self, lm: &'a Lm) -> Result<(Arc<Request>, Arc<Protocol>)> {
        let kept = self.transcript.take().filter(|it| it.is_for(lm));
        let mut transcript = kept.map_or_else(|| self.opening(lm), Ok)?;
        let (protocol, turns) = (Arc::clone(&transcript.prompt), &self.turns[self.dropped..]);
        let request = transcript.catch_up(turns, |turn, to| turn.write(protocol.style, to));
        if self.is_forced() {
            protocol.demand_answer(request);
        }
        if self.may_require_call && lm.forces_tools() {
            protocol.require_call(request, self.is_forced() || self.idle_turns > 0);
        }
        Ok((Arc::clone(&self.transcript.insert(transcript).request), protocol))
    }

    fn opening(&self, lm: &'a Lm) -> Result<Transcript<'a, Protocol>> {
        let protocol = Protocol::get(self.kit, self.asker.predictor.tuning_in(self.cx), lm)?;
        let mut request = self.asker.request_with(self.cx, lm, &protocol.prompt, &self.input)?;
        if self.dropped > 0 {
            turn::say(&mut request.messages, "(Your earliest tool calls are no longer shown.)");
        }
        protocol.offer_tools(&mut request);
        Ok(Transcript::new(lm, protocol, request))
    }

    /// Makes one attempt, and puts it on record.
    async fn ask(
        &mut self,
        lm: &Lm,
        request: Arc<Request>,
        protocol: &Protocol,
        judge: Judge<'_, T>,
    ) -> Verdict {
        let started = Instant::now();
        let (spanned, span) = self.limited.open_attempt(self.name(), &self.input);
        let reply = span.over(self.send(&spanned, lm, request, protocol.style)).await;
        let mut attempt = begin_attempt(self.name(), lm, &protocol.prompt, &reply, started);
        let mut verdict = match reply {
            Ok(reply) => self.read(&reply, protocol, judge),
            // Some models say nothing once the tools have told them what they wanted.
            Err(error) if error.kind() == ErrorKind::EmptyReply => {
                Verdict::Idle(Turn::default(), error)
            }
            Err(error) => Verdict::Failed(error),
        };
        if matches!(verdict, Verdict::Rejected(_, _, true)) {
            attempt.status = AttemptStatus::MissedSuggestion;
        }
        let error = match &mut verdict {
            Verdict::Accepted | Verdict::Calls(_) => None,
            Verdict::Rejected(_, error, _) | Verdict::Idle(_, error) | Verdict::Failed(error) => {
                *error = lm.redact(error.clone());
                Some(&*error)
            }
        };
        let attempt = end_attempt(attempt, error);
        span.end_attempt(&attempt, error);
        self.cx.count_attempt(attempt);
        verdict
    }

    async fn send(
        &self,
        limited: &Context,
        lm: &Lm,
        request: Arc<Request>,
        style: Style,
    ) -> Result<Reply> {
        self.asker.limits.check(limited, lm, &request)?;
        let (cx, name) = (self.cx, self.name());
        let think = |text| cx.send_update(Update::Reasoning { predictor: name.into(), text });
        let sink = |delta| match delta {
            Delta::Text(_) if style == Style::Union => {}
            Delta::Text(text) | Delta::Reasoning(text) if !text.is_empty() => think(text),
            _ => {}
        };
        let sink = cx.wants_updates().then_some(&sink as Sink);
        limited.call_model(lm, request, sink).await
    }

    fn read(&mut self, reply: &Reply, protocol: &Protocol, judge: Judge<'_, T>) -> Verdict {
        let turn = match protocol.read(reply, FIRST_TURN_ID + self.turns.len()) {
            (turn, Some(error)) => return Verdict::Idle(turn, error),
            (turn, None) => turn,
        };
        if let Some(text) = turn.thought.clone().filter(|_| protocol.style == Style::Union) {
            self.cx.send_update(Update::Reasoning { predictor: self.name().into(), text });
        }
        let first = &turn.calls[0];
        if !turn.calls.iter().all(|it| it.name == SUBMIT && it.arguments == first.arguments) {
            if self.is_forced() {
                let error = Error::new(ErrorKind::Decode, "the model went on calling tools");
                return Verdict::Idle(turn, error);
            }
            return Verdict::Calls(turn);
        }
        let mode = Mode { typed: self.asker.typed, null_omits: true, ..Mode::default() };
        let raw = first.arguments.clone();
        let (json, (output, missed)) = match decode(&self.kit.shape.output, mode, &raw, judge) {
            Ok(judged) => judged,
            Err(error) if error.is_misfit() => {
                return Verdict::Rejected(turn, error.with_raw_reply(raw), false);
            }
            Err(error) => return Verdict::Failed(error),
        };
        let reasoning = turn.thought.clone().or_else(|| reply.reasoning.clone());
        let (steps, was_forced) = (self.steps.len(), self.is_forced());
        self.best.offer(Answer { output, json, steps, reasoning, was_forced }, &missed);
        if missed.is_empty() {
            return Verdict::Accepted;
        }
        Verdict::Rejected(turn, Error::unfit(missed).with_raw_reply(raw), true)
    }

    /// Runs a turn's calls together. Each that has begun is seen to its end, even if the run ends.
    async fn run_calls(&mut self, mut turn: Turn) -> Result<()> {
        let (kit, name) = (self.kit, self.name());
        // The tools spend from the agent's limit, and their traces go to its caller.
        let cx = self.cx.derive(|env| env.clone_from(self.limited.env()));
        let run = async |index: usize| {
            let ToolCall { name, arguments, .. } = &turn.calls[index];
            let thought = turn.thought.as_deref();
            match &name[..] {
                // It was written before the results that it may depend on were known.
                SUBMIT => {
                    Err("Not accepted. Read any results first, then call `submit` once, by itself.")
                }
                _ if index >= MAX_CALLS_PER_TURN => Err("Not run: too many calls in one turn."),
                _ => Ok(kit.runner.run(&cx, &kit.tools, name, arguments, thought).await),
            }
        };
        let calls: Vec<_> = (0..turn.calls.len()).map(run).collect();
        let mut outcomes = stream::iter(calls).buffered(CONCURRENT_CALLS);
        let (mut observations, mut fatal) = (Vec::new(), None);
        while let Some(outcome) = outcomes.next().await {
            let outcome = match outcome {
                Ok(outcome) => outcome,
                Err(refusal) => {
                    observations.push(Observation { text: refusal.into(), is_error: true });
                    continue;
                }
            };
            fatal = fatal.or_else(|| outcome.fatal().cloned());
            let Outcome { step, result } = outcome;
            observations
                .push(Observation { text: step.observation.clone(), is_error: step.is_error });
            cx.record_step(name, step.clone());
            // A demo should not teach a call that was malformed.
            if !result.is_err_and(|error| error.kind() == ErrorKind::Input) {
                self.steps.push(DemoStep::new(self.turns.len(), step));
            }
        }
        drop(outcomes);
        turn.observations = observations;
        self.idle_turns = 0;
        self.turns.push(turn);
        fatal.map_or(Ok(()), Err)
    }

    /// Changes something so that the failed turn can be tried again, or gives the error back.
    fn recover(&mut self, error: Error, required_call: bool) -> Result<()> {
        self.transcript = None;
        match error.kind() {
            // Without its latest turn the model would only repeat it.
            ErrorKind::ContextOverflow if self.dropped + 1 < self.turns.len() => self.dropped += 1,
            // A gateway may hide a model that cannot be made to call a tool.
            ErrorKind::BadRequest if required_call && mentions_tool_choice(&error) => {
                self.may_require_call = false;
            }
            _ if error.is_bad_answer() && self.asker.escalate(self.cx, &mut self.rejections) => {}
            _ => return Err(error),
        }
        Ok(())
    }

    /// The error for a forced turn that brought no submission.
    fn unanswered(&self, mut error: Error) -> Error {
        let limit = self.kit.max_iters;
        if self.turns.len() >= limit {
            error = error.with_kind(ErrorKind::StepLimit).with_message(format!(
                "the agent used its {limit} turns (`max_iters`), and gave no answer when told to"
            ));
        }
        error
    }
}

fn mentions_tool_choice(error: &Error) -> bool {
    let text = error.to_string().to_lowercase().replace([' ', '_', '-'], "");
    text.contains("toolchoice") || text.contains("paralleltoolcalls")
}
