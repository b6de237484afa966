//! Sorts what servers and the network report into error kinds.

use std::error::Error as _;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::{Value, json};

use super::{Access, address};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Failure;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "max context length",
    "maximum context limit",
    "maximum prompt length",
    "maximum input length",
    "exceeds the context length",
    "exceeds the context window",
    "exceeds the available context size",
    "context length exceeded",
    "context window exceeded",
    "context window exceeds",
    "context_window_exceeded",
    "contextwindowexceeded",
    "greater than the context length",
    "longer than the maximum model length",
    "longer than the model's context length",
    "reduce the length of the messages",
    "input is too long",
    "input too long",
    "prompt too long",
    "prompt exceeds max length",
    "too many input tokens",
    "input tokens exceed",
    "exceeded model token limit",
    "range of input length should be",
    "`inputs` tokens + `max_new_tokens`",
];
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "exceeded_current_quota",
    "spend_limit",
    "spending limit",
    "spending cap",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "api usage limits",
    "budget_exceeded",
    "billing_error",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "credit balance is too low",
    "credits are depleted",
    "insufficient credit",
    "insufficient balance",
    "insufficient_balance",
    "balance is insufficient",
    "arrearage",
    "余额不足",
];
const BLOCKED: &[&str] = &[
    "content_filter",
    "policy_violation",
    "bio_policy",
    "was flagged",
    "data_inspection_failed",
    "content exists risk",
];
/// The codes with which Groq refuses what its own model wrote.
const REJECTED_OUTPUT: &[&str] =
    &["tool_use_failed", "json_validate_failed", "output_parse_failed"];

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
    let report = report_in(body);
    let said = describe(&report);
    let message = format!("HTTP {status}: {}{advice}", said.trim_end_matches('.'));
    with_rejected_output(error.with_message(message), &report)
}

/// Where a server checks the model's output and refuses it, the fault is the model's and not the
/// request's. The error then becomes one that is answered by asking again.
fn with_rejected_output(error: Error, report: &Value) -> Error {
    if !report["code"].as_str().is_some_and(|code| REJECTED_OUTPUT.contains(&code)) {
        return error;
    }
    let found = format!("output that the server refused ({})", describe(report));
    error
        .with_kind(ErrorKind::Decode)
        .with_retryable(false)
        .with_failures(vec![Failure::new("output that fits its schema", found)])
        .with_raw_reply(report["failed_generation"].as_str().unwrap_or_default())
}

/// Fails if the `error` field of a successful response reports anything. Servers also fill it with
/// an empty value, or with a code for success.
pub(crate) fn check_report(report: &Value) -> Result<()> {
    let is_empty = match report {
        Value::Object(fields) => {
            fields.values().all(is_unset) || report.get("code").is_some_and(is_success_code)
        }
        report => is_unset(report),
    };
    if is_empty { Ok(()) } else { Err(from_report(report)) }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || *value == 0 || *value == "" || *value == json!([])
}

fn is_success_code(code: &Value) -> bool {
    *code == 200 || *code == "200"
}

/// Fails if a successful response, or an event, reports an error in any of the forms that gateways
/// use. A body that is not JSON passes.
pub(crate) fn check_body(body: &[u8]) -> Result<()> {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    check_report(&json["error"]).map_err(|_| from_error_event(body))?;
    check_report(&json["errors"][0])?;
    if !is_unset(&json["base_resp"]["status_code"]) {
        return Err(from_minimax(&json["base_resp"]));
    }
    let is_marked = ["type", "object", "status"].iter().any(|field| json[field] == "error")
        || json["success"] == false
        || ["error_message", "error_type", "detail"].iter().any(|field| !is_unset(&json[field]));
    let has_message = json["message"].is_string() || json["msg"].is_string();
    let is_failure = match json.get("code").or(json.get("status_code")) {
        Some(code) => !is_unset(code) && *code != "0" && !is_success_code(code),
        // An event with a type of its own may carry a remark.
        None => json["type"].is_null() && json["choices"].is_null(),
    };
    if is_marked || (has_message && is_failure) { Err(from_report(json)) } else { Ok(()) }
}

/// MiniMax answers every request with a 200, and gives the outcome as a code of its own.
fn from_minimax(outcome: &Value) -> Error {
    let status = match outcome["status_code"].as_u64() {
        Some(1004 | 2049) => 401,
        Some(1008) => 402,
        Some(1002) => 429,
        Some(1026 | 1027 | 2013) => 400,
        _ => 500,
    };
    Error::new(classify(status, outcome), describe(outcome))
}

/// The error for an event that is marked as one, whatever its data.
pub(crate) fn from_error_event(data: &[u8]) -> Error {
    from_report(&report_in(data))
}

/// The error for a report inside a successful response or a stream.
pub(crate) fn from_report(report: &Value) -> Error {
    let fields = ["code", "status", "status_code", "type", "error_type"].map(|name| &report[name]);
    let numbered =
        fields.iter().filter_map(|field| field.as_u64().or_else(|| field.as_str()?.parse().ok()));
    let mut statuses = numbered.filter_map(|number| u16::try_from(number).ok());
    let named = || fields.iter().find_map(|field| status_of(field.as_str()?));
    let status = statuses.find(|status| (400..600).contains(status)).or_else(named).unwrap_or(500);
    let error = Error::new(classify(status, report), describe(report));
    with_rejected_output(error.with_retry_after(body_delay(report)), report)
}

/// The status that an error of this name would have come with.
fn status_of(name: &str) -> Option<u16> {
    const STATUSES: [(u16, &[&str]); 3] = [
        (
            401,
            &["authentication", "unauthenticated", "unauthorized", "invalidapikey", "permission"],
        ),
        (429, &["ratelimit", "toomanyrequests", "resourceexhausted", "throttl"]),
        (
            400,
            &["invalid", "badrequest", "notfound", "toolarge", "contentfilter", "image", "policy"],
        ),
    ];
    let name = name.to_ascii_lowercase().replace('_', "");
    let found = STATUSES.iter().find(|(_, words)| words.iter().any(|word| name.contains(word)));
    found.map(|(status, _)| *status)
}

fn classify(status: u16, report: &Value) -> ErrorKind {
    let text = report.to_string().to_ascii_lowercase();
    let mentions = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    match status {
        300..400 => ErrorKind::Config,
        402 => ErrorKind::Quota,
        _ if mentions(QUOTA) => ErrorKind::Quota,
        401 => ErrorKind::Auth,
        // Gemini names the exhausted quota, such as `GenerateRequestsPerDayPerProjectPerModel`.
        429 if mentions(&["perday", "per-day"]) => ErrorKind::Quota,
        429 => ErrorKind::RateLimited,
        _ if mentions(OVERFLOW) => ErrorKind::ContextOverflow,
        400 if mentions(&["api_key_invalid", "incorrect api key"]) => ErrorKind::Auth,
        400 | 403 if mentions(BLOCKED) => ErrorKind::Blocked,
        403 | 407 => ErrorKind::Auth,
        408 => ErrorKind::Timeout,
        413 => ErrorKind::TooLarge,
        409 | 500.. => ErrorKind::Server,
        _ => ErrorKind::BadRequest,
    }
}

fn describe(report: &Value) -> String {
    let fields = ["message", "detail", "error_message", "msg", "status_msg"];
    let message = report.as_str().or_else(|| fields.iter().find_map(|name| report[name].as_str()));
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
