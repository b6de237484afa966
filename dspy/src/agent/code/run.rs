//! The loop of both modules: ask for code, run it, and say what came of it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::sandbox::AnySession;
use super::{CODE, Execution, Host, Kit, Style, guide};
use crate::adapter::Prompt;
use crate::agent::transcript::Transcript;
use crate::context::{Context, Event};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Message, Part, Reply, Request};
use crate::predict::ask::{Asker, Judge, begin_attempt, decode, end_attempt};
use crate::program::Update;
use crate::program::rules::{Passable, list_failures};
use crate::record::{AttemptStatus, Step, Trace, TracedCall};
use crate::schema::read::unfenced;
use crate::schema::{Mode, deserialize};

/// What a run of code is called in the trajectory.
const STEP_NAME: &str = "run_code";
const LAST_STEP: &str = "This is your last step. Call `submit` in it if you have the answer.";

pub(super) struct Run<'a, T> {
    asker: &'a Asker,
    kit: Arc<Kit>,
    /// The caller's context, whose trace the steps go to.
    cx: &'a Context,
    /// The same with the module's limit on cost, and a record of the cached replies used.
    limited: Context,
    input: Arc<str>,
    session: AnySession,
    /// Each reply that the model is still shown, with the answer to it.
    history: Vec<[Message; 2]>,
    transcript: Option<Transcript<'a, Prompt>>,
    turns: usize,
    /// Rejected answers and escalations so far, which decide the model and when to give up.
    rejections: usize,
    /// The first step that ran well, which needs no earlier one to make sense as a demo.
    first_step: Option<Written>,
    best: Passable<Answer<T>>,
}

/// A reply, decoded.
#[derive(Clone)]
struct Written {
    json: String,
    reasoning: String,
    code: String,
}

struct Answer<T> {
    output: T,
    demo: Written,
    was_forced: bool,
}

/// What a turn came to.
enum Verdict {
    Accepted,
    /// The code ran well, and the answer is yet to come.
    Continued,
    /// It submitted an answer that misses the contract, or only a suggestion.
    Rejected(Error, bool),
    /// There was no code, or it failed.
    Faulty(Error),
    Failed(Error),
}

impl<'a, T: Send> Run<'a, T> {
    pub fn new(asker: &'a Asker, kit: &Kit, cx: &'a Context, input: String) -> Self {
        Self {
            asker,
            kit: Arc::new(kit.clone()),
            cx,
            limited: asker.limits.context(cx),
            input: input.into(),
            session: None,
            history: Vec::new(),
            transcript: None,
            turns: 0,
            rejections: 0,
            first_step: None,
            best: Passable(None),
        }
    }

    pub async fn finish(mut self, judge: Judge<'_, T>) -> Result<T> {
        let outcome = self.take_turns(judge).await;
        let predictor = self.name().into();
        let Some((Answer { output, demo, was_forced }, missed_suggestions)) = self.best.0 else {
            self.limited.forget_replies().await;
            return Err(outcome.err().unwrap_or_else(|| Error::other("no model was asked")));
        };
        let (input, reasoning) = (self.input.to_string(), Some(demo.reasoning));
        let calls = vec![Arc::new(TracedCall { predictor, input, output: demo.json, reasoning })];
        self.cx.adopt(&Trace { calls, missed_suggestions, was_forced, ..Trace::default() });
        Ok(output)
    }

    async fn take_turns(&mut self, judge: Judge<'_, T>) -> Result<()> {
        while let Some(lm) = self.asker.model(self.cx, self.rejections) {
            let verdict = self.take_turn(lm, judge).await?;
            // A request that is made again, shorter or to the next model, has used no turn.
            self.turns += usize::from(!matches!(verdict, Verdict::Failed(_)));
            let is_over = self.turns >= self.kit.max_iters;
            let error = match verdict {
                Verdict::Accepted => break,
                Verdict::Continued if is_over => return Err(self.unanswered(None)),
                Verdict::Continued => continue,
                Verdict::Faulty(error) if is_over => return Err(self.unanswered(Some(error))),
                Verdict::Faulty(error) => {
                    self.asker.escalate(self.cx, &mut self.rejections);
                    error
                }
                Verdict::Rejected(error, _) => {
                    self.rejections += 1;
                    if is_over || self.asker.model(self.cx, self.rejections).is_none() {
                        return Err(error);
                    }
                    error
                }
                Verdict::Failed(error) if !self.recover(&error) => return Err(error),
                Verdict::Failed(error) => error,
            };
            let (predictor, failures) = (Some(self.name().into()), error.failures().to_vec());
            self.cx.send_update(Update::Restart { predictor, failures });
        }
        Ok(())
    }

    fn name(&self) -> &'a str {
        self.asker.predictor.name_in(self.cx)
    }

    fn is_forced(&self) -> bool {
        self.kit.style == Style::Steps && self.turns > 0 && self.turns + 1 == self.kit.max_iters
    }

    pub fn request(&mut self, lm: &'a Lm) -> Result<(Arc<Request>, Arc<Prompt>)> {
        let kept = self.transcript.take().filter(|it| it.is_for(lm));
        let mut transcript = kept.map_or_else(|| self.opening(lm), Ok)?;
        let request = transcript.catch_up(&self.history, |turn, to| to.extend_from_slice(turn));
        if self.is_forced() {
            append(request.messages.last_mut(), LAST_STEP);
        }
        let Transcript { request, prompt, .. } = self.transcript.insert(transcript);
        Ok((Arc::clone(request), Arc::clone(prompt)))
    }

    fn opening(&self, lm: &'a Lm) -> Result<Transcript<'a, Prompt>> {
        let (mut request, prompt) = self.asker.request(self.cx, lm, &self.input)?;
        append(request.messages.first_mut(), &guide::write(&self.kit, &prompt.tuning));
        Ok(Transcript::new(lm, prompt, request))
    }

    /// Makes one attempt, and puts it on record.
    async fn take_turn(&mut self, lm: &'a Lm, judge: Judge<'_, T>) -> Result<Verdict> {
        let (request, prompt) = self.request(lm)?;
        let started = Instant::now();
        let (spanned, span) = self.limited.open_attempt(self.name(), &self.input);
        let reply = span.over(self.asker.send(&spanned, lm, request)).await;
        let mut attempt = begin_attempt(self.name(), lm, &prompt, &reply, started);
        let mut verdict = match reply {
            Ok(reply) => self.read(&prompt, &reply, judge).await,
            Err(error) => Verdict::Failed(error),
        };
        if matches!(verdict, Verdict::Rejected(_, true)) {
            attempt.status = AttemptStatus::MissedSuggestion;
        }
        let error = match &mut verdict {
            Verdict::Accepted | Verdict::Continued => None,
            Verdict::Rejected(error, _) | Verdict::Faulty(error) | Verdict::Failed(error) => {
                *error = lm.redact(error.clone());
                Some(&*error)
            }
        };
        let attempt = end_attempt(attempt, error);
        span.end_attempt(&attempt, error);
        self.cx.count_attempt(attempt);
        Ok(verdict)
    }

    async fn read(&mut self, prompt: &Prompt, reply: &Reply, judge: Judge<'_, T>) -> Verdict {
        let as_json = |json: &str| Ok((deserialize::<Value>(json)?, Vec::new()));
        match self.asker.decode(prompt, reply, &as_json) {
            Ok((json, (fields, _))) => {
                let text = |name: &str| fields[name].as_str().unwrap_or_default();
                let (reasoning, code) = (text("reasoning").into(), unfenced(text(CODE)).into());
                self.step(Written { json, reasoning, code }, judge).await
            }
            Err(error) if error.is_misfit() => {
                self.history.push(prompt.feedback(reply.text(), error.failures()));
                Verdict::Faulty(error.with_raw_reply(reply.text()))
            }
            Err(error) => Verdict::Failed(error),
        }
    }

    /// Runs the code, and tells the model, the trajectory and the subscribers what came of it.
    async fn step(&mut self, written: Written, judge: Judge<'_, T>) -> Verdict {
        // The tools spend from the module's limit, and their traces go to its caller.
        let cx = self.cx.derive(|env| env.clone_from(self.limited.env()));
        let host = Host::new(&cx, &self.kit, self.name(), &self.input);
        let (arguments, started) = (json!({ "code": written.code }), Instant::now());
        let tool = || STEP_NAME.to_owned();
        cx.emit_with(|path| Event::ToolStart { path, tool: tool(), arguments: arguments.clone() });
        let (output, verdict) = match self.execute(&written.code, &host).await {
            Ok(Execution { output, error: None }) => {
                (output, self.weigh(&written, &host.take_answers(), judge))
            }
            Ok(Execution { output, error: Some(error) }) => {
                (output, fault(&self.kit.runner.shorten(error), &written))
            }
            Err(error) => (String::new(), Verdict::Failed(error)),
        };
        let step = Step {
            thought: Some(written.reasoning),
            tool: tool(),
            arguments,
            observation: self.observation(output, &verdict),
            is_error: !matches!(verdict, Verdict::Accepted | Verdict::Continued),
        };
        self.history.push([Message::assistant(written.json), Message::user(&step.observation)]);
        let latency = started.elapsed();
        cx.emit_with(|path| Event::ToolEnd { path, step: step.clone(), latency });
        host.record(step);
        verdict
    }

    async fn execute(&mut self, code: &str, host: &Host) -> Result<Execution> {
        if self.kit.style == Style::OneProgram {
            self.session = None;
        }
        let running = self.kit.sandbox.run(&mut self.session, code, host);
        tokio::select! {
            biased;
            Some(error) = host.fatal_error() => Err(error),
            execution = self.limited.in_time(running) => execution,
        }
    }

    /// Judges what a piece of code submitted on its way to its end.
    fn weigh(&mut self, written: &Written, answers: &[String], judge: Judge<'_, T>) -> Verdict {
        let answer = match answers {
            [answer] => answer,
            [] if self.kit.style == Style::Steps => {
                self.first_step.get_or_insert_with(|| written.clone());
                return Verdict::Continued;
            }
            [] => return fault("it never called `submit`", written),
            _ => return fault("it submitted different answers; call `submit` once", written),
        };
        let mode = Mode { typed: self.asker.typed, ..Mode::default() };
        let (_, (output, missed)) = match decode(&self.kit.shape.output, mode, answer, judge) {
            Ok(judged) => judged,
            Err(error) if error.is_misfit() => {
                return Verdict::Rejected(error.with_raw_reply(answer), false);
            }
            Err(error) => return fault(&error.to_string(), written),
        };
        let demo = self.first_step.as_ref().unwrap_or(written).clone();
        self.best.offer(Answer { output, demo, was_forced: self.is_forced() }, &missed);
        if missed.is_empty() {
            return Verdict::Accepted;
        }
        Verdict::Rejected(Error::unfit(missed).with_raw_reply(answer), true)
    }

    fn observation(&self, output: String, verdict: &Verdict) -> String {
        let retry = match self.kit.style {
            Style::OneProgram => "Write the whole program again, corrected.",
            Style::Steps => "Correct it.",
        };
        let ending = match verdict {
            Verdict::Accepted => "The answer was accepted.".into(),
            Verdict::Continued if output.trim().is_empty() => "The code printed nothing.".into(),
            Verdict::Continued => String::new(),
            Verdict::Rejected(error, _) => {
                format!("The answer was rejected:\n{}{retry}", list_failures(error.failures()))
            }
            Verdict::Faulty(error) => format!("Error: {error}\n{retry}"),
            Verdict::Failed(error) => format!("Error: {error}"),
        };
        let output = match output.trim_end() {
            "" => String::new(),
            text => format!("Output:\n{}\n", self.kit.runner.shorten(text.into())),
        };
        format!("{output}{ending}").trim_end().into()
    }

    /// Changes something so that a failed model call can be made again, if anything would help.
    fn recover(&mut self, error: &Error) -> bool {
        self.transcript = None;
        // Without its latest turn the model would only repeat it.
        if error.kind() == ErrorKind::ContextOverflow && self.history.len() > 1 {
            self.history.remove(0);
            return true;
        }
        error.is_bad_answer() && self.asker.escalate(self.cx, &mut self.rejections)
    }

    fn unanswered(&self, last: Option<Error>) -> Error {
        let message = format!("no answer was submitted in {} turns (`max_iters`)", self.turns);
        let Some(error) = last else { return Error::new(ErrorKind::StepLimit, message) };
        let message = format!("{message}; in the last, {}", error.message());
        error.with_kind(ErrorKind::StepLimit).with_message(message)
    }
}

fn fault(cause: &str, written: &Written) -> Verdict {
    let error = Error::new(ErrorKind::Other, format!("the code failed: {cause}"));
    Verdict::Faulty(error.with_raw_reply(&written.json))
}

fn append(message: Option<&mut Message>, line: &str) {
    let Some(Message { parts, .. }) = message else { return };
    match parts.last_mut() {
        Some(Part::Text(text)) => text.extend(["\n", line]),
        _ => parts.push(Part::Text(line.into())),
    }
}
