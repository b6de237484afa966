//! The server in ColBERT's repository, as Python DSPy queries it.

use serde::Deserialize;
use serde_json::Value;

use super::{Access, Hit, Query, Vendor};
use crate::error::{ErrorKind, Result};

/// The server gives no more, and does not say so.
const MOST_RESULTS: usize = 100;

pub(super) static VENDOR: Vendor = Vendor {
    name: "colbert",
    access: Access {
        subject: "the path of the search",
        key_variables: &[],
        needs_key: false,
        key_header: "authorization",
        headers: &[],
    },
    options: &["text_field"],
    objection: |_| None,
    search: |query| Box::pin(search(query)),
};

#[derive(Deserialize)]
struct SearchResponse {
    topk: Option<Vec<Ranked>>,
    #[serde(default)]
    error: Value,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Ranked {
    pid: Value,
    score: f64,
    #[serde(flatten)]
    fields: Value,
}

async fn search(Query { cx, store, text, k, .. }: Query<'_>) -> Result<Vec<Hit>> {
    let service = &store.service;
    if k > MOST_RESULTS {
        return Err(service.fault(ErrorKind::Input, format!("`k` can be {MOST_RESULTS} at most")));
    }
    let mut url = service.link.url("");
    url.query_pairs_mut().append_pair("query", text).append_pair("k", &k.to_string());
    let SearchResponse { topk, error, message } = service.ask(cx, &url, None).await?;
    if !matches!(error, Value::Null | Value::Bool(false)) {
        return Err(service.fault(ErrorKind::Server, message.unwrap_or_else(|| error.to_string())));
    }
    let ranked = topk.ok_or_else(|| service.malformed("it has no `topk`"))?;
    Ok(ranked
        .into_iter()
        .map(|found| Hit { id: found.pid, score: found.score, fields: found.fields })
        .collect())
}
