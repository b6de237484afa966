//! The attempt loop: ask, judge, and ask again with feedback. It knows no Rust types.

use std::any::TypeId;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::Recent;
use super::chain_of_thought::reasoning_in;
use super::limits::Limits;
use super::live::Live;
use crate::adapter::Prompt;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Origin, Reply, Request, Sink};
use crate::program::rules::Passable;
use crate::program::{Predictor, Shape, Update};
use crate::record::{Attempt, AttemptStatus, Enforcement, Failure, Trace, TracedCall};
use crate::schema::{Mode, Schema};
use crate::util::sync::lock;

const DEFAULT_REASKS: u32 = 1;

#[derive(Clone)]
pub(crate) struct Asker {
    pub predictor: Predictor,
    pub models: Models,
    pub max_reasks: u32,
    pub limits: Limits,
    /// False for a run-time signature, whose values are JSON.
    pub typed: bool,
    /// Whether the model also writes a `reasoning` field that the output type lacks.
    pub adds_reasoning: bool,
    /// The signature whose input and output types it uses, if one does.
    pub signature: Option<TypeId>,
    /// A mistake made while building, which each call reports.
    pub fault: Option<Error>,
    prompts: Recent<Prompt>,
}

#[derive(Debug, Clone)]
pub(crate) enum Models {
    OfContext,
    Own(Lm),
    Escalating(Vec<Lm>),
}

/// Turns a reply's aligned JSON into the output, with the suggestions that it misses.
pub(crate) type Judge<'a, T> = &'a (dyn Fn(&str) -> Result<(T, Vec<Failure>)> + Sync);

impl Asker {
    pub fn new(predictor: Predictor, typed: bool) -> Self {
        let (models, limits) = (Models::OfContext, Limits::default());
        Self {
            predictor,
            models,
            max_reasks: DEFAULT_REASKS,
            limits,
            typed,
            adds_reasoning: false,
            signature: None,
            fault: None,
            prompts: Recent::default(),
        }
    }

    /// Gives the predictor another output, keeps its tuning, and returns its former shape.
    pub fn reshape(&mut self, output: Schema) -> Arc<Shape> {
        let shape = Arc::clone(&self.predictor.shape);
        let mut predictor = Predictor::new(Shape { output, ..Shape::clone(&shape) }, "");
        predictor.tuning_mut().clone_from(self.predictor.tuning());
        self.predictor = predictor;
        shape
    }

    pub fn models_in(&self, cx: &Context) -> &Models {
        if cx.forced_lm().is_some() { &Models::OfContext } else { &self.models }
    }

    /// The model of the attempt with this number, if there is to be one.
    pub fn model<'a>(&'a self, cx: &'a Context, attempt: usize) -> Option<&'a Lm> {
        match self.models_in(cx) {
            Models::Escalating(models) => models.get(attempt),
            _ if attempt > self.max_reasks as usize => None,
            Models::Own(lm) => Some(lm),
            Models::OfContext => Some(cx.lm()),
        }
    }

    /// Moves `attempt` on to the next model of an escalation, and tells whether there is one.
    pub fn escalate(&self, cx: &Context, attempt: &mut usize) -> bool {
        let has_next =
            matches!(self.models_in(cx), Models::Escalating(all) if *attempt + 1 < all.len());
        *attempt += usize::from(has_next);
        has_next
    }

    fn prompt(&self, cx: &Context, lm: &Lm) -> Result<Arc<Prompt>> {
        let (shape, tuning) = (&self.predictor.shape, self.predictor.tuning_in(cx));
        let offered = lm.enforcement(&shape.output);
        self.prompts.find_or_make(
            |it| Arc::ptr_eq(&it.tuning, tuning) && it.offered == offered,
            || Prompt::new(shape, tuning, offered.clone()),
        )
    }

    /// The first request that `lm` would get.
    pub fn request(&self, cx: &Context, lm: &Lm, input: &str) -> Result<(Request, Arc<Prompt>)> {
        let prompt = self.prompt(cx, lm)?;
        Ok((self.request_with(cx, lm, &prompt, input)?, prompt))
    }

    pub fn request_with(
        &self,
        cx: &Context,
        lm: &Lm,
        prompt: &Prompt,
        input: &str,
    ) -> Result<Request> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let name = self.predictor.name_in(cx);
        let mut request = prompt.request(input, cx.advice_for(name))?;
        cx.complete_request(lm, &mut request);
        self.limits.bound_reply(&mut request);
        if !lm.is_http() {
            request.origin = Some(Arc::new(Origin {
                signature: self.signature,
                signature_name: self.predictor.signature_name().into(),
                predictor: name.into(),
                input: input.into(),
                output: self.predictor.output_schema().clone(),
            }));
        }
        Ok(request)
    }

    pub async fn ask<T: Send>(
        &self,
        cx: &Context,
        input: String,
        judge: Judge<'_, T>,
    ) -> Result<T> {
        let name = self.predictor.name_in(cx);
        let step = self.limits.context(cx);
        let mut passable = Passable(None);
        let mut last: Option<Error> = None;
        let mut number = 0;
        while let Some(lm) = self.model(cx, number) {
            number += 1;
            let (request, prompt) = self.next_request(&step, lm, &input, last.as_ref())?;
            let started = Instant::now();
            let (spanned, span) = step.open_attempt(name, &input);
            let reply = span.over(self.send(&spanned, lm, request.into())).await;
            let mut attempt = begin_attempt(name, lm, &prompt, &reply, started);
            let outcome = reply.and_then(|reply| {
                let (json, (output, missed)) = self
                    .decode(&prompt, &reply, judge)
                    .map_err(|error| error.with_raw_reply(reply.text()))?;
                passable.offer((output, json, reply.reasoning), &missed);
                if missed.is_empty() {
                    Ok(())
                } else {
                    attempt.status = AttemptStatus::MissedSuggestion;
                    Err(Error::unfit(missed).with_raw_reply(reply.text))
                }
            });
            last = outcome.err().map(|error| lm.redact(error));
            let attempt = end_attempt(attempt, last.as_ref());
            span.end_attempt(&attempt, last.as_ref());
            cx.count_attempt(attempt);
            // Only another model can do better after a refusal or a cut-off reply.
            let escalates = matches!(self.models_in(cx), Models::Escalating(_));
            if !last
                .as_ref()
                .is_some_and(|error| error.is_misfit() || escalates && error.is_bad_answer())
            {
                break;
            }
        }
        let Some(((output, json, thinking), missed_suggestions)) = passable.0 else {
            step.forget_replies().await;
            return Err(last
                .or(self.fault.clone())
                .unwrap_or_else(|| Error::other("no model was asked")));
        };
        let reasoning = reasoning_in(&json, self.adds_reasoning).or(thinking);
        let call = TracedCall { predictor: name.into(), input, output: json, reasoning };
        cx.adopt(&Trace { calls: vec![Arc::new(call)], missed_suggestions, ..Trace::default() });
        Ok(output)
    }

    fn next_request(
        &self,
        cx: &Context,
        lm: &Lm,
        input: &str,
        last: Option<&Error>,
    ) -> Result<(Request, Arc<Prompt>)> {
        let (mut request, prompt) = self.request(cx, lm, input)?;
        let Some(last) = last else { return Ok((request, prompt)) };
        if let Some(reply) = last.raw_reply().filter(|_| last.is_misfit()) {
            match self.models_in(cx) {
                Models::Escalating(_) => Prompt::warn(&mut request, last.failures()),
                _ => request.messages.extend(prompt.feedback(reply, last.failures())),
            }
        }
        let predictor = Some(self.predictor.name_in(cx).into());
        cx.send_update(Update::Restart { predictor, failures: failures_of(last) });
        Ok((request, prompt))
    }

    pub async fn send(&self, cx: &Context, lm: &Lm, request: Arc<Request>) -> Result<Reply> {
        self.limits.check(cx, lm, &request)?;
        let live = cx.wants_updates().then(|| Mutex::new(Live::new(cx, &self.predictor)));
        let sink = live.as_ref().map(|live| |delta| lock(live).push(delta));
        cx.call_model(lm, request, sink.as_ref().map(|sink| sink as Sink)).await
    }

    pub fn decode<T>(
        &self,
        prompt: &Prompt,
        reply: &Reply,
        judge: Judge<'_, T>,
    ) -> Result<(String, (T, Vec<Failure>))> {
        let null_omits = !matches!(prompt.enforcement, Enforcement::Prompt { .. });
        let mode = Mode { typed: self.typed, null_omits, ..Mode::default() };
        decode(&self.predictor.shape.output, mode, reply.text(), judge)
    }
}

/// A text's one reading, as JSON and as the judge gives it.
pub(crate) fn decode<T>(
    schema: &Schema,
    mode: Mode,
    text: &str,
    judge: Judge<'_, T>,
) -> Result<(String, (T, Vec<Failure>))> {
    match schema.align(text, mode) {
        Ok(json) => judge(&json).map(|judged| (json, judged)),
        // The value fits and only a type's own rule is broken, so the other rules can run too.
        Err(error) if error.kind() == ErrorKind::Contract => {
            let json = schema.align(text, Mode { skip_rules: true, ..mode })?;
            let mut failures = error.failures().to_vec();
            match judge(&json) {
                Ok((_, missed)) => failures.extend(missed),
                Err(broken) => failures.extend_from_slice(broken.failures()),
            }
            Err(error.with_failures(failures))
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn begin_attempt(
    predictor: &str,
    lm: &Lm,
    prompt: &Prompt,
    reply: &Result<Reply>,
    started: Instant,
) -> Attempt {
    let (usage, cost, cached) = match reply {
        Ok(reply) => (reply.usage(), reply.cost(), reply.is_cached()),
        Err(error) => (error.usage(), error.cost(), false),
    };
    Attempt {
        predictor: predictor.into(),
        model: lm.model().into(),
        status: AttemptStatus::Ok,
        failures: Vec::new(),
        reply: None,
        enforcement: prompt.enforcement.clone(),
        usage,
        cost,
        latency: started.elapsed(),
        cached,
    }
}

pub(crate) fn end_attempt(attempt: Attempt, error: Option<&Error>) -> Attempt {
    let Some(error) = error else { return attempt };
    let status = match error.kind() {
        _ if attempt.status == AttemptStatus::MissedSuggestion => attempt.status,
        ErrorKind::Decode => AttemptStatus::Undecodable,
        ErrorKind::Contract => AttemptStatus::BrokeRule,
        kind => AttemptStatus::Failed(kind),
    };
    Attempt {
        status,
        failures: failures_of(error),
        reply: error.raw_reply().map(str::to_owned),
        ..attempt
    }
}

fn failures_of(error: &Error) -> Vec<Failure> {
    match error.failures() {
        [] => vec![Failure::rule(error.to_string())],
        failures => failures.to_vec(),
    }
}
