//! A report as a table for the terminal.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use super::text::{brief, json, line, percent, table, time};
use super::{Latency, Report, Row, Spend, Summary};
use crate::error::Result;

const FAILURES_SHOWN: usize = 10;
const CELL_CHARS: usize = 40;
const LINE_CHARS: usize = 400;

/// A row's values as JSON.
pub(super) struct Values {
    pub input: Value,
    pub expected: Value,
    pub output: Option<Value>,
}

impl Values {
    /// The labelled fields in which two structs differ. In a narrow cell the rest would hide them.
    fn differences(&self) -> Option<[String; 2]> {
        let expected = self.expected.as_object()?;
        let output = self.output.as_ref()?.as_object()?;
        let mut wanted = Map::new();
        let mut given = Map::new();
        for (name, label) in expected {
            if let Some(value) = output.get(name).filter(|value| *value != label) {
                wanted.insert(name.clone(), label.clone());
                given.insert(name.clone(), value.clone());
            }
        }
        (output.len() > 1 && !wanted.is_empty())
            .then(|| [wanted, given].map(|fields| Value::from(fields).to_string()))
    }
}

impl<I: Serialize, L: Serialize, O: Serialize> Row<I, L, O> {
    pub(super) fn values(&self) -> Result<Values> {
        let output = self.output.as_ref().map(json).transpose()?;
        Ok(Values {
            input: json(&self.example.input)?,
            expected: json(&self.example.expected)?,
            output,
        })
    }

    fn cells(&self) -> [String; 6] {
        let [input, expected, output] = match self.values() {
            Ok(values) => {
                let [expected, output] = values.differences().unwrap_or_else(|| {
                    [brief(&values.expected), values.output.as_ref().map(brief).unwrap_or_default()]
                });
                [brief(&values.input), expected, output]
            }
            Err(error) => [error.to_string(), String::new(), String::new()],
        };
        let score = format!("{:.2}", self.score.value());
        let remarks = line(&self.remarks(), 2 * CELL_CHARS);
        let [input, expected, output] =
            [input, expected, output].map(|cell| line(&cell, CELL_CHARS));
        [self.index.to_string(), score, input, expected, output, remarks]
    }
}

impl Summary {
    pub(super) fn warning(&self) -> Option<String> {
        let Self { scored, examples, .. } = self;
        let cause = line(self.stopped.as_ref()?, LINE_CHARS);
        Some(format!("INCOMPLETE: stopped after {scored} of {examples} examples: {cause}"))
    }

    pub(super) fn error_count(&self) -> String {
        let kinds: Vec<_> = [(self.unanswered, "with no reply"), (self.abstained, "abstained")]
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        if kinds.is_empty() {
            return self.errors.to_string();
        }
        format!("{} ({})", self.errors, kinds.join(", "))
    }

    /// Each figure with its name.
    pub(super) fn figures(&self) -> Vec<(&'static str, String)> {
        let Self { passed, scored, .. } = self;
        let Latency { p50, p95, p99, max } = self.latency;
        let [p50, p95, p99, max] = [p50, p95, p99, max].map(time);
        let mut figures = vec![
            (if self.stopped.is_some() { "score so far" } else { "score" }, self.score.to_string()),
            ("passed", format!("{passed} of {scored} ({})", percent(self.pass_rate()))),
            ("errors", self.error_count()),
            ("program", self.spend.to_string()),
        ];
        if self.judge_spend != Spend::default() {
            figures.push(("judges", self.judge_spend.to_string()));
        }
        figures.push(("latency", format!("p50 {p50}, p95 {p95}, p99 {p99}, max {max}")));
        figures
    }

    pub(super) fn title(&self) -> String {
        match &self.models[..] {
            [] => self.program.clone(),
            models => format!("{} on {}", self.program, models.join(", ")),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for heading in self.warning().into_iter().chain([line(&self.title(), LINE_CHARS)]) {
            writeln!(f, "{heading}")?;
        }
        f.write_str(&table(self.figures().into_iter().map(|(name, figure)| [name.into(), figure])))
    }
}

impl<I: Serialize, L: Serialize, O: Serialize> fmt::Display for Report<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.summary)?;
        let failures = self.summary.scored - self.summary.passed;
        if failures > 0 {
            let header =
                ["row", "score", "input", "expected", "output", "remarks"].map(String::from);
            let rows = self.failures().take(FAILURES_SHOWN).map(Row::cells);
            write!(f, "\n\n{}", table([header].into_iter().chain(rows)))?;
        }
        if failures > FAILURES_SHOWN {
            write!(f, "\nand {} more that did not pass", failures - FAILURES_SHOWN)?;
        }
        Ok(())
    }
}
