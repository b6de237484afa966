//! Spans and scores, as a receiver on loopback gets them.

mod export;
mod keys;
mod scores;
mod spans;

use std::sync::LazyLock;
use std::time::Duration;

use dspy::observe::{Telemetry, TelemetryBuilder};
use dspy_tests::{MockServer, Received, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use tracing::Dispatch;
use tracing::dispatcher::DefaultGuard;
use tracing_subscriber::layer::SubscriberExt;

const PATIENCE: Duration = Duration::from_secs(30);

fn dispatch(telemetry: &Telemetry) -> Dispatch {
    // While there is just one subscriber, `tracing` lets a thread without it turn a span off for all.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| tracing_subscriber::registry().into());
    LazyLock::force(&SECOND);
    tracing_subscriber::registry().with(telemetry.layer()).into()
}

/// Exports what happens on this thread.
fn install(builder: TelemetryBuilder) -> (Telemetry, DefaultGuard) {
    let telemetry = builder.build().unwrap();
    let guard = tracing::dispatcher::set_default(&dispatch(&telemetry));
    (telemetry, guard)
}

async fn receiver() -> MockServer {
    MockServer::start([Response::bytes("")]).await
}

fn otlp(receiver: &MockServer) -> TelemetryBuilder {
    Telemetry::builder().otlp(receiver.base_url() + "/traces")
}

fn langfuse(receiver: &MockServer) -> TelemetryBuilder {
    Telemetry::builder().langfuse(receiver.base_url().trim_end_matches("v1"), "pk-1", "sk-2")
}

fn requests_to(receiver: &MockServer, path: &str) -> Vec<Received> {
    receiver.requests().into_iter().filter(|request| request.path.ends_with(path)).collect()
}

/// Every span received, in the order in which they began.
fn spans(receiver: &MockServer) -> Vec<Span> {
    let requests = requests_to(receiver, "/v1/traces").into_iter();
    let mut spans: Vec<_> = requests
        .flat_map(|request| {
            ExportTraceServiceRequest::decode(&request.bytes[..]).unwrap().resource_spans
        })
        .flat_map(|resource| resource.scope_spans)
        .flat_map(|scope| scope.spans)
        .collect();
    spans.sort_by_key(|span| span.start_time_unix_nano);
    spans
}

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name == name).collect()
}

fn attribute(span: &Span, key: &str) -> Value {
    let mut values = span.attributes.iter().filter(|attribute| attribute.key == key);
    let value = values.next().and_then(|attribute| attribute.value.clone()?.value);
    assert!(values.next().is_none(), "{} has {key} twice", span.name);
    match value {
        Some(Any::StringValue(text)) => json!(text),
        Some(Any::IntValue(number)) => json!(number),
        Some(Any::DoubleValue(number)) => json!(number),
        Some(Any::BoolValue(truth)) => json!(truth),
        _ => Value::Null,
    }
}

/// The names, each indented under its parent's.
fn tree(spans: &[Span]) -> Vec<String> {
    fn below(spans: &[Span], parent: Option<&Span>) -> Vec<String> {
        let children = spans.iter().filter(|span| match parent {
            Some(it) => span.parent_span_id == it.span_id && span.trace_id == it.trace_id,
            None => span.parent_span_id.is_empty(),
        });
        let lines = |span: &Span| {
            let descendants = below(spans, Some(span)).into_iter().map(|line| format!("  {line}"));
            [span.name.clone()].into_iter().chain(descendants).collect::<Vec<_>>()
        };
        children.flat_map(lines).collect()
    }
    below(spans, None)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
