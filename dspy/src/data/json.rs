//! JSON Lines and JSON. Both are a run of rows, or of lists of rows.

use bumpalo::Bump;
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

fn push(json: &str, rows: &mut Rows) -> Outcome {
    match parse(json, &Bump::new())? {
        Raw::Object(entries) => rows.push_object(entries, json.len()),
        other => Err(Fault::new(format!("expected a JSON object, found {}", other.summary()))),
    }
}

/// Reads text that is known to be valid JSON.
pub(super) fn parse<'a>(json: &'a str, arena: &'a Bump) -> Outcome<Raw<'a>> {
    read_whole(json, arena).map_err(|fault| match fault {
        read::Fault::Expected(what) => Fault::new(format!("expected {what}")),
        read::Fault::TooDeep => Fault::new(format!("the row is nested past {MAX_DEPTH} levels")),
        read::Fault::CutOff => Fault::new("the row is cut off"),
    })
}

/// A row that lacks its end is noticed only on a later line, so both places are given.
fn malformed(text: &str, start: usize, error: &serde_json::Error) -> Fault {
    let rest = text[start..].trim_start();
    let fault = Fault::new(format!("it is not valid JSON: {error}"));
    if rest.starts_with('[') { fault } else { fault.at_byte(text, text.len() - rest.len()) }
}
