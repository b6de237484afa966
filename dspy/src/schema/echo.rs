//! Recognizes a model repeating the format that it was given, before or instead of an answer.

use super::read::Raw;

const TYPE_NAMES: [&str; 12] = [
    "string", "str", "number", "integer", "int", "float", "boolean", "bool", "array", "list",
    "object", "null",
];

/// Whether the value is a JSON Schema of an object.
pub(super) fn is_schema(raw: &Raw) -> bool {
    let is_subschema = |raw: &Raw| {
        let keywords = ["type", "$ref", "anyOf", "oneOf", "enum", "const"];
        matches!(raw, Raw::Object(entries) if entries.iter().any(|(key, _)| keywords.contains(key)))
    };
    let Raw::Object(entries) = raw else { return false };
    let is_of_object = entries.contains(&("type", Raw::Str("object")));
    entries.iter().any(|(key, value)| match value {
        Raw::Object([]) => *key == "properties" && is_of_object,
        Raw::Object(fields) => {
            *key == "properties" && fields.iter().all(|(_, field)| is_subschema(field))
        }
        _ => false,
    })
}

/// Whether the value has text, and all of it stands in for something: `"<name>"`, `"string"`.
pub(super) fn is_template(raw: &Raw) -> bool {
    !any_text(raw, &|text| !is_placeholder(text)) && has_placeholder(raw)
}

pub(super) fn has_placeholder(raw: &Raw) -> bool {
    any_text(raw, &is_placeholder)
}

/// Whether JSON that does not parse was a sketch, such as `{"a": 1, ...}` or `{"a": "x" | "y"}`.
pub(super) fn is_broken_template(text: &str) -> bool {
    // Inside a string, an ellipsis or a colon is prose.
    let unquoted = text.split('"').step_by(2).collect::<Vec<_>>().join("\"");
    ["\"...\"", "\"…\"", "\" | \"", "\"|\""].iter().any(|sign| text.contains(sign))
        || ["...", "…", ": <", "?:"].iter().any(|sign| unquoted.contains(sign))
        || unquoted.split(':').skip(1).any(|value| starts_with_type_name(value.trim_start()))
}

/// As in `{"name": "<name>"}`.
pub(super) fn has_own_name_for_a_value(raw: &Raw) -> bool {
    let is_unfilled = |key: &str, text: &str| {
        text.strip_prefix('<').and_then(|inside| inside.strip_suffix('>')) == Some(key)
    };
    matches!(raw, Raw::Object(entries)
        if entries.iter().any(|(key, value)| value.text().is_some_and(|text| is_unfilled(key, text))))
}

fn any_text(raw: &Raw, test: &dyn Fn(&str) -> bool) -> bool {
    match raw {
        Raw::List(items) => items.iter().any(|item| any_text(item, test)),
        Raw::Object(entries) => entries.iter().any(|(_, value)| any_text(value, test)),
        Raw::Word(word) if starts_with_type_name(word) || word.contains('|') => test("..."),
        _ => raw.text().is_some_and(test),
    }
}

fn starts_with_type_name(text: &str) -> bool {
    let word = text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    word != "null" && TYPE_NAMES.iter().any(|name| name.eq_ignore_ascii_case(word))
}

fn is_placeholder(text: &str) -> bool {
    let is_bracketed = text.starts_with('<') && text.ends_with('>') && !text.contains(['/', '@']);
    is_bracketed || matches!(text, "..." | "…") || TYPE_NAMES.contains(&text)
}
