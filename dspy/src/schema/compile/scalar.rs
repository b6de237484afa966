//! The keywords of numbers, strings and enums.

use std::ops::Bound;

use regex::Regex;
use serde_json::{Number, Value};

use super::merge::listed;
use super::{Keywords, strings, text};
use crate::schema::node::{Choice, Choices, Float, Integer, Kind, Length, Text};

pub(super) fn choices(
    keywords: &Keywords,
    faults: &mut Vec<String>,
) -> Result<Option<Kind>, String> {
    let choice =
        |value: &Value| Choice { value: value.clone(), description: None, aliases: Vec::new() };
    let mut list: Vec<_> = match (keywords.get("const"), keywords.get("enum")) {
        (Some(value), _) => vec![choice(value)],
        (None, Some(Value::Array(values))) => values.iter().map(choice).collect(),
        (None, Some(other)) => return Err(format!("`enum` takes a list, not {other}")),
        (None, None) => return Ok(None),
    };
    let (numbers, texts) = (float(keywords)?, string(keywords, faults)?);
    let listed = keywords.get("const").and(keywords.get("enum")).map(listed);
    let meets_the_rest = |value: &Value| match (value.as_f64(), value.as_str()) {
        _ if listed.is_some_and(|values| !values.contains(value)) => false,
        (Some(number), _) => numbers.allows(number),
        (_, Some(text)) => texts.len.allows(text.chars().count()) && texts.matches(text),
        _ => true,
    };
    list.retain(|choice| meets_the_rest(&choice.value));
    if let [only] = &mut list[..] {
        only.aliases = strings(keywords.get("x-aliases"));
    }
    Ok(Some(Kind::Enum(Choices::new(list))))
}

pub(super) fn integer(keywords: &Keywords) -> Result<Integer, String> {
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
    let whole = |key, round: fn(f64) -> f64| -> Result<Option<i128>, String> {
        let bound = number(keywords, key)?;
        Ok(bound.and_then(|it| it.as_i128().or(it.as_f64().map(|it| round(it) as i128))))
    };
    let lows = [
        whole("minimum", f64::ceil)?,
        whole("exclusiveMinimum", f64::floor)?.map(|it| it.saturating_add(1)),
    ];
    let highs = [
        whole("maximum", f64::floor)?,
        whole("exclusiveMaximum", f64::ceil)?.map(|it| it.saturating_sub(1)),
    ];
    Ok(Integer {
        min: lows.into_iter().flatten().fold(natural.0, i128::max),
        max: highs.into_iter().flatten().fold(natural.1, i128::min),
        natural,
        multiple_of: real(keywords, "multipleOf")?,
    })
}

pub(super) fn float(keywords: &Keywords) -> Result<Float, String> {
    let bound = |inclusive, exclusive, is_tighter: fn(&f64, &f64) -> bool| {
        Ok::<_, String>(match (real(keywords, inclusive)?, real(keywords, exclusive)?) {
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

pub(super) fn string(keywords: &Keywords, faults: &mut Vec<String>) -> Result<Text, String> {
    let mut patterns = Vec::new();
    for pattern in keywords.get("pattern").map(listed).unwrap_or_default() {
        match pattern.as_str().map(Regex::new) {
            Some(Ok(regex)) => patterns.push(regex),
            _ => faults.push(format!("the pattern {pattern} is not in the `regex` crate's syntax")),
        }
    }
    let len = length(keywords, "minLength", "maxLength")?;
    Ok(Text { len, patterns, format: text(keywords, "format") })
}

pub(super) fn length(keywords: &Keywords, min: &str, max: &str) -> Result<Length, String> {
    let count = |key| Ok::<_, String>(real(keywords, key)?.map(|count| count as usize));
    Ok(Length { min: count(min)?.unwrap_or(0), max: count(max)? })
}

fn number<'a>(keywords: &'a Keywords, key: &str) -> Result<Option<&'a Number>, String> {
    let read =
        |value: &'a Value| value.as_number().ok_or(format!("`{key}` takes a number, not {value}"));
    keywords.get(key).map(read).transpose()
}

fn real(keywords: &Keywords, key: &str) -> Result<Option<f64>, String> {
    Ok(number(keywords, key)?.and_then(Number::as_f64))
}
