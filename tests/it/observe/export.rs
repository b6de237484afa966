use std::time::Instant;

use dspy::ErrorKind;
use dspy::testing::Scripted;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};

use super::*;

async fn chat(times: usize) {
    let cx = Scripted::always("Hi").context();
    for _ in 0..times {
        cx.chat([dspy::Message::user("Hello")]).await.unwrap();
    }
}

#[tokio::test]
async fn each_receiver_gets_the_spans_and_only_its_own_key() {
    let collector = receiver().await;
    let project = receiver().await;
    let both = langfuse(&project).otlp(collector.base_url() + "/traces").header("x-key", "k-3");
    assert!(!format!("{both:?}").contains("k-3"));
    let (telemetry, _guard) = install(both.service_name("triage"));
    chat(1).await;
    assert_eq!(telemetry.flush(PATIENCE).await.spans.sent, 2);

    let collector = &collector.requests()[0];
    let project = &project.requests()[0];
    assert_eq!(collector.headers["x-key"], "k-3");
    assert_eq!(collector.headers["content-type"], "application/x-protobuf");
    assert!(String::from_utf8_lossy(&collector.bytes).contains("triage"));
    assert_eq!(project.path, "/api/public/otel/v1/traces");
    assert_eq!(project.headers["authorization"], "Basic cGstMTpzay0y");
    assert_eq!(project.headers["x-langfuse-ingestion-version"], "4");
    assert!(
        !project.headers.contains_key("x-key") && !collector.headers.contains_key("authorization")
    );
}

#[tokio::test]
async fn spans_leave_unasked_and_when_it_is_dropped() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    chat(1).await;
    let started = Instant::now();
    while telemetry.delivery().spans.sent == 0 && started.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(spans(&receiver).len(), 1);
    chat(600).await;
    tokio::task::spawn_blocking(|| drop(telemetry)).await.unwrap();
    assert_eq!(spans(&receiver).len(), 601);
}

#[tokio::test]
async fn a_stalled_receiver_holds_up_neither_calls_nor_the_shutdown() {
    let receiver = MockServer::start([Response::bytes("").delay(PATIENCE)]).await;
    let (telemetry, _guard) = install(otlp(&receiver).queue_size(10));
    let started = Instant::now();
    chat(100).await;
    let during = telemetry.delivery().spans;
    assert!(during.queued <= 20 && during.queued + during.dropped == 100, "{during:?}");
    assert_eq!(during.last_failure.unwrap(), "the queue was full");

    let after = telemetry.shutdown(Duration::from_millis(100)).await.spans;
    assert_eq!((after.sent, after.queued, after.dropped), (0, 0, 100));
    assert!(started.elapsed() < Duration::from_secs(5));
    chat(1).await;
}

#[tokio::test]
async fn passing_failures_are_retried_and_lasting_ones_counted() {
    let partial_success =
        Some(ExportTracePartialSuccess { rejected_spans: 1, ..Default::default() });
    let receiver = MockServer::start([
        Response::error(503, "").header("retry-after", "0"),
        Response::bytes(ExportTraceServiceResponse { partial_success }.encode_to_vec()),
        Response::error(401, "sk-2 is wrong"),
    ])
    .await;
    let (telemetry, _guard) = install(langfuse(&receiver));
    chat(3).await;
    let first = telemetry.flush(PATIENCE).await.spans;
    assert_eq!((first.sent, first.dropped), (2, 1));
    chat(1).await;
    assert_eq!(
        telemetry.shutdown(PATIENCE).await.to_string(),
        "spans: 2 sent, 2 dropped (Langfuse answered 401 Unauthorized; check the keys); scores: 0 sent"
    );
    assert_eq!(receiver.requests().len(), 3);
}

#[test]
fn bad_options_are_refused_without_quoting_them() {
    let builder = Telemetry::builder;
    for wrong in [
        builder().otlp("secret-host:4318"),
        builder().langfuse("", "pk", "secret"),
        builder().otlp("http://127.0.0.1:1").header("x-key", "secret\n"),
        builder().queue_size(0),
    ] {
        let error = wrong.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("secret"));
    }
}
