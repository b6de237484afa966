//! The attention keys and values of tokens already read, kept between calls.

use candle_core::{DType, Device, Result, Tensor};

use super::config::Config;

/// Tokens are read at most a page at a time, and attention spans whole pages. So a token's sums
/// have the same terms in the same order however the text before it was split up or reused.
pub(super) const PAGE: usize = 128;
const MAX_KEPT: usize = 4;
const MAX_KEPT_BYTES: usize = 1 << 30;
/// A sequence that this many calls have not used is the first to go.
const STALE_AFTER_CALLS: u64 = 32;

/// The keys and values of one sequence of tokens.
#[derive(Default)]
pub(super) struct KvCache {
    tokens: Vec<u32>,
    capacity: usize,
    /// Each layer's keys, then its values, as `[head, capacity, value]`.
    buffers: Vec<Tensor>,
}

impl KvCache {
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// How many more tokens the current page takes.
    pub fn rest_of_page(&self) -> usize {
        PAGE - self.tokens.len() % PAGE
    }

    /// Makes room for `more` tokens.
    pub fn reserve(&mut self, config: &Config, more: usize) -> Result<()> {
        let needed = self.tokens.len() + more;
        if needed > self.capacity {
            *self = self.copy(config, self.tokens.len(), needed)?;
        }
        Ok(())
    }

    /// Stores a layer's keys and values for new tokens, and returns the pages now in use.
    pub fn write(&self, layer: usize, keys: &Tensor, values: &Tensor) -> Result<(Tensor, Tensor)> {
        let append = |buffer: &Tensor, new: &Tensor| {
            buffer.slice_set(new, 1, self.tokens.len())?;
            buffer.narrow(1, 0, (self.tokens.len() + new.dim(1)?).next_multiple_of(PAGE))
        };
        Ok((append(&self.buffers[2 * layer], keys)?, append(&self.buffers[2 * layer + 1], values)?))
    }

    /// Records that every layer has written these tokens.
    pub fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    /// The first `length` tokens, with room for `needed`.
    fn copy(&self, config: &Config, length: usize, needed: usize) -> Result<Self> {
        let capacity = (needed + needed / 8).next_multiple_of(PAGE);
        let shape = (config.kv_heads, capacity, config.head_width);
        let buffers =
            (0..2 * config.layers).map(|_| Tensor::zeros(shape, DType::F32, &Device::Cpu));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        if length > 0 {
            for (new, old) in buffers.iter().zip(&self.buffers) {
                new.slice_set(&old.narrow(1, 0, length)?.contiguous()?, 1, 0)?;
            }
        }
        Ok(Self { tokens: self.tokens[..length].to_vec(), capacity, buffers })
    }

    fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.elem_count() * size_of::<f32>()).sum()
    }

    fn shared_with(&self, tokens: &[u32]) -> usize {
        self.tokens.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

/// The sequences of recent calls, so that a prompt's known start is not read again.
#[derive(Default)]
pub(super) struct Prefixes {
    /// Oldest first, each with the number of the call that made it.
    kept: Vec<(u64, KvCache)>,
    calls: u64,
}

impl Prefixes {
    /// A cache that holds the longest known start of `prompt`, short of its last token.
    pub fn take(&mut self, config: &Config, prompt: &[u32]) -> Result<KvCache> {
        let start = &prompt[..prompt.len().saturating_sub(1)];
        let shared = self.kept.iter().map(|(_, cache)| cache.shared_with(start));
        let Some((index, length)) = shared.enumerate().max_by_key(|&(_, length)| length) else {
            return Ok(KvCache::default());
        };
        let (_, best) = &self.kept[index];
        if length == best.tokens.len() {
            return Ok(self.kept.remove(index).1);
        }
        best.copy(config, length, prompt.len())
    }

    pub fn keep(&mut self, cache: KvCache) {
        self.calls += 1;
        self.kept.push((self.calls, cache));
        while self.kept.len() > MAX_KEPT || self.kept.len() > 1 && self.bytes() > MAX_KEPT_BYTES {
            self.kept.remove(self.least_useful());
        }
    }

    fn bytes(&self) -> usize {
        self.kept.iter().map(|(_, cache)| cache.bytes()).sum()
    }

    /// The sequence that a newer one repeats most of, so that a run of calls to one signature
    /// does not push out the other signatures.
    fn least_useful(&self) -> usize {
        if self.calls - self.kept[0].0 > STALE_AFTER_CALLS {
            return 0;
        }
        let repeated = |&index: &usize| {
            let newer = self.kept[index + 1..].iter();
            newer.map(|(_, cache)| cache.shared_with(&self.kept[index].1.tokens)).max()
        };
        (0..self.kept.len()).rev().max_by_key(repeated).unwrap_or(0)
    }
}
