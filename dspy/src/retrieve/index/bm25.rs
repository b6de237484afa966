//! Okapi BM25 over an inverted index, with Lucene's usual constants and its always positive IDF.

use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};

use crate::record::Passage;
use crate::util::words::each_word;

/// How slowly the repeats of a word stop adding to a score.
const K1: f32 = 1.2;
/// How much a long passage is marked down.
const B: f32 = 0.75;

#[derive(Default)]
pub(super) struct Bm25 {
    /// Each stem's place in `postings`.
    stems: HashMap<String, usize>,
    /// For each stem, the passages that have it and how often.
    postings: Vec<Vec<(u32, u32)>>,
    /// For each passage, the count at which a word earns half of its highest score.
    half_counts: Vec<f32>,
}

impl Bm25 {
    /// There must be no more passages than a `u32` counts.
    pub fn new(passages: &[Passage]) -> Self {
        let mut index = Self::default();
        let mut lengths = Vec::new();
        let stemmer = Stemmer::new(Algorithm::English);
        // Stemming is the slow part, so each spelling is stemmed once.
        let mut spellings = HashMap::<String, usize>::new();
        for (passage, number) in passages.iter().zip(0..=u32::MAX) {
            let mut length = 0usize;
            each_word(&passage.text, |word| {
                let place = spellings.get(word).copied().unwrap_or_else(|| {
                    let place = index.place_of(stemmer.stem(word).into());
                    spellings.insert(word.into(), place);
                    place
                });
                match index.postings[place].last_mut() {
                    Some((last, count)) if *last == number => *count = count.saturating_add(1),
                    _ => index.postings[place].push((number, 1)),
                }
                length += 1;
            });
            lengths.push(length);
        }
        let mean = lengths.iter().sum::<usize>().max(1) as f32 / lengths.len() as f32;
        index.half_counts =
            lengths.iter().map(|&length| K1 * (1.0 - B + B * length as f32 / mean)).collect();
        index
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
        let mut places = Vec::new();
        each_word(query, |word| places.extend(self.stems.get(&*stemmer.stem(word)).copied()));
        places.sort_unstable();
        let mut scores = vec![0.0; self.half_counts.len()];
        for repeats in places.chunk_by(usize::eq) {
            let postings = &self.postings[repeats[0]];
            let idf = ((scores.len() as f64 + 1.0) / (postings.len() as f64 + 0.5)).ln() as f32;
            let weight = repeats.len() as f32 * idf * (K1 + 1.0);
            for &(number, count) in postings {
                let number = number as usize;
                let count = count as f32;
                scores[number] += weight * count / (count + self.half_counts[number]);
            }
        }
        scores
    }
}
