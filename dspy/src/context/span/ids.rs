//! The ids that OpenTelemetry gives to spans. Without the feature `otel` there are none.

#[cfg(feature = "otel")]
use {opentelemetry::trace::TraceContextExt, tracing_opentelemetry::OpenTelemetrySpanExt};

use crate::record::SpanId;

#[cfg(feature = "otel")]
pub(super) fn of(span: &tracing::Span) -> Option<SpanId> {
    if span.is_disabled() {
        return None;
    }
    let ids = span.context().span().span_context().clone();
    (ids.is_valid() && ids.is_sampled())
        .then(|| SpanId { trace: ids.trace_id().to_bytes(), span: ids.span_id().to_bytes() })
}

/// Exports `span` as the root of a trace, with a link in place of its parent.
#[cfg(feature = "otel")]
pub(super) fn start_own_trace(span: &tracing::Span, parent: &tracing::Span) {
    if span.set_parent(opentelemetry::Context::new()).is_ok() {
        span.add_link(parent.context().span().span_context().clone());
    }
}

#[cfg(not(feature = "otel"))]
pub(super) fn of(_span: &tracing::Span) -> Option<SpanId> {
    None
}

#[cfg(not(feature = "otel"))]
pub(super) fn start_own_trace(_span: &tracing::Span, _parent: &tracing::Span) {}
