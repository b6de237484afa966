//! Where to ask Claude to cache a prompt. A write costs a quarter more and a read nine tenths
//! less, so a prefix pays from its second use.

use serde_json::json;

use super::format::WireRequest;
use super::json::Json;
use crate::lm::estimate::{for_claude, message_tokens, tool_tokens};
use crate::lm::{Request, Role};

/// Shorter prefixes are not cached.
const SHORTEST_PREFIX: u64 = 1024;

/// The messages that end a prefix which later requests are likely to repeat.
pub(super) fn breakpoints(call: &WireRequest<'_>) -> Vec<usize> {
    if !call.target.prompt_caching {
        return Vec::new();
    }
    let Request { messages, tools, .. } = call.request;
    let instructions = messages.iter().take_while(|message| message.role == Role::System).count();
    let history = messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0);
    // The newest input is seen once, unless a tool loop sends it again with each step.
    let in_tool_loop = messages.last().is_some_and(|message| message.role == Role::Tool);
    let lengths = [instructions, history, if in_tool_loop { messages.len() } else { 0 }];

    let mut tokens: u64 = tools.iter().map(tool_tokens).sum();
    let longest = lengths.into_iter().max().unwrap_or(0);
    let first_worthwhile = messages[..longest].iter().position(|message| {
        tokens = tokens.saturating_add(message_tokens(message));
        for_claude(tokens) >= SHORTEST_PREFIX
    });
    let ends = lengths.into_iter().filter_map(|length| length.checked_sub(1));
    ends.filter(|&end| first_worthwhile.is_some_and(|first| end >= first)).collect()
}

/// Marks the last of a message's blocks as the end of a cached prefix.
pub(super) fn mark(blocks: &mut [Json<'_>]) {
    if let Some(block) = blocks.last_mut() {
        block.set("cache_control", json!({"type": "ephemeral"}));
    }
}
