//! Reads a saved report back.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::export::HEADER;
use super::{Interval, Latency, Outcome, Report, Row, Score, Spend, Summary};
use crate::error::{Error, ErrorKind, Result};
use crate::program::Example;
use crate::record::{Attempt, AttemptStatus, Confidence, Enforcement, Failure, Trace, Usage};
use crate::schema::deserialize;
use crate::util::files::io_error;
use crate::util::stored::{refusal, without_byte_order_mark};

/// The rows stay text, as a `Value` would round a long integer and take far more memory.
#[derive(Deserialize)]
struct StoredReport<'a> {
    #[serde(default)]
    format: Value,
    #[serde(default)]
    version: Value,
    #[serde(default)]
    summary: Value,
    #[serde(borrow)]
    rows: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StoredSummary {
    program: String,
    models: Vec<String>,
    stopped: Option<String>,
    examples: usize,
    scored: usize,
    passed: usize,
    errors: usize,
    unanswered: usize,
    score: Interval,
    spend: Spend,
    judge_spend: Spend,
    latency_ms: StoredLatency,
}

#[derive(Deserialize)]
struct StoredLatency {
    p50: f64,
    p95: f64,
    p99: f64,
    max: f64,
}

#[derive(Deserialize)]
struct StoredRow<I, L> {
    row: usize,
    status: Status,
    score: f64,
    input: I,
    expected: L,
    output: Box<RawValue>,
    feedback: Vec<StoredNote>,
    error: Option<StoredError>,
    spend: Spend,
    judge_spend: Spend,
    latency_ms: f64,
    attempts: Vec<StoredAttempt>,
    confidence: Option<Arc<Confidence>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pass,
    Fail,
    Error,
}

#[derive(Deserialize)]
struct StoredNote {
    predictor: Option<String>,
    text: String,
}

#[derive(Deserialize)]
struct StoredError {
    kind: String,
    message: String,
}

#[derive(Deserialize)]
struct StoredAttempt {
    predictor: String,
    model: String,
    cached: bool,
    status: String,
    failures: Vec<Failure>,
}

impl<I: DeserializeOwned, L: DeserializeOwned, O: DeserializeOwned> Report<I, L, O> {
    /// Reads a report that [`save`](Self::save) wrote as JSON, to compare with a new one.
    ///
    /// The file does not hold the prompts and traces, or an attempt's own tokens, cost and time, so
    /// those are empty.
    ///
    /// ```no_run
    /// # use dspy::prelude::*;
    /// # use dspy::eval::{AbTest, Report};
    /// # sig!(Qa: question -> answer);
    /// # async fn weekly(this_week: Report<QaInput, QaOutput, QaOutput>) -> dspy::Result<()> {
    /// let test = AbTest::new(Report::load("last-week.json")?, this_week)?;
    /// assert!(!test.is_worse(), "{test}");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be read, and [`ErrorKind::Load`] if it is not a report, has a
    /// newer format, or has a row that does not fit these types.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|cause| io_error("read", path, cause))?;
        let stored: StoredReport =
            serde_json::from_str(without_byte_order_mark(&text)).map_err(|error| {
                refusal(path, format_args!("it is not a report that was saved as JSON ({error})"))
            })?;
        let header = json!({ "format": stored.format, "version": stored.version });
        HEADER.open::<IgnoredAny>(path, header)?;
        Self::from_stored(stored).map_err(|error| refusal(path, error))
    }

    fn from_stored(stored: StoredReport) -> Result<Self> {
        let summary = deserialize::<StoredSummary>(&stored.summary.to_string());
        let summary = summary.map_err(within("the summary"))?;
        let rows = serde_json::from_str::<Vec<&RawValue>>(stored.rows.map_or("", RawValue::get));
        let rows = rows.map_err(|_| Error::other("it has no list of rows"))?;
        if rows.len() != summary.scored {
            let message = format!("it has {} of its {} rows", rows.len(), summary.scored);
            return Err(Error::other(message));
        }
        let rows = rows.into_iter().enumerate().map(|(position, row)| {
            let row = deserialize::<StoredRow<I, L>>(row.get()).and_then(StoredRow::into_row);
            row.map_err(within(format_args!("row {position}")))
        });
        let rows: Vec<Row<I, L, O>> = rows.collect::<Result<_>>()?;
        let abstained = rows.iter().filter(|row| row.has_abstained()).count();
        Ok(Self { rows, summary: summary.into_summary(abstained), choices: Vec::new() })
    }
}

/// Says which part is at fault, in place of the decoder's own message about a model's reply.
fn within(part: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::Decode => error.with_message(format!("{part} does not fit")),
        _ => error.context(part),
    }
}

impl StoredSummary {
    fn into_summary(self, abstained: usize) -> Summary {
        let StoredLatency { p50, p95, p99, max } = self.latency_ms;
        Summary {
            program: self.program,
            models: self.models,
            stopped: self.stopped,
            examples: self.examples,
            scored: self.scored,
            passed: self.passed,
            errors: self.errors,
            unanswered: self.unanswered,
            abstained,
            score: self.score,
            spend: self.spend,
            judge_spend: self.judge_spend,
            latency: Latency { p50: time(p50), p95: time(p95), p99: time(p99), max: time(max) },
        }
    }
}

impl<I, L> StoredRow<I, L> {
    fn into_row<O: DeserializeOwned>(self) -> Result<Row<I, L, O>> {
        // An output may itself be null, and a row whose metric failed has an output too.
        let has_output = self.status != Status::Error || self.output.get() != "null";
        let output = has_output.then(|| deserialize(self.output.get())).transpose()?;
        let notes = self.feedback.into_iter().map(|note| (note.predictor, note.text)).collect();
        let error = match self.error {
            Some(error) => Some(Error::new(variant(&error.kind)?, error.message)),
            None => None,
        };
        let attempts = self.attempts.into_iter().map(StoredAttempt::into_attempt);
        let outcome = Outcome {
            score: Score::restored(self.score, self.status == Status::Pass, notes)?,
            error,
            spend: self.spend,
            judge_spend: self.judge_spend,
            latency: time(self.latency_ms),
            attempts: attempts.collect::<Result<_>>()?,
            trace: Trace { confidence: self.confidence, ..Trace::default() },
            span_id: None,
        };
        let example = Example::new(self.input, self.expected);
        Ok(Row { index: self.row, example, output, outcome, exchanges: Vec::new() })
    }
}

impl StoredAttempt {
    fn into_attempt(self) -> Result<Attempt> {
        let status = match self.status.strip_prefix("Failed(") {
            Some(kind) => AttemptStatus::Failed(variant(kind.trim_end_matches(')'))?),
            None => variant(&self.status)?,
        };
        Ok(Attempt {
            predictor: self.predictor,
            model: self.model,
            status,
            failures: self.failures,
            reply: None,
            enforcement: Enforcement::Prompt { reason: "a saved report does not say".into() },
            usage: Usage::default(),
            cost: None,
            latency: Duration::ZERO,
            cached: self.cached,
        })
    }
}

/// The variant that a report names as Rust does, such as `RateLimited`.
fn variant<T: DeserializeOwned>(name: &str) -> Result<T> {
    let mut snake_case = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake_case.is_empty() {
            snake_case.push('_');
        }
        snake_case.push(letter.to_ascii_lowercase());
    }
    serde_json::from_value(snake_case.into()).map_err(|_| {
        Error::other(format!("{name:?} is unknown to this release; upgrade the `dspy` crate"))
    })
}

fn time(millis: f64) -> Duration {
    Duration::from_micros((millis * 1e3).round() as u64)
}
