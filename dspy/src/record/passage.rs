use serde::{Deserialize, Serialize};

/// A piece of text that can be retrieved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Passage {
    /// Tells it from the other passages of its collection.
    pub id: String,
    /// The text.
    pub text: String,
    /// How well it matches the query. Higher is better, on the retriever's own scale.
    #[serde(default)]
    pub score: f64,
    /// Where it comes from, such as a file or a URL.
    #[serde(default)]
    pub source: Option<String>,
}

impl Passage {
    /// A passage with no source, and a score of zero.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into(), ..Self::default() }
    }

    /// Sets where it comes from.
    #[must_use]
    pub fn with_source(self, source: impl Into<String>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Sets how well it matches the query.
    #[must_use]
    pub fn with_score(self, score: f64) -> Self {
        Self { score, ..self }
    }
}

/// One query of a retriever, in a [`Trace`](super::Trace).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retrieval {
    /// What it was asked.
    pub query: String,
    /// What it gave, best first.
    pub passages: Vec<Passage>,
}
