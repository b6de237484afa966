//! Splits text into the words by which passages and demos are searched.

use std::sync::LazyLock;

use icu_normalizer::DecomposingNormalizerBorrowed;
use regex::Regex;

/// Scripts that put no spaces between words, or that join particles to them.
pub(crate) const UNSPACED_SCRIPTS: &str =
    r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}";

static RUNS: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"\p{L}\p{N}\p{M}";
    let pattern = format!("([{letter}--{UNSPACED_SCRIPTS}]+)|[{letter}&&{UNSPACED_SCRIPTS}]+");
    Regex::new(&pattern).expect("the pattern is fixed and valid")
});

/// Gives each word in lower case and without accents. In an unspaced script, each character and
/// each pair of neighbours counts as a word.
pub(crate) fn each_word(text: &str, mut visit: impl FnMut(&str)) {
    // Most text is ASCII, for which this gives the same words several times faster.
    if text.is_ascii() {
        let text = text.to_ascii_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        return words.filter(|word| !word.is_empty()).for_each(visit);
    }
    let text = DecomposingNormalizerBorrowed::new_nfkd().normalize(text).to_lowercase();
    let text = text.replace(is_optional, "");
    let text = icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(&text);
    for run in RUNS.captures_iter(&text) {
        let whole = &run[0];
        if run.get(1).is_some() {
            visit(whole);
            continue;
        }
        let mut previous = None;
        for (start, character) in whole.char_indices() {
            let end = start + character.len_utf8();
            visit(&whole[start..end]);
            if let Some(previous) = previous.replace(start) {
                visit(&whole[previous..end]);
            }
        }
    }
}

/// Whether it is a mark that one spelling of a word has and another lacks.
fn is_optional(character: char) -> bool {
    matches!(character,
        '\u{300}'..='\u{36f}' // accents
        | '\u{591}'..='\u{5bd}' | '\u{5bf}' | '\u{5c1}' | '\u{5c2}' | '\u{5c7}' // Hebrew points
        | '\u{640}' | '\u{64b}'..='\u{652}' // Arabic stretching and vowels
        | '\u{ad}' | '\u{200d}' | '\u{2060}' // the soft hyphen and joiners
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        let mut words = Vec::new();
        each_word(text, |word| words.push(word.into()));
        words
    }

    #[test]
    fn each_script_is_cut_in_its_own_way() {
        assert_eq!(
            words("Café ＡＢ１, हिन्दी! x图书。"),
            ["cafe", "ab1", "हिन्दी", "x", "图", "书", "图书"]
        );
    }

    #[test]
    fn optional_marks_do_not_change_a_word() {
        assert_eq!(words("har\u{ad}bour كِتَاب שָׁלוֹם"), words("harbour كتاب שלום"));
    }

    #[test]
    fn the_short_route_for_ascii_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let text: String = (0..40).map(|_| char::from(random.u8(..128))).collect();
            assert_eq!(words(&text), words(&format!("{text}…")), "{text:?}");
        }
    }
}
