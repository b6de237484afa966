//! Marqo's tensor search.

use serde::Deserialize;
use serde_json::json;

use super::{Access, FlatHit, Hit, Query, Vendor, segment, unfit_segment};
use crate::error::Result;

pub(super) static VENDOR: Vendor = Vendor {
    name: "marqo",
    access: Access {
        subject: "the index's name",
        key_variables: &["MARQO_API_KEY"],
        needs_key: false,
        key_header: "x-api-key",
        headers: &[],
    },
    options: &["text_field", "filter"],
    objection: |settings| unfit_segment(&settings.collection),
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct SearchResponse {
    hits: Vec<FlatHit>,
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let body = json!({
        "q": query.text,
        "filter": query.settings.filter,
        "limit": query.k,
        "offset": 0,
        "searchMethod": "TENSOR",
        "showHighlights": false,
    });
    let path = format!("indexes/{}/search", segment(&query.settings.collection));
    let SearchResponse { hits } = query.post(&path, body).await?;
    Ok(hits.into_iter().map(Hit::from).collect())
}
