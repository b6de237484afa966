use std::fmt;

use super::Retriever;
use crate::context::Context;
use crate::error::Result;
use crate::lm::builder::after_local;
use crate::local::LocalCrossEncoder;
use crate::record::Passage;
use crate::util::options::bad_option;
use crate::util::top_k::top_k;

const DEFAULT_MODEL: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";
const DEFAULT_CANDIDATES: usize = 20;

/// Puts another retriever's passages in a better order, with a model that reads the query and each
/// passage together. The model runs in this process, and clones share it.
///
/// A passage's score becomes the model's logit. A long passage is read a window at a time, and gets
/// the score of its best one.
///
/// ```no_run
/// use dspy::Reranker;
/// use dspy::prelude::*;
///
/// # async fn search(cx: &Context, passages: Vec<Passage>) -> Result<()> {
/// let retriever = Reranker::new("local", Index::bm25(passages)?)?;
/// let best = retriever.retrieve(cx, "When does the ferry leave?", 3).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Reranker<R> {
    retriever: R,
    model: LocalCrossEncoder,
    candidates: usize,
}

impl<R: Retriever> Reranker<R> {
    /// `local` is `cross-encoder/ms-marco-MiniLM-L6-v2`, a download of 91 MB on first use. Another
    /// BERT cross-encoder is named as `local/<owner>/<model>` or `local/./folder`.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for another name, and
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported) for a folder with another kind of model.
    pub fn new(model: &str, retriever: R) -> Result<Self> {
        let name = after_local(model, DEFAULT_MODEL).ok_or_else(|| {
            bad_option(format!("a reranker runs in this process; write `local` or `local/{model}`"))
        })?;
        Ok(Self { retriever, model: LocalCrossEncoder::new(name)?, candidates: DEFAULT_CANDIDATES })
    }

    /// Sets how many passages the retriever is asked for, unless the query wants more. The default
    /// is 20. A search takes time in proportion to their length.
    #[must_use]
    pub fn candidates(self, passages: usize) -> Self {
        Self { candidates: passages, ..self }
    }
}

impl<R: Retriever> Retriever for Reranker<R> {
    async fn search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        let wanted = self.candidates.max(k);
        // Not `retrieve`, because the trace should have only the passages that the program gets.
        let mut found = self.retriever.search(cx, query, wanted).await?;
        found.truncate(wanted);
        let texts = found.iter().map(|passage| passage.text.clone()).collect();
        let scores = self.model.score(query, texts).await?;
        let best = top_k(scores.into_iter().map(f64::from).enumerate(), k).into_iter();
        Ok(best.map(|(index, score)| std::mem::take(&mut found[index]).with_score(score)).collect())
    }

    fn retriever_name(&self) -> &'static str {
        "reranker"
    }
}

impl<R: Retriever> fmt::Debug for Reranker<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reranker")
            .field("retriever", &self.retriever.retriever_name())
            .field("candidates", &self.candidates)
            .finish_non_exhaustive()
    }
}
