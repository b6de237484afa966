//! The HTTP exchanges that the batch APIs have in common.

use std::ops::ControlFlow;
use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use super::BatchApi;
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::RESERVED;
use crate::http::status;
use crate::lm::wire::{malformed, parse};

/// Enough to upload the largest batch at 2 Mbit/s.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// For the start of any other response, and for each piece of a body.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// Gemini puts all the results of a batch in one body.
const MAX_BODY_BYTES: usize = 1 << 30;

impl BatchApi {
    /// Posts JSON, or a body of another type.
    pub(super) async fn post(
        &self,
        path: &str,
        content_type: Option<String>,
        body: String,
    ) -> Result<Value> {
        let link = &self.endpoint.link;
        let mut request = link.request(&link.url(path), Some(body.into_bytes()));
        if let Some(content_type) = content_type {
            let value = HeaderValue::try_from(content_type).map_err(Error::other)?;
            request.headers_mut().insert(CONTENT_TYPE, value);
        }
        let response = within(UPLOAD_TIMEOUT, link.open(request)).await?;
        parse(&self.read_whole(response).await?)
    }

    pub(super) async fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.read_whole(self.open(path).await?).await
    }

    /// Downloads JSON Lines, and holds only one line at a time. A line that `on_line` cannot read
    /// is skipped, which fails its own row and no other.
    pub(super) async fn get_lines(
        &self,
        path: &str,
        mut on_line: impl FnMut(&[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut response = self.open(path).await?;
        let mut line = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response).await? {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.len() > self.max_row_bytes {
                    let message = "a result is larger than `max_reply_bytes`; raise it";
                    return Err(Error::new(ErrorKind::TooLarge, message));
                }
                if piece.ends_with(b"\n") {
                    if on_line(&line).is_ok_and(|flow| flow.is_break()) {
                        return Ok(());
                    }
                    line.clear();
                }
            }
        }
        let _ = on_line(&line);
        Ok(())
    }

    async fn open(&self, path: &str) -> Result<Response> {
        let link = &self.endpoint.link;
        within(SILENCE_TIMEOUT, link.open(link.request(&link.url(path), None))).await
    }

    async fn read_whole(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response).await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                let message = "the response is larger than 1 GiB; lower `max_open_inputs`";
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
        }
        Ok(body)
    }

    async fn next_chunk(
        &self,
        response: &mut Response,
    ) -> Result<Option<impl std::ops::Deref<Target = [u8]> + use<>>> {
        within(SILENCE_TIMEOUT, self.endpoint.link.next_chunk(response, &mut 0)).await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = || Error::new(ErrorKind::Timeout, format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(timed_out()))
}

/// A server's id of a batch or a file, which is safe to put in a path.
pub(super) fn checked_id(id: Option<&str>) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let id = id.filter(|id| !id.is_empty() && id.bytes().all(is_allowed));
    id.map(str::to_owned).ok_or_else(|| malformed("a batch or a file has no usable id"))
}

/// The path of a list's page.
pub(super) fn page_path(first_page: &str, parameter: &str, after: Option<&str>) -> String {
    match after {
        Some(after) => format!("{first_page}&{parameter}={}", utf8_percent_encode(after, RESERVED)),
        None => first_page.into(),
    }
}

/// The error of a row that failed, which is not billed.
pub(super) fn row_error(mut report: Value, status: Option<u16>) -> Error {
    if let (Some(fields), Some(status)) = (report.as_object_mut(), status) {
        fields.insert("status_code".into(), status.into());
    }
    let error = status::from_report(&report).with_cost(0.0);
    status.into_iter().fold(error, Error::with_status)
}
