//! Anthropic takes the rows in the request that creates a batch, and gives one file of results.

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
use crate::error::Result;
use crate::lm::wire::{malformed, parse};

pub(super) struct Anthropic;

#[derive(Deserialize)]
struct ResultLine<'a> {
    custom_id: String,
    #[serde(borrow)]
    result: RowResult<'a>,
}

#[derive(Deserialize)]
struct RowResult<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(default)]
    error: Value,
}

impl Vendor for Anthropic {
    fn limits(&self) -> (usize, usize) {
        (100_000, 256_000_000)
    }

    fn row(&self, id: &str, body: &str) -> String {
        format!(r#"{{"custom_id":"{id}","params":{body}}}"#)
    }

    fn prepare<'a>(
        &'a self,
        _: &'a BatchApi,
        _: &'a str,
        rows: &'a [Arc<str>],
    ) -> BoxFuture<'a, Result<Creation>> {
        let body = format!(r#"{{"requests":[{}]}}"#, rows.join(","));
        Box::pin(async { Ok(Creation { path: "messages/batches".into(), body }) })
    }

    fn list<'a>(
        &'a self,
        api: &'a BatchApi,
        after: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Page>> {
        Box::pin(async move {
            let path = page_path("messages/batches?limit=100", "after_id", after);
            let page: Value = parse(&api.get(&path).await?)?;
            let listed = |batch: &Value| {
                let counts = batch["request_counts"].as_object().into_iter().flatten();
                let rows =
                    counts.filter_map(|(_, count)| count.as_u64()).fold(0, u64::saturating_add);
                Ok(ListedBatch {
                    id: checked_id(self.id_of(batch))?,
                    mark: Mark::Rows(rows),
                    day: batch["created_at"].as_str().and_then(day_of),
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
            let batch: Value = parse(&api.get(&format!("messages/batches/{id}")).await?)?;
            match batch["processing_status"].as_str() {
                Some("ended") => {}
                Some(_) => return Ok(Progress::Running),
                None => return Err(malformed("a batch has no status")),
            }
            // The batch's `results_url` is not followed, as the key goes only to the model's host.
            api.get_lines(&format!("messages/batches/{id}/results"), |line| {
                let ResultLine { custom_id, result } = parse(line)?;
                Ok(on_row(&custom_id, outcome(result)))
            })
            .await?;
            Ok(Progress::Ended(left_out()))
        })
    }
}

fn outcome(RowResult { kind, message, error }: RowResult<'_>) -> Result<&RawValue> {
    match (&kind[..], message) {
        ("succeeded", Some(message)) => Ok(message),
        ("expired", _) => Err(expired()),
        ("canceled", _) => Err(cancelled()),
        ("errored", _) => Err(row_error(error.get("error").unwrap_or(&error).clone(), None)),
        _ => Err(malformed("a result is of an unknown type")),
    }
}

/// The days from 1970 to the date that an RFC 3339 time starts with.
fn day_of(time: &str) -> Option<u64> {
    const DAYS_BEFORE_MONTH: [u64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let number = |range: std::ops::Range<usize>| time.get(range)?.parse::<u64>().ok();
    let years = number(0..4)?.checked_sub(1970)?;
    let month = number(5..7)?.checked_sub(1)?;
    // Every fourth year is a leap year until 2100, and the first of them is 1972.
    let leap_days = (years + if month >= 2 { 2 } else { 1 }) / 4;
    let days_before = DAYS_BEFORE_MONTH.get(month as usize)?;
    Some(365 * years + leap_days + days_before + number(8..10)?.checked_sub(1)?)
}

#[cfg(test)]
mod tests {
    use super::day_of;

    #[test]
    fn days_are_counted_from_1970() {
        assert_eq!(day_of("1970-01-01T00:00:00Z"), Some(0));
        assert_eq!(day_of("2024-02-29T18:37:24.100435Z"), Some(19_782));
        assert_eq!(day_of("2024-03-01T00:00:00Z"), Some(19_783));
        assert_eq!(day_of("2027-01-04T00:00:00Z"), Some(20_822));
        assert_eq!(day_of("2027-13-04"), None);
        assert_eq!(day_of("soon"), None);
    }
}
