//! Finds the demos whose inputs are nearest to a call's, by their words or by an embedder.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::demos::check_demos;
use super::input::invalid;
use crate::context::Context;
use crate::error::Result;
use crate::program::{Demo, Predictor, Tuning};
use crate::util::top_k::top_k;
use crate::util::words::each_word;

/// Longer runs of ASCII with no space are an attachment's bytes or the like, and say nothing.
const LONGEST_WORD: usize = 200;

/// The context for one call, with the demos that the predictor's embedder chooses, if it has one.
pub(crate) async fn with_embedded_demos(
    predictor: &Predictor,
    cx: &Context,
    input: &str,
) -> Result<Option<Context>> {
    let tuning = predictor.tuning_in(cx);
    let Some(nearest) = tuning.nearest.as_ref().filter(|nearest| nearest.embedder.is_some()) else {
        return Ok(None);
    };
    check_demos(&predictor.shape, &tuning.demos)?;
    // An embedder refuses blank text.
    let text =
        |fields: &_| Some(input_text(fields)).filter(|text| !text.is_empty()).unwrap_or("-".into());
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
pub(crate) fn input_text(fields: &Map<String, Value>) -> String {
    fn gather(value: &Value, text: &mut String) {
        match value {
            Value::Null => {}
            Value::String(data)
                if data.len() > LONGEST_WORD
                    && data.bytes().all(|byte| byte.is_ascii_graphic()) => {}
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

/// How often each word occurs. The map is sorted, so that sums over it are the same on every run.
fn word_counts(fields: &Map<String, Value>) -> BTreeMap<String, f64> {
    let mut counts = BTreeMap::new();
    each_word(&input_text(fields), |word| *counts.entry(word.to_owned()).or_default() += 1.0);
    counts
}

/// The demos' inputs as TF-IDF vectors of length 1.
#[derive(Default)]
pub(super) struct TfIdf {
    demo_count: usize,
    /// For each word, the demos that have it and its weight there.
    postings: HashMap<String, Vec<(usize, f64)>>,
}

impl TfIdf {
    pub fn new(demos: &[Demo]) -> Self {
        let counts: Vec<_> = demos.iter().map(|demo| word_counts(&demo.input)).collect();
        let mut demos_with = HashMap::<&str, f64>::new();
        for (word, _) in counts.iter().flatten() {
            *demos_with.entry(word).or_default() += 1.0;
        }
        let idf = |word: &str| (demos.len() as f64 / demos_with[word]).ln_1p();
        let weight = |word: &str, count: f64| count.ln_1p() * idf(word);
        let mut postings = HashMap::<_, Vec<_>>::new();
        for (index, counts) in counts.iter().enumerate() {
            let squares = counts.iter().map(|(word, count)| weight(word, *count).powi(2));
            let length = squares.sum::<f64>().sqrt();
            for (word, count) in counts {
                // The second IDF is the query's, which then needs only its word counts.
                let posting = (index, weight(word, *count) / length * idf(word));
                postings.entry(word.clone()).or_default().push(posting);
            }
        }
        Self { demo_count: demos.len(), postings }
    }

    pub fn similarities(&self, input: &Map<String, Value>) -> Vec<f64> {
        let mut similarities = vec![0.0; self.demo_count];
        for (word, count) in word_counts(input) {
            let frequency = count.ln_1p();
            for (index, weight) in self.postings.get(&word).into_iter().flatten() {
                similarities[*index] += weight * frequency;
            }
        }
        similarities
    }
}

/// The `k` most similar demos, with the nearest last, where it is next to the input.
pub(super) fn most_similar(demos: &[Demo], similarities: &[f64], k: usize) -> Vec<Demo> {
    let nearest = top_k(similarities.iter().copied().enumerate(), k);
    nearest.into_iter().rev().map(|(index, _)| demos[index].clone()).collect()
}
