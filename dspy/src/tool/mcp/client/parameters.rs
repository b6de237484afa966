//! Makes a tool's `inputSchema` one that providers take: an object with named arguments.
//!
//! The result may accept more than the original does. The server checks the arguments as well.

use serde_json::{Map, Value, json};

use crate::schema::Schema;
use crate::schema::node::Kind;

type Keywords = Map<String, Value>;

/// The schema, and what a model has to be told that it no longer says. The error is the reason why
/// the tool cannot be called.
pub(super) fn read(listed: &Value) -> Result<(Schema, Option<String>), String> {
    let mut root = match listed {
        Value::Object(keywords) => keywords.clone(),
        Value::Null | Value::Bool(true) => Keywords::new(),
        _ => return Err("its `inputSchema` is not a schema".into()),
    };
    if !may_be_object(&root) {
        return Err("its `inputSchema` does not describe an object of named arguments".into());
    }
    // A server in PHP writes an empty object as a list, and one in Go may write it as null.
    root.retain(|key, value| match &key[..] {
        "properties" => value.is_object(),
        "required" => value.is_array(),
        _ => true,
    });
    let advice = merge_alternatives(&mut root, listed);
    root.insert("type".into(), "object".into());
    let schema = Schema::of_remote_tool(root.into());
    let graph = schema.graph();
    if matches!(graph[graph.root].kind, Kind::Object(_) | Kind::Map(_)) {
        return Ok((schema, advice));
    }
    let advice = format!("Its arguments must fit this JSON Schema: {listed}");
    Ok((Schema::of_remote_tool(json!({ "type": "object" })), Some(advice)))
}

fn may_be_object(schema: &Keywords) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|name| name == "object"),
        Some(Value::String(name)) => name.eq_ignore_ascii_case("object"),
        _ => true,
    }
}

/// Replaces an `anyOf` or `oneOf` at the top with the arguments of all its members, and says in
/// words which of them go together.
fn merge_alternatives(root: &mut Keywords, document: &Value) -> Option<String> {
    let members: Vec<_> =
        ["anyOf", "oneOf"].into_iter().filter_map(|key| root.shift_remove(key)).collect();
    let members = members.iter().filter_map(Value::as_array).flatten();
    let members: Vec<_> = members
        .filter_map(|member| {
            let pointer = member["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            pointer.and_then(|pointer| document.pointer(pointer)).unwrap_or(member).as_object()
        })
        .filter(|member| may_be_object(member))
        .collect();
    if members.is_empty() {
        return None;
    }

    let mut choices = indexmap::IndexMap::<&String, Vec<&Value>>::new();
    let mut ways = Vec::new();
    for member in &members {
        let mut required = names_required_by(member).map(str::to_owned).collect::<Vec<_>>();
        for (name, schema) in
            member.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            let schemas = choices.entry(name).or_default();
            if !schemas.contains(&schema) {
                schemas.push(schema);
            }
            if let Some(constant) = schema.get("const")
                && let Some(listed) = required.iter_mut().find(|listed| *listed == name)
            {
                *listed = format!("{name} = {constant}");
            }
        }
        ways.push(format!("({})", required.join(", ")));
    }
    let mut properties =
        root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, schemas) in choices {
        properties.entry(name).or_insert_with(|| match schemas[..] {
            [only] => only.clone(),
            _ => json!({ "anyOf": schemas }),
        });
    }
    let mut required: Vec<Value> = names_required_by(root).map(Value::from).collect();
    for name in members.iter().flat_map(|member| names_required_by(member)) {
        properties.entry(name).or_insert(json!({}));
        let is_always_required =
            members.iter().all(|member| names_required_by(member).any(|other| other == name));
        if is_always_required && !required.iter().any(|listed| listed == name) {
            required.push(name.into());
        }
    }
    if !properties.is_empty() {
        root.insert("properties".into(), properties.into());
    }
    root.insert("required".into(), required.into());
    Some(format!("Give one of these sets of arguments: {}.", ways.join(" or ")))
}

fn names_required_by(schema: &Keywords) -> impl Iterator<Item = &str> {
    let names = schema.get("required").and_then(Value::as_array);
    names.into_iter().flatten().filter_map(Value::as_str)
}
