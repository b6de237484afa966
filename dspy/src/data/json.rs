//! JSON Lines and JSON. Both are a run of rows, or of lists of rows.

use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::fault::{Fault, Outcome};
use super::rows::Rows;
use crate::schema::MAX_DEPTH;
use crate::schema::read::{self, Raw, read_whole};

pub(super) fn read(text: &str, rows: &mut Rows) -> Outcome {
    // serde_json checks the syntax first, so that the reader of replies has nothing to repair.
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let start = values.byte_offset();
        let Some(value) = values.next() else { return Ok(()) };
        let value = value.map_err(|error| malformed(text, start, &error))?;
        let mut add = |row: &RawValue| {
            let offset = row.get().as_ptr().addr() - text.as_ptr().addr();
            push(row.get(), rows).map_err(|fault| fault.at_byte(text, offset))
        };
        if value.get().starts_with('[') {
            let list = serde_json::from_str::<Vec<&RawValue>>(value.get());
            list.map_err(|error| malformed(text, start, &error))?.into_iter().try_for_each(add)?;
        } else {
            add(value)?;
        }
    }
}

/// Adds a row, given as valid JSON.
pub(super) fn push(json: &str, rows: &mut Rows) -> Outcome {
    let cause = match read_whole(json) {
        Ok(Raw::Object(entries)) => return rows.push_object(entries, json.len()),
        Ok(other) => format!("expected a row as a JSON object, found {}", other.summary()),
        Err(read::Fault::Expected(what)) => format!("expected {what}"),
        Err(read::Fault::TooDeep) => format!("the row is nested past {MAX_DEPTH} levels"),
        Err(read::Fault::CutOff) => "the row is cut off".into(),
    };
    Err(Fault::new(cause))
}

/// A row that lacks its end is noticed only on a later line, so both places are given.
fn malformed(text: &str, start: usize, error: &serde_json::Error) -> Fault {
    let rest = text[start..].trim_start();
    let fault = Fault::new(format!("it is not valid JSON: {error}"));
    if rest.starts_with('[') { fault } else { fault.at_byte(text, text.len() - rest.len()) }
}
