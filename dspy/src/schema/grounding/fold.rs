//! Text without the differences that a quote is forgiven: white space, the style of quotation
//! marks and Unicode form.

use std::ops::Range;

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_normalizer::properties::CanonicalCombiningClassMapBorrowed;

/// What every quotation mark and apostrophe becomes.
pub(super) const QUOTATION_MARK: char = '\'';
const QUOTATION_MARKS: &str = "\"'‘’‚‛“”„‟«»‹›ʼ";
/// The origin of a byte that does not begin a character of the original.
const INSIDE: usize = usize::MAX;

pub(super) struct Folded {
    pub text: String,
    /// For each byte of `text` and for its end, the offset in the original that it comes from.
    origins: Vec<usize>,
}

impl Folded {
    pub fn new(original: &str) -> Self {
        let mut folded = Self { text: String::new(), origins: Vec::new() };
        let combining_classes = CanonicalCombiningClassMapBorrowed::new();
        let is_accent = |next: char| !next.is_ascii() && combining_classes.get_u8(next) != 0;
        let mut characters = original.char_indices().peekable();
        while let Some((start, _)) = characters.next() {
            while characters.next_if(|(_, next)| is_accent(*next)).is_some() {}
            let end = characters.peek().map_or(original.len(), |(offset, _)| *offset);
            folded.push(&original[start..end], start);
        }
        folded.origins.push(original.len());
        folded
    }

    /// Adds one character with its accents.
    fn push(&mut self, character: &str, origin: usize) {
        let decomposed = if character.is_ascii() {
            character.into()
        } else {
            DecomposingNormalizerBorrowed::new_nfkd().normalize(character)
        };
        let start = self.text.len();
        for part in decomposed.chars() {
            if part.is_ascii_alphanumeric() {
                self.text.push(part);
            } else if QUOTATION_MARKS.contains(part) {
                self.text.push(QUOTATION_MARK);
            } else if !part.is_whitespace() {
                self.text.push(part);
            } else if !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        }
        if self.text.len() > start {
            self.origins.push(origin);
            self.origins.resize(self.text.len(), INSIDE);
        }
    }

    /// The same range in the original, unless it begins or ends inside one of its characters.
    pub fn original_range(&self, range: Range<usize>) -> Option<Range<usize>> {
        let start = self.origins[range.start];
        let end = self.origins[range.end];
        (start != INSIDE && end != INSIDE).then_some(start..end)
    }
}
