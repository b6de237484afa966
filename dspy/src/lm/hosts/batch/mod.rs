//! The vendors' batch APIs, which answer within a day at half price.
//!
//! A row of a batch has the body of an ordinary request, and its result has the body of an ordinary
//! response. So each vendor's file has only what goes around those.

mod anthropic;
mod gemini;
mod openai;
mod transport;

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Endpoint;
use super::provider::end_at_stop;
use crate::error::{Error, ErrorKind, Result};
use crate::http::{HttpOptions, read_env};
use crate::lm::wire::json::items_of;
use crate::lm::wire::{Target, WireRequest};
use crate::lm::{Lm, Reply, Request};

/// Room for what a batch has besides its rows.
const ENVELOPE_BYTES: usize = 4096;
pub(crate) const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

/// One vendor's batch API.
trait Vendor: Send + Sync {
    /// The most rows, and the most bytes, that one batch may have.
    fn limits(&self) -> (usize, usize);

    /// A row with this id and this request body.
    fn row(&self, id: &str, body: &str) -> String;

    /// The path and the body of the request that creates a batch. It is harmless to repeat.
    fn prepare<'a>(
        &'a self,
        api: &'a BatchApi,
        tag: &'a str,
        rows: &'a [Arc<str>],
    ) -> BoxFuture<'a, Result<Creation>>;

    /// The batch's id, from the response to its creation or from an item of a list.
    fn id_of<'a>(&self, batch: &'a Value) -> Option<&'a str> {
        batch["id"].as_str()
    }

    /// One page of the account's batches.
    fn list<'a>(&'a self, api: &'a BatchApi, after: Option<&'a str>)
    -> BoxFuture<'a, Result<Page>>;

    fn collect<'a>(
        &'a self,
        api: &'a BatchApi,
        id: &'a str,
        on_row: OnRow<'a>,
    ) -> BoxFuture<'a, Result<Progress>>;
}

/// Gets a row's id, and the body of its response or its failure.
pub(crate) type OnRow<'a> = &'a mut (dyn FnMut(&str, Result<&RawValue>) -> ControlFlow<()> + Send);

/// A request that creates a batch, and must be sent only once.
pub(crate) struct Creation {
    path: String,
    body: String,
}

pub(crate) enum Progress {
    Running,
    /// It has ended. The error is that of any row for which it has no result.
    Ended(Error),
}

pub(crate) struct Page {
    pub batches: Vec<ListedBatch>,
    /// What to ask for the next page with, if there is one.
    pub next: Option<String>,
}

impl Page {
    /// Reads a list in OpenAI's and Anthropic's form, where the next page starts after the last id.
    fn with_id_cursor(page: &Value, read: impl Fn(&Value) -> Result<ListedBatch>) -> Result<Self> {
        let batches: Vec<_> = items_of(page, "data").iter().map(read).collect::<Result<_>>()?;
        let last = batches.last().filter(|_| page["has_more"] == true);
        Ok(Self { next: last.map(|batch| batch.id.clone()), batches })
    }
}

pub(crate) struct ListedBatch {
    pub id: String,
    pub mark: Mark,
    /// When it was made, in days since 1970, if the list has the newest batch first.
    pub day: Option<u64>,
}

/// What a list says that tells one batch from another.
pub(crate) enum Mark {
    Tag(String),
    /// The vendor keeps no tag.
    Rows(u64),
}

/// The batch API of one model.
pub(crate) struct BatchApi {
    vendor: &'static dyn Vendor,
    lm: Lm,
    /// The model's endpoint, without its limit on the size of a response.
    pub(in crate::lm) endpoint: Endpoint,
    max_row_bytes: usize,
}

fn vendor_of(lm: &Lm) -> Option<(&'static dyn Vendor, &HttpOptions)> {
    let vendor: &dyn Vendor = match lm.model().split_once('/')?.0 {
        "openai" => &openai::OpenAi,
        "anthropic" => &anthropic::Anthropic,
        "gemini" => &gemini::Gemini,
        _ => return None,
    };
    Some((vendor, lm.0.http.as_ref()?))
}

impl BatchApi {
    /// Refuses a model that has no batch API.
    pub fn check(lm: &Lm) -> Result<()> {
        vendor_of(lm).map(drop).ok_or_else(|| no_batch_api(lm))
    }

    pub fn of(lm: &Lm) -> Result<Self> {
        let (vendor, options) = vendor_of(lm).ok_or_else(|| no_batch_api(lm))?;
        let unlimited = HttpOptions { max_reply_bytes: usize::MAX, ..options.clone() };
        let endpoint = Endpoint::new(lm.model(), unlimited, &read_env)?.with_rules(lm.rules());
        Ok(Self { vendor, lm: lm.clone(), endpoint, max_row_bytes: options.max_reply_bytes })
    }

    /// Whether the requests to `lm` can go in this API's batches.
    pub fn serves(&self, lm: &Lm) -> bool {
        fn key(lm: &Lm) -> Option<&String> {
            lm.0.http.as_ref()?.api_key.as_ref()
        }
        self.lm.identity() == lm.identity() && key(&self.lm) == key(lm)
    }

    /// How many of the first rows fit in one batch.
    pub fn first_batch(&self, rows: &[Arc<str>]) -> usize {
        let (most_rows, most_bytes) = self.vendor.limits();
        let mut bytes = ENVELOPE_BYTES;
        let fits = |row: &&Arc<str>| {
            bytes += row.len() + 1;
            bytes <= most_bytes
        };
        rows.iter().take(most_rows).take_while(fits).count()
    }

    pub fn write_row(&self, id: &str, request: &Request) -> Result<Arc<str>> {
        let endpoint = &self.endpoint;
        let request = &*endpoint.without_local_stop(request);
        // A request that was refused for an optional field could be sent again only hours later.
        let target = Target { sends_optional_fields: false, ..endpoint.target.clone() };
        let call = WireRequest { target: &target, request, stream: false };
        let body = (endpoint.host.api.format.body)(&call)?;
        let body = endpoint.encode(body, request.settings.max_tokens)?;
        let row = Arc::from(self.vendor.row(id, &String::from_utf8_lossy(&body)));
        if self.first_batch(std::slice::from_ref(&row)) == 0 {
            let (_, most_bytes) = self.vendor.limits();
            let message = format!("the request is larger than a whole batch, {most_bytes} bytes");
            return Err(Error::unspent(ErrorKind::TooLarge, message));
        }
        Ok(row)
    }

    pub fn read_reply(&self, request: &Request, body: &str) -> Result<Reply> {
        let endpoint = &self.endpoint;
        let call = WireRequest { target: &endpoint.target, request, stream: false };
        let mut reader = (endpoint.host.api.format.reader)();
        let read = reader.whole(body.as_bytes());
        let mut reply = Reply::default();
        match read.and(reader.finish(&call, &mut reply)) {
            Ok(()) => Ok(end_at_stop(reply, endpoint.local_stop_sequences(request))),
            Err(error) => Err(error.with_usage(reply.usage).with_cost(reply.cost)),
        }
    }

    /// Does all that comes before the creation of a batch, such as an upload.
    pub async fn prepare(&self, tag: &str, rows: &[Arc<str>]) -> Result<Creation> {
        self.reported(self.vendor.prepare(self, tag, rows).await)
    }

    /// Creates a batch, and gives its id.
    pub async fn create(&self, creation: Creation) -> Result<String> {
        let batch = self.post(&creation.path, None, creation.body).await;
        self.reported(batch.and_then(|batch| transport::checked_id(self.vendor.id_of(&batch))))
    }

    pub async fn list(&self, after: Option<&str>) -> Result<Page> {
        self.reported(self.vendor.list(self, after).await)
    }

    /// Gives each result of a batch to `on_row`, if the batch has ended.
    pub async fn collect(&self, id: &str, on_row: OnRow<'_>) -> Result<Progress> {
        self.reported(self.vendor.collect(self, id, on_row).await)
    }

    fn reported<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let name = format!("the batch API of {}", self.lm.model());
            self.endpoint.link.secrets.redact(error).attributed_to(&name)
        })
    }
}

fn no_batch_api(lm: &Lm) -> Error {
    let message = format!(
        "{} has no batch API, and is not sent requests at full price; use an `openai`, `anthropic` \
         or `gemini` model, or `batch`",
        lm.model()
    );
    Error::unspent(ErrorKind::Unsupported, message)
}

/// The failure of a row that the vendor did not get to. It is not billed, and is sent again.
fn expired() -> Error {
    Error::unspent(ErrorKind::Timeout, "its batch expired before the request was answered")
}

/// Somebody meant to stop the work, so the row is not sent again.
fn cancelled() -> Error {
    Error::unspent(ErrorKind::Other, "its batch was cancelled before the request was answered")
}

/// The row may have been billed, so it is not sent again.
fn left_out() -> Error {
    Error::new(ErrorKind::Protocol, "its batch ended with no readable result for the request")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_keeps_to_each_vendors_rows_and_bytes() {
        let small = vec![Arc::from("{}"); 100_001];
        let large = vec![Arc::from("x".repeat(1_000_000)); 300];
        for (model, most_small, most_large) in
            [("openai/a", 50_000, 199), ("anthropic/a", 100_000, 255), ("gemini/a", 100_001, 19)]
        {
            let api = BatchApi::of(&Lm::builder(model).api_key("key").build().unwrap()).unwrap();
            assert_eq!(
                (api.first_batch(&small), api.first_batch(&large)),
                (most_small, most_large)
            );
        }
    }
}
