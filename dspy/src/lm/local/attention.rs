//! Attention, in which each sequence of a pass sees only its own tokens.

use candle_core::{D, Device, Tensor};

use super::Computed;
use super::config::Config;
use super::kv_cache::{KvCache, PAGE};

/// With fewer rows than this, the matrix library sums in another order.
const MIN_ROWS: usize = 3;

/// What every layer needs to know about where the tokens of a pass stand.
pub(super) struct Attention<'a> {
    config: &'a Config,
    cos: Tensor,
    sin: Tensor,
    sequences: Vec<Sequence<'a>>,
}

struct Sequence<'a> {
    cache: &'a KvCache,
    first_row: usize,
    /// A row for each new token, with minus infinity where it would see a later one.
    mask: Tensor,
}

impl<'a> Attention<'a> {
    /// For a pass that adds so many tokens to each cache.
    pub fn new(
        config: &'a Config,
        additions: impl Iterator<Item = (&'a KvCache, usize)>,
    ) -> Computed<Self> {
        let (mut cos, mut sin, mut sequences, mut rows) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let table = |values, shape: (_, _)| Tensor::from_vec(values, shape, &Device::Cpu);
        for (cache, count) in additions {
            let start = cache.tokens().len();
            let span = (start + count).next_multiple_of(PAGE);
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
            sequences.push(Sequence { cache, first_row: rows, mask: table(mask, (count, span))? });
            rows += count;
        }
        let shape = (rows, config.head_width);
        Ok(Self { config, cos: table(cos, shape)?, sin: table(sin, shape)?, sequences })
    }

    /// `projected` has a row for each token: its queries, keys and values.
    pub fn apply(&self, projected: &Tensor, layer: usize) -> Computed {
        let Config { heads, kv_heads, head_width, .. } = *self.config;
        let rows = projected.dim(0)?;
        let by_head = projected.reshape((rows, (), head_width))?.transpose(0, 1)?.contiguous()?;
        let rotated = self.rotate(&by_head.narrow(0, 0, heads + kv_heads)?)?;
        let queries = (rotated.narrow(0, 0, heads)? / (head_width as f64).sqrt())?;
        let keys = rotated.narrow(0, heads, kv_heads)?;
        let values = by_head.narrow(0, heads + kv_heads, kv_heads)?;
        let each = self.sequences.iter().map(|Sequence { cache, first_row, mask }| {
            let own = |all: &Tensor| all.narrow(1, *first_row, mask.dim(0)?)?.contiguous();
            let (keys, values) = cache.write(layer, &own(&keys)?, &own(&values)?)?;
            attend(&own(&queries)?, &keys, &values, mask)?.transpose(0, 1)?.flatten_from(1)
        });
        Tensor::cat(&each.collect::<Computed<Vec<_>>>()?, 0)
    }

    /// Rotary embedding of `[head, token, value]`.
    fn rotate(&self, heads: &Tensor) -> Computed {
        let halves = heads.chunk(2, 2)?;
        let swapped = Tensor::cat(&[halves[1].contiguous()?, halves[0].contiguous()?], 2)?;
        heads.broadcast_mul(&self.cos)? + swapped.broadcast_mul(&self.sin)?
    }
}

/// All but the mask are `[head, token, value]`, and so is the result.
fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, mask: &Tensor) -> Computed {
    let (heads, count, _) = queries.dims3()?;
    let scores = product(queries, &keys.t()?)?.reshape((heads, count, ()))?.broadcast_add(mask)?;
    let shares = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
    mix(&shares, values)?.reshape(queries.shape())?.broadcast_div(&shares.sum_keepdim(D::Minus1)?)
}

/// `shares` times `values`, in runs that the matrix library does not split further: where it would
/// split them depends on the number of rows, and changes the rounding.
fn mix(shares: &Tensor, values: &Tensor) -> Computed {
    const RUN: usize = 512;
    let seen = values.dim(1)?;
    let run = |start| {
        let length = RUN.min(seen - start);
        product(&shares.narrow(2, start, length)?, &values.narrow(1, start, length)?)
    };
    (RUN..seen).step_by(RUN).try_fold(run(0)?, |sum, start| sum + run(start)?)
}

/// The heads that share keys become rows of one product, so the cache is never copied.
fn product(by_head: &Tensor, shared: &Tensor) -> Computed {
    let grouped = by_head.reshape((shared.dim(0)?, (), by_head.dim(2)?))?;
    let rows = grouped.dim(1)?;
    grouped.pad_with_zeros(1, 0, MIN_ROWS.saturating_sub(rows))?.matmul(shared)?.narrow(1, 0, rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gets_the_same_bits_however_many_are_read_with_it() -> Computed<()> {
        let mut random = fastrand::Rng::with_seed(3);
        let mut tensor = |shape: &[usize]| {
            let values = (0..shape.iter().product()).map(|_| random.f32() - 0.5).collect();
            Tensor::from_vec(values, shape, &Device::Cpu)
        };
        for (heads, width, seen) in
            [(2, 64, PAGE), (4, 64, PAGE), (6, 64, 5 * PAGE), (2, 128, 9 * PAGE)]
        {
            let (keys, values) = (tensor(&[2, seen, width])?, tensor(&[2, seen, width])?);
            let (queries, mask) = (tensor(&[heads, PAGE, width])?, tensor(&[PAGE, seen])?);
            let first_token = |count| {
                let (queries, mask) = (queries.narrow(1, 0, count)?, mask.narrow(0, 0, count)?);
                attend(&queries, &keys, &values, &mask)?.get_on_dim(1, 0)?.to_vec2::<f32>()
            };
            for count in [1, 2, 3, 17, 70] {
                assert!(first_token(count)? == first_token(PAGE)?, "{count} of {heads} heads");
            }
        }
        Ok(())
    }
}
