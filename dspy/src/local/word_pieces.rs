//! The tokenizer of a BERT model.

use std::path::Path;

use dspy_kernels::map_in_parallel;
use tokenizers::Tokenizer;

use super::fault;
use super::files::{self, malformed};
use crate::error::Result;

pub(super) struct WordPieces {
    tokenizer: Tokenizer,
    /// The token before the first text.
    pub start: u32,
    /// The token after each text.
    pub separator: u32,
}

impl WordPieces {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(files::TOKENIZER);
        let unfit = |error| malformed(&path, error);
        let mut tokenizer = Tokenizer::from_file(&path).map_err(unfit)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unfit)?;
        let &[start, separator] = tokenizer.encode_fast("", true).map_err(unfit)?.get_ids() else {
            return Err(malformed(&path, "it does not put a text between two markers"));
        };
        Ok(Self { tokenizer, start, separator })
    }

    /// The tokens of each text, without markers.
    pub fn encode(&self, texts: Vec<String>) -> Result<Vec<Vec<u32>>> {
        let encode = |text: String| {
            Ok(self.tokenizer.encode_fast(text.trim(), false).map_err(fault)?.get_ids().to_vec())
        };
        map_in_parallel(texts, encode).into_iter().collect()
    }
}

/// Cuts tokens into at least one window of at most `most`. The windows are of about one length,
/// since a last one of a few tokens would have no context.
pub(super) fn windows(tokens: &[u32], most: usize) -> Vec<&[u32]> {
    if tokens.len() <= most {
        return vec![tokens];
    }
    tokens.chunks(tokens.len().div_ceil(tokens.len().div_ceil(most))).collect()
}
