use super::{FieldOptions, Keyed};
use crate::attrs::{path, string_literal};
use crate::errors::Errors;
use crate::options::{Value, Vocabulary};
use syn::{Attribute, Expr, Ident, Meta};

const VOCABULARY: Vocabulary = Vocabulary {
    keys: &[
        ("default", "default` or `default = value"),
        ("min", "min = 0"),
        ("max", "max = 10"),
        ("min_len", "min_len = 1"),
        ("max_len", "max_len = 80"),
        ("unique", "unique"),
        ("pattern", "pattern = \"^[a-z]+$\""),
        ("quotes", "quotes = name_of_input"),
        ("one_of", "one_of = name_of_input"),
        ("whole", "whole"),
    ],
    foreign: &[
        (&["minimum", "ge", "gte"], "did you mean `min`?"),
        (&["maximum", "le", "lte"], "did you mean `max`?"),
        (&["minlength", "minitems", "minproperties"], "did you mean `min_len`?"),
        (&["maxlength", "maxitems", "maxproperties"], "did you mean `max_len`?"),
        (&["uniqueitems"], "did you mean `unique`?"),
        (&["quote", "source", "cites"], "did you mean `quotes`?"),
        (&["oneof", "choices", "enum", "labels"], "did you mean `one_of`?"),
        (&["regex", "regexp"], "did you mean `pattern`?"),
        (&["desc", "description", "doc"], "describe the field in a `///` comment above it"),
        (&["rename", "name"], "write `#[serde(rename = \"..\")]`"),
        (&["alias"], "write `#[serde(alias = \"..\")]`"),
        (&["optional"], "use `Option<T>` to permit null, and `default` to permit omission"),
    ],
};

impl FieldOptions {
    /// Removes every `#[field(..)]` from `attrs`, and returns the options that are sound.
    pub fn take(attrs: &mut Vec<Attribute>, errors: &mut Errors) -> Self {
        let mut lists = Vec::new();
        for attr in attrs.extract_if(.., |attr| attr.path().is_ident("field")) {
            match attr.meta {
                Meta::Path(_) => {}
                Meta::List(list) => lists.push(list.tokens),
                Meta::NameValue(pair) => errors.at(
                    pair.value,
                    "options go in parentheses, as in `(max_len = 80)`, and a description in a \
                     `///` comment",
                ),
            }
        }

        let mut options = Self::default();
        for entry in VOCABULARY.parse(lists, errors) {
            let key = entry.key.clone();
            match (entry.name, &entry.value) {
                ("default", Value::Flag) => options.default = Some(Keyed { key, value: None }),
                ("default", Value::Expr(expr)) => {
                    options.default = Some(Keyed { key, value: Some(*expr.clone()) });
                }
                ("unique", Value::Flag) => options.unique = Some(key),
                ("whole", Value::Flag) => options.whole = Some(key),
                ("quotes", Value::Expr(expr)) if let Some(value) = name(expr) => {
                    options.quotes = Some(Keyed { key, value });
                }
                ("one_of", Value::Expr(expr)) if let Some(value) = name(expr) => {
                    options.one_of = Some(Keyed { key, value });
                }
                ("pattern", Value::Expr(expr)) if let Some(text) = string_literal(expr) => {
                    options.pattern = Some(Keyed { key, value: text.clone() });
                }
                ("min" | "max" | "min_len" | "max_len", Value::Expr(expr)) => {
                    let slot = match entry.name {
                        "min" => &mut options.range.min,
                        "max" => &mut options.range.max,
                        "min_len" => &mut options.length.min,
                        _ => &mut options.length.max,
                    };
                    *slot = Some(Keyed { key, value: *expr.clone() });
                }
                _ => entry.malformed(errors),
            }
        }
        options.validate(errors);
        options
    }
}

/// A field's name, bare or in quotes.
fn name(expr: &Expr) -> Option<Ident> {
    path(expr)?.get_ident().cloned()
}
