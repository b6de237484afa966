//! The one loop of every agent, whether it calls tools or writes code, and streamed or not.

use std::sync::Arc;

use super::state::{AgentState, PastTurn, Position};
use super::strategy::{Reading, Strategy, TurnScope};
use super::submission::SubmissionPreview;
use super::transcript::Transcript;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Reply};
use crate::predict::attempt::{Answer, Dialogue, PredictorCall, Rendered, Streaming, Verdict};
use crate::predict::judge::{Judge, Judged, decode};
use crate::predict::policy::ModelPolicy;
use crate::predict::preview::FieldPreview;
use crate::program::rules::Passable;
use crate::record::{Failure, Step};
use crate::schema::Mode;

pub(super) struct AgentRun<'a, K: Strategy, T> {
    strategy: &'a K,
    call: &'a PredictorCall<'a>,
    judge: Judge<'a, T>,
    state: AgentState<K::Turn>,
    memory: K::Memory,
    transcript: Option<Transcript<K>>,
    /// The turn that has been read, and not yet acted on.
    pending: Option<PastTurn<K::Turn>>,
    /// The best answer so far, with its JSON if the reader of a stream has yet to be shown it.
    best: Passable<(Answer<T>, Option<String>)>,
    /// What that reader has been shown of the latest reply's answer.
    preview: Option<Arc<SubmissionPreview>>,
}

impl<'a, K: Strategy, T: Send> AgentRun<'a, K, T> {
    pub fn new(strategy: &'a K, call: &'a PredictorCall<'a>, judge: Judge<'a, T>) -> Self {
        Self {
            strategy,
            call,
            judge,
            state: AgentState::new(),
            memory: K::Memory::default(),
            transcript: None,
            pending: None,
            best: Passable(None),
            preview: None,
        }
    }

    /// The best answer of a run that has ended.
    pub fn into_best(self) -> Passable<Answer<T>> {
        Passable(self.best.0.map(|((answer, unshown), missed)| {
            if let Some(json) = unshown {
                FieldPreview::new(self.call.cx, &self.call.asker.predictor, None).push(&json);
            }
            (answer, missed)
        }))
    }

    /// The tool through which the model has handed the conversation on, if it has.
    pub fn hand_off(&self) -> Option<&str> {
        K::hand_off(&self.memory)
    }

    /// The tool calls so far.
    pub fn steps(&self) -> Vec<Step> {
        self.state.turns.iter().flat_map(|past| K::steps(&past.turn)).collect()
    }

    /// Takes the answer of the agent that the conversation was handed to.
    pub fn accept(&mut self, output: T, json: &str, missed: &[Failure]) {
        let Some(last) = self.state.turns.last() else { return };
        let (traced_output, reasoning) = self.strategy.trace(&self.memory, &last.turn, json);
        let answer =
            Answer { output, traced_output, reasoning, was_forced: false, confidence: None };
        self.best.offer((answer, None), missed);
    }

    /// Takes turns until an answer is accepted, none can be, or the conversation is handed on.
    pub async fn take_turns(&mut self) -> Result<()> {
        let call = self.call;
        let mut policy = call.asker.policy(call.cx);
        loop {
            let position = self.position();
            let verdict = call.request(&mut policy, self).await?;
            self.withdraw_preview(&verdict);
            if let Some(mut past) = self.pending.take() {
                let scope = TurnScope { call, memory: &mut self.memory, position };
                if let Err(error) = self.strategy.act(scope, &mut past.turn, &verdict).await {
                    return Err(self.abandon(error));
                }
                self.state.turns.push(past);
            }
            if let Verdict::Accepted = verdict {
                return Ok(());
            }
            if self.hand_off().is_some() {
                self.best = Passable(None);
                return Ok(());
            }
            self.go_on(&mut policy, position, &verdict)?;
            if let Some(error) = verdict.error()
                && self.has_shown_void_reply()
            {
                call.announce_restart(error);
            }
        }
    }

    /// Tells the reader of a stream to clear an answer that was shown, and has not been accepted.
    fn withdraw_preview(&mut self, verdict: &Verdict) {
        let was_shown = self.preview.take().is_some_and(|preview| preview.has_shown_any());
        match verdict {
            // A request that failed is announced if it is made again.
            Verdict::Accepted | Verdict::Failed(_) => {}
            _ if !was_shown => {}
            _ => {
                let beside_calls = Error::other("the answer came together with other calls");
                self.call.announce_restart(verdict.error().unwrap_or(&beside_calls));
            }
        }
    }

    /// Prepares for the next request, or gives the error that ends the run.
    fn go_on(
        &mut self,
        policy: &mut ModelPolicy,
        position: Position,
        verdict: &Verdict,
    ) -> Result<()> {
        match verdict {
            Verdict::Fatal(error) => return Err(self.abandon(error.clone())),
            // A request that is made again has used no turn.
            Verdict::Failed(error) => return self.recover(policy, error),
            Verdict::Rejected(error) | Verdict::MissedSuggestion(error) => {
                if position.is_last || policy.after_rejection().is_none() {
                    return Err(error.clone());
                }
            }
            _ if position.is_last => return Err(self.unanswered(verdict.error())),
            Verdict::Continued if !K::is_stuck(&self.memory) => {}
            Verdict::NoAction(_) | Verdict::Continued => {
                if !policy.escalate() {
                    self.state.idle_turns += 1;
                    return Ok(());
                }
            }
            Verdict::ActionFailed(_) => {
                policy.escalate();
            }
            Verdict::Accepted => {}
        }
        self.state.idle_turns = 0;
        Ok(())
    }

    /// Ends the run with an action's error, for which no earlier answer may stand in.
    fn abandon(&mut self, error: Error) -> Error {
        self.best = Passable(None);
        error
    }

    /// Changes something so that a failed request can be made again, or gives its error back.
    fn recover(&mut self, policy: &mut ModelPolicy, error: &Error) -> Result<()> {
        // Old talk goes first, since this run's own turns say what has been done for the request.
        if error.kind() == ErrorKind::ContextOverflow
            && (self.call.shorten_history() || self.state.drop_oldest_turn())
        {
            self.state.note_edit();
            return Ok(());
        }
        if self.strategy.adapt_to(&mut self.memory, error) || policy.after_failure(error) {
            return Ok(());
        }
        Err(error.clone())
    }

    /// Whether a stream's reader should clear the last reply, given that it was not accepted. A
    /// thought before a call stands even so, unless its request failed and is made again.
    fn has_shown_void_reply(&self) -> bool {
        self.transcript
            .as_ref()
            .is_none_or(|transcript| matches!(transcript.streaming, Streaming::Fields { .. }))
    }

    fn position(&self) -> Position {
        self.state.next_position(self.strategy.max_turns())
    }

    /// The error for a last turn that brought no answer.
    fn unanswered(&self, last: Option<&Error>) -> Error {
        let limit = self.strategy.settings().max_iters;
        let message = format!("no answer was submitted in {limit} turns (`max_iters`)");
        match last {
            None => Error::new(ErrorKind::StepLimit, message),
            // The run was cut short, because the model kept replying without an action.
            Some(error) if self.state.turns.len() < self.strategy.max_turns() => error.clone(),
            Some(error) => {
                let message = format!("{message}; in the last, {}", error.message());
                error.clone().with_kind(ErrorKind::StepLimit).with_message(message)
            }
        }
    }

    /// Holds a submission to the contract, and keeps it if it is the best so far.
    fn judge_submission(&mut self, turn: &K::Turn, submitted: &str, reply: &Reply) -> Verdict {
        let schema = &self.strategy.settings().shape.output;
        let typed = self.call.asker.typed;
        let mode = Mode { typed, null_omits: K::NULL_OMITS, ..Mode::default() };
        let Judged { json, output, missed } = match decode(schema, mode, submitted, self.judge) {
            Ok(judged) => judged,
            Err(error) if error.is_misfit() => {
                return Verdict::Rejected(error.with_raw_reply(submitted));
            }
            Err(error) => return Verdict::ActionFailed(error.with_raw_reply(submitted)),
        };
        let (traced_output, reasoning) = self.strategy.trace(&self.memory, turn, &json);
        let reasoning = reasoning.or_else(|| reply.reasoning().map(str::to_owned));
        let was_forced = self.strategy.demands_answer(self.position());
        let unshown = self.unshown(submitted, json, missed.is_empty());
        let answer = Answer { output, traced_output, reasoning, was_forced, confidence: None };
        self.best.offer((answer, unshown), &missed);
        Verdict::of_answer(missed, submitted)
    }

    /// The answer's JSON, unless no stream is read or its reader has seen this answer to keep.
    fn unshown(&self, submitted: &str, json: String, is_accepted: bool) -> Option<String> {
        let preview = self.preview.as_ref()?;
        if is_accepted && preview.has_shown(submitted) {
            return None;
        }
        if is_accepted && preview.has_shown_any() {
            self.call.announce_restart(&Error::other("what was shown is not the whole answer"));
        }
        Some(json)
    }

    async fn read_turn(
        &mut self,
        prompt: &K::Prompt,
        reply: Result<Reply>,
    ) -> Result<(K::Turn, Verdict)> {
        let reply = match reply {
            // Some models say nothing once the tools have told them what they wanted, and some
            // servers refuse a call that their model got wrong.
            Err(error) if matches!(error.kind(), ErrorKind::EmptyReply | ErrorKind::Decode) => {
                return Ok((K::remind(prompt, &error), Verdict::NoAction(error)));
            }
            reply => reply?,
        };
        let position = self.position();
        let scope = TurnScope { call: self.call, memory: &mut self.memory, position };
        let (turn, reading) = self.strategy.read(scope, prompt, &reply).await?;
        let verdict = match reading {
            Reading::Submitted(answer) => self.judge_submission(&turn, &answer, &reply),
            Reading::Other(verdict) => verdict,
        };
        Ok((turn, verdict))
    }
}

impl<K: Strategy, T: Send> Dialogue for AgentRun<'_, K, T> {
    type Prompt = Arc<K::Prompt>;

    fn render(&mut self, lm: &Lm) -> Result<Rendered<Self::Prompt>> {
        let position = self.position();
        let transcript = match self.transcript.take() {
            Some(kept) if kept.is_for(lm) => kept,
            _ => Transcript::new(lm, self.strategy.open(self.call, lm)?, &self.state),
        };
        let transcript = self.transcript.insert(transcript);
        transcript.catch_up(&self.state, &self.memory)?;
        let request = Arc::make_mut(&mut transcript.request);
        self.strategy.prepare(&mut self.memory, &transcript.prompt, lm, position, request);
        let place = self.strategy.answer_place(&transcript.prompt);
        let place = place.filter(|_| self.call.cx.wants_updates());
        self.preview = place.map(|place| Arc::new(SubmissionPreview::new(place)));
        let streaming = match self.preview.clone() {
            Some(preview) => Streaming::Picked(Arc::new(move |delta| preview.pick(delta))),
            None => transcript.streaming.clone(),
        };
        Ok(Rendered {
            request: Arc::clone(&transcript.request),
            prompt: Arc::clone(&transcript.prompt),
            enforcement: transcript.enforcement.clone(),
            streaming,
        })
    }

    async fn read(&mut self, prompt: Self::Prompt, reply: Result<Reply>) -> Verdict {
        match self.read_turn(&prompt, reply).await {
            Ok((turn, verdict)) => {
                let author = self.transcript.as_ref().map(|kept| Arc::clone(&kept.author));
                self.pending = Some(PastTurn { turn, author, follows_edit: false });
                verdict
            }
            Err(error) => {
                // The next request differs in more than its end, so it is written afresh.
                self.transcript = None;
                Verdict::Failed(error)
            }
        }
    }
}
