//! The keywords of numbers, strings and enums.

use std::ops::Bound;

use serde_json::{Number, Value};

use super::merge::listed;
use super::{Keywords, SchemaFault, strings};
use crate::schema::node::{Choice, Choices, Float, Integer, Length, Text};

/// The values of `const` or `enum` that meet the keywords beside them.
pub(super) fn choices(keywords: &Keywords, strings_allowed: &Text) -> Result<Choices, SchemaFault> {
    let values = match (keywords.get("const"), keywords.get("enum")) {
        (Some(value), Some(values)) if !listed(values).contains(value) => &[],
        (Some(value), _) => std::slice::from_ref(value),
        (None, Some(Value::Array(values))) => values,
        (None, _) => return Err(SchemaFault("`enum` takes a list".into())),
    };
    let numbers_allowed = float(keywords)?;
    let has_type = |value: &Value, name: &Value| {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        name == type_name(value) || name == "integer" && is_whole
    };
    let types = keywords.get("type").map(listed);
    let is_allowed = |value: &&Value| match value {
        _ if types.is_some_and(|names| !names.iter().any(|name| has_type(value, name))) => false,
        Value::Number(number) => number.as_f64().is_some_and(|real| numbers_allowed.allows(real)),
        Value::String(text) => {
            strings_allowed.len.allows(text.chars().count()) && strings_allowed.matches(text)
        }
        _ => true,
    };
    let choice =
        |value: &Value| Choice { value: value.clone(), description: None, aliases: Vec::new() };
    let mut list: Vec<_> = values.iter().filter(is_allowed).map(choice).collect();
    if let [only] = &mut list[..] {
        only.aliases = strings(keywords.get("x-aliases"));
    }
    Ok(Choices::new(list))
}

/// The name of a value's type in JSON Schema. An integer is a `number`.
pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub(super) fn integer(keywords: &Keywords) -> Result<Integer, SchemaFault> {
    let natural = match keywords.get("format").and_then(Value::as_str).unwrap_or_default() {
        "int8" => (i8::MIN.into(), i8::MAX.into()),
        "int16" => (i16::MIN.into(), i16::MAX.into()),
        "int32" => (i32::MIN.into(), i32::MAX.into()),
        "int64" | "int" => (i64::MIN.into(), i64::MAX.into()),
        "uint8" => (0, u8::MAX.into()),
        "uint16" => (0, u16::MAX.into()),
        "uint32" => (0, u32::MAX.into()),
        "uint64" | "uint" => (0, u64::MAX.into()),
        _ => (i64::MIN.into(), u64::MAX.into()),
    };
    let whole = |key, round: fn(f64) -> f64| -> Result<Option<i128>, SchemaFault> {
        let bound = number(keywords, key)?;
        Ok(bound
            .and_then(|bound| bound.as_i128().or(bound.as_f64().map(|real| round(real) as i128))))
    };
    let lows = [
        whole("minimum", f64::ceil)?,
        whole("exclusiveMinimum", f64::floor)?.map(|bound| bound.saturating_add(1)),
    ];
    let highs = [
        whole("maximum", f64::floor)?,
        whole("exclusiveMaximum", f64::ceil)?.map(|bound| bound.saturating_sub(1)),
    ];
    Ok(Integer {
        min: lows.into_iter().flatten().fold(natural.0, i128::max),
        max: highs.into_iter().flatten().fold(natural.1, i128::min),
        natural,
        multiple_of: real(keywords, "multipleOf")?,
    })
}

pub(super) fn float(keywords: &Keywords) -> Result<Float, SchemaFault> {
    let bound = |inclusive, exclusive, is_tighter: fn(&f64, &f64) -> bool| {
        Ok::<_, SchemaFault>(match (real(keywords, inclusive)?, real(keywords, exclusive)?) {
            (Some(inclusive), Some(exclusive)) if is_tighter(&inclusive, &exclusive) => {
                Bound::Included(inclusive)
            }
            (_, Some(exclusive)) => Bound::Excluded(exclusive),
            (inclusive, None) => inclusive.map_or(Bound::Unbounded, Bound::Included),
        })
    };
    Ok(Float {
        min: bound("minimum", "exclusiveMinimum", f64::gt)?,
        max: bound("maximum", "exclusiveMaximum", f64::lt)?,
        multiple_of: real(keywords, "multipleOf")?,
        single_precision: keywords.get("format").is_some_and(|format| format == "float"),
    })
}

pub(super) fn length(keywords: &Keywords, min: &str, max: &str) -> Result<Length, SchemaFault> {
    let count = |key| Ok::<_, SchemaFault>(real(keywords, key)?.map(|count| count as usize));
    Ok(Length { min: count(min)?.unwrap_or(0), max: count(max)? })
}

fn number<'a>(keywords: &'a Keywords, key: &str) -> Result<Option<&'a Number>, SchemaFault> {
    let read = |value: &'a Value| {
        value.as_number().ok_or_else(|| SchemaFault(format!("`{key}` takes a number, not {value}")))
    };
    keywords.get(key).map(read).transpose()
}

fn real(keywords: &Keywords, key: &str) -> Result<Option<f64>, SchemaFault> {
    Ok(number(keywords, key)?.and_then(Number::as_f64))
}
