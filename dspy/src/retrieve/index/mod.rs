//! Retrievers that live in this process.

mod bm25;
mod file;
mod vectors;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::bm25::Bm25;
use self::vectors::Vectors;
use super::Retriever;
use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Passage;
use crate::util::top_k::top_k;

/// Passages in memory, searched by their words, their meaning or both. Cheap to clone.
///
/// Every search is exact, and equal scores keep the passages' order. Each passage needs an id of
/// its own and some text.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let index = Index::bm25([
///     Passage::new("tide", "High tide is at noon."),
///     Passage::new("ferry", "The ferry leaves at dawn."),
/// ])?;
/// assert_eq!(index.retrieve(&cx, "When do ferries leave?", 1).await?[0].id, "ferry");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Index(Arc<Contents>);

#[derive(Clone)]
struct Contents {
    method: Method,
    passages: Vec<Passage>,
    ids: HashSet<String>,
    /// Empty for [`Method::Cosine`].
    words: Bm25,
    vectors: Option<Vectors>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    Bm25,
    Cosine,
    Fused,
}

impl Index {
    /// Ranks by BM25, which needs no model. A passage with none of a query's words is not found.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] for a blank passage, or two with one id.
    pub fn bm25(passages: impl IntoIterator<Item = Passage>) -> Result<Self> {
        let passages = gather(passages)?;
        Ok(Self::assemble(Method::Bm25, passages, None))
    }

    /// Ranks by the cosine between the query's vector and each passage's, from -1 to 1.
    ///
    /// # Errors
    /// Those of [`bm25`](Self::bm25) and of [`Embedder::embed`].
    pub fn cosine<'a, I: IntoIterator<Item = Passage>>(
        cx: &'a Context,
        embedder: &'a Embedder,
        passages: I,
    ) -> impl Future<Output = Result<Self>> + Send + use<'a, I> {
        Self::embed(Method::Cosine, cx, embedder, gather(passages))
    }

    /// Ranks by the mean of BM25 and the cosine, each scaled to run from 0 to 1 over the index.
    ///
    /// # Errors
    /// Those of [`cosine`](Self::cosine).
    pub fn fused<'a, I: IntoIterator<Item = Passage>>(
        cx: &'a Context,
        embedder: &'a Embedder,
        passages: I,
    ) -> impl Future<Output = Result<Self>> + Send + use<'a, I> {
        Self::embed(Method::Fused, cx, embedder, gather(passages))
    }

    /// The passages, in the order given.
    pub fn passages(&self) -> &[Passage] {
        &self.0.passages
    }

    /// Adds passages after the others. Any old one with the same id is removed. Only the new
    /// passages are embedded, and clones of the index do not change.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::new().context();
    /// let mut index = Index::bm25([Passage::new("tide", "High tide is at noon.")])?;
    /// index.add(&cx, [Passage::new("ferry", "The ferry leaves at dawn.")]).await?;
    /// assert_eq!(index.remove(["tide"]), 1);
    /// assert_eq!(index.passages()[0].id, "ferry");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of [`cosine`](Self::cosine). The index is then as it was.
    pub fn add<'a, I: IntoIterator<Item = Passage>>(
        &'a mut self,
        cx: &'a Context,
        passages: I,
    ) -> impl Future<Output = Result<()>> + Send + use<'a, I> {
        let passages = gather(passages);
        async move {
            let new = passages?;
            check_count(self.0.passages.len().saturating_add(new.len()))?;
            let mut rows = Vec::new();
            if let Some(vectors) = self.0.vectors.as_ref().filter(|_| !new.is_empty()) {
                rows = vectors.of_new(cx, &new, &self.0.passages).await?;
            }
            self.remove(new.iter().map(|passage| &passage.id));
            let contents = Arc::make_mut(&mut self.0);
            if let Some(vectors) = &mut contents.vectors {
                vectors.rows.append(&mut rows);
            }
            contents.append(new);
            Ok(())
        }
    }

    /// Removes the passages with these ids, and says how many there were. It goes through the whole
    /// index, so remove many in one call. Clones of the index do not change.
    pub fn remove(&mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
        let known = ids.into_iter().filter_map(|id| self.0.ids.get(id.as_ref()).cloned());
        let removed: HashSet<_> = known.collect();
        if removed.is_empty() {
            return 0;
        }
        let Contents { passages, ids, words, vectors, .. } = Arc::make_mut(&mut self.0);
        let is_kept: Vec<_> =
            passages.iter().map(|passage| !removed.contains(&passage.id)).collect();
        retain_marked(passages, &is_kept);
        words.retain(&is_kept);
        if let Some(vectors) = vectors {
            retain_marked(&mut vectors.rows, &is_kept);
        }
        for id in &removed {
            ids.remove(id);
        }
        removed.len()
    }

    async fn embed(
        method: Method,
        cx: &Context,
        embedder: &Embedder,
        passages: Result<Vec<Passage>>,
    ) -> Result<Self> {
        let passages = passages?;
        let texts: Vec<_> = passages.iter().map(|passage| &passage.text).collect();
        let rows = embedder.embed(cx, texts).await?;
        let vectors = Vectors { embedder: embedder.clone(), rows, is_verified: true.into() };
        let assemble = move || Self::assemble(method, passages, Some(vectors));
        tokio::task::spawn_blocking(assemble).await.map_err(Error::other)
    }

    fn assemble(method: Method, passages: Vec<Passage>, vectors: Option<Vectors>) -> Self {
        let mut contents = Contents {
            method,
            passages: Vec::new(),
            ids: HashSet::new(),
            words: Bm25::default(),
            vectors,
        };
        contents.append(passages);
        Self(Arc::new(contents))
    }
}

impl Contents {
    /// Adds passages whose vectors are already there.
    fn append(&mut self, mut passages: Vec<Passage>) {
        if self.method != Method::Cosine {
            self.words.extend(&passages);
        }
        self.ids.extend(passages.iter().map(|passage| passage.id.clone()));
        self.passages.append(&mut passages);
    }
}

fn retain_marked<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut marks = is_kept.iter();
    items.retain(|_| marks.next() == Some(&true));
}

fn gather(passages: impl IntoIterator<Item = Passage>) -> Result<Vec<Passage>> {
    // A score belongs to a query, and one that is not finite could not be saved.
    let passages: Vec<_> = passages.into_iter().map(|passage| passage.with_score(0.0)).collect();
    check(&passages).map(|()| passages)
}

fn check_count(passages: usize) -> Result<()> {
    if u32::try_from(passages).is_err() {
        let message = format!("an index holds up to {} passages; use a vector store", u32::MAX);
        return Err(Error::unspent(ErrorKind::Input, message));
    }
    Ok(())
}

fn check(passages: &[Passage]) -> Result<()> {
    let refuse = |message| Err(Error::unspent(ErrorKind::Input, message));
    check_count(passages.len())?;
    let mut ids = HashSet::new();
    for Passage { id, text, .. } in passages {
        if !ids.insert(id) {
            return refuse(format!("two passages have the id {id:?}; give each its own"));
        }
        if text.trim().is_empty() {
            return refuse(format!("the passage {id:?} is blank; leave it out"));
        }
    }
    Ok(())
}

impl Retriever for Index {
    async fn search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        let Contents { method, passages, words, vectors, .. } = &*self.0;
        let mut scores = match vectors {
            Some(vectors) => vectors.scores(cx, query, passages).await?,
            None => words.scores(query),
        };
        if *method == Method::Fused {
            let both = scaled(scores).zip(scaled(words.scores(query)));
            scores = both.map(|(cosine, bm25)| cosine.midpoint(bm25)).collect();
        }
        let scores = scores.into_iter().map(f64::from).enumerate();
        let matches = scores.filter(|&(_, score)| *method != Method::Bm25 || score > 0.0);
        let best = top_k(matches, k).into_iter();
        Ok(best.map(|(index, score)| passages[index].clone().with_score(score)).collect())
    }

    fn retriever_name(&self) -> &'static str {
        match self.0.method {
            Method::Bm25 => "bm25",
            Method::Cosine => "cosine",
            Method::Fused => "fused",
        }
    }
}

/// From 0 for the lowest to 1 for the highest. Scores that are all equal tell nothing, and are 0.
fn scaled(scores: Vec<f32>) -> impl Iterator<Item = f32> {
    let widen = |(low, high): (f32, f32), &score| (low.min(score), high.max(score));
    let (low, high) = scores.iter().fold((f32::MAX, f32::MIN), widen);
    scores.into_iter().map(move |score| if high > low { (score - low) / (high - low) } else { 0.0 })
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("method", &self.0.method)
            .field("passages", &self.0.passages.len())
            .finish_non_exhaustive()
    }
}
