//! Writes a user's value as JSON in the same way on every run.
//!
//! A `HashMap` or `HashSet` iterates in an order that differs between equal values, which would
//! change prompts, cache keys and files. Here they are sorted, at any depth. Lists, struct fields
//! and ordered collections keep their order.

mod collection;
mod serializer;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Result, Value};

use crate::record::Quote;

/// Serializes as the value inside does, with its hash maps and hash sets sorted. For JSON only.
pub(crate) struct Canonical<'a, T: ?Sized>(pub &'a T);

impl<T: Serialize + ?Sized> Serialize for Canonical<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        Tree::of(self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// The JSON text to show or store.
pub(crate) fn to_string(value: &(impl Serialize + ?Sized)) -> Result<String> {
    serde_json::to_string(&Canonical(value))
}

/// The JSON value to show or store. An `f32` keeps its short form.
pub(crate) fn to_value(value: &(impl Serialize + ?Sized)) -> Result<Value> {
    serde_json::to_value(Canonical(value))
}

/// The JSON value to compare or hash. Every map and set is sorted, the ordered ones too, because
/// their order has no part in their equality.
pub(crate) fn comparable(value: &(impl Serialize + ?Sized)) -> Result<Value> {
    Ok(Tree::of(value)?.comparable())
}

/// A JSON value that knows which of its arrays are sets.
#[derive(Debug, Clone)]
pub(crate) enum Tree {
    /// Null, a boolean, a number or a string.
    Scalar(Value),
    /// A variant of an enum that has no fields.
    Variant(&'static str),
    /// JSON text that a `Value` would not write back as it is: an `f32`, a very large integer or
    /// the user's own `RawValue`.
    Raw(Box<RawValue>),
    /// The fields of an image, a document or audio.
    Attachment(Box<Tree>),
    /// A located quote. It is written as its text, which is all that a model or a metric needs.
    Quote(Quote),
    List(Vec<Tree>),
    Set(Vec<Tree>),
    /// The entries of a map or the fields of a struct. A key is a string, a number or a boolean.
    Object(Vec<(Value, Tree)>),
}

impl Tree {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        serializer::build(value)
    }

    /// The located quotes, in the order that they are written in.
    pub fn quotes_mut(&mut self) -> Vec<&mut Quote> {
        match self {
            Self::Quote(quote) => vec![quote],
            other => other.children_mut().into_iter().flat_map(Self::quotes_mut).collect(),
        }
    }

    /// JSON text from which the value's own type reads its quotes with their ranges.
    pub fn into_json_with_ranges(mut self) -> Result<String> {
        let mut pending = vec![&mut self];
        while let Some(tree) = pending.pop() {
            match tree {
                Self::Quote(quote) => *tree = Self::Scalar(serde_json::to_value(&*quote)?),
                _ => pending.extend(tree.children_mut()),
            }
        }
        serde_json::to_string(&self)
    }

    fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::List(items) | Self::Set(items) => items.iter_mut().collect(),
            Self::Object(entries) => entries.iter_mut().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    /// See [`comparable`].
    pub fn comparable(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Variant(name) => (*name).into(),
            Self::Quote(quote) => quote.as_str().into(),
            Self::Raw(json) => comparable_raw(json.get()),
            Self::Attachment(fields) => fields.comparable(),
            Self::List(items) => items.iter().map(Self::comparable).collect(),
            Self::Set(items) => {
                let mut items: Vec<_> = items.iter().map(Self::comparable).collect();
                items.sort_by_cached_key(SortKey::of);
                items.into()
            }
            Self::Object(entries) => {
                let mut object: serde_json::Map<_, _> = entries
                    .iter()
                    .map(|(key, value)| (key_text(key), value.comparable()))
                    .collect();
                object.sort_keys();
                object.into()
            }
        }
    }
}

/// A key as it is written in JSON, without the quotes.
pub(crate) fn key_text(key: &Value) -> String {
    key.as_str().map_or_else(|| key.to_string(), str::to_owned)
}

/// JSON that a `Value` cannot hold exactly stays text, so that different values stay different.
fn comparable_raw(json: &str) -> Value {
    let is_integer = json.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    match serde_json::from_str::<Value>(json) {
        Ok(mut value) if !(is_integer && value.is_f64()) => {
            value.sort_all_objects();
            value
        }
        _ => json.into(),
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Scalar(value) => value.serialize(serializer),
            Self::Variant(name) => serializer.serialize_str(name),
            Self::Quote(quote) => serializer.serialize_str(quote),
            Self::Raw(json) => json.serialize(serializer),
            Self::Attachment(fields) => fields.serialize(serializer),
            Self::List(items) | Self::Set(items) => serializer.collect_seq(items),
            Self::Object(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

/// Orders integers and strings as a `BTreeSet` does, and other values by their JSON text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    Integer(i128),
    Text(String),
    Json(String),
}

impl SortKey {
    fn of(value: &Value) -> Self {
        if let Some(integer) = value.as_number().and_then(serde_json::Number::as_i128) {
            return Self::Integer(integer);
        }
        match value {
            Value::String(text) => Self::Text(text.clone()),
            other => Self::Json(other.to_string()),
        }
    }
}
