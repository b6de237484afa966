use serde::Deserialize;
use serde_json::Value;

use super::message::{Draft, Piece};
use crate::error::Result;
use crate::http::status;
use crate::lm::wire::finish::Ending;
use crate::lm::wire::format::{Reader, StreamState, WireRequest};
use crate::lm::wire::logprobs::Position;
use crate::lm::wire::reading::{DONE, no_reply, parse_body, unreadable};
use crate::lm::wire::usage;
use crate::lm::{Finish, Reply};
use crate::record::Usage;

/// A whole response or one event of a stream.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Body {
    choices: Option<Vec<Choice>>,
    usage: Value,
    /// Groq streams its usage in here.
    x_groq: Value,
    error: Value,
    error_message: Value,
    base_resp: Value,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Choice {
    index: Option<u64>,
    message: Option<Piece>,
    delta: Option<Piece>,
    finish_reason: Option<String>,
    native_finish_reason: Value,
    logprobs: Value,
    /// Moonshot streams its usage in here.
    usage: Value,
    error: Value,
}

#[derive(Default)]
pub(super) struct Completion {
    draft: Draft,
    ending: Ending,
    usage: Usage,
    /// OpenRouter's charge.
    cost: Option<f64>,
    positions: Vec<Position>,
}

impl Completion {
    /// Takes in the usage and any error, and gives the choices. One is asked for, but some gateways
    /// spread a reply's text and calls over several.
    fn read(&mut self, json: &[u8]) -> Result<Vec<Choice>> {
        let body: Body = parse_body(json)?;
        let choices = body.choices.unwrap_or_default();
        let of_choices = choices.iter().map(|choice| &choice.usage);
        for counts in of_choices.chain([&body.x_groq["usage"], &body.usage]) {
            if counts.is_object() {
                self.usage = usage::updated(self.usage, usage::openai_style(counts));
                self.cost = routed_cost(counts).or(self.cost);
            }
        }
        let reports = [&body.error, &body.error_message, &body.base_resp];
        if choices.is_empty() || reports.iter().any(|report| !report.is_null()) {
            status::check_body(json)?;
        }
        for choice in &choices {
            status::check_report(&choice.error)?;
            self.positions.extend(Position::read_all(&choice.logprobs["content"]));
        }
        Ok(choices)
    }

    /// Tells whether the choice says why it ended.
    fn note_ending(&mut self, choice: &Choice) -> bool {
        self.ending.note_upstream(choice.native_finish_reason.as_str());
        self.ending.note(choice.finish_reason.as_deref())
    }

    fn add_streamed(&mut self, choice: Choice, stream: &mut StreamState<'_>) -> Result<()> {
        let index = choice.index.unwrap_or(0);
        let has_ended = self.note_ending(&choice);
        let has_delta = choice.delta.is_some();
        let delta = choice.delta.unwrap_or_default();
        // Some servers send no end marker, so a finish reason after the last delta is enough.
        stream.may_end = has_ended || (stream.may_end && delta.is_blank());
        self.draft.add_delta(index, delta, stream)?;
        // Some servers send a whole message beside the deltas, or in their place.
        match choice.message.filter(|message| !message.is_blank()) {
            None => Ok(()),
            Some(_) if has_delta && !has_ended => Ok(()),
            Some(message) if !self.draft.has_answer() => {
                self.draft.add_message(index, message, stream)
            }
            Some(message) if has_ended && self.draft.covers(&message) => Ok(()),
            Some(_) => Err(unreadable("a message that differs from what was streamed before it")),
        }
    }
}

impl Reader for Completion {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let choices = self.read(body)?;
        if choices.is_empty() {
            return Err(no_reply(body, "it has no choices"));
        }
        for (position, choice) in (0..).zip(choices) {
            self.note_ending(&choice);
            let message = choice.message.or(choice.delta).unwrap_or_default();
            self.draft.add_message(position, message, &mut StreamState::default())?;
        }
        Ok(())
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        if data == DONE {
            stream.closed = true;
            return Ok(());
        }
        self.read(data)?.into_iter().try_for_each(|choice| self.add_streamed(choice, stream))
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        reply.usage = self.usage;
        reply.cost = self.cost.filter(|_| call.target.is_openrouter);
        let is_refusal = self.draft.finish(call, reply)?;
        reply.score_choices(call, &self.positions);
        reply.finish =
            if is_refusal { Finish::Refusal } else { self.ending.finish(call, reply)? };
        Ok(())
    }
}

/// With the user's own upstream key, OpenRouter's `cost` is only its fee.
fn routed_cost(counts: &Value) -> Option<f64> {
    let upstream = match counts["is_byok"].as_bool() {
        Some(true) => counts["cost_details"]["upstream_inference_cost"].as_f64()?,
        _ => 0.0,
    };
    Some(counts["cost"].as_f64()? + upstream)
}
