//! Okapi BM25 over an inverted index, with Lucene's usual constants and its always positive IDF.

use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};

use crate::record::Passage;
use crate::util::words::each_word;

/// How slowly the repeats of a word stop adding to a score.
const K1: f32 = 1.2;
/// How much a long passage is marked down.
const B: f32 = 0.75;

#[derive(Clone, Default)]
pub(super) struct Bm25 {
    /// Each stem's place in `postings`.
    stems: HashMap<String, usize>,
    /// For each stem, the passages that have it and how often.
    postings: Vec<Vec<(u32, u32)>>,
    /// How many words each passage has.
    lengths: Vec<u32>,
    total_length: u64,
}

impl Bm25 {
    /// Adds passages after the others. There must be no more in all than a `u32` counts.
    pub fn extend(&mut self, passages: &[Passage]) {
        let stemmer = Stemmer::new(Algorithm::English);
        // Stemming is the slow part, so each spelling is stemmed once.
        let mut spellings = HashMap::<String, usize>::new();
        for passage in passages {
            let number = self.lengths.len() as u32;
            let mut length = 0u32;
            each_word(&passage.text, |word| {
                let place = spellings.get(word).copied().unwrap_or_else(|| {
                    let place = self.place_of(stemmer.stem(word).into());
                    spellings.insert(word.into(), place);
                    place
                });
                match self.postings[place].last_mut() {
                    Some((last, count)) if *last == number => *count = count.saturating_add(1),
                    _ => self.postings[place].push((number, 1)),
                }
                length = length.saturating_add(1);
            });
            self.lengths.push(length);
            self.total_length += u64::from(length);
        }
    }

    /// Keeps the passages that are marked, and numbers them afresh.
    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut new_numbers = Vec::with_capacity(is_kept.len());
        let mut next = 0;
        for &is_kept in is_kept {
            new_numbers.push(is_kept.then_some(next));
            next += u32::from(is_kept);
        }
        for postings in &mut self.postings {
            postings.retain_mut(|(number, _)| {
                new_numbers[*number as usize].inspect(|&new| *number = new).is_some()
            });
        }
        // Stems that no passage has any more are dropped, or a changing index would only grow.
        let mut old_postings = std::mem::take(&mut self.postings);
        self.stems.retain(|_, place| {
            let postings = std::mem::take(&mut old_postings[*place]);
            if postings.is_empty() {
                return false;
            }
            *place = self.postings.len();
            self.postings.push(postings);
            true
        });
        super::retain_marked(&mut self.lengths, is_kept);
        self.total_length = self.lengths.iter().copied().map(u64::from).sum();
    }

    fn place_of(&mut self, stem: String) -> usize {
        *self.stems.entry(stem).or_insert_with(|| {
            self.postings.push(Vec::new());
            self.postings.len() - 1
        })
    }

    /// Each passage's score, which is zero if it has none of the query's words.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let stemmer = Stemmer::new(Algorithm::English);
        let mut stems = Vec::new();
        each_word(query, |word| stems.extend(self.stems.get_key_value(&*stemmer.stem(word))));
        // Summing in the stems' own order keeps a score the same however the index was built up.
        stems.sort_unstable();
        let mut scores = vec![0.0; self.lengths.len()];
        let mean_length = self.total_length.max(1) as f32 / scores.len() as f32;
        for repeats in stems.chunk_by(PartialEq::eq) {
            let postings = &self.postings[*repeats[0].1];
            let idf = ((scores.len() as f64 + 1.0) / (postings.len() as f64 + 0.5)).ln() as f32;
            let weight = repeats.len() as f32 * idf * (K1 + 1.0);
            for &(number, count) in postings {
                let number = number as usize;
                let count = count as f32;
                // At this count, a word earns half of its highest score.
                let half_count = K1 * (1.0 - B + B * self.lengths[number] as f32 / mean_length);
                scores[number] += weight * count / (count + half_count);
            }
        }
        scores
    }
}
