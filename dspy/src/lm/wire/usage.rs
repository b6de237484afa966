//! Token counts as servers report them. A count that makes no sense is left out, and never spoils
//! the reply that it came with.

use serde_json::Value;

use crate::record::Usage;

/// A count that is written as a number or as text, or zero if there is none.
pub(super) fn count(value: &Value) -> u64 {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    // The cast turns a negative number into zero.
    value.as_u64().or(number.map(|number| number as u64)).unwrap_or(0)
}

/// The counts after another event of a stream. Each is a total so far, and an event may leave some
/// out or send zero in their place.
pub(super) fn updated(old: Usage, new: Usage) -> Usage {
    let latest = |old: u64, new: u64| if new == 0 { old } else { new };
    Usage {
        input_tokens: latest(old.input_tokens, new.input_tokens),
        output_tokens: latest(old.output_tokens, new.output_tokens),
        cache_read_tokens: latest(old.cache_read_tokens, new.cache_read_tokens),
        cache_write_tokens: latest(old.cache_write_tokens, new.cache_write_tokens),
        reasoning_tokens: latest(old.reasoning_tokens, new.reasoning_tokens),
    }
}

/// Usage as Chat Completions and Responses report it, under the names that their servers use.
pub(super) fn openai_style(counts: &Value) -> Usage {
    let first_of = |paths: &[&str]| {
        let reported = paths.iter().filter_map(|path| counts.pointer(path));
        reported.map(count).find(|&tokens| tokens > 0).unwrap_or(0)
    };
    let usage = Usage {
        input_tokens: first_of(&["/prompt_tokens", "/input_tokens"]),
        output_tokens: first_of(&["/completion_tokens", "/output_tokens"]),
        cache_read_tokens: first_of(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/prompt_cache_hit_tokens",
            "/cached_tokens",
            "/cache_read_input_tokens",
        ]),
        cache_write_tokens: first_of(&[
            "/prompt_tokens_details/cache_write_tokens",
            "/input_tokens_details/cache_write_tokens",
            "/cache_creation_input_tokens",
        ]),
        reasoning_tokens: first_of(&[
            "/completion_tokens_details/reasoning_tokens",
            "/output_tokens_details/reasoning_tokens",
            "/reasoning_tokens",
        ]),
    };
    with_hidden_tokens(usage, count(&counts["total_tokens"]))
}

/// Adds what a server bills but leaves out of its input or output count. xAI and Gemini leave out
/// reasoning, and some gateways to Claude leave out the cached part of the prompt.
fn with_hidden_tokens(mut usage: Usage, total: u64) -> Usage {
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    let surplus = total.saturating_sub(usage.total_tokens());
    if cached > usage.input_tokens || (surplus == cached && surplus != usage.reasoning_tokens) {
        usage.input_tokens = usage.input_tokens.saturating_add(cached);
    }
    let surplus = total.saturating_sub(usage.total_tokens());
    if usage.input_tokens == 0 {
        usage.input_tokens = surplus;
    } else if usage.output_tokens == 0 {
        usage.output_tokens = surplus;
    } else if surplus > 0 {
        usage.output_tokens += surplus;
        usage.reasoning_tokens = usage.reasoning_tokens.max(surplus);
    }
    if total == 0 && usage.reasoning_tokens > usage.output_tokens {
        usage.output_tokens = usage.output_tokens.saturating_add(usage.reasoning_tokens);
    }
    usage
}
