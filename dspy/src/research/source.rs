use futures_util::future::BoxFuture;

use crate::context::Context;
use crate::error::Result;
use crate::record::Passage;
use crate::retrieve::Retriever;

/// Where deep search finds pages, and gets their text.
///
/// Every [`Retriever`] is one, [`Exa`](crate::Exa) included. Implement it where a search gives only
/// links, and a page has to be fetched before it is read.
///
/// ```
/// use dspy::prelude::*;
///
/// struct Shelf(Index);
///
/// impl dspy::research::Source for Shelf {
///     async fn find(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
///         self.0.retrieve(cx, query, k).await // titles, with a file's path as each id
///     }
///
///     async fn fetch(&self, _: &Context, page: &Passage) -> Result<String> {
///         Ok(std::fs::read_to_string(&page.id)?)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be searched",
    note = "use a `Retriever`, such as `Index`, `VectorStore`, `Exa` or a closure of the form \
            `async |cx: Context, query: String, k: usize| {{ .. }}`, or implement `Source`"
)]
pub trait Source: Send + Sync + 'static {
    /// The `k` best pages, best first. Each page needs a unique id that is the same in every
    /// search.
    fn find(
        &self,
        cx: &Context,
        query: &str,
        k: usize,
    ) -> impl Future<Output = Result<Vec<Passage>>> + Send;

    /// The whole text of a page that [`find`](Self::find) gave. If it fails, the page is skipped,
    /// but an [`Auth`](crate::ErrorKind::Auth) or [`Config`](crate::ErrorKind::Config) error ends the
    /// search.
    fn fetch(&self, cx: &Context, page: &Passage) -> impl Future<Output = Result<String>> + Send;
}

#[diagnostic::do_not_recommend]
impl<R: Retriever + 'static> Source for R {
    async fn find(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        self.retrieve(cx, query, k).await
    }

    async fn fetch(&self, _: &Context, page: &Passage) -> Result<String> {
        Ok(page.text.clone())
    }
}

/// [`Source`] in a form that can be boxed, held to the time budget.
pub(super) trait DynSource: Send + Sync {
    fn pages<'a>(
        &'a self,
        cx: &'a Context,
        query: &'a str,
        k: usize,
    ) -> BoxFuture<'a, Result<Vec<Passage>>>;
    fn text_of<'a>(&'a self, cx: &'a Context, page: &'a Passage) -> BoxFuture<'a, Result<String>>;
}

impl<S: Source> DynSource for S {
    fn pages<'a>(
        &'a self,
        cx: &'a Context,
        query: &'a str,
        k: usize,
    ) -> BoxFuture<'a, Result<Vec<Passage>>> {
        Box::pin(cx.in_time(self.find(cx, query, k)))
    }

    fn text_of<'a>(&'a self, cx: &'a Context, page: &'a Passage) -> BoxFuture<'a, Result<String>> {
        Box::pin(cx.in_time(self.fetch(cx, page)))
    }
}
