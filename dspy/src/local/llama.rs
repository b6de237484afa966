//! The Llama forward pass.
//!
//! Every loop over weights is a candle operation: candle picks its kernels for the CPU at run
//! time, and can be optimised even where this crate is built for debugging.

use std::ops::Range;

use candle_core::utils::get_num_threads;
use candle_core::{Device, Tensor};

use super::Computed;
use super::attention::{Positions, attend};
use super::config::Config;
use super::kv_cache::KvCache;
use super::linear::Linear;
use super::weights::Weights;
use super::worker::side_by_side;
use crate::error::Result;

/// The most tokens of one sequence that a pass reads. More are no faster, and delay the others.
pub(super) const MAX_READ: usize = 128;
const MAX_LOADING_THREADS: usize = 8;
/// Up to this many candidates are scored row by row, rather than with the whole output matrix.
const FEW_CANDIDATES: usize = 512;
/// A token whose logit is within this of the highest may turn out to be the likeliest.
const CONTENDING_LOGITS: f32 = 2.0;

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

/// One sequence's part of a forward pass.
pub(super) struct SequenceInput<'a> {
    /// The tokens that follow those in `cache`.
    pub tokens: &'a [u32],
    pub cache: &'a mut KvCache,
    /// The next tokens to score, if any.
    pub candidates: Option<&'a [u32]>,
}

impl Llama {
    pub fn load(config: Config, weights: &Weights) -> Result<Self> {
        let table = |name| Linear::table(weights, name, config.vocabulary, config.width);
        let tables = || {
            let embeddings = table("model.embed_tokens")?;
            let output =
                if config.tied_embeddings { embeddings.clone() } else { table("lm_head")? };
            Ok((embeddings, output))
        };
        let threads = get_num_threads().min(MAX_LOADING_THREADS);
        let layers = || load_layers(&config, weights, 0..config.layers, threads);
        let ((embeddings, output), layers) = side_by_side(tables, layers)?;
        let norm = weights.tensor("model.norm.weight", &[config.width])?;
        Ok(Self { config, embeddings, layers, norm, output })
    }

    /// Reads every sequence's tokens in one pass, and returns the logits of its candidates.
    ///
    /// The sequences share each product with the weights. No sum runs across tokens there, so a
    /// sequence's logits are the same to the bit whatever it is read with.
    pub fn read(&self, readings: &mut [SequenceInput]) -> Computed<Vec<Option<Vec<f32>>>> {
        let config = &self.config;
        let mut tokens = Vec::new();
        let mut lasts = Vec::new();
        let mut positions = Vec::new();
        for SequenceInput { tokens: own, cache, .. } in &*readings {
            positions.push(Positions::new(config, cache.tokens().len(), own.len()));
            tokens.extend(*own);
            lasts.push(tokens.len() as u32 - 1);
        }
        let mut state = self.embeddings.rows(&tokens)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let input = rms_norm(&state, &layer.attention_norm, config)?;
            let projected = layer.query_key_value.apply(&input)?;
            let caches = readings.iter_mut().map(|reading| reading.cache.layer(config, index));
            let attended = attend(config, &projected, positions.iter().zip(caches))?;
            state = (state + layer.attention_output.apply(&attended)?)?;
            state = (&state + layer.mlp(&state, config)?)?;
        }
        readings.iter_mut().for_each(|reading| reading.cache.commit(reading.tokens));
        self.score(&rms_norm(&select(&state, &lasts)?, &self.norm, config)?, readings)
    }

    /// The logits of each reading's candidates, from its row of `states`.
    fn score(
        &self,
        states: &Tensor,
        readings: &[SequenceInput],
    ) -> Computed<Vec<Option<Vec<f32>>>> {
        let mut scores = vec![None; readings.len()];
        let mut wide_rows = Vec::new();
        let mut wide_candidates = Vec::new();
        for (row, reading) in readings.iter().enumerate() {
            match reading.candidates {
                Some(few) if few.len() <= FEW_CANDIDATES => {
                    scores[row] = Some(self.exact_logits(&states.get(row)?, few)?);
                }
                Some(many) => {
                    wide_rows.push(row as u32);
                    wide_candidates.push(many);
                }
                None => {}
            }
        }
        if !wide_rows.is_empty() {
            let logits = self.output.apply(&select(states, &wide_rows)?)?;
            for (index, (row, many)) in wide_rows.into_iter().zip(wide_candidates).enumerate() {
                let mut logits = select(&logits.get(index)?, many)?.to_vec1()?;
                self.refine(&mut logits, &states.get(row as usize)?, many)?;
                scores[row as usize] = Some(logits);
            }
        }
        Ok(scores)
    }

    fn exact_logits(&self, state: &Tensor, tokens: &[u32]) -> Computed<Vec<f32>> {
        self.output.rows(tokens)?.broadcast_mul(state)?.sum(1)?.to_vec1()
    }

    /// The whole matrix's product rounds the state to 8 bits, by enough to reorder the likeliest
    /// tokens. So those are scored again.
    fn refine(&self, logits: &mut [f32], state: &Tensor, tokens: &[u32]) -> Computed<()> {
        let floor = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max) - CONTENDING_LOGITS;
        let contenders = logits.iter_mut().zip(tokens).filter(|(logit, _)| **logit >= floor);
        let (logits, tokens): (Vec<_>, Vec<u32>) = contenders.unzip();
        if (2..=FEW_CANDIDATES).contains(&tokens.len()) {
            for (logit, exact) in logits.into_iter().zip(self.exact_logits(state, &tokens)?) {
                *logit = exact;
            }
        }
        Ok(())
    }
}

fn select(tensor: &Tensor, rows: &[u32]) -> Computed {
    tensor.index_select(&Tensor::new(rows, &Device::Cpu)?, 0)
}

/// Quantizing is most of a load's time, so the cores share it.
fn load_layers(
    config: &Config,
    weights: &Weights,
    indices: Range<usize>,
    threads: usize,
) -> Result<Vec<Layer>> {
    if threads < 2 {
        return indices.map(|index| Layer::load(config, weights, index)).collect();
    }
    let middle = indices.start + indices.len() * (threads / 2) / threads;
    let (first, second) = side_by_side(
        || load_layers(config, weights, indices.start..middle, threads / 2),
        || load_layers(config, weights, middle..indices.end, threads.div_ceil(2)),
    )?;
    Ok(first.into_iter().chain(second).collect())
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

fn rms_norm(state: &Tensor, weight: &Tensor, config: &Config) -> Computed {
    let squares = state.sqr()?.sum_keepdim(1)?;
    let size = squares.affine(1.0 / config.width as f64, config.norm_epsilon)?.sqrt()?;
    state.broadcast_div(&size)?.broadcast_mul(weight)
}
