//! Pinecone's query by vector.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Hit, Query, Vendor, oriented};
use crate::error::Result;

pub(super) static VENDOR: Vendor = Vendor {
    name: "pinecone",
    access: Access {
        subject: "the index's host",
        key_variables: &["PINECONE_API_KEY"],
        needs_key: true,
        key_header: "api-key",
        headers: &[("x-pinecone-api-version", "2026-10")],
    },
    options: &["embedder", "text_field", "filter", "namespace"],
    objection: |_| None,
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct Answer {
    matches: Vec<Match>,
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
    metric: String,
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let body = json!({
        // A second result shows the order, which saves a request.
        "topK": query.k.max(2),
        "includeValues": false,
        "includeMetadata": true,
        "namespace": query.settings.namespace,
        "vector": query.vector,
        "filter": query.settings.filter,
    });
    let Answer { matches } = query.post("query", body).await?;
    let hit = |Match { id, score, metadata }| Hit { id, score, fields: metadata };
    let ranks_by_distance = async {
        let Stats { metric } = query.post("describe_index_stats", json!({})).await?;
        Ok(metric == "euclidean")
    };
    oriented(matches.into_iter().map(hit).collect(), ranks_by_distance).await
}
