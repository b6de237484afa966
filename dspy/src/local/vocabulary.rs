//! The model's tokenizer, for prompts and for the grammar engine.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::config::Config;
use super::fault;
use super::files::{self, malformed};
use crate::error::Result;

/// A Unicode noncharacter that keeps text from matching a control token. The tokenizer looks for
/// control tokens first and normalizes the rest, which is where this is taken out again.
const BREAK: char = '\u{FFFF}';

pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    control_initials: BTreeSet<char>,
    /// The tokens that are all digits.
    pub numerals: Vec<u32>,
    /// SentencePiece writes a space before the first word, which is not part of the text.
    pub pads_first_word: bool,
    /// The token with which the chat template ends a turn.
    #[cfg_attr(not(feature = "finetune"), expect(dead_code, reason = "only training writes it"))]
    pub end_of_turn: u32,
}

impl Vocabulary {
    pub fn load(folder: &Path, config: &Config, end_token: Option<&str>) -> Result<Self> {
        let path = folder.join(files::TOKENIZER);
        let mut json: Value = files::read_json(&path)?;
        let mut words = llguidance::token_bytes_from_tokenizer_json(&json)
            .map_err(|error| malformed(&path, error))?;
        words.resize(config.vocabulary, Vec::new());

        let mut control_initials = BTreeSet::new();
        for token in json["added_tokens"].as_array_mut().into_iter().flatten() {
            if token["special"] == true {
                token["normalized"] = false.into();
                control_initials.extend(token["content"].as_str().and_then(|s| s.chars().next()));
            } else if let (Some(id), Some(text)) = (token["id"].as_u64(), token["content"].as_str())
                && text.starts_with('<')
                && let Some(word) = words.get_mut(id as usize)
            {
                // llguidance takes any tag for a control token, so a reply would lose its `<code>`.
                *word = text.into();
            }
        }
        let unbreak = json!({"type": "Replace", "pattern": {"String": BREAK}, "content": ""});
        json["normalizer"] = match json["normalizer"].take() {
            Value::Null => unbreak,
            own => json!({"type": "Sequence", "normalizers": [unbreak, own]}),
        };
        json["truncation"] = Value::Null;
        json["padding"] = Value::Null;
        let tokenizer =
            Tokenizer::from_bytes(json.to_string()).map_err(|error| malformed(&path, error))?;

        let mut ends = config.end_tokens.clone();
        ends.splice(..0, end_token.and_then(|token| tokenizer.token_to_id(token)));
        ends.retain(|&token| (token as usize) < words.len());
        let &first_end = ends.first().ok_or_else(|| malformed(folder, "it names no end token"))?;
        let info = TokRxInfo::new(words.len() as u32, first_end);
        let trie = TokTrie::from(&info, &words).with_eos_tokens(&ends);
        let mut decoders = json["decoder"]["decoders"].as_array().into_iter().flatten();
        let pads_first_word = decoders.any(|decoder| decoder["type"] == "Strip");
        let is_numeral = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
        let numerals = (0..).zip(&words).filter(|(_, word)| is_numeral(word));
        let numerals = numerals.map(|(token, _)| token).collect();
        Ok(Self {
            tokenizer,
            trie,
            control_initials,
            numerals,
            pads_first_word,
            end_of_turn: first_end,
        })
    }

    pub fn tokens(&self) -> Range<u32> {
        0..self.trie.vocab_size() as u32
    }

    /// Marks `text` so that [`encode`](Self::encode) finds no control token in it.
    pub fn as_plain_text(&self, text: &str) -> String {
        let mut marked = String::with_capacity(text.len());
        for character in text.chars() {
            marked.push(if character == BREAK { char::REPLACEMENT_CHARACTER } else { character });
            if self.control_initials.contains(&character) {
                marked.push(BREAK);
            }
        }
        marked
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(fault)?.get_ids().to_vec())
    }

    /// The text that a token stands for. A control token has none.
    pub fn bytes(&self, token: u32) -> &[u8] {
        if self.trie.is_special_token(token) { &[] } else { self.trie.token(token) }
    }

    pub fn is_end(&self, token: u32) -> bool {
        self.trie.eos_tokens().contains(&token)
    }

    /// The tokens that spell exactly `text` when it comes after `lead`, if there are such.
    fn encode_after(&self, lead: &str, text: &str) -> Option<Vec<u32>> {
        let mut tokens = self.encode(&self.as_plain_text(&format!("{lead}{text}"))).ok()?;
        let mut rest = text.as_bytes();
        let mut first = tokens.len();
        while !rest.is_empty() {
            first = first.checked_sub(1)?;
            rest = rest.strip_suffix(self.bytes(tokens[first]))?;
        }
        Some(tokens.split_off(first))
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    // Forced text is split as the model saw it in training. It continues a reply, so a line break
    // goes first to take the space that SentencePiece would put before it.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let lead = if self.pads_first_word { "\n" } else { "" };
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            self.encode_after(lead, text)
                .unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
