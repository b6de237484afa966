//! Paid embeddings as steps.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;

use super::{Effect, StepId};
use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, Result};
use crate::util::floats;

/// Bounds the size of an entry, and what a crash loses.
const TEXTS_PER_STEP: usize = 2048;

impl Context {
    /// Replays the vectors of these texts, or gets and stores them.
    pub(crate) async fn embed_with_journal(
        &self,
        embedder: &Embedder,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::with_capacity(texts.len());
        for texts in texts.chunks(TEXTS_PER_STEP) {
            let digest = StepId::ROOT.child(&(embedder.identity(), texts)).to_string();
            // A predictor embeds its demos once in a process, and so not in every pass.
            let effect =
                Effect { is_occasional: true, ..Effect::repeatable(["embedding", &digest].into()) };
            let embed = |cx: Self, _| async move {
                Ok(cx
                    .embed_now(embedder, texts)
                    .await?
                    .iter()
                    .map(|vector| encode(vector))
                    .collect())
            };
            let stored: Vec<String> =
                self.run_effect(effect, async { Ok(()) }.boxed(), embed).await?;
            for vector in stored {
                let bytes = BASE64_STANDARD.decode(vector).map_err(Error::other)?;
                let cut_short = || Error::other("a vector in the journal is incomplete");
                vectors.push(floats::from_bytes(&bytes).ok_or_else(cut_short)?);
            }
        }
        Ok(vectors)
    }
}

fn encode(vector: &[f32]) -> String {
    BASE64_STANDARD.encode(floats::to_bytes(vector))
}
