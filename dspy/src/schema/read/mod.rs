//! Reads a model's text into loosely typed values, without yet knowing what they should be.

mod backslash;
mod json;
mod reasoning;
mod scan;
mod sections;
mod string;

use std::borrow::Cow;

pub(super) use json::read_reply;
pub(crate) use json::{Fault, read_whole};
pub(super) use reasoning::{after_leading_block, final_channel};
pub(crate) use scan::unfenced;
pub(super) use scan::{Found, Wanted, scan};
pub(super) use sections::xml_children;

use super::number;
use crate::util::text::clip;

/// A value as the model wrote it. It borrows from the reply, and from an arena for containers and
/// for strings that held escapes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Raw<'a> {
    Null,
    Bool(bool),
    /// The digits, kept as text so that no integer passes through a float.
    Number(&'a str),
    Str(&'a str),
    /// Unquoted text inside JSON. It can name a variant, but is never a string: it may as well be
    /// `undefined`, `...` or a type's name.
    Word(&'a str),
    /// The text under a marker or between tags, whose meaning depends on the field's type.
    Text(&'a str),
    List(&'a [Raw<'a>]),
    Object(&'a [Entry<'a>]),
}

pub(crate) type Entry<'a> = (&'a str, Raw<'a>);

impl<'a> Raw<'a> {
    /// Reads text that has no quotes or brackets.
    pub fn bare(text: &'a str) -> Self {
        match text {
            "true" | "True" | "TRUE" => Self::Bool(true),
            "false" | "False" | "FALSE" => Self::Bool(false),
            "null" | "None" | "NULL" => Self::Null,
            _ if number::is_literal(text) => Self::Number(text),
            _ => Self::Word(text),
        }
    }

    pub fn text(&self) -> Option<&'a str> {
        match self {
            Self::Str(text) | Self::Word(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A few words for an error message.
    pub fn summary(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Bool(value) => value.to_string(),
            Self::Number(text) => excerpt(text).into_owned(),
            Self::Word(text) => format!("{} without quotes", excerpt(text)),
            Self::Str(text) | Self::Text(text) => format!("{:?}", excerpt(text)),
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Object([]) => "an empty object".into(),
            Self::Object(entries) => {
                let keys: Vec<_> = entries.iter().take(8).map(|(key, _)| excerpt(key)).collect();
                format!("an object with {}", keys.join(", "))
            }
        }
    }
}

pub(crate) fn excerpt(text: &str) -> Cow<'_, str> {
    clip(text, 60)
}
