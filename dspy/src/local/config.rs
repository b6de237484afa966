//! A checkpoint's shape, and the refusal of those that the engine would run wrongly.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::files::{self, malformed};
use crate::error::{Error, ErrorKind, Result};

/// No real model has a larger dimension, and products of two cannot overflow.
const MAX_DIMENSION: usize = 1 << 24;

#[derive(Clone)]
#[cfg_attr(test, derive(Default))]
pub(super) struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub norm_epsilon: f64,
    pub tied_embeddings: bool,
    /// Radians a position, for each pair of a head's values.
    pub rope_frequencies: Vec<f64>,
    pub end_tokens: Vec<u32>,
}

#[derive(Deserialize)]
struct ConfigFile {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f64>,
    tie_word_embeddings: Option<bool>,
}

#[derive(Deserialize)]
struct Llama3Scaling {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::CONFIG);
        let json: Value = files::read_json(&path)?;
        if let Some(feature) = unsupported_feature(&json) {
            let message = format!(
                "the embedded model runs plain Llama-architecture checkpoints, and this one has \
                 {feature}; serve it with llama.cpp or Ollama and use `openai-compatible/`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let stored = ConfigFile::deserialize(&json).map_err(|error| malformed(&path, error))?;
        let generation: Value = files::read_optional_json(&folder.join(files::GENERATION_CONFIG))?;
        let heads = stored.num_attention_heads;
        let mut config = Self {
            vocabulary: stored.vocab_size,
            width: stored.hidden_size,
            mlp_width: stored.intermediate_size,
            layers: stored.num_hidden_layers,
            heads,
            kv_heads: stored.num_key_value_heads.unwrap_or(heads),
            head_width: stored.head_dim.unwrap_or(stored.hidden_size / heads.max(1)),
            context: stored.max_position_embeddings.unwrap_or(2048),
            norm_epsilon: stored.rms_norm_eps.unwrap_or(1e-6),
            tied_embeddings: stored.tie_word_embeddings.unwrap_or(false),
            rope_frequencies: Vec::new(),
            end_tokens: [&json, &generation].into_iter().flat_map(end_tokens).collect(),
        };
        if !config.is_coherent() {
            return Err(malformed(&path, "its sizes do not describe a model"));
        }
        config.rope_frequencies =
            rope_frequencies(&json, config.head_width).map_err(|error| malformed(&path, error))?;
        Ok(config)
    }

    fn is_coherent(&self) -> bool {
        let Self { vocabulary, width, mlp_width, layers, heads, kv_heads, head_width, .. } = *self;
        [vocabulary, width, mlp_width, layers, heads, kv_heads, head_width, self.context]
            .iter()
            .all(|size| (1..=MAX_DIMENSION).contains(size))
            && heads.is_multiple_of(kv_heads)
            && head_width.is_multiple_of(2)
    }
}

fn unsupported_feature(json: &Value) -> Option<String> {
    let model_type = json["model_type"].as_str().unwrap_or("unknown");
    if model_type != "llama" {
        return Some(format!("the architecture `{model_type}`"));
    }
    if let Some(activation) = json["hidden_act"].as_str().filter(|name| *name != "silu") {
        return Some(format!("the activation `{activation}`"));
    }
    if !matches!(rope_type(json), "default" | "llama3") {
        return Some(format!("`{}` rope scaling", rope_type(json)));
    }
    ["attention_bias", "mlp_bias", "rope_interleaved", "quantization_config"]
        .into_iter()
        .find(|key| !matches!(json[key], Value::Null | Value::Bool(false)))
        .map(|key| format!("`{key}`"))
}

/// Transformers 5 renamed `rope_scaling`, and moved `rope_theta` into it.
fn rope_parameters(json: &Value) -> &Value {
    json.get("rope_scaling").filter(|old| old.is_object()).unwrap_or(&json["rope_parameters"])
}

fn rope_type(json: &Value) -> &str {
    let rope = rope_parameters(json);
    rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default")
}

fn rope_frequencies(json: &Value, head_width: usize) -> serde_json::Result<Vec<f64>> {
    let rope = rope_parameters(json);
    let theta = rope["rope_theta"].as_f64().or(json["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let plain = (0..head_width).step_by(2).map(|at| theta.powf(-(at as f64) / head_width as f64));
    if rope_type(json) != "llama3" {
        return Ok(plain.collect());
    }
    let scaling = Llama3Scaling::deserialize(rope)?;
    Ok(plain.map(|frequency| scaling.apply(frequency)).collect())
}

impl Llama3Scaling {
    /// Slows the long waves by `factor`, keeps the short ones, and blends those between.
    fn apply(&self, frequency: f64) -> f64 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let band = self.high_freq_factor - self.low_freq_factor;
        let kept = ((turns - self.low_freq_factor) / band).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

fn end_tokens(json: &Value) -> impl Iterator<Item = u32> {
    let ids = &json["eos_token_id"];
    let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn llama3_scaling_slows_only_the_long_waves() {
        let plain = rope_frequencies(&json!({"rope_theta": 500_000.0}), 64).unwrap();
        let rope = json!({
            "rope_type": "llama3", "rope_theta": 500_000.0, "factor": 32.0, "low_freq_factor": 1.0,
            "high_freq_factor": 4.0, "original_max_position_embeddings": 8192,
        });
        let scaled = rope_frequencies(&json!({"rope_parameters": rope}), 64).unwrap();
        assert_eq!(scaled[..15], plain[..15]);
        assert!((15..18).all(|at| plain[at] / 32.0 < scaled[at] && scaled[at] < plain[at]));
        assert!((18..32).all(|at| scaled[at] == plain[at] / 32.0));
    }
}
