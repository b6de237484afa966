//! The forward pass of a decoder, for every architecture that a [`Config`] describes.

use dspy_kernels::{Matrix, Precision, Sequence, on_threads};
use memmap2::Mmap;

use super::config::Config;
use super::kv_cache::KvCache;
use super::linear::{Layout, Linear};
use super::peft::Adapter;
use super::weight_cache::{self, CachedWeights};
use super::weights::Weights;
use crate::error::Result;
use crate::lm::Lora;

/// The most tokens of one sequence that a pass reads. More are no faster, and delay the others.
pub(super) const MAX_READ: usize = 126;

pub(super) struct Decoder {
    pub config: Config,
    /// The weights of every [`Linear`].
    pub buffer: Mmap,
    pub embeddings: Linear,
    pub layers: Vec<Layer>,
    pub norm: Vec<f32>,
    pub output: Linear,
}

pub(super) struct Layer {
    pub attention_norm: Vec<f32>,
    pub query_key_value: Linear,
    /// Those of the queries and of the keys.
    pub head_norms: Option<[Vec<f32>; 2]>,
    pub attention_output: Linear,
    pub mlp_norm: Vec<f32>,
    pub gate_up: Linear,
    pub down: Linear,
}

/// One sequence's part of a forward pass.
pub(super) struct SequenceInput<'a> {
    /// The tokens that follow those in `cache`.
    pub tokens: Vec<u32>,
    pub cache: &'a mut KvCache,
    /// After how many of the last tokens the logits are wanted.
    pub scored: usize,
    /// The only tokens whose logits are wanted, if it is not all of them.
    pub candidates: Option<&'a [u32]>,
}

impl Decoder {
    pub fn load(
        config: Config,
        weights: &Weights,
        precision: Precision,
        lora: Option<&Lora>,
    ) -> Result<Self> {
        let mut layout = Layout::new(weights);
        // These keep 8 bits, as their rounding goes straight into the logits.
        let mut table = |name: &str| {
            let modules = vec![(name.to_owned(), config.vocabulary)];
            layout.add(modules, config.width, false, Precision::Bits8)
        };
        let embeddings = table("model.embed_tokens")?;
        let output = if config.tied_embeddings { embeddings.clone() } else { table("lm_head")? };
        let layers = (0..config.layers.len())
            .map(|index| Layer::load(&config, weights, &mut layout, precision, index))
            .collect::<Result<Vec<_>>>()?;
        let norm = weights.vector("model.norm.weight", config.width)?;
        let adapter = lora.map(|lora| Adapter::load(lora, layers.iter().flat_map(Layer::linears)));
        let cache = CachedWeights::of(weights.folder(), precision, lora);
        let buffer = weight_cache::quantized(&layout, cache, adapter.transpose()?.as_ref())?;
        Ok(Self { config, buffer, embeddings, layers, norm, output })
    }

    /// Reads every sequence's tokens in one pass. It gives a row of logits for each token that is
    /// scored, in order.
    ///
    /// The sequences share each product with the weights. No sum runs across tokens there, so a
    /// sequence's logits are the same to the bit whatever it is read with.
    pub fn read(&self, sequences: &mut [SequenceInput]) -> Matrix {
        let mut tokens = Vec::new();
        let mut positions = Vec::new();
        let mut scored_rows = Vec::new();
        for sequence in &*sequences {
            let start = sequence.cache.tokens().len();
            positions.extend(start..start + sequence.tokens.len());
            tokens.extend(&sequence.tokens);
            scored_rows.extend(tokens.len() - sequence.scored..tokens.len());
        }
        let rotations = self.config.rope.rotations(positions.into_iter());
        let residual = self.config.multipliers.residual;
        on_threads(|| {
            let mut state = self.embed(&tokens);
            for (index, layer) in self.layers.iter().enumerate() {
                let mut attended = self.attend(index, &state, &rotations, sequences);
                if index + 1 == self.layers.len() {
                    // The other tokens have left their keys and values, and are needed no more.
                    state = state.select(&scored_rows);
                    attended = attended.select(&scored_rows);
                }
                state.add(&layer.attention_output.apply(&self.buffer, &attended), residual);
                let both = layer.gate_up.apply(&self.buffer, &self.normed(&state, &layer.mlp_norm));
                state.add(&layer.down.apply(&self.buffer, &both.swiglu()), residual);
            }
            sequences.iter_mut().for_each(|sequence| sequence.cache.commit(&sequence.tokens));
            self.logits(&state, sequences)
        })
    }

    pub fn embed(&self, tokens: &[u32]) -> Matrix {
        let mut state = self.embeddings.weights(&self.buffer).rows(tokens);
        state.scale(self.config.multipliers.embedding);
        state
    }

    fn attend(
        &self,
        index: usize,
        state: &Matrix,
        rotations: &Matrix,
        sequences: &mut [SequenceInput],
    ) -> Matrix {
        let config = &self.config;
        let layer = &self.layers[index];
        let input = self.normed(state, &layer.attention_norm);
        let mut projected = layer.query_key_value.apply(&self.buffer, &input);
        let queries = 0..config.query_width();
        let keys = queries.end..queries.end + config.key_width();
        if let Some([query_norm, key_norm]) = &layer.head_norms {
            projected.rms_norm(queries, query_norm, config.norm_epsilon);
            projected.rms_norm(keys.clone(), key_norm, config.norm_epsilon);
        }
        if config.layers[index].has_rope {
            projected.rotate(0..keys.end, rotations);
        }
        let sequences = sequences.iter_mut().map(|sequence| Sequence {
            tokens: sequence.tokens.len(),
            heads: sequence.cache.layer(config, index),
        });
        config.attention(index).apply(&projected, sequences.collect())
    }

    fn logits(&self, state: &Matrix, sequences: &[SequenceInput]) -> Matrix {
        let mut state = self.normed(state, &self.norm);
        state.scale(self.config.multipliers.logits);
        let scored = sequences.iter().filter(|sequence| sequence.scored > 0);
        let output = self.output.weights(&self.buffer);
        match scored.map(|sequence| sequence.candidates).collect::<Option<Vec<_>>>() {
            Some(candidates) => output.apply_for(&state, &candidates),
            None => output.apply(&state),
        }
    }

    fn normed(&self, state: &Matrix, weights: &[f32]) -> Matrix {
        let mut normed = state.clone();
        normed.rms_norm(0..state.width(), weights, self.config.norm_epsilon);
        normed
    }
}

impl Layer {
    fn load(
        config: &Config,
        weights: &Weights,
        layout: &mut Layout,
        precision: Precision,
        index: usize,
    ) -> Result<Self> {
        let Config { width, mlp_width, head_width, biases, .. } = *config;
        let queries = config.query_width();
        let keys = config.key_width();
        let prefix = format!("model.layers.{index}");
        let norm = |name, length| weights.vector(&format!("{prefix}.{name}.weight"), length);
        let mut linear = |modules: &[(&str, usize)], inputs, has_bias| {
            let named = modules.iter().map(|(name, rows)| (format!("{prefix}.{name}"), *rows));
            layout.add(named.collect(), inputs, has_bias, precision)
        };
        let mut head_norms = None;
        if config.has_head_norms {
            head_norms = Some([
                norm("self_attn.q_norm", head_width)?,
                norm("self_attn.k_norm", head_width)?,
            ]);
        }
        let projections =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        let gate_and_up = [("mlp.gate_proj", mlp_width), ("mlp.up_proj", mlp_width)];
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            query_key_value: linear(&projections, width, biases.query_key_value)?,
            head_norms,
            attention_output: linear(
                &[("self_attn.o_proj", width)],
                queries,
                biases.attention_output,
            )?,
            mlp_norm: norm("post_attention_layernorm", width)?,
            gate_up: linear(&gate_and_up, width, biases.mlp)?,
            down: linear(&[("mlp.down_proj", width)], mlp_width, biases.mlp)?,
        })
    }

    pub fn linears(&self) -> [&Linear; 4] {
        [&self.query_key_value, &self.attention_output, &self.gate_up, &self.down]
    }
}
