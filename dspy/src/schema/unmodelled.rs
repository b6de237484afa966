//! Tells a model about the constraints that the graph does not hold and only the validator checks.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::node::{Graph, Id, Kind, Unmodelled};

/// One `path: rule` line for each such constraint, and a line for each definition that they use.
pub(super) fn lines(graph: &Graph, document: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let mut references = Vec::new();
    for (id, path) in paths(graph) {
        let subject = if path.is_empty() { "the whole value" } else { &path };
        for constraint in &graph[id].unmodelled {
            lines.push(match constraint {
                Unmodelled::OneOf => format!("{subject}: must fit exactly one of its alternatives"),
                Unmodelled::Schema(schema) => {
                    collect_references(schema, &mut references);
                    format!("{subject}: must also fit the JSON Schema {schema}")
                }
            });
        }
    }
    let mut seen = HashSet::from(["#"]);
    lines.retain({
        let mut written = HashSet::new();
        move |line| written.insert(line.clone())
    });
    while let Some(reference) = references.pop() {
        let target = reference.strip_prefix('#').and_then(|pointer| document.pointer(pointer));
        if let Some(target) = target.filter(|_| seen.insert(reference)) {
            lines.push(format!("{reference} is {target}"));
            collect_references(target, &mut references);
        }
    }
    lines
}

/// Whether a provider that enforces the graph could rule out every valid answer. Strict dialects
/// make each field required, which a rule on the keys of an object may forbid.
pub(super) fn concerns_keys(graph: &Graph) -> bool {
    let may_be_object = |id: Id| {
        graph
            .forms_of(id)
            .into_iter()
            .any(|form| matches!(graph[form].kind, Kind::Any | Kind::Map(_) | Kind::Object(_)))
    };
    let holds_objects = |id: Id| match &graph[id].kind {
        Kind::List(list) => may_be_object(list.item),
        _ => may_be_object(id),
    };
    graph.uses().into_keys().any(|id| !graph[id].unmodelled.is_empty() && holds_objects(id))
}

/// Every node that the root reaches, with the shortest path to it.
fn paths(graph: &Graph) -> Vec<(Id, String)> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = VecDeque::from([(graph.root, String::new())]);
    while let Some((id, path)) = pending.pop_front() {
        if !seen.insert(id) {
            continue;
        }
        let kind = &graph[id].kind;
        let dot = if path.is_empty() { "" } else { "." };
        for (index, child) in kind.children().into_iter().enumerate() {
            let step = match kind {
                Kind::Object(object) => {
                    let name = object.fields.get(index).map_or("*", |field| &field.name);
                    format!("{dot}{name}")
                }
                Kind::Map(_) if index == 0 => format!("{dot}(each key)"),
                Kind::Map(_) => format!("{dot}*"),
                Kind::List(_) => "[]".into(),
                Kind::Tuple(_) => format!("[{index}]"),
                Kind::Tagged(union) => format!("({})", union.tags.list[index].value),
                Kind::Union(_) => format!("(alternative {})", index + 1),
                _ => String::new(),
            };
            pending.push_back((child, format!("{path}{step}")));
        }
        found.push((id, path));
    }
    found
}

fn collect_references<'a>(schema: &'a Value, references: &mut Vec<&'a str>) {
    match schema {
        Value::Object(keywords) => {
            references.extend(keywords.get("$ref").and_then(Value::as_str));
            keywords.values().for_each(|inner| collect_references(inner, references));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_references(item, references)),
        _ => {}
    }
}
