//! The scores of a choice's labels.

use dspy::{Context, Dynamic, Predict, Schema, prelude::Module};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::object;
use super::tiny::{Tiny, open};

fn predictor() -> Predict<Dynamic> {
    let output = object(json!({
        "label": {"enum": ["card", "card_lost", "cart", "né", "nè", "a \"b\""]},
        "nested": object(json!({"flag": {"type": "boolean"}})),
        "flag": {"type": ["boolean", "null"]},
    }));
    let input = object(json!({"text": {"type": "string"}}));
    let [input, output] = [input, output].map(|schema| Schema::from_json(schema).unwrap());
    Predict::from_schemas(input, output).unwrap().instruction("Go").probabilities(true)
}

async fn probabilities(cx: &Context, text: &str) -> Vec<(Value, f64)> {
    let out = predictor().call(cx, json!({"text": text})).await.unwrap();
    let mut all = Vec::new();
    for (field, count) in [("label", 6), ("flag", 3)] {
        let labels = out.probabilities::<Value>(field).unwrap();
        assert_eq!((labels.len(), &labels[0].0), (count, &out[field]));
        assert!(labels.iter().all(|(_, probability)| *probability > 1e-30), "{labels:?}");
        all.extend(labels);
    }
    all
}

#[tokio::test]
async fn every_label_is_scored_the_same_alone_or_beside_other_calls() {
    for sentencepiece in [false, true] {
        let folder = Tiny { sentencepiece, ..Tiny::default() }.write();
        let cx = open(&folder).unwrap();
        let together = join_all(["a", "b"].map(|text| probabilities(&cx, text))).await;
        assert_ne!(together[0], together[1]);
        assert_eq!(probabilities(&open(&folder).unwrap(), "b").await, together[1]);
    }
}
