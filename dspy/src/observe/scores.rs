//! Picks scores out of `tracing` and sends them to Langfuse.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{StreamExt, stream};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::queue::{Loss, Queue};
use super::sender::Sender;
use crate::context::SCORE_TARGET;
use crate::error::ErrorKind;
use crate::record::SpanId;

const JSON: &str = "application/json";
const SINGLES_AT_ONCE: usize = 8;

pub(super) struct ScoreLayer {
    /// Each score as its JSON.
    pub queue: Arc<Queue<String>>,
    pub environment: Option<String>,
}

impl<S: Subscriber> Layer<S> for ScoreLayer {
    fn on_event(&self, event: &Event<'_>, _cx: Context<'_, S>) {
        if event.metadata().target() != SCORE_TARGET {
            return;
        }
        // The id and the time make a score that is sent twice count once. The thread's own
        // generator may have been seeded by the application, and would repeat ids.
        let id = RandomIdGenerator::default().new_trace_id().to_string();
        let timestamp = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut body = Body(json!({"id": id, "timestamp": timestamp}));
        event.record(&mut body);
        let Body(mut body) = body;
        if body.get("traceId").is_none() {
            return self.queue.refuse("it belonged to no exported span");
        }
        if let Some(environment) = &self.environment {
            body["environment"] = environment.as_str().into();
        }
        let json = body.to_string();
        let bytes = json.len();
        self.queue.push(json, bytes);
    }
}

struct Body(Value);

impl Body {
    fn set_value(&mut self, value: impl Into<Value>, data_type: &str) {
        self.0["value"] = value.into();
        self.0["dataType"] = data_type.into();
    }
}

impl Visit for Body {
    fn record_f64(&mut self, _field: &Field, number: f64) {
        self.set_value(number, "NUMERIC");
    }

    fn record_bool(&mut self, _field: &Field, truth: bool) {
        self.set_value(u8::from(truth), "BOOLEAN");
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        match field.name() {
            "value" => self.set_value(text, "CATEGORICAL"),
            "score" => self.0["name"] = text.into(),
            "comment" => self.0["comment"] = text.into(),
            _ => {
                if let Ok(span) = text.parse::<SpanId>() {
                    self.0["traceId"] = span.trace_id().into();
                    self.0["observationId"] = span.observation_id().into();
                }
            }
        }
    }

    fn record_debug(&mut self, _field: &Field, _value: &dyn fmt::Debug) {}
}

/// Langfuse takes a list of scores. Older servers refuse a list, and take one score a request.
pub(super) async fn send(
    sender: &Sender,
    takes_lists: &Cell<bool>,
    scores: Vec<String>,
) -> Result<(), Loss> {
    let items = scores.len();
    if takes_lists.get() {
        match sender.post(JSON, format!("[{}]", scores.join(",")).into()).await {
            Ok(response) => {
                let results: Value = serde_json::from_slice(&response).unwrap_or_default();
                let rejected = results["rejected"].as_u64().and_then(|count| count.try_into().ok());
                return Loss::rejected(rejected.unwrap_or(0));
            }
            Err(error) if error.kind() == ErrorKind::BadRequest => {}
            Err(error) => return Err(Loss { items, reason: error.to_string() }),
        }
    }
    let posts = stream::iter(scores).map(|score| sender.post(JSON, score.into()));
    let outcomes: Vec<_> = posts.buffer_unordered(SINGLES_AT_ONCE).collect().await;
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    // If none got through alone either, the list was not what the server minded.
    takes_lists.set(errors.len() == items);
    errors.last().map_or(Ok(()), |last| Err(Loss { items: errors.len(), reason: last.to_string() }))
}
