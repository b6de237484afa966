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
    pub fn add(&mut self, piece: usize, values: Vec<Tree>) {
        self.forget_distant(piece);
        let mut doubles = HashMap::<String, usize>::new();
        let mut unmatched = Vec::new();
        for item in values.into_iter().map(|value| Item::new(value, piece)) {
            let found = doubles.entry(item.fields.clone()).or_default();
            match self.earlier(&item, |earlier| earlier.quotes == item.quotes) {
                Some(position) if !item.quotes.is_empty() || *found < self.most_doubles(&item) => {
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
    /// with the one before. Only those of its values that the piece spells out tell anything.
    fn most_doubles(&self, item: &Item) -> usize {
        let piece = &self.pieces[item.piece];
        let shared_end = self.pieces[item.piece - 1].end.clamp(piece.start, piece.end);
        let shared = &self.text[piece.start..shared_end];
        if shared.is_empty() {
            return 0;
        }
        let mut texts = Vec::new();
        collect_texts(&item.value, &mut texts);
        texts.retain(|text| !text.is_empty() && self.text[piece.clone()].contains(text));
        texts.iter().map(|text| shared.matches(text).count()).min().unwrap_or(usize::MAX)
    }

    pub fn finish(mut self) -> Vec<Tree> {
        if self.items.iter().all(|item| !item.quotes.is_empty()) {
            self.items.sort_by_key(|item| item.quotes[0].start);
        }
        self.items.into_iter().map(|item| item.value).collect()
    }
}

fn collect_texts<'t>(value: &'t Tree, texts: &mut Vec<&'t str>) {
    match value {
        Tree::Scalar(Value::String(text)) => texts.push(text),
        Tree::List(items) | Tree::Set(items) => {
            items.iter().for_each(|item| collect_texts(item, texts));
        }
        Tree::Object(fields) => fields.iter().for_each(|(_, field)| collect_texts(field, texts)),
        _ => {}
    }
}
