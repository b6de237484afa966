//! Combines two schemas that must both hold, as under `allOf` or beside a `$ref`.

use serde_json::{Value, json};

use super::{Keywords, MAX_NODES, SchemaFault, type_constrained_by};
use crate::schema::node::TYPE_KEY;

/// Lists further schemas that must hold, which only the validator can check.
const UNMODELLED_KEYWORD: &str = "x-unmodelled";

/// Adds a schema of these `constraints` to those that only the validator can check.
pub(super) fn leave_to_validator(
    keywords: &mut Keywords,
    constraints: impl IntoIterator<Item = (String, Value)>,
) {
    let mut schemas = take_unmodelled(keywords);
    schemas.push(constraints.into_iter().collect());
    keywords.insert(UNMODELLED_KEYWORD.into(), schemas.into());
}

pub(super) fn take_unmodelled(keywords: &mut Keywords) -> Vec<Value> {
    match keywords.shift_remove(UNMODELLED_KEYWORD) {
        Some(Value::Array(schemas)) => schemas,
        _ => Vec::new(),
    }
}

/// Whether a keyword describes a value without constraining it.
pub(super) fn is_annotation(key: &str) -> bool {
    matches!(
        key,
        "description"
            | "title"
            | "default"
            | "example"
            | "examples"
            | "deprecated"
            | "readOnly"
            | "writeOnly"
            | super::QUOTES_KEYWORD
            | super::ONE_OF_KEYWORD
            | "$comment"
            | "$schema"
            | "$id"
            | "$defs"
            | "definitions"
            | "x-aliases"
    )
}

pub(super) fn merge(into: &mut Keywords, from: Keywords) -> Result<(), SchemaFault> {
    let mut unmerged: Vec<_> =
        [weakened_by(into, &from), weakened_by(&from, into)].into_iter().flatten().collect();
    for (key, new) in from {
        let Some(old) = into.get_mut(&key).filter(|old| **old != new) else {
            into.insert(key, new);
            continue;
        };
        match (key.as_str(), old, new) {
            ("properties", Value::Object(old), Value::Object(new)) => merge_properties(old, new),
            ("required" | UNMODELLED_KEYWORD, Value::Array(old), Value::Array(new)) => {
                old.extend(new);
            }
            ("enum", Value::Array(old), Value::Array(new)) => {
                old.retain(|value| new.contains(value));
            }
            ("type", old, new) => *old = common_types(old, &new),
            ("items" | "additionalProperties", old, new) if *old == false || new == false => {
                *old = false.into();
            }
            ("items" | "additionalProperties", old, new) if !old.is_array() && !new.is_array() => {
                *old = json!({ "allOf": [old, new] });
            }
            ("pattern", old, new) => {
                *old = listed(old).iter().chain(listed(&new)).cloned().collect();
            }
            (key @ ("anyOf" | "oneOf"), Value::Array(old), new) => {
                // Each member gets a copy, so a chain of these doubles at every link.
                if old.len().saturating_mul(parts(&new)) > MAX_NODES {
                    let reason = format!("its unions multiply out to more than {MAX_NODES} parts");
                    return Err(SchemaFault(reason));
                }
                for member in old {
                    *member = json!({ "allOf": [member, { key: new }] });
                }
            }
            (key, old, new) if is_bound(key) && old.is_number() && new.is_number() => {
                let is_lower_bound = key.to_lowercase().contains("min");
                if is_lower_bound == (new.as_f64() > old.as_f64()) {
                    *old = new;
                }
            }
            (key, _, new) if key == "const" || type_constrained_by(key).is_some() => {
                unmerged.push(Keywords::from_iter([(key.to_owned(), new)]));
            }
            // As JSON Schema says, any other keyword only describes the value.
            (_, old, new) => *old = new,
        }
    }
    for constraints in unmerged {
        leave_to_validator(into, constraints);
    }
    Ok(())
}

fn is_bound(key: &str) -> bool {
    type_constrained_by(key).is_some()
        && ["min", "max", "exclusive"].iter().any(|prefix| key.starts_with(prefix))
}

/// The keywords of `schema` that would allow more once merged with `other`. A rule on the remaining
/// keys or items covers only what its own schema does not name.
fn weakened_by(schema: &Keywords, other: &Keywords) -> Option<Keywords> {
    let restricts = |key: &str| schema.get(key).is_some_and(|rule| *rule != true);
    let adds = |key: &str| other.get(key).is_some_and(|value| schema.get(key) != Some(value));
    let names = |keywords: &Keywords| -> Keywords {
        let properties = keywords.get("properties").and_then(Value::as_object);
        properties.into_iter().flatten().map(|(name, _)| (name.clone(), true.into())).collect()
    };
    let copy = |keys: &[&str]| -> Keywords {
        keys.iter().filter_map(|&key| Some((key.to_owned(), schema.get(key)?.clone()))).collect()
    };
    if restricts("additionalProperties") {
        let own_names = names(schema);
        let adds_name = names(other).keys().any(|name| !own_names.contains_key(name));
        if adds_name || adds("patternProperties") {
            let mut kept = copy(&["patternProperties", "additionalProperties"]);
            kept.insert("properties".into(), own_names.into());
            return Some(kept);
        }
    }
    (restricts("items") && adds("prefixItems")).then(|| copy(&["prefixItems", "items"]))
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Object(entries) => entries.values().map(parts).sum(),
        _ => 0,
    }
}

fn merge_properties(into: &mut Keywords, from: Keywords) {
    for (name, new) in from {
        match into.get_mut(&name) {
            // A variant's `_type` replaces that of the struct it wraps.
            Some(old) if name != TYPE_KEY => *old = json!({ "allOf": [old, new] }),
            _ => drop(into.insert(name, new)),
        }
    }
}

/// A keyword's values, whether it has one or a list.
pub(super) fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn common_types(a: &Value, b: &Value) -> Value {
    let within = |name: &Value, other: &Value| {
        listed(other).iter().any(|known| known == name || (name == "integer" && known == "number"))
    };
    let mut names: Vec<_> = listed(a).iter().filter(|name| within(name, b)).cloned().collect();
    names.extend(
        listed(b).iter().filter(|name| within(name, a) && !listed(a).contains(name)).cloned(),
    );
    if names.len() == 1 { names.remove(0) } else { names.into() }
}
