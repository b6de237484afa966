use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::Reply;
use crate::lm::wire::finish::Ending;
use crate::lm::wire::format::{MADE_UP_ID, Reader, StreamState, WireRequest};
use crate::lm::wire::json::{append, text_of};
use crate::lm::wire::logprobs::Position;
use crate::lm::wire::reading::{DONE, answer_text, is_blank, no_reply, parse_body, unreadable};
use crate::lm::wire::usage::{self, count};
use crate::record::Usage;

/// The fields of a part that are read, or that are the server's own record and only go back.
const PART_FIELDS: [&str; 10] = [
    "text",
    "thought",
    "thoughtSignature",
    "functionCall",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
    "mediaResolution",
    "mediaProcessing",
];

/// A whole response or one event of a stream.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Body {
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Value,
    usage_metadata: Value,
    error: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    index: Option<u64>,
    content: Option<Content>,
    #[serde(alias = "finish_reason")]
    finish_reason: Option<String>,
    #[serde(default)]
    logprobs_result: Value,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Value>>,
}

fn read_usage(counts: &Value) -> Usage {
    let of_tools = count(&counts["toolUsePromptTokenCount"]);
    let input = count(&counts["promptTokenCount"]).saturating_add(of_tools);
    let answer = count(&counts["candidatesTokenCount"]);
    let thoughts = count(&counts["thoughtsTokenCount"]);
    // Some hosts count the thoughts among the answer's tokens too, which only the total shows.
    let output = match count(&counts["totalTokenCount"]).checked_sub(input) {
        Some(rest) if input > 0 && rest >= answer.max(thoughts) => rest,
        _ => answer.saturating_add(thoughts),
    };
    Usage {
        input_tokens: input,
        output_tokens: output,
        cache_read_tokens: count(&counts["cachedContentTokenCount"]),
        cache_write_tokens: 0,
        reasoning_tokens: thoughts,
    }
}

#[derive(Default)]
pub(super) struct Generation {
    parts: Vec<Value>,
    /// The index of the candidate that the parts are from.
    candidate: Option<u64>,
    ending: Ending,
    usage: Usage,
    positions: Vec<Position>,
}

impl Generation {
    fn add_candidate(
        &mut self,
        index: u64,
        candidate: Candidate,
        stream: &mut StreamState<'_>,
    ) -> Result<()> {
        for part in candidate.content.and_then(|content| content.parts).unwrap_or_default() {
            if *self.candidate.get_or_insert(index) != index {
                return Err(unreadable("several candidates"));
            }
            if part["thought"] == true {
                stream.reasoning(text_of(&part, "text"));
            } else {
                check_part(&part)?;
                stream.text(answer_text(&part, "text")?);
            }
            if plain_text(&part).is_none() {
                stream.note_progress();
            }
            // More of the answer after a finish reason needs a finish reason of its own.
            stream.may_end &= is_blank(&part["text"]) && is_blank(&part["functionCall"]);
            self.add(part);
        }
        self.positions.extend(Position::read_all_of_gemini(&candidate.logprobs_result));
        let reason = candidate.finish_reason.as_deref();
        stream.may_end |= self.ending.note(reason.filter(|reason| is_specified(reason)));
        Ok(())
    }

    fn add(&mut self, part: Value) {
        if let Some(text) = plain_text(&part) {
            if text.is_empty() {
                return;
            }
            if let Some(last) = self.parts.last_mut()
                && plain_text(last).is_some()
                && last["thought"] == part["thought"]
                && let Value::Object(last) = last
            {
                return append(last, "text", text);
            }
        }
        self.parts.push(part);
    }
}

/// The text of a part that can be joined to its neighbour. A signature must stay on its own part.
fn plain_text(part: &Value) -> Option<&str> {
    let is_plain = part.as_object()?.keys().all(|key| key == "text" || key == "thought");
    part["text"].as_str().filter(|_| is_plain)
}

fn check_part(part: &Value) -> Result<()> {
    let fields = part.as_object().ok_or_else(|| unreadable("a part that is not an object"))?;
    let is_known = |name: &str| PART_FIELDS.contains(&name) || name.ends_with("Metadata");
    if let Some((name, _)) = fields.iter().find(|(name, value)| !is_known(name) && !is_blank(value))
    {
        return Err(unreadable(format_args!("a part with `{name}`")));
    }
    let function = &part["functionCall"];
    if function["willContinue"] == true || !is_blank(&function["partialArgs"]) {
        return Err(unreadable("a tool call whose arguments come in pieces"));
    }
    Ok(())
}

/// Each of the API's enums has a member that stands for no value.
fn is_specified(member: &str) -> bool {
    !member.is_empty() && !member.ends_with("_UNSPECIFIED")
}

impl Reader for Generation {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let mut stream = StreamState::default();
        self.event(body, &mut stream)?;
        let is_empty = self.parts.is_empty() && !stream.may_end && self.usage.total_tokens() == 0;
        if is_empty { Err(no_reply(body, "it has no candidates")) } else { Ok(()) }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        if data == DONE {
            return Ok(());
        }
        let body: Body = parse_body(data)?;
        self.usage = usage::updated(self.usage, read_usage(&body.usage_metadata));
        status::check_report(&body.error)?;
        let reason = text_of(&body.prompt_feedback, "blockReason");
        if is_specified(reason) {
            let message = format!("the provider's safety filter stopped the prompt ({reason})");
            return Err(Error::new(ErrorKind::Blocked, message));
        }
        let Some(candidates) = body.candidates else { return status::check_body(data) };
        for (position, candidate) in (0..).zip(candidates) {
            self.add_candidate(candidate.index.unwrap_or(position), candidate, stream)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        reply.usage = self.usage;
        for part in &self.parts {
            if part["thought"] == true {
                reply.add_reasoning(text_of(part, "text"));
            } else {
                reply.text.push_str(text_of(part, "text"));
            }
            if let Some(function) = part.get("functionCall").filter(|call| !call.is_null()) {
                let name = text_of(function, "name");
                reply.add_call(call, text_of(function, "id"), name, &function["args"]);
            }
        }
        reply.score_choices(call, &self.positions);
        reply.settle_calls(call)?;
        let functions =
            self.parts.iter_mut().filter_map(|part| part.get_mut("functionCall")?.as_object_mut());
        for (function, tool_call) in functions.zip(&reply.tool_calls) {
            // A result for a made-up id is sent with none, so its call must have none either.
            if tool_call.id.starts_with(MADE_UP_ID) {
                function.shift_remove("id");
            }
        }
        reply.finish = self.ending.finish(call, reply)?;
        reply.keep_raw(call, self.parts.into());
        Ok(())
    }
}
