//! Qdrant's query API, from version 1.10.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Hit, Query, Vendor, segment, unfit_segment};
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
    options: &["embedder", "text_field", "filter", "vector_name", "by_distance"],
    objection: |settings| unfit_segment(&settings.collection),
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct Answer {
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
        "limit": query.k,
        "with_vector": false,
        "with_payload": true,
    });
    let path = format!("collections/{}/points/query", segment(&settings.collection));
    let points = query.post::<Answer>(&path, body).await?.result.points;
    Ok(points
        .into_iter()
        .map(|it| Hit { id: it.id, score: it.score, fields: it.payload })
        .collect())
}
