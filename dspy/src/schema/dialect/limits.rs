//! What a provider cannot express at all, or not at this size.

use std::collections::HashMap;

use serde_json::Value;

use super::Dialect;
use crate::schema::node::{Graph, Id, Kind, Others};

pub(super) fn check_shape(graph: &Graph, dialect: Dialect) -> Result<(), String> {
    if matches!(dialect, Dialect::Plain | Dialect::Tool) {
        return Ok(());
    }
    let is_hosted = dialect.is_hosted();
    if is_hosted && !matches!(graph[graph.root].kind, Kind::Object(_)) {
        return Err("the provider needs an object with named fields at the top".into());
    }
    if dialect.is_strict() && graph.tells_null_from_omitted() {
        return Err("the provider would write null for a field that is to be left out".into());
    }
    let mut ids: Vec<_> = graph.uses().into_keys().collect();
    ids.sort_unstable();
    for id in ids {
        let lacks = match &graph[id].kind {
            Kind::Never(_) | Kind::Media | Kind::History => "a type that a model cannot write",
            Kind::Any if is_hosted => "a free-form JSON value",
            Kind::Object(object)
                if matches!(object.others, Others::Kept(_)) && is_hosted && dialect.is_strict() =>
            {
                "an object with both named and free keys"
            }
            Kind::Enum(choices)
                if is_hosted
                    && !choices
                        .list
                        .iter()
                        .all(|choice| choice.value.is_string() || choice.value.is_number()) =>
            {
                "a constant that is not a string or a number"
            }
            _ => continue,
        };
        return Err(format!("the provider cannot enforce {lacks}"));
    }
    let required_children = |id: Id| match &graph[id].kind {
        Kind::Object(object) => {
            object.fields.iter().filter(|field| field.required).map(|field| field.node).collect()
        }
        kind => kind.children(),
    };
    match dialect {
        Dialect::Anthropic if has_cycle(graph, &|id| graph[id].kind.children()) => {
            Err("the provider cannot enforce a recursive type".into())
        }
        Dialect::Gemini if has_cycle(graph, &required_children) => {
            Err("the provider cannot enforce recursion through a required field".into())
        }
        _ => Ok(()),
    }
}

/// Takes away nodes that nothing points to. Whatever stays is in or below a cycle.
fn has_cycle(graph: &Graph, children: &dyn Fn(Id) -> Vec<Id>) -> bool {
    let mut parents: HashMap<Id, usize> = graph.uses().into_keys().map(|id| (id, 0)).collect();
    for child in parents.keys().flat_map(|&id| children(id)).collect::<Vec<_>>() {
        *parents.entry(child).or_default() += 1;
    }
    let mut free: Vec<_> =
        parents.iter().filter(|(_, count)| **count == 0).map(|(id, _)| *id).collect();
    while let Some(id) = free.pop() {
        for child in children(id) {
            let count = parents.entry(child).or_insert(1);
            *count -= 1;
            free.extend((*count == 0).then_some(child));
        }
    }
    parents.values().any(|count| *count > 0)
}

pub(super) fn check_size(schema: &Value, dialect: Dialect) -> Result<(), String> {
    let mut size = Size::default();
    size.add(schema, 0);
    let limits: &[_] = match dialect {
        Dialect::OpenAi => &[
            (size.properties, 5000, "properties"),
            (size.depth, 10, "levels of nesting"),
            (size.enum_values, 1000, "enum values"),
            (size.characters, 120_000, "characters of names and values"),
            (size.long_enum_characters, 15_000, "characters in an enum of over 250 values"),
        ],
        Dialect::Anthropic => &[(size.unions, 16, "union or optional fields")],
        _ => &[],
    };
    match limits.iter().find(|(count, most, _)| count > most) {
        Some((count, most, what)) => {
            Err(format!("the schema has {count} {what}; the provider takes {most}"))
        }
        None => Ok(()),
    }
}

#[derive(Default)]
struct Size {
    properties: usize,
    depth: usize,
    enum_values: usize,
    characters: usize,
    long_enum_characters: usize,
    unions: usize,
}

impl Size {
    fn add(&mut self, schema: &Value, depth: usize) {
        let members = |key| schema[key].as_object().into_iter().flatten();
        let items = |key| schema[key].as_array().into_iter().flatten();
        let depth = depth + usize::from(schema["type"] == "object" || schema["type"] == "array");
        self.depth = self.depth.max(depth);

        let values = items("enum").count();
        let characters: usize = items("enum").filter_map(Value::as_str).map(str::len).sum();
        self.enum_values += values;
        self.characters += characters;
        if values > 250 {
            self.long_enum_characters = self.long_enum_characters.max(characters);
        }
        self.unions += usize::from(schema.get("anyOf").is_some());
        self.properties += members("properties").count();
        for (name, child) in members("properties") {
            self.characters += name.len();
            self.add(child, depth);
        }
        for (name, definition) in members("$defs") {
            self.characters += name.len();
            self.add(definition, 0);
        }
        items("anyOf").chain(schema.get("items")).for_each(|child| self.add(child, depth));
    }
}
