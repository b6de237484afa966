//! Cuts an answer into the units that the text metrics compare.
//!
//! Unlike the words of a search index, these keep whatever can change an answer's meaning: accents,
//! signs, symbols and the punctuation of a formula.

use std::sync::LazyLock;

use icu_normalizer::ComposingNormalizerBorrowed as Normalizer;
use regex::Regex;

use crate::util::words::UNSPACED_SCRIPTS;

/// The scripts in which each character counts as a word.
const CHARACTER_WORDS: &str = r"\p{Han}\p{Hiragana}\p{Katakana}";
/// What follows the apostrophe in an English contraction or possessive.
const CONTRACTIONS: [&str; 7] = ["s", "t", "d", "m", "ll", "re", "ve"];

static TOKENS: LazyLock<Regex> = LazyLock::new(|| token_pattern(CHARACTER_WORDS));
/// A word can begin or end at any character of a script that has no spaces.
static SEARCH_TOKENS: LazyLock<Regex> = LazyLock::new(|| token_pattern(UNSPACED_SCRIPTS));

/// The capture groups are in the order of [`KINDS`].
fn token_pattern(single_characters: &str) -> Regex {
    let letter = format!(r"[\p{{Alphabetic}}\p{{M}}\p{{N}}--[{single_characters}]]");
    // A number keeps its sign, point and slash, so that -5, 5, 1.5, 1/5 and 15 all differ.
    let number = format!(r"(?:\B-)?(?:\B\.)?\d+(?:[.,:/]\d+)*{letter}*");
    let grade = r"\b[a-z]{1,2}-\B";
    let word = format!(r"{grade}|{letter}+(?:#|\+\+\B)?|[{single_characters}]");
    let operator = r"[\p{Sm}^]";
    let symbol = r"(?:\B-)?\p{Sc}|[\p{So}%％٪‰‱--[©®™]]";
    let punctuation = r"\*+|\S";
    Regex::new(&format!("({number})|({word})|({operator})|({symbol})|({punctuation})"))
        .expect("the pattern is fixed and valid")
}

const KINDS: [TokenKind; 5] = [
    TokenKind::Number,
    TokenKind::Word,
    TokenKind::Operator,
    TokenKind::Symbol,
    TokenKind::Punctuation,
];

#[derive(Clone, Copy, PartialEq)]
enum TokenKind {
    Number,
    Word,
    Operator,
    /// A currency, a percent sign or the like.
    Symbol,
    Punctuation,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    kind: TokenKind,
    follows_space: bool,
}

impl Token<'_> {
    /// Whether it is a number or a one-letter variable.
    fn is_operand(&self) -> bool {
        let mut characters = self.text.chars();
        let is_letter =
            characters.next().is_some_and(char::is_lowercase) && characters.next().is_none();
        self.kind == TokenKind::Number || is_letter
    }

    fn opens_bracket(&self) -> bool {
        matches!(self.text, "(" | "[" | "{")
    }

    fn closes_bracket(&self) -> bool {
        matches!(self.text, ")" | "]" | "}")
    }

    fn is_bracket(&self) -> bool {
        self.opens_bracket() || self.closes_bracket()
    }
}

/// One spelling for texts that read the same: accents are composed, and ligatures, presentation
/// forms and full or half widths are made plain. NFKC throughout would also turn 10² into 102.
pub(super) fn unicode_normalized(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{fb00}'..='\u{ffef}' => {
                plain.extend(Normalizer::new_nfkc().normalize_iter([character].into_iter()))
            }
            _ => plain.push(character),
        }
    }
    Normalizer::new_nfc().normalize(&plain).into()
}

fn folded(text: &str) -> String {
    unicode_normalized(text).to_lowercase().replace('’', "'").replace(['−', '–'], "-")
}

fn tokenize<'a>(pattern: &Regex, text: &'a str) -> Vec<Token<'a>> {
    let tokens = pattern.captures_iter(text).filter_map(|captures| {
        let mut groups = captures.iter().skip(1).zip(KINDS);
        let (found, kind) = groups.find_map(|(group, kind)| Some((group?, kind)))?;
        let follows_space = text[..found.start()].ends_with(char::is_whitespace);
        Some(Token { text: found.as_str(), kind, follows_space })
    });
    tokens.collect()
}

/// Whether `text` has `part` in it, in any case, and not as a piece of a longer word or number.
pub(super) fn has_whole(text: &str, part: &str) -> bool {
    with_boundaries(text).contains(&with_boundaries(part.trim()))
}

/// The text with a line break at each place where a match may begin or end.
fn with_boundaries(text: &str) -> String {
    let text = folded(text);
    let tokens = tokenize(&SEARCH_TOKENS, &text);
    let is_contraction = |index: usize| match tokens.get(index.saturating_sub(1)..index + 2) {
        Some([stem, apostrophe, ending]) => {
            stem.kind == TokenKind::Word
                && apostrophe.text == "'"
                && !(apostrophe.follows_space || ending.follows_space)
                && CONTRACTIONS.contains(&ending.text)
        }
        _ => false,
    };
    let mut marked = String::from("\n");
    for (index, token) in tokens.iter().enumerate() {
        if token.follows_space {
            marked.push_str(" \n");
        }
        marked.push_str(token.text);
        // "Oslo's" has the word "Oslo" but not the word "s", and "can't" does not have "can".
        let is_negated = is_contraction(index + 1) && tokens[index + 2].text == "t";
        if !is_contraction(index) && !is_negated {
            marked.push('\n');
        }
    }
    marked
}

/// The words in lower case, without articles or the punctuation of prose. A formula is one word,
/// because the order of its parts matters. An answer with no words, such as "?", keeps what it has.
pub(super) fn words(text: &str) -> Vec<String> {
    let text = without_inner_apostrophes(&folded(text));
    let mut tokens = tokenize(&TOKENS, &text);
    for index in 0..tokens.len() {
        if is_punctuation_operator(&tokens, index) {
            tokens[index].kind = TokenKind::Operator;
        }
    }
    let is_math = is_math(&tokens);
    let last_word = tokens.iter().rposition(|token| token.kind != TokenKind::Punctuation);
    let is_kept = |index: &usize| match tokens[*index].kind {
        TokenKind::Punctuation => is_math && is_math_punctuation(&tokens, *index),
        // The last word is never an article, as in "vitamin A".
        _ => Some(*index) == last_word || !is_article(&tokens, *index),
    };
    let kept: Vec<_> = (0..tokens.len()).filter(is_kept).map(|index| tokens[index]).collect();
    if kept.is_empty() {
        return text.split_whitespace().map(str::to_owned).collect();
    }
    let in_one_formula = |left: &Token, right: &Token| {
        let is_joint =
            |token: &Token| matches!(token.kind, TokenKind::Operator | TokenKind::Punctuation);
        is_joint(left) || is_joint(right)
    };
    let join = |formula: &[Token]| {
        formula
            .iter()
            .map(|token| without_thousands_marks(token.text))
            .collect::<Vec<_>>()
            .join(" ")
    };
    kept.chunk_by(in_one_formula).map(join).collect()
}

/// Makes "don't" one word. The apostrophes of 5'10 and f'(x) stay.
fn without_inner_apostrophes(text: &str) -> String {
    let is_inner = |index: usize| {
        text[..index].ends_with(char::is_alphanumeric)
            && text[index + 1..].starts_with(char::is_alphabetic)
    };
    let kept =
        text.char_indices().filter(|&(index, character)| character != '\'' || !is_inner(index));
    kept.map(|(_, character)| character).collect()
}

/// Whether a mark that prose also uses stands for an operation here.
fn is_punctuation_operator(tokens: &[Token], index: usize) -> bool {
    let token = &tokens[index];
    let Some(next) = tokens.get(index + 1).filter(|_| token.kind == TokenKind::Punctuation) else {
        return false;
    };
    let previous = tokens[..index].last();
    let ends_operand =
        previous.is_some_and(|previous| previous.is_operand() || previous.closes_bracket());
    let starts_operand = next.is_operand() || next.opens_bracket();
    let is_prefix = !next.follows_space
        && previous.is_none_or(|previous| {
            token.follows_space || previous.kind == TokenKind::Operator || previous.opens_bracket()
        });
    match token.text {
        // A hyphen between plain numbers is usually a range, as in 1990-91.
        "-" if previous.is_some_and(|previous| previous.kind == TokenKind::Number)
            && next.kind == TokenKind::Number =>
        {
            next.text.starts_with('-')
        }
        "-" => starts_operand && (ends_operand || is_prefix),
        "!" => next.text == "=" || (is_prefix && (starts_operand || next.kind == TokenKind::Word)),
        "&" if next.text == "&" || previous.is_some_and(|previous| previous.text == "&") => true,
        // Markdown's emphasis has a space on one side only.
        "*" if previous.is_some_and(|previous| previous.kind == TokenKind::Word)
            && next.kind == TokenKind::Word =>
        {
            token.follows_space == next.follows_space
        }
        "*" | "**" => ends_operand && starts_operand && token.follows_space == next.follows_space,
        "/" | "&" | "·" => ends_operand && starts_operand,
        _ => false,
    }
}

/// Whether the text has an operator, or is several operands and nothing else, as "[0, 1)" is.
fn is_math(tokens: &[Token]) -> bool {
    let words: Vec<_> =
        tokens.iter().filter(|token| token.kind != TokenKind::Punctuation).collect();
    let is_notation = match words[..] {
        [only] => {
            let is_pair = without_thousands_marks(only.text).contains(',');
            let is_factorial = tokens.iter().any(|token| token.text == "!");
            only.kind == TokenKind::Number && (is_pair || is_factorial)
        }
        _ => words.iter().all(|word| word.is_operand()),
    };
    is_notation || tokens.iter().any(|token| token.kind == TokenKind::Operator)
}

/// Whether it is a bracket, a factorial or a prime.
fn is_math_punctuation(tokens: &[Token], index: usize) -> bool {
    let token = &tokens[index];
    let is_suffix = !token.follows_space
        && tokens[..index].last().is_some_and(|previous| {
            previous.is_operand() || previous.closes_bracket() || previous.text == token.text
        });
    token.is_bracket() || (matches!(token.text, "!" | "'") && is_suffix)
}

/// "A" is also a variable and the name of an option, as in "a + b" and "A and C".
fn is_article(tokens: &[Token], index: usize) -> bool {
    let shows_a_name = |next: &Token| {
        !next.follows_space
            || next.kind == TokenKind::Operator
            || (next.kind == TokenKind::Word && next.is_operand())
            || matches!(next.text, "and" | "or")
    };
    match tokens[index].text {
        "an" | "the" => true,
        "a" => {
            !tokens.get(index + 1).is_some_and(shows_a_name)
                && tokens[..index]
                    .last()
                    .is_none_or(|previous| previous.kind != TokenKind::Operator)
        }
        _ => false,
    }
}

fn without_thousands_marks(word: &str) -> String {
    let has_three_digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count() == 3;
    if word.split(',').skip(1).all(has_three_digits) { word.replace(',', "") } else { word.into() }
}
