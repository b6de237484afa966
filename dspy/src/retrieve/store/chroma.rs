//! Chroma's v2 API.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Access, Hit, Query, Settings, Vendor, segment, unfit_segment};
use crate::error::Result;
use crate::util::sync::lock;

pub(super) static VENDOR: Vendor = Vendor {
    name: "chroma",
    access: Access {
        subject: "the collection's name",
        key_variables: &["CHROMA_API_KEY"],
        needs_key: false,
        key_header: "x-chroma-token",
        headers: &[],
    },
    options: &["embedder", "filter", "namespace"],
    objection: |settings| match names(settings) {
        Some(names) => names.into_iter().find_map(unfit_segment),
        None => Some("write the `namespace` as `tenant/database`".into()),
    },
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct Collection {
    id: String,
}

/// A list for each query vector, and there is one.
#[derive(Deserialize)]
struct Columns {
    ids: [Vec<Value>; 1],
    documents: [Vec<Option<String>>; 1],
    metadatas: [Vec<Option<Map<String, Value>>>; 1],
    distances: [Vec<f64>; 1],
}

/// The tenant, the database and the collection.
fn names(settings: &Settings) -> Option<[&str; 3]> {
    let namespace = settings.namespace.as_deref().unwrap_or("default_tenant/default_database");
    namespace.split_once('/').map(|(tenant, database)| [tenant, database, &settings.collection])
}

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let Query { cx, store, settings, .. } = query;
    let [tenant, database, name] = names(settings).unwrap_or_default().map(segment);
    let collections = format!("api/v2/tenants/{tenant}/databases/{database}/collections");
    let known = lock(&store.collection_id).clone();
    if let Some(id) = known {
        match hits(&query, &collections, &id).await {
            // A collection that is made again under its name gets a new id.
            Err(error) if error.status() == Some(404) => {}
            result => return result,
        }
    }
    let url = store.service.link.url(&format!("{collections}/{name}"));
    let Collection { id } = store.service.ask(cx, &url, None).await?;
    *lock(&store.collection_id) = Some(id.clone());
    hits(&query, &collections, &id).await
}

async fn hits(query: &Query<'_>, collections: &str, id: &str) -> Result<Vec<Hit>> {
    let body = json!({
        "query_embeddings": [query.vector],
        "n_results": query.k,
        "where": query.settings.filter,
        "include": ["metadatas", "documents", "distances"],
    });
    let Columns { ids: [ids], documents: [texts], metadatas: [metadatas], distances: [distances] } =
        query.post(&format!("{collections}/{}/query", segment(id)), body).await?;
    let service = &query.store.service;
    if [texts.len(), metadatas.len(), distances.len()] != [ids.len(); 3] {
        return Err(service.malformed("its lists differ in length"));
    }
    let rows = ids.into_iter().zip(texts).zip(metadatas.into_iter().zip(distances));
    rows.map(|((id, text), (metadata, distance))| {
        let message =
            || format!("the result {id} has no document; store each text with its vector");
        let text = text.ok_or_else(|| service.fault(crate::ErrorKind::Config, message()))?;
        let mut fields = metadata.unwrap_or_default();
        fields.insert(query.settings.text_field().into(), text.into());
        Ok(Hit { id, score: -distance, fields: fields.into() })
    })
    .collect()
}
