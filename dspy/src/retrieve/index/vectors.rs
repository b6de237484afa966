//! Exact cosine search.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Passage;

/// One model's vectors for one text agree more closely than this, whatever its hardware.
const SAME_MODEL_COSINE: f32 = 0.98;

pub(super) struct Vectors {
    pub embedder: Embedder,
    /// A vector of length one for each passage. All have the same dimensions.
    pub rows: Vec<Vec<f32>>,
    /// Whether the embedder is known to be the one that made `rows`. A name does not prove it:
    /// many servers answer to any.
    pub is_verified: AtomicBool,
}

impl Vectors {
    pub async fn scores(
        &self,
        cx: &Context,
        query: &str,
        passages: &[Passage],
    ) -> Result<Vec<f32>> {
        let Some(first) = self.rows.first() else { return Ok(Vec::new()) };
        let mut texts = vec![self.embedder.query_input(query)?];
        let mut cx = cx.clone();
        if !self.is_verified.load(Relaxed) {
            // A cache goes by the name too, so it would give the old model's vector.
            cx = cx.without_cache();
            texts.push(self.embedder.passage_input(0, &passages[0].text)?);
        }
        let embedded = cx.embed(&self.embedder, &texts).await?;
        let agrees = |again: &Vec<f32>| again == first || dot(again, first) >= SAME_MODEL_COSINE;
        if embedded[0].len() != first.len() || !embedded[1..].iter().all(agrees) {
            let message = format!(
                "{} no longer gives the vectors that the index holds, so another model is behind \
                 that name; use the first one, or build the index again",
                self.embedder.model()
            );
            return Err(Error::new(ErrorKind::Load, message));
        }
        self.is_verified.store(true, Relaxed);
        Ok(self.rows.iter().map(|row| dot(row, &embedded[0])).collect())
    }
}

/// The dot product. It is summed in lanes, which the compiler turns into vector instructions.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
