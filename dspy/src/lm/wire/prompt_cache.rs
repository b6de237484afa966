//! Where to ask a model to cache a prompt. At Anthropic and OpenAI a write costs a quarter more and
//! a read nine tenths less, so a prefix pays from its second use.

use serde_json::json;

use super::format::WireRequest;
use super::json::{Json, object};
use crate::lm::estimate::{message_tokens, schema_tokens, tool_tokens};
use crate::lm::{Message, PromptCache, Role};

/// Shorter prefixes are not cached.
const SHORTEST_PREFIX: u64 = 1024;

/// The messages of a request that are marked as the end of a cached prefix.
pub(super) struct Marks {
    form: PromptCache,
    ends: Vec<usize>,
    /// Whether OpenAI has to be kept from writing the whole prompt to its cache, at a surcharge.
    is_explicit: bool,
}

impl Marks {
    /// Marks the prefixes that later requests are likely to repeat.
    pub fn new(call: &WireRequest<'_>, form: PromptCache) -> Self {
        let mut marks = Self { form, ends: Vec::new(), is_explicit: false };
        if form == PromptCache::Automatic {
            return marks;
        }
        let messages = &call.request.messages;
        // The newest input is seen once, unless a tool loop sends it again with each step.
        let in_tool_loop = messages.last().is_some_and(|message| message.role == Role::Tool);
        let first_cacheable = first_cacheable(call);
        let is_enabled = call.target.prompt_caching;
        marks.is_explicit = form == PromptCache::Breakpoints
            && first_cacheable.is_some()
            && !(is_enabled && in_tool_loop);
        let Some(first_cacheable) = first_cacheable.filter(|_| is_enabled) else { return marks };

        let instructions = messages.iter().take_while(|message| message.role == Role::System);
        marks.ends.extend(instructions.count().checked_sub(1));
        let newest_input = messages.iter().rposition(is_from_user).unwrap_or(0);
        if form == PromptCache::Breakpoints {
            // OpenAI takes no mark on an assistant's turn, and finds a prefix only at a mark. The
            // second of these is where the previous request of a conversation had its last.
            let earlier = (0..newest_input).rev().filter(|&index| is_from_user(&messages[index]));
            marks.ends.extend(earlier.take(2));
        } else {
            marks.ends.extend(newest_input.checked_sub(1));
            marks.ends.extend(in_tool_loop.then(|| messages.len() - 1));
        }
        marks.ends.retain(|&end| end >= first_cacheable);
        marks
    }

    /// The form of the mark on the message at `index`, if it has one.
    pub fn on(&self, index: usize) -> Option<PromptCache> {
        self.ends.contains(&index).then_some(self.form)
    }

    /// OpenAI's `prompt_cache_options` field.
    pub fn options(&self) -> Json<'static> {
        self.is_explicit.then(|| object! { "mode": "explicit" }).into()
    }
}

fn is_from_user(message: &Message) -> bool {
    message.role == Role::User
}

/// The first message with which the prompt is long enough to be cached.
fn first_cacheable(call: &WireRequest<'_>) -> Option<usize> {
    let request = call.request;
    let mut tokens: u64 = request.tools.iter().map(tool_tokens).sum();
    tokens += request.schema.as_ref().map_or(0, schema_tokens);
    request.messages.iter().position(|message| {
        tokens = tokens.saturating_add(message_tokens(message));
        call.target.rules.scale_tokens(tokens) >= SHORTEST_PREFIX
    })
}

/// Puts a message's mark, if it has one, on the last of its blocks.
pub(super) fn mark(blocks: &mut [Json<'_>], form: Option<PromptCache>) {
    match (blocks.last_mut(), form) {
        (Some(block), Some(PromptCache::CacheControl)) => {
            block.set("cache_control", json!({"type": "ephemeral"}));
        }
        (Some(block), Some(PromptCache::Breakpoints)) => {
            block.set("prompt_cache_breakpoint", json!({"mode": "explicit"}));
        }
        _ => {}
    }
}
