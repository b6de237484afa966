//! A predictor's loop: ask, and ask again with feedback for as long as the policy allows.

use std::sync::Arc;

use super::ask::{Asker, ModelPrompt};
use super::attempt::{Answer, Dialogue, PredictorCall, Rendered, Streaming, Verdict};
use super::chain_of_thought::reasoning_in;
use super::judge::{Judge, Judged};
use super::policy::Retry;
use super::probabilities::Measurement;
use crate::adapter::Prompt;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Reply};
use crate::program::learned::Calibration;
use crate::program::rules::Passable;

struct Question<'a, T> {
    call: &'a PredictorCall<'a>,
    judge: Judge<'a, T>,
    /// What was wrong with the last answer, and how the next is asked for.
    rejection: Option<(Error, Retry)>,
    best: Passable<Answer<T>>,
    calibration: Option<&'a Calibration>,
    /// It reads the scores of the request in progress, if that asked for any.
    measurement: Option<Measurement<'a>>,
}

/// Gives the predictor's output for an input that has been checked.
pub(super) async fn answer<T: Send>(
    asker: &Asker,
    cx: &Context,
    input: String,
    judge: Judge<'_, T>,
    calibration: Option<&Calibration>,
) -> Result<T> {
    let call = PredictorCall::new(asker, cx, input);
    let mut question = Question {
        call: &call,
        judge,
        rejection: None,
        best: Passable(None),
        calibration,
        measurement: None,
    };
    let outcome = question.ask_until_accepted().await;
    let best = question.best;
    call.finish(best, outcome).await
}

impl<T: Send> Question<'_, T> {
    async fn ask_until_accepted(&mut self) -> Result<()> {
        let call = self.call;
        let mut policy = call.asker.policy(call.cx);
        loop {
            let verdict = call.request(&mut policy, self).await?;
            let Some(error) = verdict.error() else { return Ok(()) };
            self.rejection = match &verdict {
                Verdict::Rejected(_) | Verdict::MissedSuggestion(_) => {
                    let retry = policy.after_rejection().ok_or_else(|| error.clone())?;
                    Some((error.clone(), retry))
                }
                _ if policy.after_failure(error) => None,
                _ if error.kind() == ErrorKind::ContextOverflow && call.shorten_history() => {
                    self.rejection.take()
                }
                _ => return Err(error.clone()),
            };
            call.announce_restart(error);
        }
    }

    /// Decodes a reply. Its likeliest labels replace those written if they break no more rules.
    fn decode(&self, prompt: &ModelPrompt, reply: &Reply) -> Result<Judged<T>> {
        let decode =
            |reply: &Reply| self.call.asker.decode(prompt, &self.call.input, reply, self.judge);
        let Some(measurement) = &self.measurement else { return decode(reply) };
        measurement.check(reply)?;
        let written = decode(reply)?;
        let likeliest = measurement.likeliest(reply, &written.json);
        let likeliest = likeliest.and_then(|json| decode(&Reply::new(json)).ok());
        Ok(likeliest.filter(|other| other.missed.len() <= written.missed.len()).unwrap_or(written))
    }
}

impl<T: Send> Dialogue for Question<'_, T> {
    type Prompt = Arc<ModelPrompt>;

    fn render(&mut self, lm: &Lm) -> Result<Rendered<Self::Prompt>> {
        let call = self.call;
        let (mut request, prompt) = call.asker.request(&call.limited, lm, &call.shown_input())?;
        match &self.rejection {
            Some((error, Retry::Reask)) => {
                let reply = error.raw_reply().unwrap_or_default();
                request.messages.extend(prompt.prompt.feedback(reply, error.failures()));
            }
            Some((error, Retry::Escalate)) => Prompt::warn(&mut request, error.failures()),
            None => {}
        }
        let enforcement = prompt.prompt.enforcement.clone();
        self.measurement =
            call.asker.ask_for_scores(&mut request, lm, &prompt, self.calibration)?;
        // A label that may yet be replaced is not shown.
        let may_change = self.measurement.as_ref().is_some_and(|scores| scores.takes_likeliest);
        let streaming = if may_change { Streaming::Hidden } else { prompt.streaming() };
        Ok(Rendered { request: request.into(), enforcement, streaming, prompt })
    }

    async fn read(&mut self, prompt: Self::Prompt, reply: Result<Reply>) -> Verdict {
        let asker = self.call.asker;
        let reply = match reply {
            Ok(reply) => reply,
            // Some servers check the answer themselves, and refuse it.
            Err(error) if error.kind() == ErrorKind::Decode => return Verdict::Rejected(error),
            Err(error) => return Verdict::Failed(error),
        };
        let Judged { json, output, missed } = match self.decode(&prompt, &reply) {
            Ok(judged) => judged,
            Err(error) if error.is_misfit() => {
                return Verdict::Rejected(error.with_raw_reply(reply.text()));
            }
            Err(error) => return Verdict::Failed(error.with_raw_reply(reply.text())),
        };
        let reasoning = reasoning_in(&json, asker.adds_reasoning)
            .or_else(|| reply.reasoning().map(str::to_owned));
        let confidence =
            self.measurement.as_ref().and_then(|scores| scores.confidence(&reply, &json));
        let answer =
            Answer { output, traced_output: json, reasoning, was_forced: false, confidence };
        self.best.offer(answer, &missed);
        Verdict::of_answer(missed, reply.text())
    }
}
