//! Demos that each call chooses for itself.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};

/// How each call chooses among a predictor's demos. [`KnnFewShot`](crate::KnnFewShot) sets it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nearest {
    /// How many demos a call shows.
    pub k: usize,
    /// The name of the embedder that compares inputs, if their words do not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) embedder: Option<String>,
    #[serde(skip)]
    attached: Attached,
}

/// The embedder itself, which like any model is no part of the state.
#[derive(Clone, Default)]
struct Attached(Option<Arc<(Embedder, Mutex<Vectors>)>>);

/// Each demo's vector, under the text of its input.
type Vectors = HashMap<String, Vec<f32>>;

impl Nearest {
    /// Chooses the `k` demos whose inputs are most similar to the call's input, by TF-IDF.
    pub fn new(k: usize) -> Self {
        Self { k, embedder: None, attached: Attached::default() }
    }

    /// Compares inputs by their vectors from this embedder.
    #[must_use]
    pub fn embedder(self, embedder: &Embedder) -> Self {
        let attached = Attached(Some(Arc::new((embedder.clone(), Mutex::default()))));
        Self { embedder: Some(embedder.model().into()), attached, ..self }
    }

    /// How near each text is to the query. Each text is embedded once.
    pub(crate) async fn similarities(
        &self,
        cx: &Context,
        texts: Vec<String>,
        query: &str,
    ) -> Result<Vec<f64>> {
        let Some(attached) = self.attached.0.clone() else {
            let name = self.embedder.as_deref().unwrap_or_default();
            let message = format!(
                "the demos are chosen by the embedder `{name}`, which a save does not hold; give it \
                 to the program with `attach_embedder` after `load`"
            );
            return Err(Error::unspent(ErrorKind::Config, message));
        };
        let query = attached.0.embed_query(cx, query).await?;
        let own_cx = cx.clone();
        cx.without_pause(Box::pin(async move {
            let (embedder, vectors) = &*attached;
            let mut vectors = vectors.lock().await;
            let new: Vec<_> =
                texts.iter().filter(|text| !vectors.contains_key(*text)).cloned().collect();
            if !new.is_empty() {
                let embedded = embedder.embed(&own_cx, &new).await?;
                vectors.extend(new.into_iter().zip(embedded));
            }
            let dot =
                |vector: &Vec<f32>| vector.iter().zip(&query).map(|(a, b)| f64::from(a * b)).sum();
            Ok(texts.iter().map(|text| vectors.get(text).map_or(0.0, dot)).collect())
        }))
        .await
    }
}

impl PartialEq for Attached {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Attached {}

impl Hash for Attached {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.is_some().fmt(f)
    }
}
