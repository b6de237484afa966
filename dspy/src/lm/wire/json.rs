//! Request bodies that borrow their texts and schemas, and leave out what is unset.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) enum Json<'a> {
    /// A field with this value is not sent.
    Unset,
    Text(Cow<'a, str>),
    /// A media type and base64, which are joined only as they are written.
    DataUrl(&'a str, &'a str),
    Value(Cow<'a, Value>),
    /// JSON that has been written already.
    Raw(&'a RawValue),
    Array(Vec<Json<'a>>),
    Object(Vec<(&'static str, Json<'a>)>),
}

/// Builds a [`Json::Object`] from anything that converts to [`Json`].
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        Json::Object(vec![$(($key, Json::from($value))),*])
    };
}
pub(crate) use object;

impl<'a> Json<'a> {
    /// Adds a field to an object.
    pub fn set(&mut self, field: &'static str, value: Value) {
        match self {
            Self::Object(fields) => fields.push((field, value.into())),
            Self::Value(object) => patch(object.to_mut(), field, &value),
            _ => {}
        }
    }

    /// The items of an array that is replayed.
    pub fn items(array: &'a Value) -> impl Iterator<Item = Self> {
        array.as_array().into_iter().flatten().map(Self::from)
    }

    /// An empty array, or an object with nothing set, becomes unset.
    pub fn or_unset(self) -> Self {
        match &self {
            Self::Array(items) if items.is_empty() => Self::Unset,
            Self::Object(fields) if fields.iter().all(|(_, value)| value.is_unset()) => Self::Unset,
            _ => self,
        }
    }

    fn is_unset(&self) -> bool {
        matches!(self, Self::Unset)
    }

    /// The bytes to send, with the user's extra fields merged in.
    pub fn encode(
        &self,
        extra: &[(String, Value)],
        reply_limit: Option<u32>,
    ) -> serde_json::Result<Vec<u8>> {
        if extra.is_empty() {
            return serde_json::to_vec(self);
        }
        let mut body = serde_json::to_value(self)?;
        super::extra::merge(&mut body, extra, reply_limit);
        serde_json::to_vec(&body)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unset => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::DataUrl(media_type, data) => {
                serializer.collect_str(&format_args!("data:{media_type};base64,{data}"))
            }
            Self::Value(value) => value.serialize(serializer),
            Self::Raw(json) => json.serialize(serializer),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(fields) => {
                let set = fields.iter().filter(|(_, value)| !value.is_unset());
                serializer.collect_map(set.map(|(name, value)| (name, value)))
            }
        }
    }
}

pub(super) fn patch(target: &mut Value, field: &str, value: &Value) {
    let Value::Object(fields) = target else { return };
    match (fields.get_mut(field), value) {
        (_, Value::Null) => drop(fields.shift_remove(field)),
        (Some(inner @ Value::Object(_)), Value::Object(changes)) => {
            changes.iter().for_each(|(field, value)| patch(inner, field, value));
        }
        _ => drop(fields.insert(field.into(), value.clone())),
    }
}

/// The string in a field of a reply, or nothing if it is absent or of another type.
pub(super) fn text_of<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

/// The array in a field of a reply, or nothing if it is absent or of another type.
pub(in crate::lm) fn items_of<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}

/// Extends the string in a field of a reply that arrives in pieces.
pub(super) fn append(object: &mut Map<String, Value>, field: &str, more: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(object.insert(field.into(), more.into())),
    }
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(json: &'a RawValue) -> Self {
        Self::Raw(json)
    }
}

macro_rules! convert {
    ($($from:ty => |$value:ident| $json:expr;)*) => {$(
        impl<'a> From<$from> for Json<'a> {
            fn from($value: $from) -> Self {
                $json
            }
        }
    )*};
}

convert! {
    &'a str => |text| Json::Text(text.into());
    &'a String => |text| Json::Text(text.into());
    String => |text| Json::Text(text.into());
    Cow<'a, str> => |text| Json::Text(text);
    &'a Value => |value| Json::Value(Cow::Borrowed(value));
    Value => |value| Json::Value(Cow::Owned(value));
    bool => |flag| Value::from(flag).into();
    u32 => |number| Value::from(number).into();
    usize => |number| Value::from(number).into();
    f64 => |number| Value::from(number).into();
    Vec<Json<'a>> => |items| Json::Array(items);
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unset, Into::into)
    }
}

impl<'a> FromIterator<Json<'a>> for Json<'a> {
    fn from_iter<I: IntoIterator<Item = Json<'a>>>(items: I) -> Self {
        Self::Array(items.into_iter().collect())
    }
}
