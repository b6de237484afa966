//! The Llama forward pass.
//!
//! Every loop over weights or activations is a candle operation: candle picks its kernels for the
//! CPU at run time, and is optimised even where this crate is built for debugging.

use std::num::NonZero;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{D, Device, Module, Tensor};

use super::config::Config;
use super::fault;
use super::kv_cache::{KvCache, PAGE};
use super::weights::Weights;
use crate::error::Result;

type Computed<T = Tensor> = candle_core::Result<T>;

/// candle's tiled kernels take only rows whose length is a multiple of this.
const TILE_WIDTH: usize = 256;
/// Up to this many candidates are scored row by row, rather than with the whole output matrix.
const FEW_CANDIDATES: usize = 512;

pub(super) struct Llama {
    pub config: Config,
    embeddings: Linear,
    layers: Vec<Layer>,
    norm: Tensor,
    output: Linear,
}

struct Layer {
    attention_norm: Tensor,
    query_key_value: Linear,
    attention_output: Linear,
    mlp_norm: Tensor,
    gate_up: Linear,
    down: Linear,
}

/// A matrix in 8 bits, with its rows padded by zeros to whole tiles.
#[derive(Clone)]
struct Linear {
    matrix: QMatMul,
    inputs: usize,
}

/// What every layer needs to know about where the new tokens stand.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    /// Minus infinity where a token would see a later one.
    mask: Tensor,
}

impl Llama {
    pub fn load(config: Config, weights: &Weights) -> Result<Self> {
        let table = |name| Linear::load(weights, "", &[(name, config.vocabulary)], config.width);
        let embeddings = table("model.embed_tokens")?;
        let output = if config.tied_embeddings { embeddings.clone() } else { table("lm_head")? };
        let norm = weights.tensor("model.norm.weight", &[config.width])?;
        let layers = load_layers(&config, weights)?;
        Ok(Self { config, embeddings, layers, norm, output })
    }

    /// Reads `tokens` after those in `cache`, and returns the state after the last.
    pub fn read(&self, tokens: &[u32], cache: &mut KvCache) -> Computed {
        let config = &self.config;
        let positions = Positions::new(config, cache.tokens().len(), tokens.len())?;
        cache.reserve(config, tokens.len())?;
        let mut state = self.embeddings.rows(tokens)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let input = rms_norm(&state, &layer.attention_norm, config)?;
            let projected = layer.query_key_value.apply(&input)?;
            let attended = attend(config, &projected, &positions, cache, index)?;
            state = (state + layer.attention_output.apply(&attended)?)?;
            state = (&state + layer.mlp(&state, config)?)?;
        }
        cache.commit(tokens);
        rms_norm(&state.narrow(0, tokens.len() - 1, 1)?, &self.norm, config)
    }

    /// The logit of each candidate for the token that follows `state`.
    pub fn score(&self, state: &Tensor, candidates: &[u32]) -> Computed<Vec<f32>> {
        if candidates.len() <= FEW_CANDIDATES {
            return self.output.rows(candidates)?.broadcast_mul(state)?.sum(1)?.to_vec1();
        }
        let candidates = Tensor::new(candidates, &Device::Cpu)?;
        self.output.apply(state)?.flatten_all()?.index_select(&candidates, 0)?.to_vec1()
    }
}

/// Quantizing is most of a load's time, so the cores share it.
fn load_layers(config: &Config, weights: &Weights) -> Result<Vec<Layer>> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(4);
    let share = config.layers.div_ceil(threads);
    std::thread::scope(|scope| {
        let spawn = |first: usize| {
            let indices = first..config.layers.min(first + share);
            scope.spawn(move || indices.map(|index| Layer::load(config, weights, index)).collect())
        };
        let workers: Vec<_> = (0..config.layers).step_by(share).map(spawn).collect();
        let mut layers = Vec::new();
        for worker in workers {
            let loaded: Result<Vec<_>> = worker.join().map_err(|_| fault("loading panicked"))?;
            layers.extend(loaded?);
        }
        Ok(layers)
    })
}

impl Layer {
    fn load(config: &Config, weights: &Weights, index: usize) -> Result<Self> {
        let Config { width, mlp_width, .. } = *config;
        let queries = config.heads * config.head_width;
        let keys = config.kv_heads * config.head_width;
        let prefix = format!("model.layers.{index}.");
        let norm = |name| weights.tensor(&format!("{prefix}{name}.weight"), &[width]);
        let linear = |parts: &[_], inputs| Linear::load(weights, &prefix, parts, inputs);
        let projections =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Self {
            attention_norm: norm("input_layernorm")?,
            query_key_value: linear(&projections, width)?,
            attention_output: linear(&[("self_attn.o_proj", width)], queries)?,
            mlp_norm: norm("post_attention_layernorm")?,
            gate_up: linear(&[("mlp.gate_proj", mlp_width), ("mlp.up_proj", mlp_width)], width)?,
            down: linear(&[("mlp.down_proj", width)], mlp_width)?,
        })
    }

    fn mlp(&self, state: &Tensor, config: &Config) -> Computed {
        let both = self.gate_up.apply(&rms_norm(state, &self.mlp_norm, config)?)?;
        let half = |index| both.narrow(1, index * config.mlp_width, config.mlp_width)?.contiguous();
        self.down.apply(&(half(0)?.silu()? * half(1)?)?)
    }
}

impl Linear {
    /// Stacks the named matrices, given with their numbers of outputs, so one product serves all.
    fn load(
        weights: &Weights,
        prefix: &str,
        parts: &[(&str, usize)],
        inputs: usize,
    ) -> Result<Self> {
        let read = |&(name, outputs): &(&str, usize)| {
            weights.tensor(&format!("{prefix}{name}.weight"), &[outputs, inputs])
        };
        let parts = parts.iter().map(read).collect::<Result<Vec<_>>>()?;
        let matrix = Tensor::cat(&parts, 0)
            .and_then(|stacked| QTensor::quantize(&pad(&stacked)?, GgmlDType::Q8_0))
            .and_then(QMatMul::from_qtensor);
        Ok(Self { matrix: matrix.map_err(fault)?, inputs })
    }

    fn apply(&self, input: &Tensor) -> Computed {
        self.matrix.forward(&pad(input)?)
    }

    fn rows(&self, indices: &[u32]) -> Computed {
        let padded = self.matrix.embedding(&Tensor::new(indices, &Device::Cpu)?)?;
        padded.narrow(1, 0, self.inputs)?.contiguous()
    }
}

fn pad(matrix: &Tensor) -> Computed {
    let width = matrix.dim(1)?;
    matrix.pad_with_zeros(1, 0, width.next_multiple_of(TILE_WIDTH) - width)
}

fn rms_norm(state: &Tensor, weight: &Tensor, config: &Config) -> Computed {
    let squares = state.sqr()?.sum_keepdim(1)?;
    let size = squares.affine(1.0 / config.width as f64, config.norm_epsilon)?.sqrt()?;
    state.broadcast_div(&size)?.broadcast_mul(weight)
}

impl Positions {
    fn new(config: &Config, start: usize, count: usize) -> Computed<Self> {
        let span = (start + count).next_multiple_of(PAGE);
        let (mut cos, mut sin) = (Vec::new(), Vec::new());
        let mut mask = vec![0.0; count * span];
        for (position, row) in (start..).zip(mask.chunks_mut(span)) {
            row[position + 1..].fill(f32::NEG_INFINITY);
            for sign in [-1.0, 1.0] {
                for frequency in &config.rope_frequencies {
                    let angle = position as f64 * frequency;
                    cos.push(angle.cos() as f32);
                    sin.push(sign * angle.sin() as f32);
                }
            }
        }
        let table = |values, width| Tensor::from_vec(values, (count, width), &Device::Cpu);
        let width = config.head_width;
        Ok(Self { cos: table(cos, width)?, sin: table(sin, width)?, mask: table(mask, span)? })
    }

    /// Rotary embedding of `[head, token, value]`.
    fn rotate(&self, heads: &Tensor) -> Computed {
        let halves = heads.chunk(2, 2)?;
        let swapped = Tensor::cat(&[halves[1].contiguous()?, halves[0].contiguous()?], 2)?;
        heads.broadcast_mul(&self.cos)? + swapped.broadcast_mul(&self.sin)?
    }
}

fn attend(
    config: &Config,
    projected: &Tensor,
    positions: &Positions,
    cache: &KvCache,
    layer: usize,
) -> Computed {
    let Config { heads, kv_heads, head_width, .. } = *config;
    let (count, seen) = positions.mask.dims2()?;
    let by_head = projected.reshape((count, (), head_width))?.transpose(0, 1)?.contiguous()?;
    let rotated = positions.rotate(&by_head.narrow(0, 0, heads + kv_heads)?)?;
    let new_keys = rotated.narrow(0, heads, kv_heads)?;
    let new_values = by_head.narrow(0, heads + kv_heads, kv_heads)?;
    let (keys, values) = cache.write(layer, &new_keys, &new_values)?;

    // The heads that share keys become rows of one product, so the keys are never copied.
    let queries = (rotated.narrow(0, 0, heads)? / (head_width as f64).sqrt())?;
    let scores = queries.reshape((kv_heads, (), head_width))?.matmul(&keys.t()?)?;
    let scores = scores.reshape((heads, count, seen))?.broadcast_add(&positions.mask)?;
    let shares = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
    let mixed = mix(&shares.reshape((kv_heads, (), seen))?, &values)?;
    let mixed = mixed.reshape((heads, count, head_width))?;
    mixed.broadcast_div(&shares.sum_keepdim(D::Minus1)?)?.transpose(0, 1)?.reshape((count, ()))
}

/// `shares` times `values`, in runs that the matrix library does not split further: where it would
/// split them depends on the number of rows, and changes the rounding.
fn mix(shares: &Tensor, values: &Tensor) -> Computed {
    const RUN: usize = 512;
    let seen = values.dim(1)?;
    let product = |start| {
        let length = RUN.min(seen - start);
        shares.narrow(2, start, length)?.matmul(&values.narrow(1, start, length)?)
    };
    (RUN..seen).step_by(RUN).try_fold(product(0)?, |sum, start| sum + product(start)?)
}
