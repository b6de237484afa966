//! Finds the demos whose inputs are nearest to a call's, by their words or by an embedder.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::input::invalid;
use crate::context::Context;
use crate::error::Result;
use crate::program::{Demo, Predictor, Tuning};

/// Longer runs of ASCII with no space are an attachment's bytes or the like, and say nothing.
const LONGEST_WORD: usize = 200;

/// The context for one call, with the demos that the predictor's embedder chooses, if it has one.
pub(crate) async fn with_embedded_demos(
    predictor: &Predictor,
    cx: &Context,
    input: &str,
) -> Result<Option<Context>> {
    let tuning = predictor.tuning_in(cx);
    let Some(nearest) = tuning.nearest.as_ref().filter(|it| it.embedder.is_some()) else {
        return Ok(None);
    };
    // An embedder refuses blank text.
    let text =
        |fields: &_| Some(input_text(fields)).filter(|it| !it.is_empty()).unwrap_or("-".into());
    let texts: Vec<_> = tuning.demos.iter().map(|demo| text(&demo.input)).collect();
    let query = text(&serde_json::from_str(input).map_err(invalid)?);
    let similarities = Box::pin(nearest.similarities(cx, texts, &query)).await?;
    let chosen = Tuning {
        demos: most_similar(&tuning.demos, &similarities, nearest.k),
        ..tuning.without_demos()
    };
    Ok(Some(cx.with_overlay([(predictor.key(), Arc::new(chosen))])))
}

/// The text of an input's values.
fn input_text(fields: &Map<String, Value>) -> String {
    fn gather(value: &Value, text: &mut String) {
        match value {
            Value::Null => {}
            Value::String(it)
                if it.len() > LONGEST_WORD && it.bytes().all(|it| it.is_ascii_graphic()) => {}
            Value::String(words) => text.extend([words, " "]),
            Value::Array(items) => items.iter().for_each(|item| gather(item, text)),
            Value::Object(fields) => fields.values().for_each(|field| gather(field, text)),
            other => text.extend([&other.to_string(), " "]),
        }
    }
    let mut text = String::new();
    fields.values().for_each(|value| gather(value, &mut text));
    text.trim().into()
}

/// How often each word comes. A character of a script that has no spaces is a word.
fn words(fields: &Map<String, Value>) -> BTreeMap<String, f64> {
    let mut spaced = String::new();
    for c in input_text(fields).chars().flat_map(char::to_lowercase) {
        match c {
            '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            c => spaced.push(c),
        }
    }
    let mut counts = BTreeMap::new();
    for word in spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_owned()).or_default() += 1.0;
    }
    counts
}

/// TF-IDF vectors of length 1, by word.
#[derive(Default)]
pub(super) struct Lexicon {
    demos: usize,
    postings: HashMap<String, Vec<(usize, f64)>>,
}

impl Lexicon {
    pub fn new(demos: &[Demo]) -> Self {
        let counts: Vec<_> = demos.iter().map(|demo| words(&demo.input)).collect();
        let mut spread = HashMap::<&str, f64>::new();
        counts.iter().flatten().for_each(|(word, _)| *spread.entry(word).or_default() += 1.0);
        let mut postings = HashMap::<_, Vec<_>>::new();
        for (at, counts) in counts.iter().enumerate() {
            let rarity = |word: &str| (demos.len() as f64 / spread[word]).ln_1p();
            let weight = |word: &str, count: f64| count.ln_1p() * rarity(word);
            let length = counts.iter().map(|(it, n)| weight(it, *n).powi(2)).sum::<f64>().sqrt();
            for (word, count) in counts {
                // The query's own rarity is folded in here.
                let posting = (at, weight(word, *count) / length * rarity(word));
                postings.entry(word.clone()).or_default().push(posting);
            }
        }
        Self { demos: demos.len(), postings }
    }

    pub fn similarities(&self, input: &Map<String, Value>) -> Vec<f64> {
        let mut similarities = vec![0.0; self.demos];
        for (word, count) in words(input) {
            let frequency = count.ln_1p();
            for (at, weight) in self.postings.get(&word).into_iter().flatten() {
                similarities[*at] += weight * frequency;
            }
        }
        similarities
    }
}

/// The `k` most similar demos, with the nearest last, where it is next to the input.
pub(super) fn most_similar(demos: &[Demo], similarities: &[f64], k: usize) -> Vec<Demo> {
    let nearer =
        |a: &usize, b: &usize| similarities[*b].total_cmp(&similarities[*a]).then(a.cmp(b));
    let mut order: Vec<_> = (0..demos.len()).collect();
    if k < order.len() {
        order.select_nth_unstable_by(k, nearer);
        order.truncate(k);
    }
    order.sort_unstable_by(nearer);
    order.into_iter().rev().map(|at| demos[at].clone()).collect()
}
