//! Why a model stopped, in the words of any API. Gateways pass one API's words on in another's
//! format, so all the formats share one table.

use super::format::WireRequest;
use super::reading::unreadable;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Finish, Reply};
use crate::record::Failure;

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Finished(Finish),
    CalledTools,
    Failed(ErrorKind),
}

/// The names come from the vendors' SDKs and from LiteLLM's map of them.
fn meaning(reason: &str) -> Option<Meaning> {
    let reason = reason.to_ascii_lowercase();
    Some(match reason.trim_start_matches("image_") {
        "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "end" | "complete"
        | "completed" | "normal" => Meaning::Finished(Finish::Stop),
        "tool_calls" | "tool_call" | "tool_use" | "function_call" => Meaning::CalledTools,
        "length"
        | "max_tokens"
        | "max_output_tokens"
        | "max_completion_tokens"
        | "max_length"
        | "model_length"
        | "token_limit"
        | "error_limit"
        | "context_length"
        | "context_length_exceeded"
        | "model_context_window_exceeded"
        | "continuation"
        | "pause_turn"
        | "compaction" => Meaning::Finished(Finish::Length),
        "refusal" => Meaning::Finished(Finish::Refusal),
        "content_filter"
        | "content_filtered"
        | "guardrail_intervened"
        | "sensitive"
        | "safety"
        | "error_toxic"
        | "recitation"
        | "blocklist"
        | "prohibited_content"
        | "spii"
        | "language"
        | "model_armor"
        | "escalation"
        | "pup_limited_disabled" => Meaning::Finished(Finish::Blocked),
        "error"
        | "other"
        | "abort"
        | "aborted"
        | "cancelled"
        | "failed"
        | "timeout"
        | "server_timeout"
        | "network_error"
        | "insufficient_system_resource"
        | "repetition"
        | "schema_enforcement_failed"
        | "malformed_function_call"
        | "malformed_tool_use"
        | "malformed_response"
        | "malformed_model_output"
        | "unexpected_tool_call"
        | "too_many_tool_calls" => Meaning::Failed(ErrorKind::Server),
        "missing_thought_signature" => Meaning::Failed(ErrorKind::BadRequest),
        _ => return None,
    })
}

fn is_success(reason: &str) -> bool {
    matches!(meaning(reason), Some(Meaning::Finished(Finish::Stop) | Meaning::CalledTools))
}

/// The reason that counts, of those that a response has given.
#[derive(Default)]
pub(super) struct Ending {
    reason: Option<String>,
}

impl Ending {
    /// Takes in a reason, and tells whether it was one. No later reason undoes a failure.
    pub fn note(&mut self, reason: Option<&str>) -> bool {
        // Some servers spell out the null that stands for "not yet".
        let Some(reason) = reason.filter(|reason| !matches!(*reason, "" | "null")) else {
            return false;
        };
        let kept = self.reason.as_deref().map(meaning);
        let outranks = match kept {
            None | Some(Some(Meaning::Finished(Finish::Stop))) => true,
            Some(Some(Meaning::CalledTools)) => !is_success(reason),
            Some(_) => false,
        };
        if outranks {
            self.reason = Some(reason.into());
        }
        true
    }

    /// Takes in the reason that a gateway got from the model's own host. It counts only where it
    /// is known to be a failure, since the gateway has translated the rest.
    pub fn note_upstream(&mut self, reason: Option<&str>) {
        self.note(reason.filter(|reason| meaning(reason).is_some() && !is_success(reason)));
    }

    /// How `reply` ended, once its tool calls have been added.
    pub fn finish(&self, call: &WireRequest<'_>, reply: &Reply) -> Result<Finish> {
        let Some(reason) = &self.reason else { return Ok(Finish::Stop) };
        // A gateway that uses a tool to enforce a schema gives this reason with a plain answer.
        let has_lost_calls = reply.tool_calls.is_empty() && !call.request.tools.is_empty();
        match meaning(reason) {
            Some(Meaning::Finished(finish)) => Ok(finish),
            Some(Meaning::CalledTools) if has_lost_calls => {
                let failure = Failure::new("a tool call", "none that the server could parse");
                Err(Error::unfit(vec![failure]))
            }
            Some(Meaning::CalledTools) => Ok(Finish::Stop),
            Some(Meaning::Failed(kind)) => {
                Err(Error::new(kind, format!("the server gave up on the reply ({reason})")))
            }
            None => Err(unreadable(format_args!("the finish reason `{reason}`"))),
        }
    }
}
