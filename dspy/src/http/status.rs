//! Sorts what servers and the network report into error kinds.

use std::error::Error as _;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::Value;

use super::{Access, address};
use crate::error::{Error, ErrorKind};

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "exceeds the context length",
    "exceeds the context window",
    "longer than the maximum model length",
];
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "billing_error",
    "billing_hard_limit_reached",
    "credit balance is too low",
];
const BLOCKED: &[&str] = &["content_filter", "policy_violation", "bio_policy", "was flagged"];

pub(crate) fn from_network(url: &Url, error: reqwest::Error) -> Error {
    let kind = if error.is_timeout() { ErrorKind::Timeout } else { ErrorKind::Connection };
    let what = if error.is_connect() { "cannot connect to" } else { "lost the connection to" };
    let make = if error.is_connect() { Error::unspent } else { Error::new };
    let causes = causes(error);
    let advice = if causes.contains("Too many open files") {
        "; set `concurrency`, or raise the limit on open files"
    } else {
        ""
    };
    make(kind, format!("{what} {}: {causes}{advice}", address(url)))
}

/// The whole chain of an error, since reqwest's own text says little. The URL may hold a key.
pub(crate) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(error.source(), |&cause| cause.source());
    chain.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// The error for a response whose status is not a success, with the caller's own message. The
/// `body` may be empty. It only helps to tell the kind, and is not quoted.
pub(crate) fn refusal(response: &Response, body: &[u8], message: impl Into<String>) -> Error {
    let status = response.status().as_u16();
    let report = report_in(body);
    let kind = classify(status, &report);
    let error = Error::new(kind, message)
        .with_status(status)
        .with_retry_after(header_delay(response.headers()).or_else(|| body_delay(&report)));
    let retryable = match header(response.headers(), "x-should-retry") {
        Some("false") => false,
        Some("true") if kind != ErrorKind::Quota => true,
        // OpenRouter sends a wait when the credit is only held by requests in flight.
        _ if status == 402 => error.retry_after().is_some(),
        _ => error.is_retryable() && status != 501,
    };
    error.with_retryable(retryable)
}

/// The part of a response's body that describes the error.
fn report_in(body: &[u8]) -> Value {
    let json = serde_json::from_slice(body)
        .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body).trim()));
    // Gemini wraps the error of a stream in an array.
    let json = json.get(0).unwrap_or(&json);
    // Chroma's `error` is only a name, with the message beside it.
    let is_report =
        |error: &&Value| !(error.is_null() || error.is_string() && json["message"].is_string());
    json.get("error").filter(is_report).unwrap_or(json).clone()
}

/// Like [`refusal`], with a message that quotes the server and says what to check.
pub(super) fn from_response(access: Access, response: &Response, body: &[u8]) -> Error {
    let status = response.status().as_u16();
    let error = refusal(response, body, "");
    let kind = error.kind();
    let advice = match (kind, status) {
        (_, 300..400) => {
            "; redirects are not followed, so set `base_url` to the final address".into()
        }
        (_, 404) => {
            format!("; check {} and the address {}", access.subject, address(response.url()))
        }
        (ErrorKind::Auth, _) => match access.key_variables {
            [] => "; check `api_key`".into(),
            variables => format!("; check `api_key` or {}", variables.join(" or ")),
        },
        _ => String::new(),
    };
    let said = describe(&report_in(body));
    error.with_message(format!("HTTP {status}: {}{advice}", said.trim_end_matches('.')))
}

/// The error for a report inside a successful response or a stream.
pub(crate) fn from_report(report: &Value) -> Error {
    let code = report["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let named = ["code", "type"].iter().find_map(|field| status_of(report[field].as_str()?));
    let status = code.filter(|code| (400..600).contains(code)).or(named).unwrap_or(500);
    Error::new(classify(status, report), describe(report)).with_retry_after(body_delay(report))
}

fn status_of(name: &str) -> Option<u16> {
    match name {
        "content_filter" => Some(400),
        "authentication_error" | "invalid_api_key" | "permission_error" => Some(401),
        "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" => Some(429),
        "not_found_error" | "request_too_large" => Some(400),
        _ => ["invalid", "image", "policy"].iter().any(|word| name.contains(word)).then_some(400),
    }
}

fn classify(status: u16, report: &Value) -> ErrorKind {
    let text = report.to_string().to_ascii_lowercase();
    let mentions = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    match status {
        300..400 => ErrorKind::Config,
        401 => ErrorKind::Auth,
        402 => ErrorKind::Quota,
        _ if mentions(QUOTA) => ErrorKind::Quota,
        // Gemini names the exhausted quota, such as `GenerateRequestsPerDayPerProjectPerModel`.
        429 if mentions(&["perday"]) => ErrorKind::Quota,
        429 => ErrorKind::RateLimited,
        _ if mentions(OVERFLOW) => ErrorKind::ContextOverflow,
        400 if mentions(&["api_key_invalid"]) => ErrorKind::Auth,
        400 | 403 if mentions(BLOCKED) => ErrorKind::Blocked,
        403 | 407 => ErrorKind::Auth,
        408 => ErrorKind::Timeout,
        413 => ErrorKind::TooLarge,
        409 | 500.. => ErrorKind::Server,
        _ => ErrorKind::BadRequest,
    }
}

fn describe(report: &Value) -> String {
    let message =
        [report, &report["message"], &report["detail"]].into_iter().find_map(Value::as_str);
    // OpenRouter's own message is only "Provider returned error".
    match (message, report["metadata"]["raw"].as_str()) {
        (Some(message), Some(upstream)) => format!("{message}: {upstream}"),
        (Some(""), None) => "the server gave no reason".into(),
        (Some(message), None) => message.into(),
        (None, _) => report.to_string(),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn header_delay(headers: &HeaderMap) -> Option<Duration> {
    if let Some(thousandfold) = header(headers, "retry-after-ms").and_then(seconds) {
        return Some(thousandfold / 1000);
    }
    let value = header(headers, "retry-after")?;
    seconds(value)
        .or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}

fn body_delay(report: &Value) -> Option<Duration> {
    let details = report["details"].as_array()?;
    details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds = text.parse().ok().filter(|seconds: &f64| *seconds >= 0.0)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
