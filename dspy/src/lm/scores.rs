//! What a reply says about the labels that the model did not write.

use serde::{Deserialize, Serialize};

use crate::record::ConfidenceSource;

/// A probability of zero is stored as this, because JSON has no infinity.
pub(crate) const LOWEST_LOGPROB: f64 = -100.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scores {
    pub source: ConfidenceSource,
    /// It lacks a field that the reply left out, or whose label could not be found in it.
    pub fields: Vec<FieldScores>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FieldScores {
    pub name: String,
    /// The log-probability of each label, in the order of the request. Each is finite.
    pub logprobs: Vec<f64>,
    /// The positions of the labels that were not measured one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub estimated: Vec<usize>,
}

impl FieldScores {
    pub fn new(name: &str, probabilities: impl IntoIterator<Item = f64>) -> Self {
        let logarithm = |probability: f64| probability.min(f64::MAX).ln().max(LOWEST_LOGPROB);
        let logprobs = probabilities.into_iter().map(logarithm).collect();
        Self { name: name.into(), logprobs, estimated: Vec::new() }
    }
}
