//! OpenAI takes the rows as an uploaded file, and gives two files of results.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::transport::{checked_id, page_path, row_error};
use super::{
    BatchApi, Creation, ListedBatch, Mark, OnRow, Page, Progress, SECONDS_PER_DAY, Vendor,
    cancelled, expired, left_out,
};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::wire::{malformed, parse};

const ENDPOINT: &str = "/v1/responses";
const TAG_KEY: &str = "dspy_batch";

pub(super) struct OpenAi;

#[derive(Deserialize)]
struct ResultLine<'a> {
    custom_id: String,
    #[serde(borrow)]
    response: Option<RowResponse<'a>>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct RowResponse<'a> {
    status_code: u16,
    #[serde(borrow)]
    body: &'a RawValue,
}

impl Vendor for OpenAi {
    fn limits(&self) -> (usize, usize) {
        (50_000, 200_000_000)
    }

    fn row(&self, id: &str, body: &str) -> String {
        format!(r#"{{"custom_id":"{id}","method":"POST","url":"{ENDPOINT}","body":{body}}}"#)
    }

    fn prepare<'a>(
        &'a self,
        api: &'a BatchApi,
        tag: &'a str,
        rows: &'a [Arc<str>],
    ) -> BoxFuture<'a, Result<Creation>> {
        Box::pin(async move {
            // No row can hold the boundary: the tag is random, and a row is one line of JSON.
            let mut form = format!(
                "--{tag}\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n\
                 --{tag}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{tag}.jsonl\"\r\n\
                 Content-Type: application/jsonl\r\n\r\n"
            );
            rows.iter().for_each(|row| form.extend([row, "\n"]));
            form.push_str(&format!("\r\n--{tag}--\r\n"));
            let content_type = format!("multipart/form-data; boundary={tag}");
            let file = api.post("files", Some(content_type), form).await?;
            let body = json!({
                "input_file_id": checked_id(file["id"].as_str())?,
                "endpoint": ENDPOINT,
                "completion_window": "24h",
                "metadata": {TAG_KEY: tag},
            });
            Ok(Creation { path: "batches".into(), body: body.to_string() })
        })
    }

    fn list<'a>(
        &'a self,
        api: &'a BatchApi,
        after: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Page>> {
        Box::pin(async move {
            let page: Value =
                parse(&api.get(&page_path("batches?limit=100", "after", after)).await?)?;
            let listed = |batch: &Value| {
                Ok(ListedBatch {
                    id: checked_id(self.id_of(batch))?,
                    mark: Mark::Tag(batch["metadata"][TAG_KEY].as_str().unwrap_or_default().into()),
                    day: batch["created_at"].as_u64().map(|seconds| seconds / SECONDS_PER_DAY),
                })
            };
            Page::with_id_cursor(&page, listed)
        })
    }

    fn collect<'a>(
        &'a self,
        api: &'a BatchApi,
        id: &'a str,
        on_row: OnRow<'a>,
    ) -> BoxFuture<'a, Result<Progress>> {
        Box::pin(async move {
            let batch: Value = parse(&api.get(&format!("batches/{id}")).await?)?;
            let unanswered = match batch["status"].as_str() {
                Some("completed") => left_out(),
                Some("expired") => expired(),
                Some("cancelled") => cancelled(),
                Some("failed") => rejection(&batch["errors"]["data"][0]),
                Some(_) => return Ok(Progress::Running),
                None => return Err(malformed("a batch has no status")),
            };
            // An expired or cancelled batch still has the results that it had come to.
            for file in ["output_file_id", "error_file_id"] {
                if batch[file].as_str().is_some_and(|id| !id.is_empty()) {
                    let path = format!("files/{}/content", checked_id(batch[file].as_str())?);
                    api.get_lines(&path, |line| {
                        let ResultLine { custom_id, response, error } = parse(line)?;
                        Ok(on_row(&custom_id, outcome(response, error)))
                    })
                    .await?;
                }
            }
            Ok(Progress::Ended(unanswered))
        })
    }
}

fn outcome(response: Option<RowResponse<'_>>, error: Value) -> Result<&RawValue> {
    match (response, error["code"].as_str()) {
        (_, Some("batch_expired")) => Err(expired()),
        (_, Some("batch_cancelled")) => Err(cancelled()),
        (Some(RowResponse { status_code: 200..300, body }), _) => Ok(body),
        (Some(RowResponse { status_code, body }), _) => {
            let mut body: Value = parse(body.get().as_bytes())?;
            let report = body.get_mut("error").map_or(error, Value::take);
            Err(row_error(report, Some(status_code)))
        }
        (None, _) => Err(row_error(error, None)),
    }
}

/// The error of a batch that was turned down as a whole.
fn rejection(report: &Value) -> Error {
    let cause = report["message"].as_str().unwrap_or("no reason was given");
    let message = format!("its batch was rejected: {cause}");
    if report["code"] == "token_limit_exceeded" {
        // There is room again once the account's other batches have ended.
        let message = format!("{message}; lower `max_open_inputs`");
        return Error::unspent(ErrorKind::RateLimited, message);
    }
    // The fault may lie with another row, so a later run should be free to try this one again.
    Error::unspent(ErrorKind::Config, message)
}
