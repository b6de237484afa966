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

    /// About how much memory so many tokens take.
    pub fn bytes_for(config: &Config, tokens: usize) -> usize {
        let sizes = [2 * config.layers, config.kv_heads, config.head_width, size_of::<f32>()];
        sizes.into_iter().fold(tokens, usize::saturating_mul)
    }

    /// Makes room for `needed` tokens in all.
    pub fn reserve(&mut self, config: &Config, needed: usize) -> Result<()> {
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = (needed + needed / 8).next_multiple_of(PAGE);
        let shape = (config.kv_heads, capacity, config.head_width);
        let zeros = |_| Tensor::zeros(shape, DType::F32, &Device::Cpu);
        let buffers = (0..2 * config.layers).map(zeros).collect::<Result<_>>()?;
        let old = std::mem::replace(self, Self { tokens: Vec::new(), capacity, buffers });
        self.copy_from(&old, old.tokens.len())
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

    /// Grows to the first `length` tokens of `source`, which starts with those that this has.
    fn copy_from(&mut self, source: &Self, length: usize) -> Result<()> {
        let start = self.tokens.len();
        if length > start {
            for (ours, theirs) in self.buffers.iter().zip(&source.buffers) {
                ours.slice_set(&theirs.narrow(1, start, length - start)?.contiguous()?, 1, start)?;
            }
            self.commit(&source.tokens[start..length]);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.elem_count() * size_of::<f32>()).sum()
    }
}

/// How many tokens two sequences start with in common.
pub(super) fn shared_start(one: &[u32], other: &[u32]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// The sequences of recent calls, so that a prompt's known start is not read again.
#[derive(Default)]
pub(super) struct Prefixes {
    /// Oldest first, each with the number of the call that made it.
    kept: Vec<(u64, KvCache)>,
    calls: u64,
}

impl Prefixes {
    pub fn caches(&self) -> impl Iterator<Item = &KvCache> {
        self.kept.iter().map(|(_, cache)| cache)
    }

    /// A cache that holds as much of `start` as any does that is kept or `in_use`.
    pub fn take<'a>(
        &mut self,
        config: &Config,
        start: &[u32],
        in_use: impl Iterator<Item = &'a KvCache>,
    ) -> Result<KvCache> {
        // The sequence that this one would push out lends its memory, and what the two share stays
        // in place. So a run of calls to one signature copies next to nothing.
        let continued = self.caches().position(|cache| start.starts_with(&cache.tokens));
        let spare = continued.or((self.kept.len() == MAX_KEPT).then(|| self.least_useful(start)));
        let mut cache = spare.map(|index| self.kept.remove(index).1).unwrap_or_default();
        cache.tokens.truncate(shared_start(&cache.tokens, start));
        cache.reserve(config, start.len() + 1)?;
        let mut sources: Vec<_> = in_use.collect();
        sources.extend(self.caches());
        let shared = sources.into_iter().map(|other| (shared_start(&other.tokens, start), other));
        if let Some((length, source)) = shared.max_by_key(|&(length, _)| length) {
            cache.copy_from(source, length)?;
        }
        Ok(cache)
    }

    pub fn keep(&mut self, cache: KvCache) {
        self.calls += 1;
        self.kept.push((self.calls, cache));
        let bytes = |prefixes: &Self| prefixes.caches().map(KvCache::bytes).sum::<usize>();
        while self.kept.len() > MAX_KEPT || self.kept.len() > 1 && bytes(self) > MAX_KEPT_BYTES {
            self.kept.remove(self.least_useful(&[]));
        }
    }

    /// The sequence that a newer one, or the one `coming`, repeats most of. So a run of calls to
    /// one signature does not push out the other signatures.
    fn least_useful(&self, coming: &[u32]) -> usize {
        if self.calls - self.kept[0].0 > STALE_AFTER_CALLS {
            return 0;
        }
        let repeated = |&index: &usize| {
            let newer = self.caches().skip(index + 1).map(KvCache::tokens).chain([coming]);
            newer.map(|tokens| shared_start(tokens, &self.kept[index].1.tokens)).max()
        };
        (0..self.kept.len()).rev().max_by_key(repeated).unwrap_or(0)
    }
}
