use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::http::status;
use crate::lm::wire::format::{Reader, StreamState, WireRequest, malformed, parse};
use crate::lm::wire::json::{append, text_of};
use crate::lm::{Finish, Reply};
use crate::record::Usage;

/// A whole response or one event of a stream.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Body {
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Value,
    usage_metadata: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    index: Option<u64>,
    content: Option<Content>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let thoughts = counts.thoughts_token_count.unwrap_or(0);
        Self {
            input_tokens: counts.prompt_token_count.unwrap_or(0),
            output_tokens: counts.candidates_token_count.unwrap_or(0).saturating_add(thoughts),
            cache_read_tokens: counts.cached_content_token_count.unwrap_or(0),
            cache_write_tokens: 0,
            reasoning_tokens: thoughts,
        }
    }
}

#[derive(Default)]
pub(super) struct Generation {
    parts: Vec<Value>,
    finish_reason: Option<String>,
    usage: Usage,
}

impl Generation {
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

impl Reader for Generation {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        self.event(body, &mut StreamState::default())?;
        let is_blank =
            self.parts.is_empty() && self.finish_reason.is_none() && self.usage.total_tokens() == 0;
        if is_blank { Err(malformed("it has no candidates")) } else { Ok(()) }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        let body: Body = parse(data)?;
        self.usage = body
            .usage_metadata
            .map(Usage::from)
            .filter(|usage| usage.total_tokens() > 0)
            .unwrap_or(self.usage);
        if let Some(report) = body.error {
            return Err(status::from_report(&report));
        }
        if let Some(reason) = body.prompt_feedback["blockReason"].as_str() {
            let message = format!("the provider's safety filter stopped the prompt ({reason})");
            return Err(Error::new(ErrorKind::Blocked, message));
        }
        let mut candidates = body.candidates.into_iter().flatten();
        let Some(candidate) = candidates.find(|candidate| candidate.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        for part in candidate.content.and_then(|content| content.parts).unwrap_or_default() {
            if part["thought"] == true {
                stream.reasoning(text_of(&part, "text"));
            } else {
                stream.text(text_of(&part, "text"));
            }
            if plain_text(&part).is_none() {
                stream.note_progress();
            }
            self.add(part);
        }
        self.finish_reason = self
            .finish_reason
            .take()
            .or(candidate.finish_reason.filter(|reason| !reason.is_empty()));
        stream.may_end = self.finish_reason.is_some();
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        reply.usage = self.usage;
        for part in &self.parts {
            if let Some(function) = part.get("functionCall").filter(|call| call.is_object()) {
                reply.add_call(
                    call,
                    text_of(function, "id"),
                    text_of(function, "name"),
                    &function["args"],
                );
            } else if part["thought"] == true {
                reply.add_reasoning(text_of(part, "text"));
            } else {
                reply.text.push_str(text_of(part, "text"));
            }
        }
        reply.finish = stop(self.finish_reason.as_deref().unwrap_or_default())?;
        reply.keep_raw(call, self.parts.into());
        Ok(())
    }
}

fn stop(reason: &str) -> Result<Finish> {
    let fault = match reason.trim_start_matches("IMAGE_") {
        "MAX_TOKENS" | "CONTINUATION" => return Ok(Finish::Length),
        "SAFETY"
        | "RECITATION"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "LANGUAGE"
        | "MODEL_ARMOR"
        | "ESCALATION"
        | "PUP_LIMITED_DISABLED" => return Ok(Finish::Blocked),
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "TOO_MANY_TOOL_CALLS"
        | "OTHER" => ErrorKind::Server,
        "MISSING_THOUGHT_SIGNATURE" => ErrorKind::BadRequest,
        _ => return Ok(Finish::Stop),
    };
    Err(Error::new(fault, format!("the server gave up on the reply ({reason})")))
}
