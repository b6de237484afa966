//! Gemini takes the rows in the request that creates a batch, and gives the results in the batch
//! itself or in a file.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::transport::{checked_id, page_path, row_error};
use super::{
    BatchApi, Creation, ListedBatch, Mark, OnRow, Page, Progress, Vendor, cancelled, expired,
    left_out,
};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::wire::gemini::resource;
use crate::lm::wire::json::items_of;
use crate::lm::wire::{malformed, parse};

pub(super) struct Gemini;

/// A batch, which comes as a long-running operation.
#[derive(Deserialize)]
struct Operation<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    /// The same as the metadata's output, where a server sends both.
    #[serde(borrow)]
    response: Option<Output<'a>>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    state: String,
    #[serde(borrow)]
    output: Option<Output<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    responses_file: Option<String>,
    #[serde(borrow)]
    inlined_responses: Option<InlineResults<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InlineResults<'a> {
    #[serde(borrow, default)]
    inlined_responses: Vec<RowResult<'a>>,
}

/// Its id is in `key` in a file, and in `metadata` otherwise.
#[derive(Deserialize)]
struct RowResult<'a> {
    key: Option<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(default)]
    error: Value,
}

impl Vendor for Gemini {
    fn limits(&self) -> (usize, usize) {
        (usize::MAX, 20_000_000)
    }

    fn row(&self, id: &str, body: &str) -> String {
        format!(r#"{{"request":{body},"metadata":{{"key":"{id}"}}}}"#)
    }

    fn prepare<'a>(
        &'a self,
        api: &'a BatchApi,
        tag: &'a str,
        rows: &'a [Arc<str>],
    ) -> BoxFuture<'a, Result<Creation>> {
        let path = format!("{}:batchGenerateContent", resource(api.endpoint.model()));
        let input = format!(r#"{{"requests":{{"requests":[{}]}}}}"#, rows.join(","));
        let body = format!(r#"{{"batch":{{"displayName":"{tag}","inputConfig":{input}}}}}"#);
        Box::pin(async { Ok(Creation { path, body }) })
    }

    fn id_of<'a>(&self, batch: &'a Value) -> Option<&'a str> {
        batch["name"].as_str()?.strip_prefix("batches/")
    }

    fn list<'a>(
        &'a self,
        api: &'a BatchApi,
        after: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Page>> {
        Box::pin(async move {
            let path = page_path("batches?pageSize=100", "pageToken", after);
            let page: Value = parse(&api.get(&path).await?)?;
            let listed = |batch: &Value| {
                let tag = batch["metadata"]["displayName"].as_str().unwrap_or_default();
                // The list's order is not documented.
                Ok(ListedBatch {
                    id: checked_id(self.id_of(batch))?,
                    mark: Mark::Tag(tag.into()),
                    day: None,
                })
            };
            let batches =
                items_of(&page, "operations").iter().map(listed).collect::<Result<_>>()?;
            let next = page["nextPageToken"].as_str().filter(|token| !token.is_empty());
            Ok(Page { batches, next: next.map(str::to_owned) })
        })
    }

    fn collect<'a>(
        &'a self,
        api: &'a BatchApi,
        id: &'a str,
        on_row: OnRow<'a>,
    ) -> BoxFuture<'a, Result<Progress>> {
        Box::pin(async move {
            let body = api.get(&format!("batches/{id}")).await?;
            let Operation { metadata, response, error } = parse(&body)?;
            // The wire has `BATCH_STATE_` before these, and the guide `JOB_STATE_`.
            let unanswered = match metadata.state.rsplit('_').next() {
                Some("SUCCEEDED") => left_out(),
                Some("EXPIRED") => expired(),
                Some("CANCELLED") => cancelled(),
                Some("FAILED") => whole_failure(error),
                _ => return Ok(Progress::Running),
            };
            let mut deliver = |row: RowResult<'_>| {
                let id = row.key.as_deref().or(row.metadata["key"].as_str());
                let id = id.ok_or_else(|| malformed("a result has no key"))?;
                Ok(on_row(id, row.response.ok_or_else(|| failure(row.error.clone()))))
            };
            let output = metadata.output.or(response).unwrap_or_default();
            if let Some(file) = output.responses_file {
                let file = checked_id(file.strip_prefix("files/"))?;
                let path = format!("files/{file}:download?alt=media");
                api.get_lines(&path, |line| deliver(parse(line)?)).await?;
            }
            for row in output.inlined_responses.into_iter().flat_map(|all| all.inlined_responses) {
                if deliver(row).is_ok_and(|flow| flow.is_break()) {
                    break;
                }
            }
            Ok(Progress::Ended(unanswered))
        })
    }
}

/// The error for a status whose code is gRPC's.
fn failure(report: Value) -> Error {
    let status = match report["code"].as_u64() {
        Some(1) => return cancelled(),
        Some(3 | 6 | 9 | 11) => Some(400),
        Some(4) => Some(504),
        Some(5) => Some(404),
        Some(7) => Some(403),
        Some(8) => Some(429),
        Some(14) => Some(503),
        Some(16) => Some(401),
        _ => None,
    };
    row_error(report, status)
}

/// The error of a batch that failed as a whole.
fn whole_failure(report: Value) -> Error {
    let error = failure(report).context("its batch failed");
    // The fault may lie with another row, so a later run should be free to try this one again.
    match error.kind() {
        ErrorKind::BadRequest => Error::unspent(ErrorKind::Config, error.message()),
        _ => error,
    }
}
