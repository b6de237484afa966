use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Retriever;
use crate::context::Context;
use crate::error::Result;
use crate::program::Module;
use crate::record::Passage;

/// Any [`Retriever`] as a module from a query to its best passages. Cheap to clone.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let index = Index::bm25([Passage::new("1", "High tide is at noon.")])?;
/// let step = Retrieve::new(index, 3);
/// assert_eq!(step.call(&cx, "tides".into()).await?.len(), 1);
/// let tool = step.into_tool("search", "Search the harbour's notices.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Retrieve {
    retriever: Arc<dyn DynRetriever>,
    k: usize,
}

trait DynRetriever: Send + Sync {
    fn run<'a>(
        &'a self,
        cx: &'a Context,
        query: &'a str,
        k: usize,
    ) -> BoxFuture<'a, Result<Vec<Passage>>>;
}

impl<R: Retriever> DynRetriever for R {
    fn run<'a>(
        &'a self,
        cx: &'a Context,
        query: &'a str,
        k: usize,
    ) -> BoxFuture<'a, Result<Vec<Passage>>> {
        Box::pin(self.retrieve(cx, query, k))
    }
}

impl Retrieve {
    /// Gives the `k` best passages of `retriever`.
    pub fn new(retriever: impl Retriever + 'static, k: usize) -> Self {
        Self { retriever: Arc::new(retriever), k }
    }
}

impl Module for Retrieve {
    type Input = String;
    type Output = Vec<Passage>;

    async fn forward(&self, cx: &Context, query: String) -> Result<Vec<Passage>> {
        self.retriever.run(cx, &query, self.k).await
    }
}

impl fmt::Debug for Retrieve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrieve").field("k", &self.k).finish_non_exhaustive()
    }
}
