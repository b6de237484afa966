//! Writes values, amounts and tables for people to read.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::{Interval, Spend};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::node::TYPE_KEY;
use crate::util::canonical;
use crate::util::text::clip;

/// The value in its canonical form.
pub(crate) fn json(value: &impl Serialize) -> Result<Value> {
    canonical::to_value(value).map_err(not_json)
}

pub(crate) fn not_json(cause: serde_json::Error) -> Error {
    Error::unspent(ErrorKind::Config, format!("a value cannot be written as JSON: {cause}"))
}

/// A struct's fields. Any other value, a union's member included, is one field with no name.
pub(crate) fn fields(value: &Value) -> Vec<(&str, &Value)> {
    match value {
        Value::Object(fields) if !fields.contains_key(TYPE_KEY) => {
            fields.iter().map(|(name, value)| (&name[..], value)).collect()
        }
        other => vec![("", other)],
    }
}

/// A string without its quotes, and anything else as JSON.
pub(crate) fn bare(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// A struct of one field as that field alone.
pub(crate) fn brief(value: &Value) -> String {
    match fields(value)[..] {
        [(_, only)] => bare(only).into(),
        _ => value.to_string(),
    }
}

/// One line that cannot move a terminal's cursor or change its colours.
pub(crate) fn line(text: &str, chars: usize) -> String {
    clip(text, chars).replace(char::is_control, " ")
}

pub(crate) fn dollars(cost: Option<f64>) -> String {
    let Some(cost) = cost else { return "cost unknown".into() };
    // Three digits that count, so that a small cost never reads as nothing.
    let decimals =
        if cost == 0.0 { 2.0 } else { (2.0 - cost.abs().log10().floor()).clamp(2.0, 12.0) };
    format!("${cost:.*}", decimals as usize)
}

pub(crate) fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.1} s"),
        seconds @ 0.01.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} (95%: {:.3} to {:.3})", self.mean, self.low, self.high)
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usage = self.usage;
        let cost = dollars(self.cost);
        write!(f, "{} tokens in, {} out, {cost}", usage.input_tokens, usage.output_tokens)
    }
}

/// Lines of cells, with the columns lined up.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
