//! Combines two schemas that must both hold, as under `allOf` or beside a `$ref`.

use serde_json::{Value, json};

use super::{Keywords, MAX_NODES};
use crate::schema::node::TYPE_KEY;

/// Whether a keyword describes a value without constraining it.
pub(super) fn is_annotation(key: &str) -> bool {
    matches!(
        key,
        "description"
            | "title"
            | "default"
            | "examples"
            | "deprecated"
            | "readOnly"
            | "writeOnly"
            | "$comment"
            | "$schema"
            | "$id"
            | "$defs"
            | "definitions"
            | "x-aliases"
    )
}

pub(super) fn merge(into: &mut Keywords, from: Keywords) -> Result<(), String> {
    for (key, new) in from {
        let Some(old) = into.get_mut(&key).filter(|old| **old != new) else {
            into.insert(key, new);
            continue;
        };
        match (key.as_str(), old, new) {
            ("properties", Value::Object(old), Value::Object(new)) => merge_properties(old, new),
            ("required", Value::Array(old), Value::Array(new)) => old.extend(new),
            ("enum", Value::Array(old), Value::Array(new)) => old.retain(|it| new.contains(it)),
            ("type", old, new) => *old = common_types(old, &new),
            ("items" | "additionalProperties", old, new) if *old == false || new == false => {
                *old = false.into();
            }
            ("items" | "additionalProperties", old, new) => *old = json!({ "allOf": [old, new] }),
            ("pattern", old, new) => {
                *old = listed(old).iter().chain(listed(&new)).cloned().collect()
            }
            ("anyOf" | "oneOf", Value::Array(old), new) => {
                // Each member gets a copy, so a chain of these doubles at every link.
                if old.len().saturating_mul(parts(&new)) > MAX_NODES {
                    return Err(format!("its unions multiply out to more than {MAX_NODES} parts"));
                }
                old.iter_mut().for_each(|it| *it = json!({ "allOf": [it, { "anyOf": new }] }));
            }
            (key, old, new) if is_annotation(key) || key == "format" => *old = new,
            (key, old, new)
                if old.is_number() && new.is_number() && key != "const" && key != "multipleOf" =>
            {
                let is_lower_bound = key.to_lowercase().contains("min");
                if is_lower_bound == (new.as_f64() > old.as_f64()) {
                    *old = new;
                }
            }
            (key, ..) => return Err(format!("two different values of `{key}` apply at once")),
        }
    }
    Ok(())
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
        listed(other).iter().any(|it| it == name || (name == "integer" && it == "number"))
    };
    let mut names: Vec<_> = listed(a).iter().filter(|name| within(name, b)).cloned().collect();
    names.extend(listed(b).iter().filter(|it| within(it, a) && !listed(a).contains(it)).cloned());
    if names.len() == 1 { names.remove(0) } else { names.into() }
}
