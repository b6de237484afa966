//! The rules of each family of models.
//!
//! They were read in January 2027 from these sources, and not tried on the live services:
//!
//! - Efforts, budgets and sampling: the model profiles of pydantic-ai 2.85 (`profiles/anthropic.py`,
//!   `openai.py`, `google.py`, `grok.py`, `providers/deepseek.py` and `providers/mistral.py`), and
//!   the names of the fields from the SDKs `anthropic` 2.25, `openai` 3.77 and `google-genai` 3.12.
//! - Breakpoints, image sizes and audio: OpenAI's guides "Prompt caching" and "Images and vision",
//!   and pydantic-ai's `providers/openai.py`.
//! - The `reasoning` field: Anthropic's guide to refusals.
//! - SmolLM and lists of labels: the measurements in the manual's page on prompts.
//! - Claude's added tokens: its recorded replies, which state at least 671 input tokens with tools,
//!   and 309 with a schema.

use super::Effort::{self, ExtraHigh, High, Low, Max, Medium, Minimal};
use super::name::{Family, ModelName, Version};
use super::{ImageDetail, ModelRules, PromptCache, Sampling, Thinking};

/// A name with no version is an alias, which points to a recent model.
const UNVERSIONED: Version = (u8::MAX, u8::MAX);

struct Row {
    /// The first version that the row is for.
    since: Version,
    /// The name has to have one of these words, unless there are none.
    words: &'static [&'static str],
    rules: ModelRules,
}

const fn row(since: Version, words: &'static [&'static str], rules: ModelRules) -> Row {
    Row { since, words, rules }
}

/// The first row of the family that fits the name. Newer rows come first.
pub(super) fn look_up(name: &ModelName) -> ModelRules {
    let rows = match name.family {
        Some(Family::Claude) => CLAUDE_ROWS,
        Some(Family::DeepSeek) => DEEPSEEK_ROWS,
        Some(Family::Gemini) => GEMINI_ROWS,
        Some(Family::Gpt) => GPT_ROWS,
        Some(Family::Grok) => GROK_ROWS,
        Some(Family::OSeries) => O_SERIES_ROWS,
        Some(Family::SmolLm) => SMOLLM_ROWS,
        // Elsewhere these are open models, which a chat template tells how to think.
        Some(Family::Mistral) if name.is_on_mistral => MISTRAL_ROWS,
        Some(Family::Mistral | Family::Open) | None => &[],
    };
    let fits = |row: &&Row| {
        let has_word = name.words.iter().any(|word| row.words.contains(&word.as_str()));
        name.version.unwrap_or(UNVERSIONED) >= row.since && (row.words.is_empty() || has_word)
    };
    match rows.iter().find(fits) {
        Some(row) => row.rules,
        None if name.is_under_anthropic => PERHAPS_CLAUDE,
        None => UNKNOWN,
    }
}

impl ModelRules {
    const fn with_efforts(self, efforts: &'static [Effort]) -> Self {
        Self { thinking: Thinking::Efforts(efforts), ..self }
    }

    const fn with_budget(self, least: u32, most: u32, can_be_off: bool) -> Self {
        Self { thinking: Thinking::Budget { least, most, can_be_off }, ..self }
    }

    const fn with_sampling(self, sampling: Sampling) -> Self {
        Self { sampling, ..self }
    }

    /// The same for a model that thinks only when it is asked to, and takes sampling otherwise.
    const fn thinking_on_request(self) -> Self {
        Self { thinks_by_default: false, sampling: Sampling::WhileNotThinking, ..self }
    }

    const fn without_thinking(self) -> Self {
        Self {
            thinking: Thinking::Never,
            thinks_by_default: false,
            sampling: Sampling::Always,
            ..self
        }
    }
}

const UNKNOWN: ModelRules = ModelRules {
    thinking: Thinking::Unknown,
    thinks_by_default: false,
    thinks_between_tools: false,
    uses_chat_template: true,
    sampling: Sampling::Always,
    forces_tools: true,
    refuses_reasoning_field: false,
    is_misled_by_labels: false,
    prompt_cache: PromptCache::Automatic,
    image_detail: ImageDetail::Auto,
    takes_audio_in_responses: false,
    extra_tokens_percent: 0,
    tool_guide_tokens: 0,
    schema_guide_tokens: 0,
};

/// What the large vendors' current models have in common.
const HOSTED: ModelRules = ModelRules {
    thinking: Thinking::Efforts(&[Low, Medium, High]),
    thinks_by_default: true,
    uses_chat_template: false,
    sampling: Sampling::Never,
    ..UNKNOWN
};

/// A name of no known family on Anthropic's API may be an alias of Claude, or an open model.
const PERHAPS_CLAUDE: ModelRules = ModelRules {
    // Claude refuses to be forced while it thinks, and its newest models always refuse.
    forces_tools: false,
    refuses_reasoning_field: true,
    prompt_cache: PromptCache::CacheControl,
    // Its tokenizer is not public, so the estimate was not fitted to it. It cuts text finer.
    extra_tokens_percent: 40,
    tool_guide_tokens: 600,
    schema_guide_tokens: 250,
    ..UNKNOWN
};

const ALWAYS_UP_TO_MAX: &[Effort] = &[Low, Medium, High, ExtraHigh, Max];
const NONE_UP_TO_MAX: &[Effort] = &[Effort::None, Low, Medium, High, ExtraHigh, Max];
const NONE_UP_TO_EXTRA_HIGH: &[Effort] = &[Effort::None, Low, Medium, High, ExtraHigh];
const NONE_UP_TO_HIGH: &[Effort] = &[Effort::None, Low, Medium, High];
const MINIMAL_UP_TO_HIGH: &[Effort] = &[Minimal, Low, Medium, High];

const CLAUDE: ModelRules = ModelRules {
    thinking: Thinking::Efforts(ALWAYS_UP_TO_MAX),
    thinks_by_default: true,
    uses_chat_template: false,
    sampling: Sampling::Never,
    ..PERHAPS_CLAUDE
};
const CLAUDE_5: ModelRules = CLAUDE.with_efforts(NONE_UP_TO_MAX);

const CLAUDE_ROWS: &[Row] = &[
    row((5, 6), &[], CLAUDE),
    row((5, 5), &["opus"], CLAUDE),
    row((5, 5), &["sonnet"], ModelRules { thinks_between_tools: true, ..CLAUDE_5 }),
    row((5, 0), &["opus", "sonnet", "haiku"], CLAUDE_5),
    row((5, 0), &[], CLAUDE),
    row((4, 7), &[], ModelRules { thinks_by_default: false, ..CLAUDE_5 }),
    row(
        (4, 6),
        &[],
        CLAUDE.with_efforts(&[Effort::None, Low, Medium, High, Max]).thinking_on_request(),
    ),
    row((3, 7), &[], CLAUDE.with_budget(1024, u32::MAX, true).thinking_on_request()),
    row((0, 0), &[], CLAUDE.without_thinking()),
];

const GPT_6: ModelRules = ModelRules {
    thinking: Thinking::Efforts(ALWAYS_UP_TO_MAX),
    prompt_cache: PromptCache::Breakpoints,
    // From 5.6 on, `auto` means full size: a phone's photo takes about 14,000 tokens, and a larger
    // image is refused.
    image_detail: ImageDetail::High,
    ..HOSTED
};
const GPT_5_6: ModelRules =
    GPT_6.with_efforts(NONE_UP_TO_MAX).with_sampling(Sampling::WhileNotThinking);
const GPT_5_5: ModelRules =
    HOSTED.with_efforts(NONE_UP_TO_EXTRA_HIGH).with_sampling(Sampling::WhileNotThinking);

const GPT_ROWS: &[Row] = &[
    row(
        (0, 0),
        &["oss"],
        ModelRules { uses_chat_template: true, sampling: Sampling::Always, ..HOSTED },
    ),
    // Many models and deployments that are not OpenAI's newest have `gpt` in their name.
    row(UNVERSIONED, &[], UNKNOWN),
    row((6, 3), &[], ModelRules { takes_audio_in_responses: true, ..GPT_6 }),
    row((6, 2), &[], GPT_6),
    row((6, 1), &["terra"], GPT_5_6),
    row((6, 1), &[], GPT_6),
    row((6, 0), &["sol", "luna"], GPT_5_6),
    row((6, 0), &[], GPT_6),
    row((5, 6), &[], GPT_5_6),
    row((5, 2), &["pro"], HOSTED.with_efforts(&[Medium, High, ExtraHigh])),
    row((5, 1), &["chat"], HOSTED.with_efforts(&[Medium])),
    row((5, 5), &[], GPT_5_5),
    row((5, 2), &[], GPT_5_5.thinking_on_request()),
    row((5, 0), &["codex"], HOSTED),
    row((5, 1), &[], HOSTED.with_efforts(NONE_UP_TO_HIGH).thinking_on_request()),
    row((5, 0), &["chat"], HOSTED.without_thinking()),
    row((5, 0), &["pro"], HOSTED.with_efforts(&[High])),
    row((5, 0), &[], HOSTED.with_efforts(MINIMAL_UP_TO_HIGH)),
    row((0, 0), &[], HOSTED.without_thinking()),
];

const O_SERIES_ROWS: &[Row] = &[row((0, 0), &[], HOSTED)];

/// From 3.5 on, Gemini accepts `temperature` and `top_p` but ignores them.
const HOSTED_WITH_SAMPLING: ModelRules = HOSTED.with_sampling(Sampling::Always);

const GEMINI_ROWS: &[Row] = &[
    row(
        (0, 0),
        &["helium"],
        HOSTED_WITH_SAMPLING.with_efforts(&[Minimal, Low, Medium, High, ExtraHigh]),
    ),
    row(UNVERSIONED, &["latest"], HOSTED),
    row((4, 0), &["argon", "carbon"], HOSTED),
    row((4, 0), &[], HOSTED.with_efforts(&[Low, Medium, High, ExtraHigh])),
    row((3, 7), &[], HOSTED),
    row((3, 1), &["pro"], HOSTED_WITH_SAMPLING),
    row((3, 0), &["pro"], HOSTED_WITH_SAMPLING.with_efforts(&[Low, High])),
    row((3, 5), &[], HOSTED.with_efforts(MINIMAL_UP_TO_HIGH)),
    row((3, 0), &[], HOSTED_WITH_SAMPLING.with_efforts(MINIMAL_UP_TO_HIGH)),
    row((2, 5), &["pro"], HOSTED_WITH_SAMPLING.with_budget(128, 32_768, false)),
    row((2, 5), &["lite"], HOSTED_WITH_SAMPLING.with_budget(512, 24_576, true)),
    row((2, 5), &[], HOSTED_WITH_SAMPLING.with_budget(1, 24_576, true)),
    row((0, 0), &[], HOSTED.without_thinking()),
];

const GROK_ROWS: &[Row] = &[
    row((5, 0), &[], HOSTED_WITH_SAMPLING),
    // Grok 4.20 is older than 4.3.
    row((4, 20), &[], UNKNOWN),
    row((4, 5), &[], HOSTED_WITH_SAMPLING),
    row((4, 3), &[], HOSTED_WITH_SAMPLING.with_efforts(NONE_UP_TO_HIGH)),
];

const MISTRAL_ROWS: &[Row] = &[
    row((4, 0), &["large"], HOSTED_WITH_SAMPLING),
    row((3, 0), &["small", "medium"], UNKNOWN.with_efforts(&[Effort::None, High])),
];

/// It thinks unless it is told not to, and refuses a forced tool call while it does.
const DEEPSEEK_V4: ModelRules =
    ModelRules { thinks_by_default: true, forces_tools: false, ..UNKNOWN };

const DEEPSEEK_ROWS: &[Row] = &[
    row(UNVERSIONED, &["reasoner", "flash"], DEEPSEEK_V4),
    row(UNVERSIONED, &[], UNKNOWN),
    row((4, 0), &[], DEEPSEEK_V4),
];

const SMOLLM_ROWS: &[Row] =
    &[row((0, 0), &["135m", "360m"], ModelRules { is_misled_by_labels: true, ..UNKNOWN })];
