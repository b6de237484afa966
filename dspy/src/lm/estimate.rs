//! A token count without a tokenizer, for rate limits and dry runs.
//!
//! It can be low on unusual text, so budgets use a [bound](super::token_bound) instead.

use super::{Lm, Media, MediaKind, MediaSource, Message, Part, Reasoning, Request, Role, ToolSpec};
use crate::schema::Schema;

/// The role markers around a message, a tool or a tool call.
const FRAME_TOKENS: u64 = 5;
/// Chat templates add a system prompt of their own where there is none.
const STOCK_PROMPT_TOKENS: u64 = 32;
/// What a server says about how to call tools.
const TOOL_GUIDE_TOKENS: u64 = 150;
/// About the most that a provider charges for a small image.
const SMALL_IMAGE_TOKENS: u64 = 1600;
/// OpenAI charges about this much for a photo of twelve megapixels that it is shown at full size.
const PHOTO_TOKENS: u64 = 14_400;
/// The reply length that a budget sets aside when `max_tokens` is unset. Asking for all that a
/// large budget allows would be refused by the provider, and would let only one call run at a time.
const DEFAULT_REPLY_TOKENS: u32 = 4096;
/// The same for a model that thinks unless it is told not to, as its thinking counts as reply.
const THINKING_REPLY_TOKENS: u32 = 16_000;

impl Request {
    /// Roughly how many input tokens the request takes: messages, media, schema, tools and what a
    /// server puts around them.
    ///
    /// It needs no tokenizer, and leans high on prose in any language.
    ///
    /// ```
    /// use dspy::{Message, Request};
    ///
    /// let request = Request::new([Message::system("Be brief."), Message::user("How far is the moon?")]);
    /// assert!((20..40).contains(&request.estimate_tokens()));
    /// ```
    pub fn estimate_tokens(&self) -> u64 {
        let messages = self.messages.iter().map(message_tokens);
        let tools = self.tools.iter().map(tool_tokens);
        messages
            .chain(tools)
            .chain(self.schema.iter().map(schema_tokens))
            .fold(self.template_tokens(), u64::saturating_add)
    }

    /// What a usual chat template adds to this request.
    fn template_tokens(&self) -> u64 {
        let has_system = self.messages.first().is_none_or(|first| first.role == Role::System);
        let stock_prompt = if has_system { 0 } else { STOCK_PROMPT_TOKENS };
        let tool_guide = if self.tools.is_empty() { 0 } else { TOOL_GUIDE_TOKENS };
        FRAME_TOKENS + stock_prompt + tool_guide
    }
}

impl Lm {
    /// [`Request::estimate_tokens`], with what this model is known to add.
    pub(crate) fn estimate_tokens(&self, request: &Request) -> u64 {
        let tokens = self.0.rules.scale_tokens(request.estimate_tokens());
        tokens.saturating_add(self.guide_tokens(request))
    }

    /// What this model's server is known to add to `request`.
    pub(super) fn known_overhead(&self, request: &Request) -> u64 {
        request.template_tokens() + self.guide_tokens(request)
    }

    /// What this model's server says about tools and schemas, beyond a usual chat template.
    fn guide_tokens(&self, request: &Request) -> u64 {
        let rules = &self.0.rules;
        let tool_guide = if request.tools.is_empty() { 0 } else { rules.tool_guide_tokens };
        let schema_guide = if request.schema.is_none() { 0 } else { rules.schema_guide_tokens };
        u64::from(tool_guide) + u64::from(schema_guide)
    }

    /// The longest reply that `request` gets under a budget in tokens or dollars.
    pub(crate) fn reply_tokens(&self, request: &Request) -> u32 {
        let rules = &self.0.rules;
        let settings = &request.settings;
        settings.max_tokens.unwrap_or_else(|| {
            let thinking = settings.reasoning.map_or(0, Reasoning::budget);
            let tokens = DEFAULT_REPLY_TOKENS.saturating_add(thinking);
            // Such a model takes an effort, which does not hold its thinking to a number of tokens.
            let is_open_ended = rules.thinks_by_default && rules.thinks(settings);
            if is_open_ended { tokens.max(THINKING_REPLY_TOKENS) } else { tokens }
        })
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
        (MediaSource::Url(_), _) => PHOTO_TOKENS,
        // Pixels, pages and seconds are not known here, and grow with the size.
        (MediaSource::Base64(data), MediaKind::Image) => {
            (data.len() as u64 / 64).clamp(SMALL_IMAGE_TOKENS, PHOTO_TOKENS)
        }
        (MediaSource::Base64(data), _) => SMALL_IMAGE_TOKENS.max(data.len() as u64 / 32),
    })
}

/// Adds up a weight for each byte, by the one before it: a tokenizer merges the pairs that are
/// common in English, and splits at the rest. No token is shorter than a byte.
pub(crate) fn text_tokens(text: &str) -> u64 {
    let mut eighths = 0;
    let mut before = CLASSES[usize::from(b'\n')];
    for byte in text.bytes() {
        let class = CLASSES[usize::from(byte)];
        eighths += u64::from(WEIGHTS[usize::from(before % 32)][usize::from(class % 32)]);
        before = class;
    }
    eighths.div_ceil(8).min(text.len() as u64)
}

pub(super) fn schema_tokens(schema: &Schema) -> u64 {
    schema.tokens(|json| text_tokens(&json.to_string()))
}

static CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            letter @ b'a'..=b'z' => letter - b'a',
            b'A'..=b'Z' => 26,
            b'0'..=b'9' => 27,
            b' ' => 28,
            0x80.. => 30,
            ..b' ' => 31,
            _ => 29,
        };
        byte += 1;
    }
    classes
};

/// Eighths of a token, by the classes of two bytes in a row. `benches/token_weights.py` fits them.
static WEIGHTS: [[u8; 32]; 32] = {
    let table = include_bytes!("pair_weights.txt");
    let mut weights = [[0; 32]; 32];
    let mut pair = 0;
    let mut at = 0;
    while at < table.len() {
        if let Some(weight) = (table[at] as char).to_digit(16) {
            weights[pair / 32][pair % 32] = weight as u8;
            pair += 1;
        }
        at += 1;
    }
    weights
};

#[cfg(test)]
mod tests {
    use super::*;

    // The counts are SmolLM2's, whose vocabulary is small and almost all English.
    #[test]
    fn english_is_overcounted_by_less_than_half() {
        let text = "The committee met on Tuesday to discuss the budget, and agreed that further work was needed before a final decision could be made.";
        assert!((25..=37).contains(&text_tokens(text)), "{}", text_tokens(text));
    }

    #[test]
    fn no_other_language_and_no_id_is_undercounted() {
        for (tokens, text) in [
            (
                56,
                "Kamati ilikutana Jumanne kujadili bajeti, na ikakubaliana kwamba kazi zaidi inahitajika kabla ya uamuzi wa mwisho kufanywa.",
            ),
            (63, "委员会于周二开会讨论预算，并一致认为在做出最终决定之前还需要进一步的工作。"),
            (
                116,
                "위원회는 화요일에 예산을 논의하기 위해 모였으며 최종 결정 전에 추가 작업이 필요하다는 데 동의했다.",
            ),
            (69, "4bf92f35-77b3-4da6-a3ce-929d0e0e4736, 00f067aa-0ba9-42b7-8c1d-5e6f7a8b9c0d"),
            (17, "12 7 93 4 58 61 0"),
        ] {
            assert!((tokens..tokens * 2).contains(&text_tokens(text)), "{text}");
        }
    }
}
