//! AWS's binary framing of streams, `application/vnd.amazon.eventstream`.
//!
//! A frame has a prelude, headers, a payload and a checksum. The prelude holds the frame's length,
//! the headers' length and a checksum of its own. Each number has four bytes, the highest first.

use std::collections::HashMap;

use serde_json::json;

use crate::error::{Error, ErrorKind, Result};

const PRELUDE_LEN: usize = 12;
const CHECKSUM_LEN: usize = 4;
const STRING_TYPE: u8 = 7;

/// Holds the unfinished frame.
#[derive(Default)]
pub(crate) struct EventStream(Vec<u8>);

impl EventStream {
    /// Passes on each event that `chunk` completes, as the JSON `{"<event's name>": <payload>}`.
    pub fn push(&mut self, chunk: &[u8], each: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.0.extend_from_slice(chunk);
        let mut consumed = 0;
        while let Some(frame) = first_frame(&self.0[consumed..])? {
            consumed += frame.len();
            each(&read_event(frame).ok_or_else(damaged)?)?;
        }
        self.0.drain(..consumed);
        Ok(())
    }
}

/// The frame at the start of `bytes`, if all of it has come.
fn first_frame(bytes: &[u8]) -> Result<Option<&[u8]>> {
    let Some(prelude) = bytes.get(..PRELUDE_LEN) else { return Ok(None) };
    let length = without_checksum(prelude).and_then(read_length).ok_or_else(damaged)?;
    Ok(bytes.get(..length))
}

fn read_event(frame: &[u8]) -> Option<Vec<u8>> {
    let (prelude, rest) = without_checksum(frame)?.split_at_checked(PRELUDE_LEN)?;
    let (headers, payload) = rest.split_at_checked(read_length(&prelude[4..])?)?;
    let headers = string_headers(headers)?;
    let Some(name) = headers.get(":event-type").or(headers.get(":exception-type")) else {
        // An error that the API does not list has only headers.
        let message = headers.get(":error-message").or(headers.get(":error-code"))?;
        return Some(json!({"error": {"message": message}}).to_string().into());
    };
    let payload = if payload.is_empty() { b"{}" } else { payload };
    Some([format!("{{{}:", json!(name)).as_bytes(), payload, b"}"].concat())
}

/// The headers whose values are strings. The others are skipped.
fn string_headers(mut bytes: &[u8]) -> Option<HashMap<&str, &str>> {
    let mut headers = HashMap::new();
    while let Some(&name_length) = bytes.split_off_first() {
        let name = bytes.split_off(..usize::from(name_length))?;
        let value_type = *bytes.split_off_first()?;
        let value_length = match value_type {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            9 => 16,
            6 | STRING_TYPE => u16::from_be_bytes(*bytes.split_off(..2)?.first_chunk()?),
            _ => return None,
        };
        let value = bytes.split_off(..usize::from(value_length))?;
        if value_type == STRING_TYPE {
            headers.insert(str::from_utf8(name).ok()?, str::from_utf8(value).ok()?);
        }
    }
    Some(headers)
}

fn read_length(bytes: &[u8]) -> Option<usize> {
    u32::from_be_bytes(*bytes.first_chunk()?).try_into().ok()
}

/// What precedes the closing checksum, if it matches that checksum.
fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_LEN>()?;
    (crc32fast::hash(content).to_be_bytes() == *checksum).then_some(content)
}

fn damaged() -> Error {
    let message = "the response is not an AWS event stream, or it is damaged; check `base_url`";
    Error::new(ErrorKind::Protocol, message)
}
