//! A BERT encoder, for embedding texts and for scoring pairs of them.

use std::path::Path;

use dspy_kernels::{Attention, Dense, KvHead, Matrix, Sequence, Visibility, map_in_parallel};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, malformed};
use super::weights::Weights;
use crate::error::{Error, ErrorKind, Result};

/// Short texts are encoded together up to about this many tokens, which stay in the CPU's cache.
const BATCH_TOKENS: usize = 96;

#[derive(Deserialize)]
pub(super) struct BertConfig {
    vocab_size: usize,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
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
        "only BERT models in the sentence-transformers layout run in this process, and this one \
         has {feature}; serve it with llama.cpp or Ollama instead"
    );
    Error::new(ErrorKind::Unsupported, message)
}

/// The tokens of one text or of a pair, with their markers. They fit the model's positions.
pub(super) struct BertInput {
    pub tokens: Vec<u32>,
    /// Where the second text of a pair starts.
    pub second_start: Option<usize>,
}

/// How the states of a text's tokens become one vector.
#[derive(Clone, Copy)]
pub(super) enum Pooling {
    Mean,
    FirstToken,
}

pub(super) struct Bert {
    words: Matrix,
    positions: Matrix,
    token_types: Matrix,
    norm: Norm,
    layers: Vec<BertLayer>,
    attention: Attention,
}

struct BertLayer {
    query_key_value: DenseLayer,
    attention_output: DenseLayer,
    attention_norm: Norm,
    up: DenseLayer,
    down: DenseLayer,
    output_norm: Norm,
}

pub(super) struct DenseLayer {
    weights: Dense,
    bias: Vec<f32>,
}

struct Norm {
    weights: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    /// `prefix` comes before the name of each tensor.
    pub fn load(config: &BertConfig, weights: &Weights, prefix: &str) -> Result<Self> {
        let width = config.hidden_size;
        let inner = config.intermediate_size;
        let norm = |name: String| -> Result<_> {
            Ok(Norm {
                weights: weights.vector(&format!("{name}.LayerNorm.weight"), width)?,
                bias: weights.vector(&format!("{name}.LayerNorm.bias"), width)?,
                epsilon: config.layer_norm_eps,
            })
        };
        let layer = |number| {
            let name = |part: &str| format!("{prefix}encoder.layer.{number}.{part}");
            let dense = |part, shape| DenseLayer::load(weights, &[name(part)], shape);
            let projections =
                ["query", "key", "value"].map(|part| name(&format!("attention.self.{part}")));
            Ok(BertLayer {
                query_key_value: DenseLayer::load(weights, &projections, [width, width])?,
                attention_output: dense("attention.output.dense", [width, width])?,
                attention_norm: norm(name("attention.output"))?,
                up: dense("intermediate.dense", [inner, width])?,
                down: dense("output.dense", [width, inner])?,
                output_norm: norm(name("output"))?,
            })
        };
        let table = |name, rows| {
            weights.matrix(&format!("{prefix}embeddings.{name}_embeddings.weight"), [rows, width])
        };
        let heads = config.num_attention_heads;
        let head_width = width / heads;
        let scale = (head_width as f32).sqrt().recip();
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            token_types: table("token_type", config.type_vocab_size)?,
            norm: norm(format!("{prefix}embeddings"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            attention: Attention {
                heads,
                kv_heads: heads,
                head_width,
                scale,
                visibility: Visibility::All,
            },
        })
    }

    /// A vector for each input, which the others do not change. It stops once `is_dropped`.
    pub fn encode(
        &self,
        inputs: &[BertInput],
        pooling: Pooling,
        is_dropped: impl Fn() -> bool + Sync,
    ) -> Result<Vec<Vec<f32>>> {
        let mut tokens = 0;
        let batches = inputs.split_inclusive(|input| {
            tokens += input.tokens.len();
            let is_full = tokens >= BATCH_TOKENS;
            if is_full {
                tokens = 0;
            }
            is_full
        });
        let encode = |batch| (!is_dropped()).then(|| self.encode_batch(batch, pooling));
        let vectors: Option<Vec<_>> =
            map_in_parallel(batches.collect(), encode).into_iter().collect();
        Ok(vectors.ok_or_else(|| super::fault("the call was dropped"))?.concat())
    }

    fn encode_batch(&self, inputs: &[BertInput], pooling: Pooling) -> Vec<Vec<f32>> {
        let mut states = self.embed(inputs);
        let mut heads =
            vec![vec![KvHead::new(self.attention.head_width); self.attention.heads]; inputs.len()];
        for layer in &self.layers {
            heads.iter_mut().flatten().for_each(|head| head.truncate(0));
            let sequences = inputs.iter().zip(&mut heads);
            let sequences =
                sequences.map(|(input, heads)| Sequence { tokens: input.tokens.len(), heads });
            let attended =
                self.attention.apply(&layer.query_key_value.apply(&states), sequences.collect());
            states.add(&layer.attention_output.apply(&attended), 1.0);
            layer.attention_norm.apply(&mut states);
            let mut inner = layer.up.apply(&states);
            inner.gelu();
            states.add(&layer.down.apply(&inner), 1.0);
            layer.output_norm.apply(&mut states);
        }
        let mut vectors = Vec::new();
        let mut start = 0;
        for input in inputs {
            let end = start + input.tokens.len();
            vectors.push(match pooling {
                Pooling::Mean => states.mean_of_rows(start..end),
                Pooling::FirstToken => states.row(start).to_vec(),
            });
            start = end;
        }
        vectors
    }

    fn embed(&self, inputs: &[BertInput]) -> Matrix {
        let (mut words, mut positions, mut types) = (Vec::new(), Vec::new(), Vec::new());
        for BertInput { tokens, second_start } in inputs {
            for (position, &token) in tokens.iter().enumerate() {
                words.push(token as usize);
                positions.push(position);
                types.push(usize::from(second_start.is_some_and(|start| position >= start)));
            }
        }
        let mut states = self.words.select(&words);
        states.add(&self.token_types.select(&types), 1.0);
        states.add(&self.positions.select(&positions), 1.0);
        self.norm.apply(&mut states);
        states
    }
}

impl DenseLayer {
    /// Stacks the named layers, each of which has this many outputs and inputs.
    pub fn load(weights: &Weights, names: &[String], shape: [usize; 2]) -> Result<Self> {
        let (mut values, mut bias) = (Vec::new(), Vec::new());
        for name in names {
            values.extend(weights.matrix(&format!("{name}.weight"), shape)?.into_values());
            bias.extend(weights.vector(&format!("{name}.bias"), shape[0])?);
        }
        Ok(Self { weights: Dense::new(&Matrix::new(values, shape[1])), bias })
    }

    pub fn apply(&self, input: &Matrix) -> Matrix {
        let mut output = self.weights.apply(input);
        output.add_bias(&self.bias);
        output
    }
}

impl Norm {
    fn apply(&self, states: &mut Matrix) {
        states.layer_norm(&self.weights, &self.bias, self.epsilon);
    }
}
