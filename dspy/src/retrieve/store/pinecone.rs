//! Pinecone's search by vector, in a vector index or a document index.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, FlatHit, Hit, Query, Vendor, oriented, segment, unfit_segment};
use crate::error::Result;

pub(super) static VENDOR: Vendor = Vendor {
    name: "pinecone",
    access: Access {
        subject: "the index's host, and that a document index has its `vector_name` set",
        key_variables: &["PINECONE_API_KEY"],
        needs_key: true,
        key_header: "api-key",
        headers: &[("x-pinecone-api-version", "2026-10")],
    },
    options: &["embedder", "text_field", "filter", "namespace", "vector_name"],
    objection: |settings| {
        settings.vector_name.as_ref().and(settings.namespace.as_deref()).and_then(unfit_segment)
    },
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct SearchResponse<T> {
    matches: Vec<T>,
}

#[derive(Deserialize)]
struct Match {
    id: Value,
    /// Protocol buffers' JSON may leave a zero out.
    #[serde(default)]
    score: f64,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Stats {
    /// A document index may not state one.
    metric: Option<String>,
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    // A second result shows whether scores rise or fall, which saves a request for the metric.
    let top_k = query.k.max(2);
    let hits = match &query.settings.vector_name {
        Some(field) => search_documents(&query, field, top_k).await?,
        None => search_vectors(&query, top_k).await?,
    };
    let ranks_by_distance = async {
        let Stats { metric } = query.post("describe_index_stats", json!({})).await?;
        Ok(metric.as_deref() == Some("euclidean"))
    };
    oriented(hits, ranks_by_distance).await
}

async fn search_vectors(query: &Query<'_>, top_k: usize) -> Result<Vec<Hit>> {
    let body = json!({
        "topK": top_k,
        "includeValues": false,
        "includeMetadata": true,
        "namespace": query.settings.namespace,
        "vector": query.vector,
        "filter": query.settings.filter,
    });
    let SearchResponse { matches } = query.post("query", body).await?;
    let hit = |Match { id, score, metadata }| Hit { id, score, fields: metadata };
    Ok(matches.into_iter().map(hit).collect())
}

async fn search_documents(query: &Query<'_>, field: &str, top_k: usize) -> Result<Vec<Hit>> {
    let settings = query.settings;
    let body = json!({
        "score_by": [{"type": "dense_vector", "field": field, "values": query.vector}],
        "top_k": top_k,
        "include_fields": [settings.text_field(), settings.source_field()],
        "filter": settings.filter,
    });
    let namespace = segment(settings.namespace.as_deref().unwrap_or("__default__"));
    let path = format!("namespaces/{namespace}/documents/search");
    let SearchResponse::<FlatHit> { matches } = query.post(&path, body).await?;
    Ok(matches.into_iter().map(Hit::from).collect())
}
