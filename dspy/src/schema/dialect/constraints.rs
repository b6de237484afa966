//! A value's constraints, as words for a server's schema or as keywords for a complete one.

use std::ops::Bound;

use serde_json::{Number, Value, json};

use crate::schema::describe;
use crate::schema::node::{Float, Integer, Kind, Length, Text};

/// Everything about a value that its shape does not say.
pub(super) fn in_words(kind: &Kind) -> Vec<String> {
    let mut words = Vec::new();
    if matches!(kind, Kind::Integer(_)) {
        words.push("integer".into());
    }
    words.extend(describe::numeric_choices(kind));
    words.extend(describe::constraints(kind));
    words
}

/// Adds the constraints to `schema` as keywords, and returns in words those that get none.
pub(super) fn add_keywords(schema: &mut Value, kind: &Kind) -> Vec<String> {
    let mut words = Vec::from_iter(describe::step(kind));
    match kind {
        Kind::Integer(integer) => add_integer(schema, integer),
        Kind::Float(float) => add_float(schema, float),
        Kind::Text(text) => {
            add_text(schema, text);
            words.extend(describe::reference(kind));
            if text.decimal.is_some() {
                words.extend(describe::bounds(kind));
            }
            if text.patterns.len() > 1 {
                words.extend(describe::patterns(kind));
            }
        }
        Kind::List(list) => {
            add_item_counts(schema, list.len);
            words.extend(describe::uniqueness(kind));
        }
        Kind::Map(_) | Kind::Object(_) => words.extend(describe::bounds(kind)),
        _ => {}
    }
    words
}

pub(super) fn add_item_counts(schema: &mut Value, len: Length) {
    add_length(schema, "minItems", "maxItems", len);
}

fn add_integer(schema: &mut Value, integer: &Integer) {
    schema["type"] = "integer".into();
    let bounds =
        [("minimum", integer.min, integer.natural.0), ("maximum", integer.max, integer.natural.1)];
    for (keyword, bound, bound_of_type) in bounds {
        // The limits of a wide type cost tokens and tell a model nothing.
        if bound != bound_of_type || bound.unsigned_abs() <= u16::MAX.into() {
            schema[keyword] = Number::from_i128(bound).map_or(json!(bound as f64), Value::Number);
        }
    }
}

fn add_float(schema: &mut Value, float: &Float) {
    let bounds =
        [("minimum", "exclusiveMinimum", float.min), ("maximum", "exclusiveMaximum", float.max)];
    for (inclusive, exclusive, bound) in bounds {
        let (keyword, limit) = match bound {
            Bound::Included(limit) => (inclusive, limit),
            Bound::Excluded(limit) => (exclusive, limit),
            Bound::Unbounded => continue,
        };
        // `1` is two tokens shorter than `1.0`.
        let whole = limit as i32;
        schema[keyword] = if f64::from(whole) == limit { whole.into() } else { limit.into() };
    }
}

fn add_text(schema: &mut Value, text: &Text) {
    add_length(schema, "minLength", "maxLength", text.len);
    if let [pattern] = &text.patterns[..] {
        schema["pattern"] = pattern.as_str().into();
    }
    if let Some(format) = text.format.as_deref() {
        schema["format"] = format.into();
    }
}

fn add_length(schema: &mut Value, min_keyword: &str, max_keyword: &str, len: Length) {
    if len.min > 0 {
        schema[min_keyword] = len.min.into();
    }
    if let Some(max) = len.max {
        schema[max_keyword] = max.into();
    }
}
