use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::RangeBounds;

use regex::Regex;

use super::explained;
use super::words::{has_whole, unicode_normalized, words};
use crate::error::{Error, ErrorKind, Result};
use crate::eval::Score;

/// The edit distance takes time in the product of the lengths.
const MOST_EDIT_CELLS: usize = 100_000_000;

fn mismatch(expected: &str, actual: &str) -> String {
    format!("expected {expected:?}, found {actual:?}")
}

/// 1 if the texts have the same words, whatever their case, Unicode form, punctuation and English
/// articles. Signs and symbols count, so `$5`, `€5`, `5%` and `-5` all differ. So do the
/// operators and brackets of a formula.
///
/// ```
/// assert!(dspy::metrics::normalized_match("Eiffel Tower", "the eiffel tower.").passed());
/// ```
pub fn normalized_match(expected: &str, actual: &str) -> Score {
    explained(words(expected) == words(actual), || mismatch(expected, actual))
}

/// The harmonic mean of precision and recall over the words, read as in [`normalized_match`]. A
/// formula counts as one word.
///
/// ```
/// assert_eq!(dspy::metrics::token_f1("general relativity", "special relativity").value(), 0.5);
/// ```
pub fn token_f1(expected: &str, actual: &str) -> Score {
    let wanted = words(expected);
    let given = words(actual);
    let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
    for (side, words) in [&wanted, &given].into_iter().enumerate() {
        words.iter().for_each(|word| counts.entry(word).or_default()[side] += 1);
    }
    let shared: usize = counts.values().map(|[wanted, given]| wanted.min(given)).sum();
    let f1 = match wanted.len() + given.len() {
        0 => 1.0,
        total => 2.0 * shared as f64 / total as f64,
    };
    explained(f1, || mismatch(expected, actual))
}

/// 1 if `actual` has `expected` in it, in any case, and not as a piece of a longer word or number.
/// An empty `expected` is in no text but the empty one, so that a blank label does not pass every
/// answer.
///
/// ```
/// assert!(dspy::metrics::contains("oslo", "It is Oslo.").passed());
/// assert!(!dspy::metrics::contains("5", "15").passed());
/// ```
pub fn contains(expected: &str, actual: &str) -> Score {
    let is_found = match expected.trim() {
        "" => actual.trim().is_empty(),
        _ => has_whole(actual, expected),
    };
    explained(is_found, || format!("expected a text with {expected:?} in it, found {actual:?}"))
}

/// A function that gives 1 if `pattern` matches somewhere in its text.
///
/// ```
/// let has_year = dspy::metrics::regex(r"\b\d{4}\b")?;
/// assert!(has_year("In 1969.").passed());
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// [`ErrorKind::Config`] for a bad pattern.
pub fn regex(pattern: &str) -> Result<impl Fn(&str) -> Score + Clone + Send + Sync + use<>> {
    let regex =
        Regex::new(pattern).map_err(|error| Error::new(ErrorKind::Config, error.to_string()))?;
    Ok(move |actual: &str| {
        explained(regex.is_match(actual), || {
            format!("expected a match of {regex}, found {actual:?}")
        })
    })
}

/// 1 if the number of characters is in the range.
///
/// ```
/// assert!(dspy::metrics::length("Tromsø", 1..=6).passed());
/// ```
pub fn length(actual: &str, chars: impl RangeBounds<usize> + Debug) -> Score {
    let count = actual.chars().count();
    explained(chars.contains(&count), || format!("expected {chars:?} characters, found {count}"))
}

/// The normalized Levenshtein similarity: 1 minus the edit distance divided by the length of the
/// longer text, both in characters.
///
/// ```
/// assert_eq!(dspy::metrics::similarity("Oslo", "Oslu")?.value(), 0.75);
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
///
/// Texts whose lengths multiply to more than 100 million are refused. [`token_f1`] takes any.
pub fn similarity(expected: &str, actual: &str) -> Result<Score> {
    let texts = [expected, actual].map(unicode_normalized);
    let [wanted, given] = texts.each_ref().map(|text| text.chars().count());
    if wanted.saturating_mul(given) > MOST_EDIT_CELLS {
        let message = format!(
            "texts of {wanted} and {given} characters are too long for `similarity`; use `token_f1`"
        );
        return Err(Error::unspent(ErrorKind::TooLarge, message));
    }
    Ok(explained(strsim::normalized_levenshtein(&texts[0], &texts[1]), || {
        mismatch(expected, actual)
    }))
}

/// 1 if the text is one value of strict JSON.
///
/// ```
/// assert!(!dspy::metrics::valid_json("{a: 1}").passed());
/// ```
pub fn valid_json(actual: &str) -> Score {
    match serde_json::from_str::<serde::de::IgnoredAny>(actual) {
        Ok(_) => Score::new(1.0),
        Err(error) => Score::new(0.0).feedback(format!("not JSON: {error}")),
    }
}
