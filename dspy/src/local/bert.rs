//! A BERT encoder, as sentence-transformers runs it.

use std::path::Path;

use candle_core::{D, Device, Tensor};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, malformed};
use super::weights::Weights;
use crate::error::{Error, ErrorKind, Result};

#[derive(Deserialize)]
pub(super) struct BertConfig {
    vocab_size: usize,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f64,
}

impl BertConfig {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::CONFIG);
        let json: Value = files::read_json(&path)?;
        let settings = [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ];
        for (name, supported) in settings {
            if let Some(found) = json.get(name).filter(|found| *found != supported) {
                return Err(unsupported(format_args!("the {name} {found}")));
            }
        }
        let config = Self::deserialize(&json).map_err(|error| malformed(&path, error))?;
        if config.hidden_size == 0
            || config.hidden_size.checked_rem(config.num_attention_heads) != Some(0)
        {
            return Err(malformed(
                &path,
                "`hidden_size` is not a multiple of `num_attention_heads`",
            ));
        }
        Ok(config)
    }
}

pub(super) fn unsupported(feature: impl std::fmt::Display) -> Error {
    let message = format!(
        "the embedded embedder runs BERT models in the sentence-transformers layout, and this one \
         has {feature}; serve it with llama.cpp or Ollama instead"
    );
    Error::new(ErrorKind::Unsupported, message)
}

pub(super) struct Bert {
    words: Tensor,
    /// With the first token type's vector already added, as every token is of that type.
    positions: Tensor,
    norm: Norm,
    layers: Vec<BertLayer>,
    heads: usize,
}

struct BertLayer {
    query: DenseLayer,
    key: DenseLayer,
    value: DenseLayer,
    mix: DenseLayer,
    attention_norm: Norm,
    up: DenseLayer,
    down: DenseLayer,
    output_norm: Norm,
}

struct DenseLayer {
    weight: Tensor,
    bias: Tensor,
}

struct Norm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl Bert {
    pub fn load(config: &BertConfig, weights: &Weights) -> Result<Self> {
        let width = config.hidden_size;
        let inner = config.intermediate_size;
        let pair = |name: String, shape: &[usize]| -> Result<_> {
            let weight = weights.tensor(&format!("{name}.weight"), shape)?;
            Ok((weight, weights.tensor(&format!("{name}.bias"), &shape[..1])?))
        };
        let norm = |name: &str| {
            let epsilon = config.layer_norm_eps;
            pair(format!("{name}.LayerNorm"), &[width]).map(|(weight, bias)| Norm {
                weight,
                bias,
                epsilon,
            })
        };
        let layer = |number| {
            let at = |part| format!("encoder.layer.{number}.{part}");
            let linear = |part, shape: [usize; 2]| {
                pair(at(part), &shape).map(|(weight, bias)| DenseLayer { weight, bias })
            };
            Ok(BertLayer {
                query: linear("attention.self.query", [width, width])?,
                key: linear("attention.self.key", [width, width])?,
                value: linear("attention.self.value", [width, width])?,
                mix: linear("attention.output.dense", [width, width])?,
                attention_norm: norm(&at("attention.output"))?,
                up: linear("intermediate.dense", [inner, width])?,
                down: linear("output.dense", [width, inner])?,
                output_norm: norm(&at("output"))?,
            })
        };
        let table = |name, rows| {
            weights.tensor(&format!("embeddings.{name}_embeddings.weight"), &[rows, width])
        };
        let positions = table("position", config.max_position_embeddings)?;
        let first_type = table("token_type", config.type_vocab_size)?.get(0);
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: first_type
                .and_then(|embedded| positions.broadcast_add(&embedded))
                .map_err(super::fault)?,
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            heads: config.num_attention_heads,
        })
    }

    /// A row for each token. One text goes at a time, so its neighbours never change its vector.
    pub fn encode(&self, tokens: &[u32]) -> candle_core::Result<Tensor> {
        let words = self.words.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?;
        let mut states = self.norm.apply(&(words + self.positions.narrow(0, 0, tokens.len())?)?)?;
        for layer in &self.layers {
            let attended = layer.mix.apply(&layer.attend(&states, self.heads)?)?;
            states = layer.attention_norm.apply(&(attended + states)?)?;
            let fed = layer.down.apply(&layer.up.apply(&states)?.gelu_erf()?)?;
            states = layer.output_norm.apply(&(fed + states)?)?;
        }
        Ok(states)
    }
}

impl BertLayer {
    fn attend(&self, states: &Tensor, heads: usize) -> candle_core::Result<Tensor> {
        let (tokens, width) = states.dims2()?;
        let by_head = |linear: &DenseLayer| {
            linear
                .apply(states)?
                .reshape((tokens, heads, width / heads))?
                .transpose(0, 1)?
                .contiguous()
        };
        let query = (by_head(&self.query)? / ((width / heads) as f64).sqrt())?;
        let scores = query.matmul(&by_head(&self.key)?.t()?)?;
        let shares = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
        let mixed = shares
            .matmul(&by_head(&self.value)?)?
            .broadcast_div(&shares.sum_keepdim(D::Minus1)?)?;
        mixed.transpose(0, 1)?.reshape((tokens, width))
    }
}

impl DenseLayer {
    fn apply(&self, rows: &Tensor) -> candle_core::Result<Tensor> {
        rows.matmul(&self.weight.t()?)?.broadcast_add(&self.bias)
    }
}

impl Norm {
    fn apply(&self, rows: &Tensor) -> candle_core::Result<Tensor> {
        let centred = rows.broadcast_sub(&rows.mean_keepdim(D::Minus1)?)?;
        let spread = (centred.sqr()?.mean_keepdim(D::Minus1)? + self.epsilon)?.sqrt()?;
        centred.broadcast_div(&spread)?.broadcast_mul(&self.weight)?.broadcast_add(&self.bias)
    }
}
