//! Scaled dot-product attention, in which each sequence of a pass sees only its own tokens.

use std::ops::Range;

use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use crate::cpu::{Cpu, Instructions, Kernel};
use crate::dense::{PANEL, multiply, set_output};
use crate::matrix::Matrix;

/// The queries that are scored together. Their scores stay in the CPU's cache.
const QUERIES_AT_ONCE: usize = 24;

/// The keys and values that one head has of a sequence's tokens, laid out for their products.
#[derive(Debug, Clone)]
pub struct KvHead {
    width: usize,
    tokens: usize,
    /// A panel for each [`PANEL`] tokens.
    keys: Vec<[f32; PANEL]>,
    /// A panel for each [`PANEL`] of the head's columns.
    values: Vec<Vec<[f32; PANEL]>>,
}

impl KvHead {
    /// An empty one, for a head with `width` columns.
    pub fn new(width: usize) -> Self {
        Self { width, tokens: 0, keys: Vec::new(), values: vec![Vec::new(); width.div_ceil(PANEL)] }
    }

    /// Forgets the tokens after the first `tokens`.
    pub fn truncate(&mut self, tokens: usize) {
        self.tokens = self.tokens.min(tokens);
        self.keys.truncate(self.tokens.div_ceil(PANEL) * self.width);
        self.values.iter_mut().for_each(|panel| panel.truncate(tokens));
    }

    /// Frees the memory that so many tokens would not need.
    pub fn shrink_to(&mut self, tokens: usize) {
        self.keys.shrink_to(tokens.div_ceil(PANEL) * self.width);
        self.values.iter_mut().for_each(|panel| panel.shrink_to(tokens));
    }

    /// Grows to the first `tokens` of `source`, which starts with those that this has.
    pub fn extend_from(&mut self, source: &Self, tokens: usize) {
        if tokens <= self.tokens {
            return;
        }
        self.keys.truncate(self.tokens / PANEL * self.width);
        self.keys.extend(&source.keys[self.keys.len()..tokens.div_ceil(PANEL) * self.width]);
        for (ours, theirs) in self.values.iter_mut().zip(&source.values) {
            ours.extend(&theirs[self.tokens..tokens]);
        }
        self.tokens = tokens;
    }

    #[inline(always)]
    fn push(&mut self, key: &[f32], value: &[f32]) {
        set_output(&mut self.keys, self.tokens, key);
        for (panel, columns) in self.values.iter_mut().zip(value.chunks(PANEL)) {
            let mut padded = [0.0; PANEL];
            padded[..columns.len()].copy_from_slice(columns);
            panel.push(padded);
        }
        self.tokens += 1;
    }
}

/// Which tokens of its sequence a token sees.
#[derive(Debug, Clone, Copy)]
pub enum Visibility {
    /// All of them, as in an encoder.
    All,
    /// Itself and those before it, and at most this many.
    Latest(usize),
}

impl Visibility {
    /// The positions that are seen from `position`, in a sequence of `length` tokens.
    #[inline(always)]
    pub fn seen_from(self, position: usize, length: usize) -> Range<usize> {
        match self {
            Self::All => 0..length,
            Self::Latest(window) => (position + 1).saturating_sub(window)..position + 1,
        }
    }
}

/// One sequence's part of a pass.
#[derive(Debug)]
pub struct Sequence<'a> {
    /// How many new tokens it has.
    pub tokens: usize,
    /// What each head has of its earlier tokens. The new ones are added.
    pub heads: &'a mut [KvHead],
}

/// The shape of one layer's attention.
#[derive(Debug, Clone, Copy)]
pub struct Attention {
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys and values, which groups of query heads share.
    pub kv_heads: usize,
    /// The columns of one head.
    pub head_width: usize,
    /// What the scores are multiplied by before the softmax.
    pub scale: f32,
    /// Which tokens a token sees.
    pub visibility: Visibility,
}

impl Attention {
    /// The heads' results for each token. `projected` has the new tokens of the sequences in turn,
    /// each with its queries, then its keys and then its values.
    pub fn apply(&self, projected: &Matrix, sequences: Vec<Sequence>) -> Matrix {
        let mut result = Matrix::zeros(projected.height(), self.heads * self.head_width);
        let bands = result.bands(self.heads / self.kv_heads * self.head_width);
        let mut bands: Vec<_> = bands.into_iter().map(Vec::into_iter).collect();
        let mut tasks = Vec::new();
        let mut first_row = 0;
        for Sequence { tokens, heads } in sequences {
            for (kv_head, (cache, band)) in heads.iter_mut().zip(&mut bands).enumerate() {
                let outputs = band.take(tokens).collect();
                tasks.push(HeadTask { shape: self, projected, first_row, kv_head, cache, outputs });
            }
            first_row += tokens;
        }
        Instructions::chosen().run_all(tasks);
        result
    }
}

/// The work on one sequence of the query heads that share keys and values.
struct HeadTask<'a> {
    shape: &'a Attention,
    projected: &'a Matrix,
    first_row: usize,
    kv_head: usize,
    cache: &'a mut KvHead,
    /// Where each new token's results go.
    outputs: Vec<&'a mut [f32]>,
}

impl Kernel for HeadTask<'_> {
    #[inline(always)]
    fn run<C: Cpu>(self, cpu: C) {
        let Attention { heads, kv_heads, head_width: width, scale, visibility } = *self.shape;
        let Self { kv_head, cache, .. } = self;
        let group = heads / kv_heads;
        let length = cache.tokens + self.outputs.len();
        let mut queries = Vec::new();
        let mut seen = Vec::new();
        let mut outputs = Vec::new();
        for (row, output) in (self.first_row..).zip(self.outputs) {
            let head = |index: usize| &self.projected.row(row)[index * width..][..width];
            for (index, output) in output.chunks_mut(width).enumerate() {
                queries.push(head(kv_head * group + index));
                seen.push(visibility.seen_from(cache.tokens, length));
                outputs.push(output);
            }
            cache.push(head(heads + kv_head), head(heads + kv_heads + kv_head));
        }

        let mut scores = Matrix::zeros(queries.len().clamp(1, QUERIES_AT_ONCE), length.max(1));
        let batches = queries.chunks(QUERIES_AT_ONCE).zip(seen.chunks(QUERIES_AT_ONCE));
        for ((queries, seen), outputs) in batches.zip(outputs.chunks_mut(QUERIES_AT_ONCE)) {
            let any_seen = seen[0].start..seen[seen.len() - 1].end;
            let mut scores: Vec<_> = scores.rows_mut().take(queries.len()).collect();
            for panel in any_seen.start / PANEL..any_seen.end.div_ceil(PANEL) {
                let keys = &cache.keys[panel * width..][..width];
                multiply(cpu.isa(), queries, keys, &mut scores, panel * PANEL);
            }
            // A share of zero leaves a sum as it is, so the other queries do not change a result.
            for (scores, seen) in scores.iter_mut().zip(seen) {
                scores[any_seen.start..seen.start].fill(0.0);
                scores[seen.end..any_seen.end].fill(0.0);
                scores[seen.clone()].iter_mut().for_each(|score| *score *= scale);
                Softmax::new_mut(&mut scores[seen.clone()]).eval(cpu.isa());
            }
            let shares: Vec<_> = scores.iter().map(|shares| &shares[any_seen.clone()]).collect();
            for (panel, values) in cache.values.iter().enumerate() {
                multiply(cpu.isa(), &shares, &values[any_seen.clone()], outputs, panel * PANEL);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKENS: usize = 150;

    fn shapes() -> [Attention; 2] {
        let shape = |heads, kv_heads, head_width, window| {
            let visibility = Visibility::Latest(window);
            Attention { heads, kv_heads, head_width, scale: 0.3, visibility }
        };
        [shape(1, 1, 64, usize::MAX), shape(6, 2, 40, 37)]
    }

    fn read(
        shape: &Attention,
        projected: &Matrix,
        rows: Range<usize>,
        heads: &mut [KvHead],
    ) -> Vec<f32> {
        let sequence = Sequence { tokens: rows.len(), heads };
        shape.apply(&projected.select(&Vec::from_iter(rows)), vec![sequence]).into_values()
    }

    #[test]
    fn a_token_gets_the_same_bits_however_its_sequence_was_read() {
        let mut random = fastrand::Rng::with_seed(3);
        for shape in shapes() {
            let width = (shape.heads + 2 * shape.kv_heads) * shape.head_width;
            let projected = Matrix::random(TOKENS, width, &mut random);
            let empty = vec![KvHead::new(shape.head_width); shape.kv_heads];
            let mut full = empty.clone();
            let whole = read(&shape, &projected, 0..TOKENS, &mut full);
            for length in [1, 2, 17, 128] {
                let mut heads = empty.clone();
                let mut pieces = Vec::new();
                for start in (0..TOKENS).step_by(length) {
                    // Tokens that are read and then dropped leave nothing behind.
                    read(&shape, &projected, 5..9, &mut heads);
                    heads.iter_mut().for_each(|head| head.truncate(start));
                    let rows = start..TOKENS.min(start + length);
                    pieces.extend(read(&shape, &projected, rows, &mut heads));
                }
                assert!(pieces == whole, "{length} at a time");
            }

            let mut copied = empty.clone();
            read(&shape, &projected, 0..40, &mut copied);
            copied.iter_mut().zip(&full).for_each(|(ours, theirs)| ours.extend_from(theirs, 70));
            assert!(whole.ends_with(&read(&shape, &projected, 70..TOKENS, &mut copied)));
        }
    }
}
