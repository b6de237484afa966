//! The decoder with an adapter beside its layers, written in candle's operations for their gradients.

use std::sync::Arc;

use candle_core::{D, Device, Tensor, Var};
use dspy_kernels::map_in_parallel;

use super::ops::{Frozen, product, tensor};
use super::{Computed, Example, LORA_SCALE};
use crate::local::decoder::Decoder;

/// An adapter's matrices: `A` and then `B` of each module, in the order of [`Network::modules`].
pub(super) type Matrices = Vec<Tensor>;

pub(super) struct Network {
    pub decoder: Arc<Decoder>,
    layers: Vec<[Frozen; 4]>,
    output: Frozen,
}

/// A module that the adapter changes.
pub(super) struct AdaptedModule<'a> {
    pub name: &'a str,
    pub inputs: usize,
    pub outputs: usize,
}

/// The cosines and sines of one example's positions, as wide as half a head.
struct Rotations {
    cosines: Tensor,
    sines: Tensor,
}

impl Network {
    pub fn new(decoder: Decoder) -> Self {
        let decoder = Arc::new(decoder);
        let layers = map_in_parallel(decoder.layers.iter().collect(), |layer| {
            layer.linears().map(|linear| Frozen::new(&decoder, linear))
        });
        Self { output: Frozen::new(&decoder, &decoder.output), layers, decoder }
    }

    pub fn modules(&self) -> impl Iterator<Item = AdaptedModule<'_>> {
        let linears = self.decoder.layers.iter().flat_map(|layer| layer.linears());
        linears.flat_map(|linear| {
            let inputs = linear.shape.inputs;
            linear.modules.iter().map(move |(name, outputs)| AdaptedModule {
                name,
                inputs,
                outputs: *outputs,
            })
        })
    }

    /// The sum of the cross-entropies of the reply's tokens, and its gradient for each matrix.
    ///
    /// Only each layer's input is kept on the way forward, and the layer is computed again on the
    /// way back. So memory holds the graph of one layer, and not of all.
    pub fn gradients(&self, adapter: &Matrices, example: &Example) -> Computed<(f32, Matrices)> {
        let read = &example.tokens[..example.tokens.len() - 1];
        let rotations = self.rotations(read.len())?;
        let by_layer: Vec<_> = adapter.chunks(adapter.len() / self.layers.len()).collect();
        let mut state = tensor(self.decoder.embed(read))?;
        let mut inputs = Vec::new();
        for (index, matrices) in by_layer.iter().enumerate() {
            let next = self.layer(index, &state, matrices, &rotations)?;
            inputs.push(std::mem::replace(&mut state, next));
        }

        let state = Var::from_tensor(&state)?;
        let loss = self.loss(&state, example)?;
        let mut upstream = gradients_of(&loss, &[state])?.remove(0);
        let mut gradients = Vec::new();
        for (index, (input, matrices)) in inputs.iter().zip(by_layer).enumerate().rev() {
            let variables = [input].into_iter().chain(matrices).map(Var::from_tensor);
            let variables = variables.collect::<Computed<Vec<_>>>()?;
            let tracked: Vec<_> =
                variables.iter().map(|variable| variable.as_tensor().clone()).collect();
            let output = self.layer(index, &tracked[0], &tracked[1..], &rotations)?;
            let mut own = gradients_of(&(output * upstream)?, &variables)?;
            upstream = own.remove(0);
            gradients.push(own);
        }
        gradients.reverse();
        Ok((loss.to_scalar()?, gradients.concat()))
    }

    fn layer(
        &self,
        index: usize,
        state: &Tensor,
        matrices: &[Tensor],
        rotations: &Rotations,
    ) -> Computed {
        let config = &self.decoder.config;
        let layer = &self.decoder.layers[index];
        let residual = f64::from(config.multipliers.residual);
        let mut pairs = matrices.chunks(2);
        let mut linears = self.layers[index].iter().zip(layer.linears());
        // Each call takes the layer's next stack of modules, and gives each one's output.
        let mut next_outputs = |input: &Tensor| -> Computed<Vec<Tensor>> {
            let Some((frozen, linear)) = linears.next() else {
                candle_core::bail!("no layer is left")
            };
            let stacked = frozen.apply(input)?;
            let mut first = 0;
            let mut outputs = Vec::new();
            for ((_, width), pair) in linear.modules.iter().zip(&mut pairs) {
                let change = product(&(product(input, &pair[0])? * LORA_SCALE)?, &pair[1])?;
                outputs.push((stacked.narrow(1, first, *width)? + change)?);
                first += width;
            }
            Ok(outputs)
        };

        let projected = next_outputs(&self.rms_norm(state, &layer.attention_norm)?)?;
        let attended = next_outputs(&self.attend(index, &projected, rotations)?)?;
        let state = (state + (&attended[0] * residual)?)?;
        let gate_and_up = next_outputs(&self.rms_norm(&state, &layer.mlp_norm)?)?;
        let fed = next_outputs(&(gate_and_up[0].silu()? * &gate_and_up[1])?)?;
        state + (&fed[0] * residual)?
    }

    /// `projected` has the queries, the keys and the values.
    fn attend(&self, index: usize, projected: &[Tensor], rotations: &Rotations) -> Computed {
        let config = &self.decoder.config;
        let attention = config.attention(index);
        let tokens = projected[0].dim(0)?;
        let by_head = |part: &Tensor| {
            part.reshape((tokens, (), config.head_width))?.transpose(0, 1)?.contiguous()
        };
        let (mut queries, mut keys) = (by_head(&projected[0])?, by_head(&projected[1])?);
        if let Some([query_norm, key_norm]) = &self.decoder.layers[index].head_norms {
            queries = self.rms_norm(&queries, query_norm)?;
            keys = self.rms_norm(&keys, key_norm)?;
        }
        if config.layers[index].has_rope {
            queries = rotations.apply(&queries)?;
            keys = rotations.apply(&keys)?;
        }
        // The heads that share keys become one head with more rows.
        let queries = (queries * f64::from(attention.scale))?.reshape((
            config.kv_heads,
            (),
            config.head_width,
        ))?;
        let scores = product(&queries, &keys)?.reshape((config.heads, tokens, tokens))?;

        let mut mask = vec![f32::NEG_INFINITY; tokens * tokens];
        for (position, row) in mask.chunks_mut(tokens).enumerate() {
            row[attention.visibility.seen_from(position, tokens)].fill(0.0);
        }
        let mask = Tensor::from_vec(mask, (tokens, tokens), &Device::Cpu)?;
        // The shift changes no share, so it needs no gradient.
        let shift =
            mask.broadcast_sub(&scores.detach().broadcast_add(&mask)?.max_keepdim(D::Minus1)?)?;
        let weights = (scores + shift)?.exp()?.reshape((config.kv_heads, (), tokens))?;
        let mixed = product(&weights, &by_head(&projected[2])?.t()?)?;
        let mixed = mixed.broadcast_div(&weights.sum_keepdim(D::Minus1)?)?;
        mixed.reshape((config.heads, tokens, ()))?.transpose(0, 1)?.reshape((tokens, ()))
    }

    fn loss(&self, state: &Tensor, example: &Example) -> Computed {
        let reply = &example.tokens[example.reply_start..];
        let state = state.narrow(0, example.reply_start - 1, reply.len())?;
        let scale = f64::from(self.decoder.config.multipliers.logits);
        let logits = self.output.apply(&(self.rms_norm(&state, &self.decoder.norm)? * scale)?)?;
        let logits = logits.broadcast_sub(&logits.detach().max_keepdim(1)?)?;
        let chosen = logits.gather(&Tensor::new(reply, &Device::Cpu)?.unsqueeze(1)?, 1)?;
        (logits.exp()?.sum_keepdim(1)?.log()? - chosen)?.sum_all()
    }

    fn rms_norm(&self, state: &Tensor, weights: &[f32]) -> Computed {
        let epsilon = f64::from(self.decoder.config.norm_epsilon);
        let inverse = (state.sqr()?.mean_keepdim(D::Minus1)? + epsilon)?.sqrt()?.recip()?;
        state.broadcast_mul(&inverse)?.broadcast_mul(&Tensor::new(weights, &Device::Cpu)?)
    }

    fn rotations(&self, tokens: usize) -> Computed<Rotations> {
        let halves = tensor(self.decoder.config.rope.rotations(0..tokens))?.chunk(2, 1)?;
        Ok(Rotations { cosines: halves[0].contiguous()?, sines: halves[1].contiguous()? })
    }
}

impl Rotations {
    fn apply(&self, heads: &Tensor) -> Computed {
        let halves = heads.chunk(2, D::Minus1)?;
        let (first, second) = (&halves[0], &halves[1]);
        let new_first =
            (first.broadcast_mul(&self.cosines)? - second.broadcast_mul(&self.sines)?)?;
        let new_second =
            (second.broadcast_mul(&self.cosines)? + first.broadcast_mul(&self.sines)?)?;
        Tensor::cat(&[new_first, new_second], D::Minus1)
    }
}

/// The gradient of the sum of `result` for each variable.
fn gradients_of(result: &Tensor, variables: &[Var]) -> Computed<Vec<Tensor>> {
    let store = result.backward()?;
    let of = |variable: &Var| match store.get(variable) {
        Some(gradient) => Ok(gradient.detach()),
        None => variable.zeros_like(),
    };
    variables.iter().map(of).collect()
}
