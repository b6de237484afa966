//! Pinecone's query by vector.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Hit, Query, Vendor};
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
    options: &["embedder", "text_field", "filter", "namespace", "by_distance"],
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

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let body = json!({
        "topK": query.k,
        "includeValues": false,
        "includeMetadata": true,
        "namespace": query.settings.namespace,
        "vector": query.vector,
        "filter": query.settings.filter,
    });
    let Answer { matches } = query.post("query", body).await?;
    Ok(matches
        .into_iter()
        .map(|it| Hit { id: it.id, score: it.score, fields: it.metadata })
        .collect())
}
