//! JSON-RPC messages, whatever carries them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::json;
use crate::error::{Error, ErrorKind, Result};

const PARSE_ERROR: i64 = -32700;
const METHOD_NOT_FOUND: i64 = -32601;

/// A message from the server that calls for something to be done.
pub(super) enum Incoming {
    /// The answer to the request with this id.
    Response(u64, Result<Value>),
    /// The answer to a request that cannot be told. Without this, its caller would wait in vain.
    Unaddressed(Error),
    /// A request of the server's own, with the response to send.
    Request(Value),
}

pub(super) fn request(id: u64, method: &str, params: Value) -> Value {
    let mut request = json!({ "jsonrpc": "2.0", "id": id, "method": method });
    request["params"] = params;
    request
}

pub(super) fn initialized() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })
}

pub(super) fn cancellation(id: u64) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })
}

/// The messages in one line or event. Notifications, and text such as a log, are left out.
pub(super) fn read(text: &str) -> Vec<Incoming> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if !text.starts_with(['{', '[']) {
        return Vec::new();
    }
    match json::read(text) {
        Ok(Value::Array(batch)) => batch.into_iter().filter_map(classify).collect(),
        Ok(message) => classify(message).into_iter().collect(),
        Err(cause) => unreadable(text, &cause).into_iter().collect(),
    }
}

fn classify(message: Value) -> Option<Incoming> {
    let Value::Object(mut fields) = message else { return None };
    let mut take = |key: &str| fields.remove(key).filter(|value| !value.is_null());
    let id = take("id");
    let error = take("error");
    let result = take("result");
    if let (Some(method), None, None) = (take("method"), &result, &error) {
        let id = id?;
        return Some(Incoming::Request(if method == "ping" {
            json!({ "jsonrpc": "2.0", "id": id, "result": {} })
        } else {
            let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
            json!({ "jsonrpc": "2.0", "id": id, "error": error })
        }));
    }
    let is_marked = take("jsonrpc").is_some();
    match (id.as_ref().and_then(own_id), error, result) {
        (Some(id), Some(error), _) => Some(Incoming::Response(id, Err(reported(&error)))),
        (Some(id), None, Some(result)) => Some(Incoming::Response(id, Ok(result))),
        (Some(id), None, None) if is_marked => {
            Some(Incoming::Response(id, Err(malformed("it has no result"))))
        }
        // Other errors without an id are how some servers answer a notification.
        (None, Some(error), _) if error["code"] == PARSE_ERROR => {
            Some(Incoming::Unaddressed(reported(&error)))
        }
        _ => None,
    }
}

/// Our ids are whole numbers, which a server may send back as a string or a float.
fn own_id(id: &Value) -> Option<u64> {
    let number = id.as_f64().or_else(|| id.as_str()?.parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

fn unreadable(text: &str, cause: &serde_json::Error) -> Option<Incoming> {
    /// Skipping a value has no limit on nesting, unlike reading it.
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<Value>,
        method: Option<String>,
    }
    let error = malformed(format_args!("it is not valid JSON ({cause})"));
    if let Ok(Envelope { id, method }) = serde_json::from_str(text) {
        let id = id.as_ref().and_then(own_id).filter(|_| method.is_none())?;
        return Some(Incoming::Response(id, Err(error)));
    }
    let is_response = text.starts_with('{')
        && text.contains(r#""jsonrpc""#)
        && (text.contains(r#""result""#) || text.contains(r#""error""#))
        && !text.contains(r#""method""#);
    is_response.then_some(Incoming::Unaddressed(error))
}

fn reported(error: &Value) -> Error {
    let message = error["message"].as_str().or(error.as_str());
    Error::other(message.map_or_else(|| error.to_string(), str::to_owned))
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Protocol, format!("the MCP server's answer cannot be read: {cause}"))
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Connection, "the connection to the MCP server has closed")
}
