//! What `#[signature]` and `sig!` generate: the Rust items, their JSON and their schemas.

mod items;
mod rules;
mod shapes;

use dspy::prelude::*;
use dspy::schemars::{JsonSchema, schema_for};
use dspy::serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::fmt::Debug;

fn schema<T: JsonSchema>() -> Value {
    schema_for!(T).to_value()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_wire<T: Serialize + DeserializeOwned + PartialEq + Debug + Clone>(value: T, json: Value) {
    assert_eq!(serde_json::to_value(&value).unwrap(), json);
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), value.clone());
}

#[signature]
enum Sentiment {
    Positive,
    /// Any complaint.
    VeryNegative,
    #[serde(alias = "meh")]
    Neutral,
}

/// Classify the sentiment of a sentence.
///
/// # Rules
///   - Be brief.
#[signature]
struct Classify {
    #[input]
    sentence: String,
    #[input(default = "English")]
    language: String,
    #[input]
    limit: u32,
    #[output]
    sentiment: Sentiment,
    /// How sure the answer is.
    #[output(min = 0.0, max = 1.0)]
    confidence: f64,
    #[output]
    aside: Option<String>,
}

#[signature]
struct Node {
    #[field(max_len = 80)]
    value: String,
    #[field(default)]
    children: Vec<Self>,
}

#[signature]
enum Action {
    Refund { amount: f64, note: Option<String> },
    Expand(Box<Node>),
    Ignore,
}
