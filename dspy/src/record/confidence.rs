use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How sure an answer is, as it was measured. See [`Trace::confidence`](super::Trace::confidence).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confidence {
    /// From 0 to 1: the product of the probabilities of the labels that were given, or the
    /// winner's share of a vote.
    pub value: f64,
    /// How it was measured.
    pub source: ConfidenceSource,
    /// Whether it was fitted to labelled examples, so that 0.9 means right nine times in ten.
    pub is_calibrated: bool,
    /// Each choice's labels with their probabilities, likeliest first, by the name of its field.
    pub probabilities: BTreeMap<String, Vec<(Value, f64)>>,
    /// Whether the module was trained on this very input, which then says nothing about others.
    #[serde(skip)]
    pub(crate) was_trained_on: bool,
}

/// Where a [`Confidence`] comes from. A model never writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConfidenceSource {
    /// The model scored every label, as the embedded model does.
    LabelScores,
    /// A server listed the likeliest tokens at each step of the label that it wrote. Other labels
    /// that start alike share their probability evenly, and those never listed get an upper bound.
    TokenLogprobs,
    /// The share of the runs of a [`Majority`](crate::Majority) that agreed.
    Votes,
    /// A linear classifier on the input's embedding.
    Classifier,
}

impl Confidence {
    /// Full confidence, to which choices are then added.
    pub(crate) fn new(source: ConfidenceSource, is_calibrated: bool) -> Self {
        let probabilities = BTreeMap::new();
        Self { value: 1.0, source, is_calibrated, probabilities, was_trained_on: false }
    }

    /// Adds a choice, of whose `labels` the one at `given` is in the answer.
    pub(crate) fn add_choice(
        &mut self,
        field: &str,
        labels: &[Value],
        probabilities: &[f64],
        given: usize,
    ) {
        self.value *= probabilities[given];
        let mut ranked: Vec<_> =
            labels.iter().cloned().zip(probabilities.iter().copied()).collect();
        ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
        self.probabilities.insert(field.into(), ranked);
    }
}
