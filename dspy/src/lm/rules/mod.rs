//! What differs from one model to another, whichever host serves it.

mod name;
mod table;
mod thinking;

pub use thinking::{Effort, Thinking};

use super::Settings;
use crate::error::{Error, ErrorKind, Result};

/// The lowest `top_p` that a model without sampling settings still accepts.
const LOWEST_FIXED_TOP_P: f64 = 0.95;

/// What a model takes, and in which form.
///
/// The rules are looked up by the model's name. Give your own to
/// [`LmBuilder::rules`](super::LmBuilder::rules) where the name does not tell, or to correct one.
///
/// ```
/// use dspy::lm::{ImageDetail, Lm, ModelRules};
///
/// let mut rules = ModelRules::of("gpt-6-luna");
/// rules.image_detail = ImageDetail::Original;
/// let lm = Lm::builder("azure/invoices")
///     .base_url("https://example.openai.azure.com/openai/v1")
///     .api_key("example")
///     .rules(rules)
///     .build()?;
/// assert!(lm.rules().thinks_by_default);
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelRules {
    /// How the model is told how much to think.
    pub thinking: Thinking,
    /// Whether it thinks when `reasoning` is unset. A budget then allows it a longer reply.
    pub thinks_by_default: bool,
    /// Whether Anthropic's API turns its thinking off with `between_tools`, and not `disabled`.
    pub thinks_between_tools: bool,
    /// Whether a server that hosts it reads thinking settings from `chat_template_kwargs`.
    pub uses_chat_template: bool,
    /// When it takes `temperature` and `top_p`.
    pub sampling: Sampling,
    /// Whether it can be relied on to take a forced tool call.
    pub forces_tools: bool,
    /// Whether it may refuse an output field named `reasoning`, so that another name is asked for.
    pub refuses_reasoning_field: bool,
    /// Whether it chooses worse when a prompt lists an enum's variants, as a very small model does.
    /// The default format then leaves them to the grammar.
    pub is_misled_by_labels: bool,
    /// How it is asked to cache a prompt.
    pub prompt_cache: PromptCache,
    /// The size at which OpenAI's APIs are asked to show it an image.
    pub image_detail: ImageDetail,
    /// Whether it takes audio through the Responses API.
    pub takes_audio_in_responses: bool,
    /// How many percent more tokens it counts than [`Request::estimate_tokens`](super::Request).
    pub extra_tokens_percent: u32,
    /// The tokens that its server adds to a prompt with tools, beyond a usual chat template.
    pub tool_guide_tokens: u32,
    /// The tokens that its server adds to a prompt with an output schema.
    pub schema_guide_tokens: u32,
}

/// When a model takes `temperature` and `top_p`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// In every request.
    Always,
    /// Only while it does not think.
    WhileNotThinking,
    /// It refuses or ignores them.
    Never,
}

/// How a model is asked to cache a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptCache {
    /// It is not asked. Its server caches by itself at no charge, or not at all.
    Automatic,
    /// With Anthropic's `cache_control`.
    CacheControl,
    /// With OpenAI's `prompt_cache_breakpoint`.
    Breakpoints,
}

/// The size at which a model sees an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageDetail {
    /// The server decides.
    Auto,
    /// Scaled down to a small preview.
    Low,
    /// Scaled down to at most 2,048 pixels a side.
    High,
    /// At full size.
    Original,
}

impl ImageDetail {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Low => "low",
            Self::High => "high",
            Self::Original => "original",
        }
    }
}

impl ModelRules {
    /// The rules of a model, under its maker's name for it or under a cloud's or a gateway's.
    ///
    /// A version that is newer than any known one gets its family's newest rules. A name of no
    /// known family gets rules that send every setting, and leave the judgement to the server.
    ///
    /// ```
    /// use dspy::lm::ModelRules;
    ///
    /// let on_bedrock = ModelRules::of("us.anthropic.claude-haiku-4-5-20251001-v1:0");
    /// assert_eq!(on_bedrock, ModelRules::of("openrouter/anthropic/claude-haiku-4.5"));
    /// ```
    pub fn of(model: &str) -> Self {
        table::look_up(&name::ModelName::parse(model))
    }

    /// Refuses the settings that the model takes in no request.
    pub(super) fn check_settings(&self, settings: &Settings) -> Result<()> {
        if let Some(reasoning) = settings.reasoning {
            self.thinking.check(reasoning).map_err(refusal)?;
        }
        if self.sampling == Sampling::Never && changes_sampling(settings) {
            return Err(refusal("this model takes no `temperature` or `top_p`; leave them unset"));
        }
        Ok(())
    }

    /// Refuses settings that do not go together. Only a request's are checked, as it may turn off
    /// the thinking that the model's own settings leave on.
    pub(super) fn check_combination(&self, settings: &Settings) -> Result<()> {
        if self.sampling == Sampling::WhileNotThinking
            && changes_sampling(settings)
            && self.thinks(settings)
        {
            return Err(refusal(
                "this model takes no `temperature` or `top_p` while it thinks; leave them unset, \
                 or set `Reasoning::Off`",
            ));
        }
        Ok(())
    }

    /// Refuses to ask for log-probabilities, which models give only while they take a temperature.
    pub(super) fn check_logprobs(&self, settings: &Settings) -> Result<()> {
        if self.sampling == Sampling::WhileNotThinking && self.thinks(settings) {
            return Err(refusal(
                "this model gives no probabilities while it thinks; set `Reasoning::Off`, or use \
                 `Majority`, whose vote share is a confidence",
            ));
        }
        Ok(())
    }

    /// Whether the model thinks under these settings.
    pub(super) fn thinks(&self, settings: &Settings) -> bool {
        settings.reasoning.map_or(self.thinks_by_default, |reasoning| {
            reasoning.budget() > 0 || !self.thinking.can_be_off()
        })
    }

    /// An estimate of tokens, raised to what this model's tokenizer would count.
    pub(super) fn scale_tokens(&self, tokens: u64) -> u64 {
        tokens.saturating_add(tokens.saturating_mul(self.extra_tokens_percent.into()) / 100)
    }
}

fn changes_sampling(settings: &Settings) -> bool {
    settings.temperature.is_some_and(|temperature| temperature != 1.0)
        || settings.top_p.is_some_and(|top_p| top_p < LOWEST_FIXED_TOP_P)
}

fn refusal(fault: &str) -> Error {
    let message = format!("{fault}. If that is wrong for your model, give it its own `rules`");
    Error::new(ErrorKind::Unsupported, message)
}
