//! A token count without a tokenizer, for budgets and rate limits.

use super::{Media, MediaKind, MediaSource, Message, Part, Request, ToolSpec};
use crate::schema::Schema;

/// The role markers around a message, a tool or a tool call.
const FRAME_TOKENS: u64 = 5;
/// About the most that a provider charges for one image at its default detail.
const IMAGE_TOKENS: u64 = 1600;
/// A token is split in this many shares, so that a byte can weigh less than one.
const SHARES: u64 = 12;

impl Request {
    /// Roughly how many input tokens the request takes: messages, media, schema and tools.
    ///
    /// It needs no tokenizer and leans high, so that no language is undercounted: English prose
    /// comes out at nearly twice its true count.
    ///
    /// ```
    /// let request = dspy::Request::new([dspy::Message::user("How far is the moon?")]);
    /// assert!((6..30).contains(&request.estimate_tokens()));
    /// ```
    pub fn estimate_tokens(&self) -> u64 {
        let messages = self.messages.iter().map(message_tokens);
        let tools = self.tools.iter().map(tool_tokens);
        messages
            .chain(tools)
            .chain(self.schema.iter().map(schema_tokens))
            .fold(0, u64::saturating_add)
    }
}

pub(super) fn message_tokens(message: &Message) -> u64 {
    message.parts.iter().map(part_tokens).fold(FRAME_TOKENS, u64::saturating_add)
}

pub(super) fn tool_tokens(tool: &ToolSpec) -> u64 {
    let texts = text_tokens(&tool.name) + text_tokens(&tool.description);
    FRAME_TOKENS + texts + schema_tokens(&tool.parameters)
}

fn part_tokens(part: &Part) -> u64 {
    match part {
        Part::Text(text) => text_tokens(text),
        Part::Media(media) => media_tokens(media),
        Part::ToolCall(call) => {
            FRAME_TOKENS + text_tokens(&call.name) + text_tokens(&call.arguments)
        }
        Part::ToolResult(result) => FRAME_TOKENS + text_tokens(&result.content),
    }
}

fn media_tokens(media: &Media) -> u64 {
    media.tokens.unwrap_or(match (&media.source, media.kind) {
        (MediaSource::Url(_), _) | (_, MediaKind::Image) => IMAGE_TOKENS,
        // Pages and seconds are not known here, and grow with the size.
        (MediaSource::Base64(data), _) => IMAGE_TOKENS.max(data.len() as u64 / 32),
    })
}

pub(crate) fn text_tokens(text: &str) -> u64 {
    text.bytes().map(|byte| u64::from(WEIGHTS[usize::from(byte)])).sum::<u64>().div_ceil(SHARES)
}

fn schema_tokens(schema: &Schema) -> u64 {
    schema.tokens(|json| text_tokens(&json.to_string()))
}

// Tokenizers merge Latin letters well, digits hardly at all, and other scripts little. The
// heavier letters are those that other languages use more than English does.
const fn weigh(byte: u8) -> u8 {
    match byte {
        b' ' => 2,
        b'a' | b'i' | b'j' | b'k' | b'u' | b'v' | b'z' => 7,
        b'b'..=b'y' => 4,
        b'0'..=b'9' | b'\n' => SHARES as u8,
        0x80.. => 11,
        _ => 10,
    }
}

/// The shares of each byte, as looking one up is much faster than branching on it.
static WEIGHTS: [u8; 256] = {
    let (mut weights, mut byte) = ([0; 256], 0);
    while byte < weights.len() {
        weights[byte] = weigh(byte as u8);
        byte += 1;
    }
    weights
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_language_is_undercounted() {
        // The counts are SmolLM2's, whose vocabulary is small and almost all English.
        for (tokens, text) in [
            (
                25,
                "The committee met on Tuesday to discuss the budget, and agreed that further work was needed before a final decision could be made.",
            ),
            (
                56,
                "Kamati ilikutana Jumanne kujadili bajeti, na ikakubaliana kwamba kazi zaidi inahitajika kabla ya uamuzi wa mwisho kufanywa.",
            ),
            (63, "委员会于周二开会讨论预算，并一致认为在做出最终决定之前还需要进一步的工作。"),
            (
                116,
                "위원회는 화요일에 예산을 논의하기 위해 모였으며 최종 결정 전에 추가 작업이 필요하다는 데 동의했다.",
            ),
        ] {
            assert!((tokens..tokens * 2).contains(&text_tokens(text)), "{text}");
        }
    }
}
