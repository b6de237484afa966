//! The family and version in a model's name, however a cloud or a gateway spells it.

use crate::lm::builder::EmbeddedName;

/// A major and a minor version.
pub(super) type Version = (u8, u8);

/// A line of models that share their rules from one version to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Claude,
    DeepSeek,
    Gemini,
    Gpt,
    Grok,
    Mistral,
    /// OpenAI's o1, o3 and o4.
    OSeries,
    SmolLm,
    /// Open models with no rules of their own. Their fine-tunes are often named after the hosted
    /// model that taught them, which must not be mistaken for their family.
    Open,
}

const FAMILY_WORDS: [(&str, Family); 14] = [
    ("claude", Family::Claude),
    ("deepseek", Family::DeepSeek),
    ("gemini", Family::Gemini),
    ("gpt", Family::Gpt),
    ("chatgpt", Family::Gpt),
    ("grok", Family::Grok),
    ("o", Family::OSeries),
    ("smollm", Family::SmolLm),
    ("gemma", Family::Open),
    ("glm", Family::Open),
    ("granite", Family::Open),
    ("llama", Family::Open),
    ("mistral", Family::Mistral),
    ("qwen", Family::Open),
];

#[derive(Debug, Default)]
pub(super) struct ModelName {
    pub family: Option<Family>,
    pub version: Option<Version>,
    /// The words after the family's, such as `opus` or `pro`.
    pub words: Vec<String>,
    /// Whether the name starts with the host or the maker `anthropic/`.
    pub is_under_anthropic: bool,
    /// Whether it starts with the host `mistral/`.
    pub is_on_mistral: bool,
}

impl ModelName {
    pub fn parse(model: &str) -> Self {
        let Some(embedded) = EmbeddedName::of(model) else { return Self::parse_words(model) };
        let name = embedded.checkpoint;
        let name = Self::parse_words(name);
        // The other families' rules are about their vendors' APIs.
        if name.family == Some(Family::SmolLm) { name } else { Self::default() }
    }

    fn parse_words(model: &str) -> Self {
        let model = model.to_ascii_lowercase();
        let (owners, name) = model.rsplit_once('/').unwrap_or(("", &model));
        let is_under_anthropic = owners.split('/').any(|owner| owner == "anthropic");
        let mut all_words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
        let Some((family, attached_version)) = all_words.find_map(family_of) else {
            return Self { is_under_anthropic, ..Self::default() };
        };
        let words: Vec<String> =
            attached_version.into_iter().chain(all_words).map(String::from).collect();
        let is_on_mistral = owners == "mistral";
        Self {
            family: Some(family),
            version: version_in(&words),
            words,
            is_under_anthropic,
            is_on_mistral,
        }
    }
}

/// The family that a word names, and the version if it is part of the word, as in `qwen3`.
fn family_of(word: &str) -> Option<(Family, Option<&str>)> {
    FAMILY_WORDS.into_iter().find_map(|(family_word, family)| {
        let rest = word.strip_prefix(family_word)?;
        if rest.is_empty() {
            return (family != Family::OSeries).then_some((family, None));
        }
        major_version(rest).map(|_| (family, Some(rest)))
    })
}

fn version_in(words: &[String]) -> Option<Version> {
    let mut from_major = words.iter().skip_while(|word| major_version(word).is_none());
    let major = major_version(from_major.next()?)?;
    // Azure's names have no dots, so it writes GPT-3.5 as `gpt-35`.
    if major >= 30 {
        return Some((major / 10, major % 10));
    }
    let minor = from_major.next().and_then(|word| short_number(word));
    Some((major, minor.unwrap_or(0)))
}

/// The number in `4`, `v4` or `4o`.
fn major_version(word: &str) -> Option<u8> {
    short_number(word.trim_start_matches('v').trim_end_matches('o'))
}

/// A number of one or two digits. A longer one is a date.
fn short_number(word: &str) -> Option<u8> {
    word.parse().ok().filter(|_| word.len() <= 2)
}
