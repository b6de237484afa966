//! Decides whether a key that names no field may be dropped.

use super::Aligner;
use crate::record::Failure;
use crate::schema::names::{fold, is_misspelling};
use crate::schema::node::{Field, Kind, Object, Others};
use crate::schema::read::{Raw, excerpt};

/// Keys under which models remark on their answer in words.
const REMARKS: [&str; 8] =
    ["comment", "explanation", "note", "rationale", "reasoning", "thinking", "thought", "thoughts"];

/// The key under which models remark on their answer with a number.
const CONFIDENCE: &str = "confidence";

/// Whether the entry is a remark that a model adds to an answer unasked.
pub(in crate::schema) fn is_remark(key: &str, value: &Raw) -> bool {
    match value {
        Raw::Str(_) | Raw::Text(_) => REMARKS.contains(&fold(key).as_str()),
        Raw::Number(_) => fold(key) == CONFIDENCE,
        _ => false,
    }
}

impl Aligner<'_> {
    /// Fails if one of the `unknown` keys could be the model's name for one of the `omitted` fields.
    /// Dropping it would then put a default in the place of an answer.
    pub(super) fn unknown_keys(
        &mut self,
        object: &Object,
        unknown: &[(&str, &Raw)],
        omitted: &[&Field],
        none_known: bool,
    ) {
        let refuses_all = self.mode.closed
            || object.others == Others::Refused
            || none_known && omitted.len() == object.fields.len() && !omitted.is_empty();
        let is_refused = |(key, value): &&(&str, &Raw)| {
            refuses_all
                || object.names.is_ambiguous(key)
                || omitted.iter().any(|field| self.could_be_meant_for(field, key, value))
        };
        if let Some((key, _)) = unknown.iter().find(is_refused) {
            let names: Vec<_> = object.fields.iter().map(|field| &field.name[..]).collect();
            let expected = match &names[..] {
                [] => "no keys".into(),
                names => format!("only the keys {}", names.join(", ")),
            };
            self.failures.push(Failure::new(expected, format!("the key {:?}", excerpt(key))));
        }
    }

    /// Any entry could be, except a null that would change nothing and a remark of the wrong type.
    fn could_be_meant_for(&self, field: &Field, key: &str, value: &Raw) -> bool {
        if is_misspelling(key, &field.name) {
            return true;
        }
        if *value == Raw::Null {
            let has_default = field.default.as_ref().is_some_and(|default| !default.is_null());
            return has_default && self.graph.allows_null(field.node);
        }
        let cannot_hold_it = match (&self.graph.non_null(field.node).kind, value) {
            (Kind::Bool | Kind::Text(_), Raw::Number(_)) => true,
            (Kind::Bool, Raw::Str(text) | Raw::Text(text)) => {
                !["true", "false", "yes", "no"].contains(&fold(text).as_str())
            }
            (Kind::Integer(_) | Kind::Float(_), Raw::Str(text) | Raw::Text(text)) => {
                !text.contains(char::is_numeric)
            }
            (Kind::Object(_) | Kind::Map(_), Raw::Str(text) | Raw::Text(text)) => {
                !text.contains(['{', '<'])
            }
            _ => false,
        };
        !(cannot_hold_it && is_remark(key, value))
    }
}
