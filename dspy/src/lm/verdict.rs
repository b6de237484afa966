//! Keeps an unfinished or empty reply from passing as an answer.

use serde::de::IgnoredAny;

use super::{Finish, Reply, ToolCall};
use crate::error::{Error, ErrorKind, Result};

pub(super) fn accept(mut reply: Reply) -> Result<Reply> {
    let cut_call = reply.tool_calls.iter().find(|call| is_cut_off(call));
    let (kind, message) = match (reply.finish, cut_call) {
        (Finish::Refusal, _) => (ErrorKind::Refusal, "the model declined to answer".into()),
        (Finish::Blocked, _) => {
            (ErrorKind::Blocked, "the provider's safety filter stopped the reply".into())
        }
        (_, Some(call)) => {
            let name = &call.name;
            let message = format!("the arguments of `{name}` were cut short; raise `max_tokens`");
            (ErrorKind::Truncated, message)
        }
        (Finish::Length, None) => {
            let thought = reply.usage.reasoning_tokens > 0 || reply.reasoning.is_some();
            let advice = if thought { " or lower `reasoning`" } else { "" };
            let message =
                format!("the token limit cut the reply short; raise `max_tokens`{advice}");
            (ErrorKind::Truncated, message)
        }
        (Finish::Stop, None) if reply.tool_calls.is_empty() && reply.text.trim().is_empty() => {
            (ErrorKind::EmptyReply, "the reply holds no text and no tool call".into())
        }
        (Finish::Stop, None) => {
            for call in reply.tool_calls.iter_mut().filter(|call| has_no_arguments(call)) {
                call.arguments = "{}".into();
            }
            return Ok(reply);
        }
    };
    let partial = match cut_call {
        Some(call) if reply.text.is_empty() => call.arguments.clone(),
        _ => reply.text,
    };
    Err(Error::new(kind, message)
        .with_raw_reply(partial)
        .with_usage(reply.usage)
        .with_cost(reply.cost))
}

fn has_no_arguments(call: &ToolCall) -> bool {
    matches!(call.arguments.trim(), "" | "null")
}

// Gateways report a normal finish for such calls, so the text itself has to tell.
fn is_cut_off(call: &ToolCall) -> bool {
    !has_no_arguments(call)
        && serde_json::from_str::<IgnoredAny>(&call.arguments).is_err_and(|error| error.is_eof())
}
