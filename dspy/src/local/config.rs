//! What sets one architecture apart from another, and the refusal of those that would run wrongly.
//!
//! A key that a `config.json` leaves out has the default that Transformers gives it.

use std::path::Path;

use dspy_kernels::{Attention, Visibility};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, malformed};
use super::rope::Rope;
use crate::error::{Error, ErrorKind, Result};

/// No real model has a larger dimension, and products of two cannot overflow.
const MAX_DIMENSION: usize = 1 << 24;
const MAX_LAYERS: usize = 1024;

#[derive(Clone)]
pub(super) struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub layers: Vec<LayerConfig>,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub norm_epsilon: f32,
    pub tied_embeddings: bool,
    pub biases: Biases,
    /// Whether each head's queries and keys are normalized.
    pub has_head_norms: bool,
    pub multipliers: Multipliers,
    pub rope: Rope,
    pub end_tokens: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct LayerConfig {
    pub has_rope: bool,
    /// How many tokens a token sees, itself included.
    pub window: usize,
}

/// Which linear layers have a bias.
#[derive(Clone, Copy)]
pub(super) struct Biases {
    pub query_key_value: bool,
    pub attention_output: bool,
    pub mlp: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Multipliers {
    pub embedding: f32,
    pub attention: f32,
    /// Of what attention and the MLP add to a token's state.
    pub residual: f32,
    pub logits: f32,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Architecture {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    SmolLm3,
    Granite,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

#[derive(Deserialize)]
struct ConfigFile {
    model_type: Architecture,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    attention_bias: Option<bool>,
    mlp_bias: Option<bool>,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    max_window_layers: Option<usize>,
    layer_types: Option<Vec<LayerType>>,
    /// Despite its name, it has a 1 for each layer that has rope.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
    embedding_multiplier: Option<f32>,
    attention_multiplier: Option<f32>,
    residual_multiplier: Option<f32>,
    logits_scaling: Option<f32>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::CONFIG);
        let json: Value = files::read_json(&path)?;
        if let Some(feature) = unsupported_feature(&json) {
            let message = format!(
                "the embedded model runs Llama, Mistral, Qwen 2 and 3, SmolLM3 and Granite, and \
                 this checkpoint has {feature}; serve it with llama.cpp or Ollama and use \
                 `openai-compatible/`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let mut file = ConfigFile::deserialize(&json).map_err(|error| malformed(&path, error))?;
        if json.get("sliding_window").is_none() && file.model_type != Architecture::SmolLm3 {
            file.sliding_window = Some(4096);
        }
        if !file.is_coherent() {
            return Err(malformed(&path, "its sizes do not describe a model"));
        }
        let is_smollm3 = file.model_type == Architecture::SmolLm3;
        let default_theta = if is_smollm3 { 2_000_000.0 } else { 10_000.0 };
        let rope = Rope::new(&json, default_theta, file.head_width());
        let generation: Value = files::read_optional_json(&folder.join(files::GENERATION_CONFIG))?;
        Ok(Self {
            vocabulary: file.vocab_size,
            width: file.hidden_size,
            mlp_width: file.intermediate_size,
            layers: (0..file.num_hidden_layers).map(|index| file.layer(index)).collect(),
            heads: file.num_attention_heads,
            kv_heads: file.kv_heads(),
            head_width: file.head_width(),
            context: file.context(),
            norm_epsilon: file.rms_norm_eps.unwrap_or(1e-6),
            tied_embeddings: file.tie_word_embeddings.unwrap_or(is_smollm3),
            biases: file.biases(),
            has_head_norms: file.model_type == Architecture::Qwen3,
            multipliers: file.multipliers(),
            rope: rope.map_err(|error| malformed(&path, error))?,
            end_tokens: [&json, &generation].into_iter().flat_map(end_tokens).collect(),
        })
    }

    pub fn query_width(&self) -> usize {
        self.heads * self.head_width
    }

    pub fn key_width(&self) -> usize {
        self.kv_heads * self.head_width
    }

    pub fn attention(&self, layer: usize) -> Attention {
        Attention {
            heads: self.heads,
            kv_heads: self.kv_heads,
            head_width: self.head_width,
            scale: self.multipliers.attention,
            visibility: Visibility::Latest(self.layers[layer].window),
        }
    }
}

impl ConfigFile {
    fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(match self.model_type {
            Architecture::Qwen3 => 128,
            _ => self.hidden_size / self.num_attention_heads.max(1),
        })
    }

    fn context(&self) -> usize {
        self.max_position_embeddings.unwrap_or(2048)
    }

    fn is_coherent(&self) -> bool {
        let heads = self.num_attention_heads;
        let layers = self.num_hidden_layers;
        let widths = [self.vocab_size, self.hidden_size, self.intermediate_size, self.head_width()];
        let counts = [heads, self.kv_heads(), self.context()];
        widths.iter().chain(&counts).all(|size| (1..=MAX_DIMENSION).contains(size))
            && (1..=MAX_LAYERS).contains(&layers)
            && heads.is_multiple_of(self.kv_heads())
            && self.head_width().is_multiple_of(2)
            && self.layer_types.as_ref().is_none_or(|types| types.len() >= layers)
            && self.no_rope_layers.as_ref().is_none_or(|flags| flags.len() >= layers)
    }

    fn layer(&self, index: usize) -> LayerConfig {
        let has_rope = match (self.model_type, &self.no_rope_layers) {
            (Architecture::SmolLm3, Some(flags)) => flags[index] != 0,
            (Architecture::SmolLm3, None) => {
                !(index + 1).is_multiple_of(self.no_rope_layer_interval.unwrap_or(4))
            }
            _ => true,
        };
        let uses_window = self.use_sliding_window.unwrap_or(false);
        let listed =
            self.layer_types.as_ref().map(|types| types[index] == LayerType::SlidingAttention);
        let slides = match self.model_type {
            Architecture::Llama | Architecture::Granite => false,
            Architecture::Mistral => listed.unwrap_or(true),
            Architecture::Qwen2 | Architecture::Qwen3 => {
                uses_window && listed.unwrap_or(index >= self.max_window_layers.unwrap_or(28))
            }
            Architecture::SmolLm3 => listed.unwrap_or(uses_window && !has_rope),
        };
        let window = self.sliding_window.filter(|&window| slides && window > 0);
        LayerConfig { has_rope, window: window.unwrap_or(usize::MAX) }
    }

    fn biases(&self) -> Biases {
        let attention = self.attention_bias.unwrap_or(false);
        let mlp = self.mlp_bias.unwrap_or(false);
        let (query_key_value, attention_output, mlp) = match self.model_type {
            Architecture::Mistral => (false, false, false),
            Architecture::Qwen2 => (true, false, false),
            Architecture::Qwen3 => (attention, attention, false),
            _ => (attention, attention, mlp),
        };
        Biases { query_key_value, attention_output, mlp }
    }

    fn multipliers(&self) -> Multipliers {
        if self.model_type != Architecture::Granite {
            let attention = (self.head_width() as f32).sqrt().recip();
            return Multipliers { embedding: 1.0, attention, residual: 1.0, logits: 1.0 };
        }
        Multipliers {
            embedding: self.embedding_multiplier.unwrap_or(1.0),
            attention: self.attention_multiplier.unwrap_or(1.0),
            residual: self.residual_multiplier.unwrap_or(1.0),
            logits: self.logits_scaling.unwrap_or(1.0).recip(),
        }
    }
}

fn unsupported_feature(json: &Value) -> Option<String> {
    if Architecture::deserialize(&json["model_type"]).is_err() {
        let model_type = json["model_type"].as_str().unwrap_or("unknown");
        return Some(format!("the architecture `{model_type}`"));
    }
    if let Some(activation) = json["hidden_act"].as_str().filter(|name| *name != "silu") {
        return Some(format!("the activation `{activation}`"));
    }
    if let Some(scaling) = Rope::unsupported_scaling(json) {
        return Some(format!("`{scaling}` rope scaling"));
    }
    if json["partial_rotary_factor"].as_f64().is_some_and(|share| share != 1.0) {
        return Some("`partial_rotary_factor`".into());
    }
    ["rope_interleaved", "quantization_config"]
        .into_iter()
        .find(|key| !matches!(json[key], Value::Null | Value::Bool(false)))
        .map(|key| format!("`{key}`"))
}

fn end_tokens(json: &Value) -> impl Iterator<Item = u32> {
    let ids = &json["eos_token_id"];
    let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok())
}
