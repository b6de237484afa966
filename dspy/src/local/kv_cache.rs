//! The attention keys and values of tokens already read, kept between calls.

use dspy_kernels::KvHead;

use super::config::Config;

const MAX_KEPT: usize = 4;
const MAX_KEPT_BYTES: usize = 1 << 30;
/// A sequence whose memory is used again keeps room for so many tokens of the reply.
const SPARE_TOKENS: usize = 64;
/// A sequence that this many calls have not used is the first to go.
const STALE_AFTER_CALLS: u64 = 32;

/// The keys and values of one sequence of tokens.
pub(super) struct KvCache {
    tokens: Vec<u32>,
    /// Those of each layer in turn.
    heads: Vec<KvHead>,
}

impl KvCache {
    /// The memory that so many tokens take.
    pub fn bytes_for(config: &Config, tokens: usize) -> usize {
        let sizes = [2 * config.layers.len(), config.kv_heads, config.head_width, size_of::<f32>()];
        sizes.into_iter().fold(tokens, usize::saturating_mul)
    }

    pub fn new(config: &Config) -> Self {
        let heads = vec![KvHead::new(config.head_width); config.layers.len() * config.kv_heads];
        Self { tokens: Vec::new(), heads }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn layer(&mut self, config: &Config, index: usize) -> &mut [KvHead] {
        &mut self.heads[index * config.kv_heads..][..config.kv_heads]
    }

    /// Records that every layer has added these tokens.
    pub fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    /// Forgets the tokens after the first `length`.
    pub fn rewind(&mut self, length: usize) {
        self.tokens.truncate(length);
        self.heads.iter_mut().for_each(|head| head.truncate(length));
    }

    /// Grows to the first `length` tokens of `source`, which starts with those that this has.
    fn copy_from(&mut self, source: &Self, length: usize) {
        for (ours, theirs) in self.heads.iter_mut().zip(&source.heads) {
            ours.extend_from(theirs, length);
        }
        self.commit(&source.tokens[self.tokens.len().min(length)..length]);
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
    ) -> KvCache {
        // The sequence that this one would push out lends its memory, and what the two share stays
        // in place. So a run of calls to one signature copies next to nothing.
        let continued = self.caches().position(|cache| start.starts_with(&cache.tokens));
        let spare = continued.or((self.kept.len() == MAX_KEPT).then(|| self.least_useful(start)));
        let mut cache = spare.map_or_else(|| KvCache::new(config), |at| self.kept.remove(at).1);
        cache.rewind(shared_start(&cache.tokens, start));
        cache.heads.iter_mut().for_each(|head| head.shrink_to(2 * start.len() + SPARE_TOKENS));
        let mut sources: Vec<_> = in_use.collect();
        sources.extend(self.caches());
        let shared = sources.into_iter().map(|other| (shared_start(&other.tokens, start), other));
        if let Some((length, source)) = shared.max_by_key(|&(length, _)| length) {
            cache.copy_from(source, length);
        }
        cache
    }

    pub fn keep(&mut self, config: &Config, cache: KvCache) {
        self.calls += 1;
        self.kept.push((self.calls, cache));
        let bytes = |prefixes: &Self| {
            KvCache::bytes_for(config, prefixes.caches().map(|cache| cache.tokens.len()).sum())
        };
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
