use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::RangeBounds;
use std::sync::LazyLock;

use icu_normalizer::ComposingNormalizerBorrowed as Normalizer;
use regex::Regex;

use super::explained;
use crate::error::{Error, ErrorKind, Result};
use crate::eval::Score;

/// The edit distance takes time in the product of the lengths.
const MOST_EDIT_CELLS: usize = 100_000_000;
const ARTICLES: [&str; 3] = ["a", "an", "the"];

/// A number keeps its sign, point and slash, so that -5, 5, 1.5, 1/5 and 15 all differ. A symbol is
/// a word, so that $5, €5, 5% and <5 do too. Chinese and Japanese have no spaces, so there each
/// character is one.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}";
    let letter = format!(r"[\p{{Alphabetic}}\p{{M}}\p{{N}}--[{unspaced}]]");
    let number = format!(r"(?:\B-)?(?:\B\.)?\d+(?:[.,:/]\d+)*{letter}*");
    let grade = r"\b[a-z]{1,2}-\B";
    let symbol = r"(?:\B-)?\p{Sc}|[\p{Sm}\p{So}%％٪‰‱^--[©®™]]";
    let pattern = format!("{number}|{grade}|{letter}+#?|[{unspaced}]|{symbol}");
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// One spelling for texts that read the same: accents composed, and ligatures, presentation forms
/// and full or half widths made plain. NFKC throughout would also turn 10² into 102.
fn one_form(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{fb00}'..='\u{ffef}' => {
                plain.extend(Normalizer::new_nfkc().normalize_iter([c].into_iter()))
            }
            _ => plain.push(c),
        }
    }
    Normalizer::new_nfc().normalize(&plain).into()
}

/// The words in lower case, less articles. The last word is none, as in "vitamin A". An answer with
/// no words, such as "?", keeps what it has.
fn words(text: &str) -> Vec<String> {
    let text = one_form(text).to_lowercase().replace(['\'', '’'], "").replace(['−', '–'], "-");
    let mut words: Vec<_> = WORD.find_iter(&text).map(|word| word.as_str()).collect();
    if words.is_empty() {
        words = text.split_whitespace().collect();
    }
    let last = words.pop();
    words.retain(|word| !ARTICLES.contains(word));
    words.into_iter().chain(last).map(without_thousands_marks).collect()
}

fn without_thousands_marks(word: &str) -> String {
    let is_grouped =
        word.split(',').skip(1).all(|it| it.bytes().take_while(u8::is_ascii_digit).count() == 3);
    if is_grouped && word != "," { word.replace(',', "") } else { word.into() }
}

fn mismatch(expected: &str, actual: &str) -> String {
    format!("expected {expected:?}, found {actual:?}")
}

/// 1 if the texts have the same words, whatever their case, Unicode form, punctuation and English
/// articles. Signs and symbols count, so `$5`, `€5`, `5%` and `-5` all differ.
///
/// ```
/// assert!(dspy::metrics::normalized_match("Eiffel Tower", "the eiffel tower.").passed());
/// ```
pub fn normalized_match(expected: &str, actual: &str) -> Score {
    explained(words(expected) == words(actual), || mismatch(expected, actual))
}

/// The harmonic mean of precision and recall over the words, read as in [`normalized_match`].
///
/// ```
/// assert_eq!(dspy::metrics::token_f1("general relativity", "special relativity").value(), 0.5);
/// ```
pub fn token_f1(expected: &str, actual: &str) -> Score {
    let (wanted, given) = (words(expected), words(actual));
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

/// 1 if `actual` has `expected` in it, in any case. An empty `expected` is in no text but the
/// empty one, so that a blank label does not pass every answer.
///
/// ```
/// assert!(dspy::metrics::contains("oslo", "It is Oslo.").passed());
/// ```
pub fn contains(expected: &str, actual: &str) -> Score {
    let is_found = match expected.trim() {
        "" => actual.trim().is_empty(),
        _ => one_form(actual).to_lowercase().contains(&one_form(expected).to_lowercase()),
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
    let regex = Regex::new(pattern).map_err(|it| Error::new(ErrorKind::Config, it.to_string()))?;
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

/// 1 less the edit distance over the longer length, in characters.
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
    let texts = [expected, actual].map(one_form);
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
