//! Qdrant's query API, from version 1.10.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Hit, Query, Vendor, oriented, segment, unfit_segment};
use crate::error::Result;

pub(super) static VENDOR: Vendor = Vendor {
    name: "qdrant",
    access: Access {
        subject: "the collection's name",
        key_variables: &["QDRANT_API_KEY"],
        needs_key: false,
        key_header: "api-key",
        headers: &[],
    },
    options: &["embedder", "text_field", "filter", "vector_name"],
    objection: |settings| unfit_segment(&settings.collection),
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct SearchResponse {
    result: Points,
}

#[derive(Deserialize)]
struct Points {
    points: Vec<Point>,
}

#[derive(Deserialize)]
struct Point {
    id: Value,
    score: f64,
    #[serde(default)]
    payload: Value,
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let settings = query.settings;
    let body = json!({
        "query": {"nearest": query.vector},
        "using": settings.vector_name,
        "filter": settings.filter,
        // A second result shows the order, which saves a request.
        "limit": query.k.max(2),
        "with_vector": false,
        "with_payload": true,
    });
    let path = format!("collections/{}", segment(&settings.collection));
    let points =
        query.post::<SearchResponse>(&format!("{path}/points/query"), body).await?.result.points;
    let hit = |Point { id, score, payload }| Hit { id, score, fields: payload };
    oriented(points.into_iter().map(hit).collect(), ranks_by_distance(&query, &path)).await
}

async fn ranks_by_distance(query: &Query<'_>, collection: &str) -> Result<bool> {
    let service = &query.store.service;
    let about: Value = service.ask(query.cx, &service.link.url(collection), None).await?;
    let vectors = &about["result"]["config"]["params"]["vectors"];
    let named = &vectors[query.settings.vector_name.as_deref().unwrap_or_default()];
    let distance = named["distance"].as_str().or(vectors["distance"].as_str());
    let distance = distance.ok_or_else(|| service.malformed("the collection has no `distance`"))?;
    Ok(matches!(distance, "Euclid" | "Manhattan"))
}
