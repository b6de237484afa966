use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::Instant;

use crate::context::{Context, Event, Kind, short_name};
use crate::error::Result;
use crate::record::{Passage, Retrieval, Trace};

/// Finds the passages that best match a query.
///
/// Implement [`search`](Self::search), and use the retriever through [`retrieve`](Self::retrieve)
/// or [`Retrieve`](super::Retrieve). An async closure is a retriever too. It is cloned for each
/// query, so keep what it captures in an `Arc` if that is large.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let notes = vec![Passage::new("1", "High tide is at noon."), Passage::new("2", "It is windy.")];
/// let grep = async move |_: Context, query: String, k: usize| {
///     Ok(notes.iter().filter(|note| note.text.contains(&query)).take(k).cloned().collect())
/// };
/// assert_eq!(grep.retrieve(&cx, "tide", 5).await?[0].id, "1");
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a retriever",
    note = "a closure is one if it has the form `async |cx: Context, query: String, k: usize| {{ .. }}`, \
            with those types written out, and gives a `dspy::Result<Vec<Passage>>`",
    note = "what it captures must be `Clone + Send + Sync`; an `Arc` around it will do"
)]
pub trait Retriever: Send + Sync {
    /// The `k` best passages, best first. There may be fewer.
    fn search(
        &self,
        cx: &Context,
        query: &str,
        k: usize,
    ) -> impl Future<Output = Result<Vec<Passage>>> + Send;

    /// The retriever's name in events: its type's, unless you give another.
    fn retriever_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// Searches within the context's time budget, and records the result in its trace, events
    /// and spans.
    ///
    /// There are never more than `k` passages, and none for a blank query.
    fn retrieve(
        &self,
        cx: &Context,
        query: &str,
        k: usize,
    ) -> impl Future<Output = Result<Vec<Passage>>> + Send {
        async move {
            let started = Instant::now();
            let name = || short_name(self.retriever_name());
            let (cx, span) = cx.clone().open(Kind::Retrieval, || format!("retrieval {}", name()));
            span.set_text("dspy.input", || query.into());
            let mut result = if k == 0 || query.trim().is_empty() {
                Ok(Vec::new())
            } else {
                let subject = serde_json::json!(["retrieval", query, k]);
                let search = |cx: Context| async move { self.search(&cx, query, k).await };
                span.over(cx.in_time(cx.run_repeatable(subject, search).boxed())).await
            };
            if let Ok(passages) = &mut result {
                passages.truncate(k);
                span.set_text("dspy.output", || serde_json::json!(passages).to_string());
                let retrieval = Retrieval { query: query.into(), passages: passages.clone() };
                cx.adopt(&Trace { retrievals: vec![Arc::new(retrieval)], ..Trace::default() });
            }
            span.end(result.as_ref().err());
            cx.emit_with(|path| Event::Retrieval {
                path,
                retriever: name(),
                query: query.into(),
                result: result.clone(),
                latency: started.elapsed(),
            });
            result
        }
    }
}

// `AsyncFn` cannot promise a `Send` future, and an async closure that lends from its captures is
// not `Fn`. Every closure is `FnOnce`.
#[diagnostic::do_not_recommend]
impl<F, Found> Retriever for F
where
    F: FnOnce(Context, String, usize) -> Found + Clone + Send + Sync,
    Found: Future<Output = Result<Vec<Passage>>> + Send,
{
    async fn search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        self.clone()(cx.clone(), query.into(), k).await
    }

    fn retriever_name(&self) -> &'static str {
        "closure"
    }
}

#[diagnostic::do_not_recommend]
impl<R: Retriever> Retriever for Arc<R> {
    async fn search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        R::search(self, cx, query, k).await
    }

    fn retriever_name(&self) -> &'static str {
        R::retriever_name(self)
    }
}
