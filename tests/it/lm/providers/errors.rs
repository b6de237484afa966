//! Failures, retries and secrets. The error bodies are made up.

use std::time::{Duration, Instant};

use dspy::ErrorKind::{self, *};
use dspy::reqwest;
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::{MODELS, ask, hello, one_try};

#[tokio::test]
async fn each_failure_has_its_kind_and_only_passing_ones_are_retried() {
    let per_day = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]);
    let cases: Vec<(u16, Value, ErrorKind, usize)> = vec![
        (400, json!({"message": "Unknown parameter"}), BadRequest, 1),
        (400, json!({"code": "context_length_exceeded"}), ContextOverflow, 1),
        (400, json!({"message": "prompt is too long: 9 > 8"}), ContextOverflow, 1),
        (413, json!("the input length exceeds the context length"), ContextOverflow, 1),
        (400, json!({"code": "content_filter"}), Blocked, 1),
        (401, json!({"code": null}), Auth, 1),
        (403, json!({"message": "Forbidden"}), Auth, 1),
        (404, json!("model not found"), BadRequest, 1),
        (429, json!({"code": "insufficient_quota"}), Quota, 1),
        (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}}), Quota, 1),
        (429, json!({"details": per_day}), Quota, 1),
        (429, json!({"code": "credit_balance_exhausted"}), Quota, 1),
        (429, json!({"code": "project_spend_limit_exceeded"}), Quota, 1),
        (429, json!({"code": "organization_usage_limit_exceeded"}), Quota, 1),
        (400, json!({"message": "You have reached your specified API usage limits."}), Quota, 1),
        (400, json!({"message": "Please reduce the length of the messages."}), ContextOverflow, 1),
        (400, json!({"message": "This model's maximum prompt length is 8"}), ContextOverflow, 1),
        (400, json!({"code": "json_validate_failed", "failed_generation": "{"}), Decode, 1),
        (429, json!({"message": "Slow down"}), RateLimited, 3),
        (408, json!({}), Timeout, 3),
        (500, Value::Null, Server, 3),
        (529, json!({"type": "overloaded_error"}), Server, 3),
    ];
    for (status, report, kind, tries) in cases {
        let response = Response::json(json!({"error": report})).status(status);
        let server = MockServer::start([response.header("retry-after-ms", "1")]).await;
        let error = ask(&server.lm().build().unwrap(), hello(), false).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.status(), server.requests().len()),
            (kind, Some(status), tries),
            "{report}"
        );
    }
}

#[tokio::test]
async fn an_error_inside_a_success_is_an_error() {
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    for (model, body, kind) in [
        ("openrouter/m", json!({"error": {"code": 429, "message": "Busy"}}), RateLimited),
        ("openrouter/m", json!({"choices": [{"error": {"code": 502, "message": "Busy"}}]}), Server),
        (
            "openai/m",
            json!({"type": "error", "error": {"code": "context_length_exceeded"}}),
            ContextOverflow,
        ),
        ("anthropic/m", json!({"type": "error", "error": {"type": "overloaded_error"}}), Server),
        ("gemini/m", json!({"error": {"code": 400, "message": "Bad"}}), BadRequest),
        ("gemini/m", blocked, Blocked),
        ("ollama/m", json!({"error": "runner stopped"}), Server),
    ] {
        let whole = Response::json(body.clone());
        let streamed = if model == "ollama/m" { whole.clone() } else { Response::events([&body]) };
        let server = MockServer::start([whole, streamed]).await;
        for stream in [false, true] {
            let error = ask(&one_try(server.lm_named(model)), hello(), stream).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{body}");
        }
    }
}

#[tokio::test]
async fn the_servers_wait_is_read_in_each_form() {
    let busy = || Response::error(429, "Busy");
    let in_body =
        Response::json(json!({"error": {"details": [{"retryDelay": "45.5s"}]}})).status(429);
    for (response, millis) in [
        (busy().header("retry-after", "1.5"), Some(1500)),
        (busy().header("retry-after", "9").header("retry-after-ms", "20"), Some(20)),
        (busy().header("retry-after", "-3"), None),
        (busy().header("retry-after", "NaN"), None),
        (in_body, Some(45_500)),
    ] {
        let server = MockServer::start([response]).await;
        let error = ask(&one_try(server.lm()), hello(), false).await.unwrap_err();
        assert_eq!(error.retry_after(), millis.map(Duration::from_millis));
    }
    for far_off in ["1e99", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let server = MockServer::start([busy().header("retry-after", far_off)]).await;
        let error = ask(&server.lm().build().unwrap(), hello(), false).await.unwrap_err();
        assert_eq!((error.kind(), server.requests().len()), (RateLimited, 1));
    }
}

#[tokio::test]
async fn a_busy_server_and_a_dropped_connection_are_retried() {
    let busy = Response::error(429, "Busy").header("retry-after", "0.2");
    let dropped = Response::chat("Hi").split(10).first_chunks(1).then_drop();
    let server = MockServer::start([dropped, busy, Response::chat("Hi")]).await;
    let start = Instant::now();
    assert_eq!(ask(&server.lm().build().unwrap(), hello(), false).await.unwrap().text(), "Hi");
    assert!(start.elapsed() >= Duration::from_millis(375 + 200));
}

#[tokio::test]
async fn the_timeout_covers_a_whole_reply_but_only_the_gaps_of_a_stream() {
    let slow = |response: Response| response.pace(Duration::from_millis(50));
    let pieces = || Response::chat_stream(["a"; 15]);
    for (response, stream, times_out) in [
        (Response::chat("Hi").delay(Duration::from_secs(60)), false, true),
        (slow(Response::chat("Hi").split(1)), false, true),
        (pieces().first_chunks(2).then_stall(), true, true),
        (pieces().then_stall(), true, false),
        (slow(pieces()), true, false),
    ] {
        let server = MockServer::start([response]).await;
        let outcome =
            ask(&one_try(server.lm().timeout(Duration::from_millis(500))), hello(), stream).await;
        assert_eq!(outcome.err().map(|error| error.kind()), times_out.then_some(Timeout));
    }
}

#[tokio::test]
async fn an_echoed_secret_is_masked() {
    let server = MockServer::answering(|request| {
        let headers: Vec<_> =
            request.headers.values().map(|value| value.to_str().unwrap()).collect();
        let echo = format!("{} {}", request.path, headers.join(" "));
        match request.body["max_tokens"].as_u64() {
            Some(1) => Response::chat_ending(&echo, "length"),
            Some(2) => Response::json(json!({"choices": echo})),
            Some(3) => Response::bytes(format!("{}{echo}", "x".repeat(1900))).status(502),
            _ => Response::error(401, &echo),
        }
    })
    .await;
    let variants = (1..4).map(|max_tokens| server.lm().max_tokens(max_tokens));
    for lm in variants.chain(MODELS.map(|model| server.lm_named(model))) {
        let lm = lm.base_url(format!("{}?key=hush-in-url", server.base_url()));
        let lm = lm
            .api_key("hush-0123456789")
            .header("x-gateway", "hush-in-header")
            .extra_body("k", "hush");
        let shown = format!("{lm:?} {:?}", one_try(lm.clone()));
        let error = ask(&one_try(lm), hello(), false).await.unwrap_err();
        let shown =
            format!("{shown} {error} {error:?} {:?} {:?}", error.raw_reply(), error.attempts());
        assert!(shown.contains("[redacted]") && !shown.contains("hush"), "{shown}");
    }
}

#[tokio::test]
async fn a_redirect_does_not_carry_the_key_away() {
    let elsewhere = MockServer::start([Response::chat("Hi")]).await;
    for status in [302, 307] {
        let moved = Response::bytes("").status(status).header("location", &elsewhere.base_url());
        let server = MockServer::start([moved]).await;
        let lm = server.lm_named("anthropic/m");
        for lm in [lm.clone(), lm.http_client(reqwest::Client::builder().no_proxy())] {
            assert_eq!(ask(&one_try(lm), hello(), false).await.unwrap_err().kind(), Config);
        }
    }
    assert!(elsewhere.requests().is_empty());
}
