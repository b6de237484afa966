//! The most input tokens that a request can be charged, for budgets.
//!
//! An [estimate](super::estimate) is low on some text, so a budget cannot rely on it. No token is
//! shorter than a byte, which gives a bound for every tokenizer. What a server has counted before
//! tightens that bound, and shows how much the server adds to each prompt.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use icu_normalizer::ComposingNormalizerBorrowed;
use lru::LruCache;

use super::{Lm, Message, Part, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::util::sync::lock;
use crate::util::text::hash_of;

/// The role markers around a message, a tool, a tool call or a tool's result.
const FRAME_TOKENS: u64 = 8;
/// The markers that an embedding model puts around each text.
const TEXT_FRAME_TOKENS: u64 = 3;
const PROMPT_KINDS_KEPT: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// What a server has counted so far. A model shares it with its clones and variants.
#[derive(Clone)]
pub(crate) struct PromptCounts(Arc<Mutex<LruCache<PromptKind, Measurements>>>);

impl Default for PromptCounts {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(PROMPT_KINDS_KEPT))))
    }
}

/// Prompts to which a server is expected to add the same text.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct PromptKind {
    /// A hash of the model's identity.
    model: u64,
    has_tools: bool,
    has_schema: bool,
    attachments: usize,
}

/// The overhead is what the server adds to one prompt. A count includes the prompt's own tokens,
/// which are not known exactly, so it only places the overhead between two numbers.
struct Measurements {
    least_overhead: u64,
    most_overhead: u64,
    /// The hashes of the latest prompt's sections, and the server's count of that prompt.
    latest: Option<(Vec<u64>, u64)>,
}

/// The size of a message, a tool, a schema or a text to embed.
#[derive(Default)]
struct PromptSection {
    hasher: DefaultHasher,
    fewest_tokens: u64,
    most_tokens: u64,
}

/// A request's prompt, as far as a budget needs to know it.
pub(crate) struct PromptSize {
    counts: PromptCounts,
    kind: PromptKind,
    sections: Vec<PromptSection>,
    /// What this server is known to add, before it has answered.
    known_overhead: u64,
    /// How often the server adds its overhead: once, or once for each text to embed.
    prompts: u64,
}

/// How many input tokens a request may be charged.
#[derive(Clone, Copy, Default)]
pub(crate) struct TokenBound {
    /// With the largest overhead that the server's counts allow.
    pub tokens: u64,
    /// With only the overhead that the server's counts prove.
    pub with_proven_overhead: u64,
    /// Whether the server has yet to answer such a prompt, so that its overhead is unknown.
    pub is_unmeasured: bool,
}

impl Lm {
    /// Measures a request for a budget in tokens or dollars.
    pub(crate) fn prompt_size(&self, request: &Request) -> Result<PromptSize> {
        request.check_attachments_have_tokens()?;
        let mut preamble = PromptSection::default();
        let known_overhead = self.known_overhead(request);
        known_overhead.hash(&mut preamble.hasher);
        for tool in &request.tools {
            preamble.add_frame();
            preamble.add_json_string(&tool.name);
            preamble.add_json_string(&tool.description);
            preamble.add_schema(&tool.parameters);
        }
        if let Some(schema) = &request.schema {
            preamble.add_schema(schema);
        }
        let mut sections = vec![preamble];
        sections.extend(request.messages.iter().map(PromptSection::of_message));
        let kind = PromptKind {
            model: hash_of(self.identity()),
            has_tools: !request.tools.is_empty(),
            has_schema: request.schema.is_some(),
            attachments: request.attachments().count(),
        };
        let counts = self.0.limits.prompt_counts.clone();
        Ok(PromptSize { counts, kind, sections, known_overhead, prompts: 1 })
    }
}

impl Request {
    /// Vendors count an attachment in ways that its bytes do not bound, so the user has to.
    pub(crate) fn check_attachments_have_tokens(&self) -> Result<()> {
        if self.attachments().all(|media| media.tokens.is_some()) {
            return Ok(());
        }
        let message = "under a limit on tokens or cost, an attachment needs an estimate: give one \
                       with `with_tokens`";
        Err(Error::unspent(ErrorKind::Budget, message))
    }
}

impl PromptSize {
    /// Measures a request to embed `texts` with the model of this identity.
    pub fn of_texts(counts: &PromptCounts, identity: &str, texts: &[&str]) -> Self {
        let mut section = PromptSection::default();
        for text in texts {
            section.add_tokens(TEXT_FRAME_TOKENS);
            section.add_text(text);
        }
        Self {
            counts: counts.clone(),
            kind: PromptKind { model: hash_of(identity), ..PromptKind::default() },
            sections: vec![section],
            known_overhead: 0,
            prompts: texts.len().max(1) as u64,
        }
    }

    pub fn bound(&self) -> TokenBound {
        let with_overhead = |overhead: u64| {
            let overhead = overhead.max(self.known_overhead).saturating_mul(self.prompts);
            most_tokens(&self.sections).saturating_add(overhead)
        };
        let mut counts = lock(&self.counts.0);
        let Some(measured) = counts.get(&self.kind) else {
            let tokens = with_overhead(0);
            return TokenBound { tokens, with_proven_overhead: tokens, is_unmeasured: true };
        };
        let from_latest = self.bound_from_latest(measured).unwrap_or(u64::MAX);
        let most_overhead = measured.most_overhead.max(measured.least_overhead);
        TokenBound {
            tokens: with_overhead(most_overhead).min(from_latest),
            with_proven_overhead: with_overhead(measured.least_overhead).min(from_latest),
            is_unmeasured: false,
        }
    }

    /// A prompt that starts as the latest one did, as an agent's next turn does, cannot count for
    /// more than that one and its own new sections.
    fn bound_from_latest(&self, measured: &Measurements) -> Option<u64> {
        let (hashes, counted) = measured.latest.as_ref()?;
        let pairs = self.sections.iter().zip(hashes);
        let shared = pairs.take_while(|(section, hash)| section.hasher.finish() == **hash).count();
        // The latest count may have left out an overhead that an earlier one showed.
        let counted = (*counted).max(measured.least_overhead);
        (shared > 0).then(|| counted.saturating_add(most_tokens(&self.sections[shared..])))
    }

    /// Learns from the server's count of this prompt, which is zero if its reply stated none.
    pub fn record(&self, counted: u64) {
        let fewest: u64 = self.sections.iter().map(|section| section.fewest_tokens).sum();
        let least_overhead = counted.saturating_sub(most_tokens(&self.sections));
        let least_overhead = least_overhead.div_ceil(self.prompts);
        let most_overhead = counted.saturating_sub(fewest).div_ceil(self.prompts);
        // A lower count has left out part of the prompt, as some servers do with a cached part.
        let is_whole = counted >= fewest.max(1);
        let hashes = self.sections.iter().map(|section| section.hasher.finish());

        let mut counts = lock(&self.counts.0);
        let measured = counts.get_or_insert_mut(self.kind, || Measurements {
            least_overhead,
            most_overhead,
            latest: None,
        });
        measured.least_overhead = measured.least_overhead.max(least_overhead);
        if is_whole {
            measured.most_overhead = measured.most_overhead.min(most_overhead);
            measured.latest = Some((hashes.collect(), counted));
        }
    }
}

impl PromptSection {
    fn of_message(message: &Message) -> Self {
        let mut section = Self::default();
        message.role.hash(&mut section.hasher);
        section.add_frame();
        for part in &message.parts {
            match part {
                Part::Text(text) => section.add_text(text),
                Part::Media(media) => {
                    section.add_frame();
                    section.add_tokens(media.tokens.unwrap_or_default());
                    // Another attachment may count for more, so it must not pass for this one.
                    media.source.hash(&mut section.hasher);
                }
                Part::ToolCall(call) => {
                    section.add_frame();
                    section.add_json_string(&call.id);
                    section.add_json_string(&call.name);
                    section.add_json(&call.arguments);
                }
                Part::ToolResult(result) => {
                    section.add_frame();
                    section.add_json_string(&result.id);
                    section.add_json_string(&result.name);
                    section.add_json_string(&result.content);
                }
            }
        }
        // A turn that is replayed as its provider sent it also holds the model's reasoning.
        if let Some(replay) = &message.raw {
            let json = replay.turn.json.to_string();
            json.hash(&mut section.hasher);
            section.most_tokens = section.most_tokens.max(most_bytes(&json));
        }
        section
    }

    fn add_tokens(&mut self, tokens: u64) {
        tokens.hash(&mut self.hasher);
        self.most_tokens = self.most_tokens.saturating_add(tokens);
    }

    fn add_frame(&mut self) {
        self.add_tokens(FRAME_TOKENS);
    }

    fn add_text(&mut self, text: &str) {
        text.hash(&mut self.hasher);
        self.add_tokens(most_bytes(text));
        // Tokenizers split text at spaces first, so each word takes a token or more.
        self.fewest_tokens += text.split_ascii_whitespace().count() as u64;
    }

    /// Some chat templates quote such text as JSON, which lengthens it.
    fn add_json_string(&mut self, text: &str) {
        let escapes = text.bytes().map(|byte| match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
            ..b' ' => 5,
            _ => 0,
        });
        self.add_text(text);
        self.add_tokens(escapes.sum());
    }

    /// Some chat templates write JSON again, with a line and an indent for each item.
    fn add_json(&mut self, json: &str) {
        let items = json.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        json.hash(&mut self.hasher);
        self.add_tokens(most_bytes(json) + 3 * items as u64);
    }

    fn add_schema(&mut self, schema: &Schema) {
        self.add_json(schema.json_text());
    }
}

fn most_tokens(sections: &[PromptSection]) -> u64 {
    sections.iter().map(|section| section.most_tokens).fold(0, u64::saturating_add)
}

/// Some tokenizers normalize text first, and that turns a few characters into many.
fn most_bytes(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len() as u64;
    }
    let forms = [
        Cow::Borrowed(text),
        ComposingNormalizerBorrowed::new_nfc().normalize(text),
        ComposingNormalizerBorrowed::new_nfkc().normalize(text),
    ];
    forms.iter().map(|form| form.len() as u64).max().unwrap_or_default()
}
