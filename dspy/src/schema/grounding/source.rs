//! Finds quotes in the text that they were copied from.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;

use memchr::memmem::Finder;

use super::fold::{Folded, QUOTATION_MARK};

/// The text of an input that quotes come from.
pub(super) struct Source {
    pub text: String,
    folded: OnceLock<Folded>,
}

/// A quote as the model wrote it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Mention<'a> {
    /// Its path without the positions in lists. The quotes of one field are in reading order.
    pub field: &'a str,
    pub text: &'a str,
}

pub(super) struct Placement {
    pub range: Range<usize>,
    pub is_ambiguous: bool,
}

impl Source {
    pub fn new(text: String) -> Self {
        Self { text, folded: OnceLock::new() }
    }

    fn folded(&self) -> &Folded {
        self.folded.get_or_init(|| Folded::new(&self.text))
    }

    /// Gives each mention an occurrence of its text, or `None` if it has none.
    pub fn place(&self, mentions: &[Mention]) -> Vec<Option<Placement>> {
        let mut repeats = HashMap::<Mention, usize>::new();
        for mention in mentions {
            *repeats.entry(*mention).or_default() += 1;
        }
        let mut found = HashMap::new();
        for (mention, &count) in &repeats {
            found.insert(*mention, self.candidates(mention.text, count));
        }
        let mut reader = Reader::default();
        let mut placed = HashMap::<Mention, usize>::new();
        let placements = mentions.iter().map(|mention| {
            let Candidates { ranges, occurrences } = &found[mention];
            let earlier = placed.entry(*mention).or_default();
            let takes_all = ranges.len() == repeats[mention];
            let range =
                if takes_all { &ranges[*earlier] } else { reader.choose(mention.field, ranges)? };
            *earlier += 1;
            reader.pass(mention.field, range);
            let is_ambiguous = *occurrences > 1 && *occurrences != repeats[mention];
            Some(Placement { range: range.clone(), is_ambiguous })
        });
        placements.collect()
    }

    /// Where `count` quotes of this text may be. Exact copies go first, if there are enough.
    fn candidates(&self, text: &str, count: usize) -> Candidates {
        let folded = Folded::new(text).text;
        let folded = folded.trim();
        let haystack = &self.folded().text;
        let mut ranges = self.occurrences(haystack, folded);
        // A model may put quotation marks of its own around what it copies.
        if ranges.is_empty()
            && let Some(inner) = folded.strip_prefix(QUOTATION_MARK)
            && let Some(inner) = inner.strip_suffix(QUOTATION_MARK)
        {
            ranges = self.occurrences(haystack, inner.trim());
        }
        let occurrences = ranges.len();
        let is_exact = |range: &Range<usize>| self.text[range.clone()] == *text.trim();
        if ranges.iter().filter(|range| is_exact(range)).count() >= count {
            ranges.retain(is_exact);
        }
        Candidates { ranges, occurrences }
    }

    /// The source's spelling of a text that differs from it only in the case of ASCII letters.
    pub fn in_other_case(&self, text: &str) -> Option<&str> {
        let needle = Folded::new(text).text.to_ascii_lowercase();
        let haystack = self.folded().text.to_ascii_lowercase();
        let first = self.occurrences(&haystack, needle.trim()).into_iter().next()?;
        Some(&self.text[first])
    }

    /// The ranges of the source that have `needle` as whole words, or else as parts of words.
    /// `haystack` has the offsets of the folded source.
    fn occurrences(&self, haystack: &str, needle: &str) -> Vec<Range<usize>> {
        let mut whole = Vec::new();
        let mut partial = Vec::new();
        let finder = Finder::new(needle);
        let mut from = 0;
        while !needle.is_empty()
            && let Some(offset) = finder.find(&haystack.as_bytes()[from..])
        {
            let start = from + offset;
            let end = start + needle.len();
            let cut = cut_at(haystack, start).max(cut_at(haystack, end));
            match (cut, self.folded().original_range(start..end)) {
                (Cut::BetweenWords, Some(range)) => whole.push(range),
                (Cut::InWord, Some(range)) => partial.push(range),
                _ => {}
            }
            // An occurrence that cuts a word may overlap one that does not.
            let next_word = needle.find(' ').filter(|_| cut != Cut::BetweenWords);
            from = next_word.map_or(end, |space| start + space + 1);
        }
        if whole.is_empty() { partial } else { whole }
    }
}

struct Candidates {
    /// In reading order.
    ranges: Vec<Range<usize>>,
    /// How often the text occurs, in any form that is forgiven.
    occurrences: usize,
}

/// How far the quotes so far have come in the source.
#[derive(Default)]
struct Reader<'a> {
    taken: HashSet<Range<usize>>,
    /// Where the latest quote of each field ends.
    field_ends: HashMap<&'a str, usize>,
    /// Where the latest quote begins. The next may lie inside it, as a name does in its evidence.
    latest_start: usize,
}

impl<'a> Reader<'a> {
    /// The first free range after the earlier quotes, or else the first free one, or the first.
    fn choose<'r>(&self, field: &str, ranges: &'r [Range<usize>]) -> Option<&'r Range<usize>> {
        let free_from = |offset: usize| {
            let later = &ranges[ranges.partition_point(|range| range.start < offset)..];
            later.iter().find(|range| !self.taken.contains(range))
        };
        let field_end = self.field_ends.get(field).copied().unwrap_or(0);
        let offsets = [field_end.max(self.latest_start), field_end, 0];
        offsets.into_iter().find_map(free_from).or(ranges.first())
    }

    fn pass(&mut self, field: &'a str, range: &Range<usize>) {
        self.taken.insert(range.clone());
        self.field_ends.insert(field, range.end);
        self.latest_start = range.start;
    }
}

/// What an end of a quote cuts through, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    BetweenWords,
    InWord,
    /// The 5 of 15 is not a quote of 5.
    BetweenDigits,
}

fn cut_at(text: &str, offset: usize) -> Cut {
    let (before, after) = text.split_at(offset);
    let before = before.as_bytes();
    let is_in_number = matches!(
        (before, after.as_bytes()),
        ([.., b'0'..=b'9'], [b'.' | b',', b'0'..=b'9', ..])
            | ([.., b'0'..=b'9', b'.' | b','], [b'0'..=b'9', ..])
    );
    match (text[..offset].chars().next_back(), after.chars().next()) {
        (Some('0'..='9'), Some('0'..='9')) => Cut::BetweenDigits,
        (Some(left), Some(right)) if is_word_letter(left) && is_word_letter(right) => Cut::InWord,
        _ if is_in_number => Cut::InWord,
        _ => Cut::BetweenWords,
    }
}

/// Whether it is a letter of a script that puts spaces between its words. The scripts of East and
/// South-East Asia, which do not, begin with Thai.
fn is_word_letter(character: char) -> bool {
    character.is_alphabetic() && character < '\u{e00}'
}
