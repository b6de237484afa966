//! Attention, in which each sequence of a pass sees only its own tokens.
//!
//! Its products are ndarray's. candle's sum in an order that depends on the number of rows, and on
//! Linux each of them reads `/proc/cpuinfo`, which takes longer than the product.

use std::sync::Mutex;

use candle_core::utils::barrier_pool;
use candle_core::{Device, Tensor};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeError};

use super::Computed;
use super::config::Config;
use super::kv_cache::Head;
use crate::util::sync::lock;

/// The cosine and sine by which a token's position rotates one pair of a head's values.
type Rotation = (f32, f32);

/// What every layer needs to know about the new tokens of one sequence.
pub(super) struct Positions {
    count: usize,
    rotations: Vec<Rotation>,
}

/// The work on one sequence of the query heads that share keys and values.
struct AttentionTask<'a> {
    /// A row for each new token: all of its queries, keys and values.
    projected: &'a [f32],
    rotations: &'a [Rotation],
    kv_head: usize,
    cache: &'a mut Head,
    /// Where each token's result goes.
    outputs: Vec<&'a mut [f32]>,
}

impl Positions {
    pub fn new(config: &Config, start: usize, count: usize) -> Self {
        let mut rotations = Vec::new();
        for position in start..start + count {
            let angles =
                config.rope_frequencies.iter().map(|frequency| position as f64 * frequency);
            rotations.extend(angles.map(|angle| (angle.cos() as f32, angle.sin() as f32)));
        }
        Self { count, rotations }
    }
}

/// One layer's attention. `projected` has the tokens of the sequences in turn, and each sequence
/// comes with that layer's part of its cache, to which the tokens are added.
pub(super) fn attend<'a>(
    config: &Config,
    projected: &Tensor,
    sequences: impl Iterator<Item = (&'a Positions, &'a mut [Head])>,
) -> Computed {
    let (tokens, row_width) = projected.dims2()?;
    let projected = projected.flatten_all()?.to_vec1::<f32>()?;
    let mut result = vec![0.0; tokens * config.heads * config.head_width];
    let mut outputs = result.chunks_mut(config.heads / config.kv_heads * config.head_width);
    let mut tasks = Vec::new();
    let mut rest = &projected[..];
    for (Positions { count, rotations }, heads) in sequences {
        let projected = &rest[..count * row_width];
        let first = tasks.len();
        rest = &rest[projected.len()..];
        for (kv_head, cache) in heads.iter_mut().enumerate() {
            tasks.push(AttentionTask { projected, rotations, kv_head, cache, outputs: Vec::new() });
        }
        for (index, output) in outputs.by_ref().take(count * config.kv_heads).enumerate() {
            tasks[first + index % config.kv_heads].outputs.push(output);
        }
    }
    // On candle's threads, which would otherwise spin beside any others.
    let queue = Mutex::new(tasks);
    let outcome = Mutex::new(Ok(()));
    let next = || lock(&queue).pop();
    barrier_pool().execute(|_| {
        if let Err(error) = std::iter::from_fn(&next).try_for_each(|task| task.run(config)) {
            *lock(&outcome) = Err(error);
        }
    });
    drop(queue);
    lock(&outcome).clone().map_err(candle_core::Error::wrap)?;
    Tensor::from_vec(result, (tokens, config.heads * config.head_width), &Device::Cpu)
}

impl AttentionTask<'_> {
    fn run(self, config: &Config) -> Result<(), ShapeError> {
        let Config { heads, kv_heads, head_width: width, .. } = *config;
        let Self { projected, rotations, kv_head, cache, outputs } = self;
        let group = heads / kv_heads;
        let known = cache.keys.len() / width;
        let mut queries = Vec::new();
        let rows = projected.chunks((heads + 2 * kv_heads) * width);
        for (row, rotations) in rows.zip(rotations.chunks(width / 2)) {
            let head = |index: usize| &row[index * width..][..width];
            for query in kv_head * group..(kv_head + 1) * group {
                push_rotated(&mut queries, head(query), rotations);
            }
            push_rotated(&mut cache.keys, head(heads + kv_head), rotations);
            cache.values.extend_from_slice(head(heads + kv_heads + kv_head));
        }
        let seen = known + outputs.len();
        let mut shares = product(matrix(&queries, width)?, matrix(&cache.keys, width)?.t())?;
        for (row, scores) in shares.chunks_mut(seen).enumerate() {
            let (earlier, later) = scores.split_at_mut(known + row / group + 1);
            softmax(earlier, (width as f32).sqrt().recip());
            later.fill(0.0);
        }
        let mixed = product(matrix(&shares, seen)?, matrix(&cache.values, width)?)?;
        for (output, mixed) in outputs.into_iter().zip(mixed.chunks(group * width)) {
            output.copy_from_slice(mixed);
        }
        Ok(())
    }
}

/// Rotary embedding, which pairs each value of a head's first half with one of its second.
fn push_rotated(to: &mut Vec<f32>, head: &[f32], rotations: &[Rotation]) {
    let pairs = || head.iter().zip(&head[rotations.len()..]).zip(rotations);
    to.extend(pairs().map(|((first, second), (cos, sin))| first * cos - second * sin));
    to.extend(pairs().map(|((first, second), (cos, sin))| second * cos + first * sin));
}

fn softmax(scores: &mut [f32], scale: f32) {
    let highest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut total = 0.0;
    for score in &mut *scores {
        *score = ((*score - highest) * scale).exp();
        total += *score;
    }
    scores.iter_mut().for_each(|score| *score /= total);
}

fn matrix(values: &[f32], width: usize) -> Result<ArrayView2<'_, f32>, ShapeError> {
    ArrayView2::from_shape((values.len() / width, width), values)
}

fn product(left: ArrayView2<f32>, right: ArrayView2<f32>) -> Result<Vec<f32>, ShapeError> {
    let shape = (left.nrows(), right.ncols());
    let mut values = vec![0.0; shape.0 * shape.1];
    general_mat_mul(1.0, &left, &right, 0.0, &mut ArrayViewMut2::from_shape(shape, &mut values)?);
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKENS: usize = 300;

    #[test]
    fn a_token_gets_the_same_bits_however_the_text_is_split() -> Computed<()> {
        let mut random = fastrand::Rng::with_seed(3);
        for (heads, kv_heads, head_width) in [(1, 1, 64), (6, 2, 16)] {
            let rope_frequencies = vec![0.1; head_width / 2];
            let config =
                Config { heads, kv_heads, head_width, rope_frequencies, ..Config::default() };
            let shape = (TOKENS, (heads + 2 * kv_heads) * head_width);
            let values = (0..shape.0 * shape.1).map(|_| random.f32() - 0.5).collect();
            let projected = Tensor::from_vec(values, shape, &Device::Cpu)?;
            let in_pieces_of = |length: usize| -> Computed<_> {
                let mut cache = vec![Head::default(); kv_heads];
                let mut rows = Vec::new();
                for start in (0..TOKENS).step_by(length) {
                    let count = length.min(TOKENS - start);
                    let positions = Positions::new(&config, start, count);
                    let sequence = std::iter::once((&positions, &mut cache[..]));
                    let piece = projected.narrow(0, start, count)?;
                    rows.extend(attend(&config, &piece, sequence)?.to_vec2::<f32>()?);
                }
                Ok(rows)
            };
            let whole = in_pieces_of(TOKENS)?;
            for length in [1, 2, 17, 128] {
                assert!(in_pieces_of(length)? == whole, "{heads} heads, {length} at a time");
            }
        }
        Ok(())
    }
}
