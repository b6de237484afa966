//! JSON Lines and JSON: a run of rows, a run of lists of rows, or one object with a whole table.

mod layout;

use std::borrow::Cow;

use bumpalo::Bump;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use self::layout::TableLayout;
use super::error::{LoadError, LoadResult};
use super::rows::Rows;
use crate::schema::MAX_DEPTH;
use crate::schema::read::{self, Entry, Raw, read_whole};

pub(super) fn read(text: &str, rows: &mut Rows) -> LoadResult {
    let text = &*nan_as_null(text);
    match serde_json::from_str::<&RawValue>(text) {
        Ok(only) if only.get().starts_with('{') => read_object(text, only.get(), rows),
        _ if rows.loader.rows_key.is_some() => {
            Err(LoadError::new("`rows_key` is set, but the file is not one valid JSON object"))
        }
        _ => read_rows(text, rows),
    }
}

/// Python writes a missing value as `NaN`, which JSON does not have.
fn nan_as_null(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") {
        return text.into();
    }
    let mut json = String::with_capacity(text.len());
    let mut copied = 0;
    let mut in_string = false;
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b'N' if !in_string && offset >= copied && text[offset..].starts_with("NaN") => {
                json.push_str(&text[copied..offset]);
                json.push_str("null");
                copied = offset + "NaN".len();
            }
            _ => {}
        }
    }
    (json + &text[copied..]).into()
}

/// Reads a file that is one object, which is either one row or a whole table.
fn read_object(text: &str, object: &str, rows: &mut Rows) -> LoadResult {
    let arena = Bump::new();
    let entries = expect_object(&parse(object, &arena)?)?;
    if let Some(key) = &rows.loader.rows_key {
        return TableLayout::under_key(entries, key)?.read(rows);
    }
    let Some(table) = TableLayout::detect(entries, rows) else { return read_rows(text, rows) };
    if !rows.accepts(|trial| trial.push_object(entries, object.len())) {
        return table.read(rows);
    }
    if rows.has_open_side() && rows.accepts(|trial| table.read(trial)) {
        return Err(LoadError::new(
            "its one object may be a single row or a whole table; put a single row in a list, \
             name the key of a list of rows with `Loader::rows_key`, or save one row a line",
        ));
    }
    rows.push_object(entries, object.len())
}

fn read_rows(text: &str, rows: &mut Rows) -> LoadResult {
    // serde_json checks the syntax first, so that the reader of replies has nothing to repair.
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let start = values.byte_offset();
        let Some(value) = values.next() else { return Ok(()) };
        let value = value.map_err(|error| malformed(text, start, &error))?;
        let mut add = |row: &RawValue| {
            let offset = row.get().as_ptr().addr() - text.as_ptr().addr();
            push(row.get(), rows).map_err(|error| error.at_byte(text, offset))
        };
        if value.get().starts_with('[') {
            let list = serde_json::from_str::<Vec<&RawValue>>(value.get());
            list.map_err(|error| malformed(text, start, &error))?.into_iter().try_for_each(add)?;
        } else {
            add(value)?;
        }
    }
}

fn push(json: &str, rows: &mut Rows) -> LoadResult {
    rows.push_object(expect_object(&parse(json, &Bump::new())?)?, json.len())
}

fn expect_object<'a>(row: &Raw<'a>) -> LoadResult<&'a [Entry<'a>]> {
    match row {
        Raw::Object(entries) => Ok(entries),
        other => Err(LoadError::new(format!("expected a JSON object, found {}", other.summary()))),
    }
}

/// Reads text that is known to be valid JSON.
pub(super) fn parse<'a>(json: &'a str, arena: &'a Bump) -> LoadResult<Raw<'a>> {
    read_whole(json, arena).map_err(|error| match error {
        read::Fault::Expected(what) => LoadError::new(format!("expected {what}")),
        read::Fault::TooDeep => {
            LoadError::new(format!("the row is nested past {MAX_DEPTH} levels"))
        }
        read::Fault::CutOff => LoadError::new("the row is cut off"),
    })
}

/// A row that lacks its end is noticed only on a later line, so both places are given.
fn malformed(text: &str, start: usize, error: &serde_json::Error) -> LoadError {
    let rest = text[start..].trim_start();
    let error = LoadError::new(format!("it is not valid JSON: {error}"));
    if rest.starts_with('[') { error } else { error.at_byte(text, text.len() - rest.len()) }
}
