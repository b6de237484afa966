//! Joins the lists of a text's pieces, without the items that two of them read from their overlap.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use crate::record::Quote;
use crate::util::canonical::Tree;

pub(super) struct JoinedList<'a> {
    text: &'a str,
    pieces: &'a [Range<usize>],
    items: Vec<Item>,
    /// The positions of the items that the next piece may give again, by their `fields`.
    recent: HashMap<String, Vec<usize>>,
}

/// An item, as JSON, that two pieces both repeat, and of which the text does not show how many are
/// from their overlap.
pub(super) struct Unplaced(pub String);

struct Item {
    value: Tree,
    /// The item as JSON, without the text of its quotes.
    fields: String,
    quotes: Vec<Range<usize>>,
    /// The last piece that gave it.
    piece: usize,
}

impl Item {
    fn new(value: Tree, piece: usize) -> Self {
        let mut blanked = value.clone();
        let take_range = |quote: &mut Quote| std::mem::replace(quote, Quote::new("")).range();
        let quotes = blanked.quotes_mut().into_iter().map(take_range).collect();
        Self { value, fields: blanked.comparable().to_string(), quotes, piece }
    }

    /// Whether each of its quotes includes the other's, which the end of a piece may have cut short.
    fn covers(&self, other: &Self) -> bool {
        let includes = |(ours, theirs): (&Range<usize>, &Range<usize>)| {
            ours.start <= theirs.start && theirs.end <= ours.end
        };
        self.quotes.len() == other.quotes.len()
            && self.quotes.iter().zip(&other.quotes).all(includes)
    }
}

impl<'a> JoinedList<'a> {
    pub fn new(text: &'a str, pieces: &'a [Range<usize>]) -> Self {
        Self { text, pieces, items: Vec::new(), recent: HashMap::new() }
    }

    /// Adds the list of a piece that comes after those so far.
    pub fn add(&mut self, piece: usize, values: Vec<Tree>) -> Result<(), Unplaced> {
        self.forget_distant(piece);
        let mut doubles = HashMap::<String, usize>::new();
        let mut unmatched = Vec::new();
        for item in values.into_iter().map(|value| Item::new(value, piece)) {
            let found = doubles.entry(item.fields.clone()).or_default();
            match self.earlier(&item, |earlier| earlier.quotes == item.quotes) {
                Some(position) if self.is_double(&item, *found)? => {
                    *found += 1;
                    self.items[position].piece = piece;
                }
                _ => unmatched.push(item),
            }
        }
        // The exact doubles went first, so that a shorter quote cannot take the place of one.
        for item in unmatched {
            let is_nested = |earlier: &Item| earlier.covers(&item) || item.covers(earlier);
            match self.earlier(&item, is_nested).filter(|_| !item.quotes.is_empty()) {
                Some(position) if item.covers(&self.items[position]) => self.items[position] = item,
                Some(position) => self.items[position].piece = piece,
                None => {
                    self.recent.entry(item.fields.clone()).or_default().push(self.items.len());
                    self.items.push(item);
                }
            }
        }
        Ok(())
    }

    fn forget_distant(&mut self, piece: usize) {
        let start = self.pieces[piece].start;
        let is_near = |position: &usize| {
            let earlier = self.items[*position].piece;
            earlier + 1 == piece || self.pieces[earlier].end > start
        };
        self.recent.retain(|_, positions| {
            positions.retain(is_near);
            !positions.is_empty()
        });
    }

    /// The position of an item with the same fields that this piece has not yet given.
    fn earlier(&self, item: &Item, is_match: impl Fn(&Item) -> bool) -> Option<usize> {
        self.recent.get(&item.fields)?.iter().copied().find(|&position| {
            let earlier = &self.items[position];
            earlier.piece != item.piece && is_match(earlier)
        })
    }

    /// How often an item without quotes can have been read from the text that its piece shares
    /// with the one before. It is `None` if the piece spells out none of the item's values.
    fn most_doubles(&self, item: &Item) -> Option<usize> {
        let piece = &self.pieces[item.piece];
        let shared_end = self.pieces[item.piece - 1].end.clamp(piece.start, piece.end);
        let shared = &self.text[piece.start..shared_end];
        if shared.is_empty() {
            return Some(0);
        }
        let mut values = Vec::new();
        collect_scalars(&item.value, &mut values);
        values.retain(|value| occurrences(value, &self.text[piece.clone()]) > 0);
        values.iter().map(|value| occurrences(value, shared)).min()
    }

    /// Whether the item is a double, given how many equal ones of its piece were.
    fn is_double(&self, item: &Item, found: usize) -> Result<bool, Unplaced> {
        if !item.quotes.is_empty() {
            return Ok(true);
        }
        match self.most_doubles(item) {
            Some(most) => Ok(found < most),
            // A value that each piece names once, such as a topic, is one item of the whole.
            None if found == 0 => Ok(true),
            None => Err(Unplaced(item.fields.clone())),
        }
    }

    pub fn finish(mut self) -> Vec<Tree> {
        if self.items.iter().all(|item| !item.quotes.is_empty()) {
            self.items.sort_by_key(|item| item.quotes[0].start);
        }
        self.items.into_iter().map(|item| item.value).collect()
    }
}

fn collect_scalars<'t>(value: &'t Tree, scalars: &mut Vec<&'t Value>) {
    match value {
        Tree::Scalar(scalar) => scalars.push(scalar),
        Tree::List(items) | Tree::Set(items) => {
            items.iter().for_each(|item| collect_scalars(item, scalars));
        }
        Tree::Object(fields) => {
            fields.iter().for_each(|(_, field)| collect_scalars(field, scalars))
        }
        _ => {}
    }
}

/// How often `text` spells out a string or a number.
fn occurrences(value: &Value, text: &str) -> usize {
    match value {
        Value::String(string) if !string.is_empty() => text.matches(string).count(),
        Value::Number(number) => {
            let words = text.split(|letter: char| !matches!(letter, '0'..='9' | '.' | ','));
            let read = |word: &str| word.trim_end_matches(['.', ',']).replace(',', "").parse().ok();
            let size = number.as_f64().map(f64::abs);
            words.filter(|word| read(word) == size).count()
        }
        _ => 0,
    }
}
