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

impl Clone for Vectors {
    fn clone(&self) -> Self {
        let is_verified = self.is_verified.load(Relaxed).into();
        Self { embedder: self.embedder.clone(), rows: self.rows.clone(), is_verified }
    }
}

impl Vectors {
    pub async fn scores(
        &self,
        cx: &Context,
        query: &str,
        passages: &[Passage],
    ) -> Result<Vec<f32>> {
        if self.rows.is_empty() {
            return Ok(Vec::new());
        }
        let embedded = self.embed(cx, vec![self.embedder.query_input(query)?], passages).await?;
        Ok(self.rows.iter().map(|row| dot(row, &embedded[0])).collect())
    }

    /// The vectors of passages that are to join `passages`.
    pub async fn of_new(
        &self,
        cx: &Context,
        new: &[Passage],
        passages: &[Passage],
    ) -> Result<Vec<Vec<f32>>> {
        let input = |(index, new): (usize, &Passage)| self.embedder.passage_input(index, &new.text);
        self.embed(cx, new.iter().enumerate().map(input).collect::<Result<_>>()?, passages).await
    }

    /// Embeds the texts, unless another model than that of `rows` answers.
    async fn embed(
        &self,
        cx: &Context,
        mut texts: Vec<String>,
        passages: &[Passage],
    ) -> Result<Vec<Vec<f32>>> {
        let Some(first) = self.rows.first() else { return cx.embed(&self.embedder, &texts).await };
        let count = texts.len();
        let mut cx = cx.clone();
        if !self.is_verified.load(Relaxed) {
            // A cache goes by the name too, so it would give the old model's vector.
            cx = cx.without_cache();
            texts.push(self.embedder.passage_input(0, &passages[0].text)?);
        }
        let mut embedded = cx.embed(&self.embedder, &texts).await?;
        let repeated = embedded.split_off(count);
        let agrees = |again: &Vec<f32>| again == first || dot(again, first) >= SAME_MODEL_COSINE;
        if embedded.iter().any(|vector| vector.len() != first.len()) || !repeated.iter().all(agrees)
        {
            let message = format!(
                "{} no longer gives the vectors that the index holds, so another model is behind \
                 that name; use the first one, or build the index again",
                self.embedder.model()
            );
            return Err(Error::new(ErrorKind::Load, message));
        }
        self.is_verified.store(true, Relaxed);
        Ok(embedded)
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
