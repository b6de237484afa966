//! Reads a workbook's cell as its field's type asks.

use bumpalo::Bump;
use calamine::{DataRef, ExcelDateTime};

use crate::data::columns::MappedColumn;
use crate::data::date::has_time;
use crate::data::missing::{self, Quoting};
use crate::data::table::Conventions;
use crate::schema::node::{Graph, Kind};
use crate::schema::read::Raw;

/// Excel keeps 15 digits of a number, and turns the rest into zeros.
const FIRST_ROUNDED_INTEGER: f64 = 1e15;

#[derive(PartialEq)]
pub(super) enum Cell {
    Text(String),
    Number(f64),
    Bool(bool),
    /// A date with its time of day, or a time alone, in ISO 8601.
    DateTime(String),
    Duration,
    /// A formula whose result the file does not hold.
    Uncalculated,
}

impl Cell {
    /// `None` for a blank cell.
    pub fn new(value: DataRef, has_formula: bool, awaits_calculation: bool) -> Option<Self> {
        let cell = match value {
            DataRef::Empty if has_formula => Self::Uncalculated,
            // XlsxWriter calculates nothing, and stores zero as the result of every formula.
            DataRef::Float(0.0) if has_formula && awaits_calculation => Self::Uncalculated,
            DataRef::Empty => return None,
            DataRef::String(text) => Self::Text(text),
            DataRef::SharedString(text) => Self::Text(text.into()),
            DataRef::Error(error) => Self::Text(error.to_string()),
            DataRef::Int(number) => Self::Number(number as f64),
            DataRef::Float(number) => Self::Number(number),
            DataRef::Bool(value) => Self::Bool(value),
            DataRef::DateTime(time) if time.is_datetime() => Self::DateTime(to_iso(&time)),
            DataRef::DateTimeIso(text) => Self::DateTime(text),
            DataRef::DateTime(_) | DataRef::DurationIso(_) => Self::Duration,
        };
        cell.as_text().is_none_or(|text| !text.trim().is_empty()).then_some(cell)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The cell as a column's name.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::DateTime(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Bool(value) => value.to_string(),
            Self::Duration | Self::Uncalculated => String::new(),
        }
    }
}

fn to_iso(time: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, millis) = time.to_ymd_hms_milli();
    let fraction = if millis == 0 { String::new() } else { format!(".{millis:03}") };
    let clock = format!("{hour:02}:{minute:02}:{second:02}{fraction}");
    // Excel counts in days, so a time with no date is a number below one.
    if (0.0..1.0).contains(&time.as_f64()) {
        return clock;
    }
    format!("{year:04}-{month:02}-{day:02}T{clock}")
}

/// The cell's value, or `None` for the field's default.
pub(super) fn read<'c>(
    cell: Option<&'c Cell>,
    conventions: &Conventions,
    graph: &Graph,
    column: &MappedColumn,
    arena: &'c Bump,
) -> Result<Option<Raw<'c>>, String> {
    let Some(cell) = cell else { return missing::replacement(graph, column, "") };
    let kind = &graph.non_null(column.node).kind;
    let read_text = |text| conventions.read(graph, column, text, Quoting::Unknown, arena);
    match (cell, kind) {
        (Cell::Text(text), _) => read_text(text),
        (Cell::DateTime(iso), _) if has_time(kind).is_some() => read_text(iso),
        (Cell::DateTime(iso), _) => read_text(iso.strip_suffix("T00:00:00").unwrap_or(iso)),
        (Cell::Bool(value), Kind::Text(_) | Kind::Enum(_)) => {
            read_text(if *value { "TRUE" } else { "FALSE" })
        }
        (Cell::Bool(value), _) => Ok(Some(Raw::Bool(*value))),
        (Cell::Number(number), Kind::Bool | Kind::Enum(_)) => {
            read_text(arena.alloc_str(&number.to_string()))
        }
        (Cell::Number(number), _) => {
            if number.abs() >= FIRST_ROUNDED_INTEGER && !matches!(kind, Kind::Float(_)) {
                return Err(format!(
                    "{number} may have been rounded, as Excel keeps 15 digits; enter it as text"
                ));
            }
            Ok(Some(Raw::Number(arena.alloc_str(&number.to_string()))))
        }
        (Cell::Duration, _) => {
            Err("a duration has no unit; enter it as a number or as text".into())
        }
        (Cell::Uncalculated, _) => Err("it is a formula with no stored result; open and save the \
             workbook in Excel, or, if it is text that starts with `=`, save the data as CSV"
            .into()),
    }
}
