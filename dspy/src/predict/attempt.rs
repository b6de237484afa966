//! One attempt, for predictors and agents alike: write a request for a model, send it, judge the
//! reply and put the result on record.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::ask::Asker;
use super::cut_number;
use super::policy::ModelPolicy;
use super::preview::FieldPreview;
use crate::adapter::with_shorter_history;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Delta, Lm, Reply, Request, Sink};
use crate::program::Update;
use crate::program::rules::Passable;
use crate::record::{Attempt, AttemptStatus, Confidence, Enforcement, Failure, Trace, TracedCall};
use crate::util::sync::lock;

/// The part of an attempt that differs between a predictor and an agent.
pub(crate) trait Dialogue: Send {
    /// What a request was written with, which is needed to read its reply.
    type Prompt: Send;

    /// Writes the next request. It is called for each attempt, as the model may have changed.
    fn render(&mut self, lm: &Lm) -> Result<Rendered<Self::Prompt>>;

    fn read(
        &mut self,
        prompt: Self::Prompt,
        reply: Result<Reply>,
    ) -> impl Future<Output = Verdict> + Send;
}

/// A request, as written for one model.
pub(crate) struct Rendered<P> {
    pub request: Arc<Request>,
    pub prompt: P,
    pub enforcement: Enforcement,
    pub streaming: Streaming,
}

/// What the reader of a stream is shown of a reply's text. The model's thinking is always shown.
#[derive(Clone)]
pub(crate) enum Streaming {
    /// The text is the predictor's output, and is shown field by field.
    Fields {
        /// The name under which the model was asked for the `reasoning` field, if it was another.
        reasoning_alias: Option<Arc<str>>,
    },
    /// The function picks out what to show of each piece: `Text` for more of the output's JSON,
    /// and `Reasoning` for a thought.
    Picked(Arc<dyn Fn(Delta) -> Option<Delta> + Send + Sync>),
    Hidden,
}

/// What an attempt came to.
pub(crate) enum Verdict {
    /// The answer meets its contract.
    Accepted,
    /// An agent took a step, and its answer is still to come.
    Continued,
    /// The answer meets its contract, but not every suggestion.
    MissedSuggestion(Error),
    /// The answer does not fit its type, or breaks a rule.
    Rejected(Error),
    /// An agent's reply held neither an action nor an answer.
    NoAction(Error),
    /// An agent's action failed in a way that the model can correct.
    ActionFailed(Error),
    /// No usable reply came. Nothing was done, so the request can safely be made again.
    Failed(Error),
    /// An agent's action failed in a way that ends the run.
    Fatal(Error),
}

impl Verdict {
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Accepted | Self::Continued => None,
            Self::MissedSuggestion(error)
            | Self::Rejected(error)
            | Self::NoAction(error)
            | Self::ActionFailed(error)
            | Self::Failed(error)
            | Self::Fatal(error) => Some(error),
        }
    }

    /// The verdict on an answer that breaks no required rule.
    pub fn of_answer(missed: Vec<Failure>, raw_reply: &str) -> Self {
        if missed.is_empty() {
            return Self::Accepted;
        }
        Self::MissedSuggestion(Error::unfit(missed).with_raw_reply(raw_reply))
    }

    /// Masks the model's keys, which an error may have quoted from a reply.
    fn redacted(self, lm: &Lm) -> Self {
        match self {
            Self::Accepted | Self::Continued => self,
            Self::MissedSuggestion(error) => Self::MissedSuggestion(lm.redact(error)),
            Self::Rejected(error) => Self::Rejected(lm.redact(error)),
            Self::NoAction(error) => Self::NoAction(lm.redact(error)),
            Self::ActionFailed(error) => Self::ActionFailed(lm.redact(error)),
            Self::Failed(error) => Self::Failed(lm.redact(error)),
            Self::Fatal(error) => Self::Fatal(lm.redact(error)),
        }
    }

    fn status(&self) -> AttemptStatus {
        if let Self::MissedSuggestion(_) = self {
            return AttemptStatus::MissedSuggestion;
        }
        match self.error().map(Error::kind) {
            None => AttemptStatus::Ok,
            Some(ErrorKind::Decode) => AttemptStatus::Undecodable,
            Some(ErrorKind::Contract) => AttemptStatus::BrokeRule,
            Some(kind) => AttemptStatus::Failed(kind),
        }
    }
}

/// An answer that breaks no required rule, with what the trace keeps of it.
pub(crate) struct Answer<T> {
    pub output: T,
    /// The predictor's output as JSON, which an optimizer may turn into a demo.
    pub traced_output: String,
    pub reasoning: Option<String>,
    pub was_forced: bool,
    pub confidence: Option<Confidence>,
}

/// One call of a predictor or an agent, which may take several attempts.
pub(crate) struct PredictorCall<'a> {
    pub asker: &'a Asker,
    /// The caller's context, whose trace the answer goes to.
    pub cx: &'a Context,
    /// The same with the call's own limit on cost, and a record of the cached replies it used.
    pub limited: Context,
    /// The predictor's name in the program.
    pub name: &'a str,
    /// The input as JSON.
    pub input: String,
    /// The same without the oldest turns of its conversation, once that has overflowed a context.
    shortened_input: Mutex<Option<String>>,
}

impl<'a> PredictorCall<'a> {
    pub fn new(asker: &'a Asker, cx: &'a Context, input: String) -> Self {
        let name = asker.predictor.name_in(cx);
        let limited = asker.limits.context(cx).at_predictor_step(name, &input);
        Self { asker, cx, limited, name, input, shortened_input: Mutex::default() }
    }

    /// The input that the next request is written from.
    pub fn shown_input(&self) -> Cow<'_, str> {
        lock(&self.shortened_input).clone().map_or(Cow::Borrowed(&self.input), Cow::Owned)
    }

    /// Leaves more of the input's conversation out of later requests, and tells whether it could.
    pub fn shorten_history(&self) -> bool {
        let schema = &self.asker.predictor.shape.input;
        let Some(shorter) = with_shorter_history(schema, &self.shown_input()) else { return false };
        *lock(&self.shortened_input) = Some(shorter);
        true
    }

    /// Makes one request, with another attempt each time that the policy reroutes it.
    ///
    /// # Errors
    /// Those of writing the request, for which no attempt is recorded.
    pub async fn request(
        &self,
        policy: &mut ModelPolicy,
        dialogue: &mut impl Dialogue,
    ) -> Result<Verdict> {
        policy.begin_request();
        loop {
            let rendered = dialogue.render(policy.model())?;
            let sent_schema = rendered.request.schema.is_some();
            let verdict = self.attempt(policy, dialogue, rendered).await;
            let schema = self.asker.predictor.output_schema();
            match &verdict {
                Verdict::Failed(error) if policy.reroute(error, schema, sent_schema) => {
                    self.announce_restart(error);
                }
                _ => return Ok(verdict),
            }
        }
    }

    async fn attempt<D: Dialogue>(
        &self,
        policy: &ModelPolicy,
        dialogue: &mut D,
        rendered: Rendered<D::Prompt>,
    ) -> Verdict {
        let Rendered { request, prompt, enforcement, streaming } = rendered;
        let lm = policy.model();
        let started = Instant::now();
        let (cx, span) = self.limited.open_attempt(self.name, &self.input);
        let reply = span.over(self.send(&cx, lm, Arc::clone(&request), streaming)).await;
        let latency = started.elapsed();
        let (usage, cost, cached) = match &reply {
            Ok(reply) => {
                policy.note_answer(reply);
                (reply.usage(), reply.cost(), reply.is_cached())
            }
            Err(error) => (error.usage(), error.cost(), false),
        };
        let reply = reply.and_then(|reply| cut_number::check(lm, &request, reply));
        let verdict = dialogue.read(prompt, reply).await.redacted(lm);
        let error = verdict.error();
        let attempt = Attempt {
            predictor: self.name.into(),
            model: lm.model().into(),
            status: verdict.status(),
            failures: error.map(failures_of).unwrap_or_default(),
            reply: error.and_then(Error::raw_reply).map(str::to_owned),
            enforcement,
            usage,
            cost,
            latency,
            cached,
        };
        span.end_attempt(&attempt, error);
        self.cx.count_attempt(attempt);
        verdict
    }

    async fn send(
        &self,
        cx: &Context,
        lm: &Lm,
        request: Arc<Request>,
        streaming: Streaming,
    ) -> Result<Reply> {
        self.asker.limits.check(cx, lm, &request)?;
        let alias = match &streaming {
            Streaming::Fields { reasoning_alias } => reasoning_alias.as_deref(),
            Streaming::Picked(_) | Streaming::Hidden => None,
        };
        let has_fields = cx.wants_updates() && !matches!(streaming, Streaming::Hidden);
        let fields = has_fields
            .then(|| Box::new(Mutex::new(FieldPreview::new(cx, &self.asker.predictor, alias))));
        let show = |delta| {
            let picked = match &streaming {
                Streaming::Picked(pick) => pick(delta),
                Streaming::Fields { .. } | Streaming::Hidden => Some(delta),
            };
            match (picked, &fields) {
                (Some(Delta::Text(text)), Some(fields)) => lock(fields).push(&text),
                (Some(Delta::Reasoning(text)), _) => self.announce_thought(text),
                _ => {}
            }
        };
        cx.call_model(lm, request, cx.wants_updates().then_some(&show as Sink)).await
    }

    pub fn announce_thought(&self, text: String) {
        if !text.is_empty() {
            self.cx.send_update(Update::Reasoning { predictor: self.name.into(), text });
        }
    }

    /// Tells the reader of a stream to clear what was shown of the last reply.
    pub fn announce_restart(&self, cause: &Error) {
        let predictor = Some(self.name.into());
        self.cx.send_update(Update::Restart { predictor, failures: failures_of(cause) });
    }

    /// Ends the call with its best answer, which stands even if a later attempt failed.
    pub async fn finish<T>(self, best: Passable<Answer<T>>, outcome: Result<()>) -> Result<T> {
        let Some((answer, missed_suggestions)) = best.0 else {
            let error = outcome.err().unwrap_or_else(|| Error::other("no answer was given"));
            // After an outage or a used-up budget, the replies so far are good, and paid for.
            if error.is_bad_answer() || error.raw_reply().is_some() {
                self.limited.forget_replies().await;
            }
            return Err(error);
        };
        let Answer { output, traced_output, reasoning, was_forced, confidence } = answer;
        let confidence = confidence.map(Arc::new);
        let predictor = self.name.into();
        let call = TracedCall { predictor, input: self.input, output: traced_output, reasoning };
        let calls = vec![Arc::new(call)];
        self.cx.adopt(&Trace {
            calls,
            missed_suggestions,
            was_forced,
            confidence,
            ..Trace::default()
        });
        Ok(output)
    }
}

fn failures_of(error: &Error) -> Vec<Failure> {
    match error.failures() {
        [] => vec![Failure::rule(error.to_string())],
        failures => failures.to_vec(),
    }
}
