//! A report as a file.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::text::{bare, fields, not_json};
use super::{Latency, Report, Row, Spend};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Confidence;
use crate::util::canonical::Canonical;
use crate::util::files::write_atomically;
use crate::util::stored::Header;

pub(super) const HEADER: Header = Header { format: "dspy-report", version: 1 };
const SIDES: [&str; 3] = ["input", "expected", "output"];
const FIRST_COLUMNS: [&str; 3] = ["row", "status", "score"];
const LAST_COLUMNS: [&str; 7] =
    ["remarks", "attempts", "tokens", "cost", "judge_tokens", "judge_cost", "latency_ms"];
/// A map with keys of its own in each row would otherwise make the file quadratic.
const MOST_COLUMNS_A_SIDE: usize = 100;

impl<I: Serialize, L: Serialize, O: Serialize> Report<I, L, O> {
    /// Writes the report in the form that the path ends in: `.html`, `.json` or `.csv`.
    ///
    /// # Errors
    /// Any other ending, a value that cannot be written as JSON, or a file that cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let text = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => self.to_html()?,
            Some("json") => self.to_json()?,
            // Without the byte order mark, Excel does not read the file as UTF-8.
            Some("csv") => format!("\u{FEFF}{}", self.to_csv()?),
            _ => {
                let message = format!("{} must end in .html, .json or .csv", path.display());
                return Err(Error::new(ErrorKind::Config, message));
            }
        };
        write_atomically(path, text)
    }

    /// The summary and every row as JSON.
    ///
    /// # Errors
    /// A value that cannot be written as JSON.
    pub fn to_json(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Document<R> {
            complete: bool,
            summary: Value,
            rows: R,
        }
        let totals = &self.summary;
        let Latency { p50, p95, p99, max } = totals.latency;
        let [p50, p95, p99, max] = [p50, p95, p99, max].map(millis);
        let summary = json!({
            "program": totals.program, "models": totals.models, "stopped": totals.stopped,
            "examples": totals.examples, "scored": totals.scored, "passed": totals.passed,
            "errors": totals.errors, "unanswered": totals.unanswered, "score": totals.score,
            "pass_rate": totals.pass_rate(), "spend": totals.spend,
            "judge_spend": totals.judge_spend,
            "latency_ms": {"p50": p50, "p95": p95, "p99": p99, "max": max},
        });
        let complete = totals.stopped.is_none();
        let rows = JsonRows(&self.rows);
        serde_json::to_string(&HEADER.above(Document { complete, summary, rows })).map_err(not_json)
    }

    /// Every row as CSV, with a column for each field. Text that a spreadsheet would run as a
    /// formula gets a leading `'`, also after a semicolon, tab or line break.
    ///
    /// # Errors
    /// A value that cannot be written as JSON.
    pub fn to_csv(&self) -> Result<String> {
        let columns = self.columns()?;
        let names = SIDES.iter().zip(&columns).flat_map(|(side, names)| {
            names.iter().map(move |name| match &name[..] {
                "" => side.to_string(),
                name => format!("{side}.{name}"),
            })
        });
        let first = FIRST_COLUMNS.map(String::from);
        let last = LAST_COLUMNS.map(String::from);
        let header: Vec<_> = first.into_iter().chain(names).chain(last).map(Value::from).collect();
        let mut csv = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .terminator(csv::Terminator::CRLF)
            .from_writer(Vec::new());
        let mut write =
            |cells: &[Value]| csv.write_record(cells.iter().map(cell)).map_err(Error::other);
        write(&header)?;
        if let Some(warning) = self.summary.warning() {
            let mut cells = vec![Value::Null; header.len()];
            cells[1] = warning.into();
            write(&cells)?;
        }
        for row in &self.rows {
            write(&row.csv_cells(&columns)?)?;
        }
        String::from_utf8(csv.into_inner().map_err(|error| error.into_error())?)
            .map_err(Error::other)
    }

    /// The field names of each side. The empty name stands for the whole value.
    fn columns(&self) -> Result<[Vec<String>; 3]> {
        let mut sides: [(Vec<String>, HashSet<String>); 3] = Default::default();
        for row in &self.rows {
            for ((names, seen), value) in sides.iter_mut().zip(row.sides()?) {
                for (name, _) in value.iter().flat_map(fields) {
                    if names.len() <= MOST_COLUMNS_A_SIDE && seen.insert(name.into()) {
                        names.push(name.into());
                    }
                }
            }
        }
        Ok(sides.map(|(names, _)| match names.len() {
            1..=MOST_COLUMNS_A_SIDE => names,
            _ => vec![String::new()],
        }))
    }
}

impl<I: Serialize, L: Serialize, O: Serialize> Row<I, L, O> {
    fn sides(&self) -> Result<[Option<Value>; 3]> {
        self.values().map(|values| [Some(values.input), Some(values.expected), values.output])
    }

    fn csv_cells(&self, columns: &[Vec<String>; 3]) -> Result<Vec<Value>> {
        let mut cells = vec![self.index.into(), self.status().into(), self.score.value().into()];
        for (names, value) in columns.iter().zip(self.sides()?) {
            let found: HashMap<_, _> = value.iter().flat_map(fields).collect();
            cells.extend(names.iter().map(|name| {
                let is_whole_value = names.len() == 1 && name.is_empty();
                let cell =
                    if is_whole_value { value.as_ref() } else { found.get(&name[..]).copied() };
                cell.cloned().unwrap_or_default()
            }));
        }
        cells.extend([self.remarks().into(), self.attempts.len().into()]);
        for Spend { usage, cost } in [self.spend, self.judge_spend] {
            cells.extend([usage.total_tokens().into(), cost.map_or("unknown".into(), Value::from)]);
        }
        cells.push(millis(self.latency).into());
        Ok(cells)
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        other => without_formulas(&bare(other)),
    }
}

/// A spreadsheet that is set to semicolons or tabs does not see this file's quotes, and begins a
/// new cell at each of those and at each line break.
fn without_formulas(text: &str) -> String {
    const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || c == '"';
    let segments = text.split_inclusive([';', '\t', '\r', '\n']).flat_map(|segment| {
        let is_formula = segment.trim_start_matches(is_blank).starts_with(FORMULA_STARTS);
        [if is_formula { "'" } else { "" }, segment]
    });
    segments.collect()
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

/// Writes one row at a time, so that the whole report is never held as a tree of JSON values.
struct JsonRows<'a, I, L, O>(&'a [Row<I, L, O>]);

#[derive(Serialize)]
struct JsonRow<'a, I, L, O> {
    row: usize,
    status: &'static str,
    score: f64,
    input: Canonical<'a, I>,
    expected: Canonical<'a, L>,
    output: Canonical<'a, Option<O>>,
    feedback: Value,
    error: Option<Value>,
    spend: Spend,
    judge_spend: Spend,
    latency_ms: f64,
    attempts: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<&'a Confidence>,
}

impl<I: Serialize, L: Serialize, O: Serialize> Serialize for JsonRows<'_, I, L, O> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|row| {
            let feedback =
                row.score.notes().map(|(to, text)| json!({"predictor": to, "text": text}));
            let attempts = row.attempts.iter().map(|attempt| {
                json!({
                    "predictor": attempt.predictor, "model": attempt.model, "cached": attempt.cached,
                    "status": format!("{:?}", attempt.status), "failures": attempt.failures,
                })
            });
            let error =
                |error: &Error| json!({"kind": format!("{:?}", error.kind()), "message": error.to_string()});
            JsonRow {
                row: row.index,
                status: row.status(),
                score: row.score.value(),
                input: Canonical(&row.example.input),
                expected: Canonical(&row.example.expected),
                output: Canonical(&row.output),
                feedback: feedback.collect(),
                error: row.error.as_ref().map(error),
                spend: row.spend,
                judge_spend: row.judge_spend,
                latency_ms: millis(row.latency),
                attempts: attempts.collect(),
                confidence: row.trace.confidence(),
            }
        }))
    }
}
