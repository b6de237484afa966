//! Guesses a reply's next tokens from the text before it, as an extraction copies from its input.
//!
//! The guesses are read in the same pass as the last sure token, which costs little more than that
//! token alone. Their logits are used only if the model then chooses those very tokens, so a reply
//! is the same with and without them.

use super::vocabulary::Vocabulary;

/// A longer match says no more about what comes next.
const MAX_MATCH: usize = 8;
/// With the sure token, a first guess fills one round of the quantized product.
const FIRST_GUESS: usize = 5;
const LONG_GUESS: usize = 11;

/// What followed the latest place where the end of `tokens` came before, preferring a long match.
pub(super) fn guess<'a>(tokens: &'a [u32], vocabulary: &Vocabulary) -> &'a [u32] {
    // A copied value starts after a quote, where the input had a space.
    let word = |token| vocabulary.bytes(token).trim_ascii_start();
    let Some(last) = tokens.last().map(|&token| word(token)) else { return &[] };
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev()).take(MAX_MATCH);
        pairs.take_while(|(earlier, later)| word(**earlier) == word(**later)).count()
    };
    let best = (1..tokens.len()).map(|end| (matched(end), end)).max();
    let (length, end) = best.unwrap_or_default();
    let count = match length {
        0 => 0,
        1 if !last.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()) => 0,
        1..=4 => FIRST_GUESS,
        _ => LONG_GUESS,
    };
    &tokens[end..tokens.len().min(end + count)]
}
