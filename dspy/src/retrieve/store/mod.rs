//! Collections in a server of their own. Each vendor is a request and a response mapping.

mod builder;
mod chroma;
mod colbert;
mod marqo;
mod pinecone;
mod qdrant;
mod weaviate;

use std::fmt;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::builder::Settings;
pub use self::builder::VectorStoreBuilder;
use super::Retriever;
use super::service::{Service, without_nulls};
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::http::Access;
use crate::record::Passage;

/// A collection in Chroma, Qdrant, Weaviate, Pinecone, Marqo or a ColBERTv2 server. Cheap to clone.
///
/// It only queries. Fill the collection with the vendor's own tools, and give it the embedder
/// that made the vectors. Where a store ranks by distance, the score is minus that distance.
///
/// ```
/// use dspy::{Embedder, VectorStore};
///
/// let embedder = Embedder::new("ollama/nomic-embed-text")?;
/// let store = VectorStore::qdrant("http://127.0.0.1:6333", "handbook", &embedder)
///     .text_field("body")
///     .build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct VectorStore(Arc<Store>);

struct Store {
    vendor: &'static Vendor,
    service: Service,
    settings: Settings,
    /// The server's own id for the collection, where it has to be looked up.
    collection_id: Mutex<Option<String>>,
}

/// What a store's API has to supply.
struct Vendor {
    name: &'static str,
    access: Access,
    /// The builder's methods that mean something here.
    options: &'static [&'static str],
    /// Why these settings cannot be sent, if they cannot.
    objection: fn(&Settings) -> Option<String>,
    search: for<'a> fn(Query<'a>) -> BoxFuture<'a, Result<Vec<Hit>>>,
}

/// One search on its way to a store.
struct Query<'a> {
    cx: &'a Context,
    store: &'a Store,
    settings: &'a Settings,
    text: &'a str,
    vector: Option<Vec<f32>>,
    k: usize,
}

/// One result, as the store gave it.
struct Hit {
    id: Value,
    /// Higher is better.
    score: f64,
    /// An object that holds the text and the source.
    fields: Value,
}

impl Query<'_> {
    async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let service = &self.store.service;
        service.ask(self.cx, &service.link.url(path), Some(&without_nulls(body))).await
    }
}

/// A result whose own fields stand beside its id and score, as Marqo's and Pinecone's documents do.
#[derive(Deserialize)]
struct FlatHit {
    #[serde(rename = "_id")]
    id: Value,
    #[serde(rename = "_score")]
    score: f64,
    #[serde(flatten)]
    fields: Value,
}

impl From<FlatHit> for Hit {
    fn from(FlatHit { id, score, fields }: FlatHit) -> Self {
        Self { id, score, fields }
    }
}

/// Turns distances into scores, for a store whose results do not say which of the two they have.
/// Their order shows it unless all are equal, and only then is the store asked.
async fn oriented(
    mut hits: Vec<Hit>,
    ranks_by_distance: impl Future<Output = Result<bool>>,
) -> Result<Vec<Hit>> {
    let are_distances = match &hits[..] {
        [] => false,
        [first, .., last] if first.score != last.score => first.score < last.score,
        _ => ranks_by_distance.await?,
    };
    if are_distances {
        hits.iter_mut().for_each(|hit| hit.score = -hit.score);
    }
    Ok(hits)
}

/// A name as one segment of a URL's path.
fn segment(name: &str) -> impl fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(name, ESCAPED)
}

/// A URL has no way to spell `..` as a plain name.
fn unfit_segment(name: &str) -> Option<String> {
    matches!(name, "" | "." | "..").then(|| format!("{name:?} is not a name"))
}

impl Store {
    fn passage(&self, Hit { id, score, fields }: Hit) -> Result<Passage> {
        let settings = &self.settings;
        let id = match id {
            Value::String(id) => id,
            Value::Number(id) => id.to_string(),
            _ => return Err(self.service.malformed("a result has no id")),
        };
        let Some(text) = fields[settings.text_field()].as_str() else {
            let names: Vec<_> =
                fields.as_object().iter().flat_map(|object| object.keys()).collect();
            let message = format!(
                "the result {id:?} has no text in `{}`; set `text_field` to one of {names:?}",
                settings.text_field()
            );
            return Err(self.service.fault(ErrorKind::Config, message));
        };
        let source = match &fields[settings.source_field()] {
            Value::Null => None,
            Value::String(source) => Some(source.clone()),
            other => Some(other.to_string()),
        };
        Ok(Passage { id, text: text.into(), score, source })
    }
}

impl Retriever for VectorStore {
    async fn search(&self, cx: &Context, text: &str, k: usize) -> Result<Vec<Passage>> {
        let store @ Store { vendor, settings, .. } = &*self.0;
        let vector = match &settings.embedder {
            Some(embedder) => Some(embedder.embed_query(cx, text).await?),
            None => None,
        };
        let hits = (vendor.search)(Query { cx, store, settings, text, vector, k }).await?;
        hits.into_iter().take(k).map(|hit| store.passage(hit)).collect()
    }

    fn retriever_name(&self) -> &'static str {
        self.0.vendor.name
    }
}

impl fmt::Debug for VectorStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VectorStore")
            .field("vendor", &self.0.vendor.name)
            .field("collection", &self.0.settings.collection)
            .finish_non_exhaustive()
    }
}
