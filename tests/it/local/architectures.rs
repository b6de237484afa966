//! Each architecture against the logits that Transformers gives on the same random weights.

use std::path::Path;
use std::process::Command;

use dspy::prelude::*;
use dspy::{Dynamic, Schema};
use serde_json::{Value, json};

use super::object;
use super::tiny::{Tiny, open};

const LETTERS: &str = "abcdefghijkl";
/// The weights here are rounded to 8 bits, and those of Transformers are not.
pub const TOLERANCE: f64 = 0.1;

const CONFIGS: [&str; 9] = [
    r#"{"model_type": "llama", "attention_bias": true, "mlp_bias": true}"#,
    r#"{"model_type": "llama", "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 32}}"#,
    r#"{"model_type": "mistral", "sliding_window": 7, "head_dim": 12}"#,
    r#"{"model_type": "qwen2", "sliding_window": 7, "rope_theta": 50.0}"#,
    r#"{"model_type": "qwen2", "use_sliding_window": true, "sliding_window": 7, "max_window_layers": 1}"#,
    r#"{"model_type": "qwen3", "head_dim": 16, "rms_norm_eps": 0.01}"#,
    r#"{"model_type": "smollm3", "no_rope_layers": [0, 1], "pad_token_id": 0}"#,
    r#"{"model_type": "smollm3", "no_rope_layer_interval": 2, "pad_token_id": 0}"#,
    r#"{"model_type": "granite", "embedding_multiplier": 3.0, "attention_multiplier": 0.6,
        "residual_multiplier": 0.4, "logits_scaling": 0.7}"#,
];

/// A choice of one letter, whose probabilities are the softmax of those letters' logits.
pub fn letter_predictor() -> Predict<Dynamic> {
    let letters: Vec<_> = LETTERS.chars().collect();
    let input = object(json!({"text": {"type": "string"}}));
    let output = object(json!({"letter": {"enum": letters}}));
    let [input, output] = [input, output].map(|schema| Schema::from_json(schema).unwrap());
    Predict::from_schemas(input, output).unwrap().instruction("Go")
}

pub async fn log_probabilities(
    cx: &Context,
    predict: &Predict<Dynamic>,
    input: &Value,
) -> Vec<f64> {
    let out = predict.clone().probabilities(true).call(cx, input.clone()).await.unwrap();
    let mut letters = out.probabilities::<char>("letter").unwrap();
    letters.sort_by_key(|(letter, _)| *letter);
    letters.into_iter().map(|(_, probability)| probability.ln()).collect()
}

/// What Python gives for the same call.
pub fn reference(
    model: &Path,
    cx: &Context,
    predict: &Predict<Dynamic>,
    input: &Value,
) -> Vec<f64> {
    let messages = predict.render(cx, input).unwrap().messages;
    let turns = messages.iter().map(|message| format!("<|start|>{}<|end|>", message.text().trim()));
    let prompt = String::from_iter(turns) + r#"<|start|>{"letter": ""#;
    let state = predict.state();
    let output = Command::new(std::env::var("DSPY_TEST_TORCH").expect("DSPY_TEST_TORCH is set"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/reference_logits.py"))
        .arg(model)
        .args([&prompt, LETTERS])
        .args(state.get("self").unwrap().lora.as_ref().map(|lora| lora.folder()))
        .env("HF_HUB_OFFLINE", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn largest_gap(one: &[f64], other: &[f64]) -> f64 {
    assert_eq!(one.len(), other.len());
    one.iter().zip(other).map(|(one, other)| (one - other).abs()).fold(0.0, f64::max)
}

fn model(config: &'static str) -> tempfile::TempDir {
    Tiny { config: Some(config), gentle: true, ..Tiny::default() }.write()
}

fn input() -> Value {
    json!({"text": "The tide rises twice a day."})
}

fn stored() -> Vec<Vec<f64>> {
    serde_json::from_str(include_str!("../../fixtures/transformers_logits.json")).unwrap()
}

/// The stored logits depend on the prompt, so it shows no schema and only the input can change it.
fn predictor() -> Predict<Dynamic> {
    letter_predictor().schema_format(SchemaFormat::Hidden)
}

#[tokio::test]
async fn every_architecture_gives_the_logits_of_transformers() {
    let stored = stored();
    assert_eq!(stored.len(), CONFIGS.len());
    for (config, expected) in CONFIGS.into_iter().zip(&stored) {
        let folder = model(config);
        let ours = log_probabilities(&open(&folder).unwrap(), &predictor(), &input()).await;
        let matches = stored.iter().filter(|stored| largest_gap(&ours, stored) < TOLERANCE);
        assert_eq!(Vec::from_iter(matches), [expected], "{config}: {ours:?}");
    }
}

#[tokio::test]
async fn four_bit_weights_give_similar_logits() {
    let folder = model(CONFIGS[0]);
    let cx = Context::new(Lm::new(format!("local/{}:q4", folder.path().display())).unwrap());
    let gap = largest_gap(&log_probabilities(&cx, &predictor(), &input()).await, &stored()[0]);
    assert!((TOLERANCE..0.8).contains(&gap), "{gap}");
}

#[test]
#[ignore = "needs a Python with torch and transformers at DSPY_TEST_TORCH"]
fn the_stored_logits_are_those_that_torch_gives() {
    let fresh = CONFIGS.map(|config| {
        let folder = model(config);
        reference(folder.path(), &open(&folder).unwrap(), &predictor(), &input())
    });
    let is_same = largest_gap(&fresh.concat(), &stored().concat()) < 1e-3;
    assert!(is_same, "Transformers gives {}", json!(fresh));
}
