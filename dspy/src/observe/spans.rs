//! Sends finished spans as OTLP over HTTP.
//!
//! The stock batch processor does not say what it dropped, and the stock exporter adds the headers
//! in `OTEL_EXPORTER_OTLP_HEADERS` to every request, which would hand one vendor's key to another.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::{KeyValue, Value};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use prost::Message;

use super::queue::{Loss, Queue};
use super::sender::Sender;

/// About what a span or an event takes without its attributes, and an attribute without its text.
const SPAN_BYTES: usize = 300;
const ATTRIBUTE_BYTES: usize = 80;

pub(super) struct Enqueue(pub Arc<Queue<SpanData>>);

impl SpanProcessor for Enqueue {
    fn on_start(&self, _span: &mut Span, _cx: &opentelemetry::Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            let events: usize = span.events.iter().map(|event| size(&event.attributes)).sum();
            let bytes = size(&span.attributes) + events;
            self.0.push(span, bytes);
        }
    }

    // The provider is private, and `Telemetry` flushes and closes the queue itself.
    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _timeout: Duration) -> OTelSdkResult {
        Ok(())
    }
}

impl fmt::Debug for Enqueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.count().fmt(f)
    }
}

fn size(attributes: &[KeyValue]) -> usize {
    let text = |attribute: &KeyValue| match &attribute.value {
        Value::String(text) => text.as_str().len(),
        _ => 0,
    };
    SPAN_BYTES + attributes.iter().map(|attribute| ATTRIBUTE_BYTES + text(attribute)).sum::<usize>()
}

pub(super) async fn send(
    sender: &Sender,
    resource: &Resource,
    spans: Vec<SpanData>,
) -> Result<(), Loss> {
    let items = spans.len();
    let resource_spans = group_spans_by_resource_and_scope(spans, &resource.into());
    let body = ExportTraceServiceRequest { resource_spans }.encode_to_vec();
    let response = sender.post("application/x-protobuf", body).await;
    let response = response.map_err(|error| Loss { items, reason: error.to_string() })?;
    let partial = ExportTraceServiceResponse::decode(&response[..]).ok();
    let rejected =
        partial.and_then(|response| response.partial_success?.rejected_spans.try_into().ok());
    Loss::rejected(rejected.unwrap_or(0))
}
