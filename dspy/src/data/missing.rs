//! Missing values: empty cells, and the markers that tools write in their place.

use super::columns::MappedColumn;
use super::side::INPUT;
use crate::schema::node::{Graph, Kind};
use crate::schema::read::Raw;

/// What R, pandas and databases write for a missing value. Each can also be real text, as `NA` is
/// the country code of Namibia.
const TOOL_MARKERS: [&str; 7] = ["NA", "NaN", "nan", "NaT", "<NA>", "NULL", "\\N"];
/// These are common as real text, so they mean a missing value only in a field that takes no text.
const WORD_MARKERS: [&str; 4] = ["null", "None", "N/A", "n/a"];
/// A spreadsheet's "not available", in English, German, Dutch and the Romance languages.
const NOT_AVAILABLE: [&str; 4] = ["#N/A", "#NV", "#N/B", "#N/D"];
const FORMULA_ERRORS: [&str; 21] = [
    "#NAME?",
    "#VALUE!",
    "#REF!",
    "#DIV/0!",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#ERROR!",
    "#WERT!",
    "#BEZUG!",
    "#ZAHL!",
    "#NOM?",
    "#VALEUR!",
    "#NOMBRE!",
    "#¿NOMBRE?",
    "#¡VALOR!",
    "#¡REF!",
    "#¡DIV/0!",
    "#NOME?",
    "#VALORE!",
];

/// What a cell's quotation marks say about it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    /// The cell is in quotes, so it is text.
    Quoted,
    /// The cell has no quotes in a file that quotes all its text, as R does, so it is not text.
    NotText,
    /// The cell has no quotes, and text in this file needs none.
    Unknown,
}

/// Whether a table's cell stands for no value. `stated` is the user's own list of markers.
pub(super) fn is_missing(
    cell: &str,
    quoting: Quoting,
    kind: &Kind,
    stated: Option<&[String]>,
) -> Result<bool, String> {
    let cell = cell.trim();
    if cell.is_empty() {
        return Ok(true);
    }
    if let Some(markers) = stated {
        return Ok(markers.iter().any(|marker| marker == cell));
    }
    if matches!(kind, Kind::Enum(choices) if choices.names.find(cell).is_some()) {
        return Ok(false);
    }
    if FORMULA_ERRORS.contains(&cell) {
        return Err(format!(
            "{cell} is a spreadsheet's error in place of the value; correct the cell, or keep it \
             as text with `Loader::new().missing_values(&[])`"
        ));
    }
    if NOT_AVAILABLE.contains(&cell) {
        return Ok(true);
    }
    if !takes_text(kind) {
        return Ok(TOOL_MARKERS.contains(&cell) || WORD_MARKERS.contains(&cell));
    }
    match quoting {
        _ if !TOOL_MARKERS.contains(&cell) => Ok(false),
        Quoting::Quoted => Ok(false),
        Quoting::NotText => Ok(true),
        Quoting::Unknown => Err(format!(
            "{cell:?} may be text or a missing value; say which with \
             `Loader::new().missing_values(&[{cell:?}])`, or `missing_values(&[])` for text"
        )),
    }
}

/// Whether a field takes any text at all, as opposed to a number, a date, a list or a variant.
pub(super) fn takes_text(kind: &Kind) -> bool {
    matches!(kind, Kind::Text(_) | Kind::Any | Kind::Union(_))
        && !matches!(kind, Kind::Text(text) if text.decimal.is_some())
        && super::date::has_time(kind).is_none()
}

/// What a column gets where `cell` is missing. `None` leaves the field to its default.
///
/// Empty text cannot be told from a value that nobody filled in, so the type has to allow it.
pub(super) fn replacement(
    graph: &Graph,
    column: &MappedColumn,
    cell: &str,
) -> Result<Option<Raw<'static>>, String> {
    let fix = match graph[column.node].kind {
        _ if !column.required => return Ok(None),
        Kind::Nullable(_) => return Ok(Some(Raw::Null)),
        Kind::Any if column.side == INPUT => return Ok(Some(Raw::Str(""))),
        Kind::Any => "leave the column out with `Loader::ignore`, or give the label a type",
        _ => "if it may be empty, make its type an `Option` or give the field a `default`",
    };
    let state = match cell.trim() {
        "" => "the value is empty".into(),
        marker => format!("the value is missing ({marker})"),
    };
    Err(format!("{state}; fill it in or delete the row, or {fix}"))
}
