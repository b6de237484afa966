//! Weaviate's hybrid search, through its REST Search API.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Hit, Query, Vendor, segment, unfit_segment};
use crate::error::Result;

/// The weight of the vector search against the keyword search. It is Weaviate's default `alpha`.
const VECTOR_WEIGHT: f64 = 0.75;
/// The fewest results of each search that are fused, so that the ranking varies little with `k`.
const MIN_CANDIDATES: usize = 100;

pub(super) static VENDOR: Vendor = Vendor {
    name: "weaviate",
    access: Access {
        subject: "the collection's name, that the URL has no `/v1`, and that Weaviate is 1.40 or later",
        key_variables: &["WEAVIATE_API_KEY"],
        needs_key: false,
        key_header: "authorization",
        headers: &[],
    },
    options: &["embedder", "text_field", "filter", "namespace", "vector_name"],
    objection: |settings| unfit_segment(&settings.collection),
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct SearchResponse {
    results: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    id: Value,
    #[serde(default)]
    properties: Value,
    metadata: Value,
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let target = &query.settings.vector_name;
    let Some(vector) = &query.vector else {
        let body = json!({"query": query.text, "targetVector": target, "limit": query.k});
        return ask(&query, "hybrid", body, "score").await;
    };
    // The hybrid endpoint takes no vector of ours, so its two searches are sent apart.
    let limit = query.k.max(MIN_CANDIDATES);
    let body = json!({"vector": vector, "targetVector": target, "limit": limit});
    let mut by_vector = ask(&query, "near-vector", body, "distance").await?;
    by_vector.iter_mut().for_each(|hit| hit.score = -hit.score);
    let body = json!({"query": query.text, "limit": limit});
    let by_keyword = ask(&query, "bm25", body, "score").await?;
    Ok(fuse([(by_vector, VECTOR_WEIGHT), (by_keyword, 1.0 - VECTOR_WEIGHT)]))
}

/// Sends one search. `measure` is the key of each result's metadata that becomes its score.
async fn ask(
    query: &Query<'_>,
    endpoint: &str,
    mut body: Value,
    measure: &str,
) -> Result<Vec<Hit>> {
    let settings = query.settings;
    let properties = [Some(settings.text_field()), settings.source_field.as_deref()];
    body["returnProperties"] = properties.into_iter().flatten().collect();
    body["returnMetadata"] = json!([measure]);
    body["where"] = json!(settings.filter.as_ref().map(rest_filter));
    body["tenant"] = json!(settings.namespace);
    let path = format!("v1/search/{}/{endpoint}", segment(&capitalized(&settings.collection)));
    let SearchResponse { results } = query.post(&path, body).await?;
    let hit = |Object { id, properties, metadata }| match metadata[measure].as_f64() {
        Some(score) => Ok(Hit { id, score, fields: properties }),
        None => Err(query.store.service.malformed(format_args!("a result has no `{measure}`"))),
    };
    results.into_iter().map(hit).collect()
}

/// Weaviate's relative score fusion: each list's scores are scaled to run from 0 to 1, and then
/// added by weight.
fn fuse(lists: [(Vec<Hit>, f64); 2]) -> Vec<Hit> {
    let mut fused = IndexMap::new();
    for (hits, weight) in lists {
        let lowest = hits.iter().map(|hit| hit.score).fold(f64::INFINITY, f64::min);
        let highest = hits.iter().map(|hit| hit.score).fold(f64::NEG_INFINITY, f64::max);
        for hit in hits {
            let scaled =
                if highest > lowest { (hit.score - lowest) / (highest - lowest) } else { 1.0 };
            fused.entry(hit.id.to_string()).or_insert(Hit { score: 0.0, ..hit }).score +=
                weight * scaled;
        }
    }
    let mut hits: Vec<_> = fused.into_values().collect();
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}

/// Weaviate capitalizes each collection's name.
fn capitalized(collection: &str) -> String {
    let mut name = collection.to_owned();
    if let Some(initial) = name.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    name
}

/// Weaviate's manual writes filters for GraphQL, which allows a lone name as a `path` and a list
/// as a `valueText`. REST needs a list for the first, and the key `valueTextArray` for the second.
fn rest_filter(filter: &Value) -> Value {
    let Value::Object(entries) = filter else { return filter.clone() };
    let entry = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("operands", Value::Array(operands)) => {
            (key.clone(), operands.iter().map(rest_filter).collect())
        }
        ("path", Value::String(_)) => (key.clone(), json!([value])),
        (_, Value::Array(_)) if key.starts_with("value") && !key.ends_with("Array") => {
            (format!("{key}Array"), value.clone())
        }
        _ => (key.clone(), value.clone()),
    };
    entries.iter().map(entry).collect()
}
