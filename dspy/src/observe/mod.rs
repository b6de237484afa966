//! Export of spans to OpenTelemetry and Langfuse, and of scores to Langfuse. Feature `otel`.
//!
//! The spans themselves are plain `tracing` spans, and need no feature.

mod builder;
mod langfuse;
mod queue;
mod scores;
mod sender;
mod spans;
mod telemetry;

pub use builder::TelemetryBuilder;
pub use queue::Count;
pub use telemetry::{Delivery, Telemetry};
