//! Works out what each union is: an optional value, an enum, or objects with a tag.
//!
//! This waits until every node exists, because a union's members may refer back to it.

use std::collections::HashSet;

use super::SchemaFault;
use crate::schema::node::{
    Choice, Choices, Field, Graph, Id, Kind, Node, Object, Origin, TYPE_KEY, Tagged,
};

/// A union directly inside another uses none of a reply, so the reply's limits do not bound it.
const MAX_UNION_DEPTH: usize = 8;

pub(super) fn link(graph: &mut Graph, faults: &mut Vec<SchemaFault>) {
    let count = graph.nodes.len();
    for id in 0..count {
        if nests_too_deep(graph, id) {
            let fault = format!("a union is its own member, or more than {MAX_UNION_DEPTH} deep");
            graph.nodes[id].kind = Kind::Never(format!("a valid schema ({fault})"));
            faults.push(SchemaFault(fault));
        }
    }
    for id in 0..count {
        graph.nodes[id].kind = match graph[id].kind.clone() {
            Kind::Union(members) => union(graph, members),
            Kind::Enum(choices) => nullable_enum(graph, choices),
            _ => continue,
        };
    }
    // Outside a union, `_type` says nothing. A run-time schema may still require it.
    for id in 0..count {
        if let Kind::Object(object) = &graph[id].kind
            && let Some((field, _)) = tag(graph, object, TYPE_KEY)
            && (graph.origin == Origin::Derived || !field.required)
        {
            graph.nodes[id].kind = Kind::Object(without(object, TYPE_KEY));
        }
    }
}

fn nests_too_deep(graph: &Graph, id: Id) -> bool {
    let is_union = |id: &Id| matches!(graph[*id].kind, Kind::Union(_));
    let mut level: HashSet<Id> = Some(id).filter(is_union).into_iter().collect();
    for _ in 0..MAX_UNION_DEPTH {
        level = level.iter().flat_map(|&id| graph[id].kind.children()).filter(is_union).collect();
    }
    !level.is_empty()
}

fn push(graph: &mut Graph, node: impl Into<Node>) -> Id {
    graph.nodes.push(node.into());
    graph.nodes.len() - 1
}

fn nullable_enum(graph: &mut Graph, choices: Choices) -> Kind {
    let (nulls, list): (Vec<_>, Vec<_>) =
        choices.list.into_iter().partition(|choice| choice.value.is_null());
    match (nulls.is_empty(), list.is_empty()) {
        (true, true) => Kind::Never("no value".into()),
        (true, false) => Kind::Enum(Choices::new(list)),
        (false, true) => Kind::Null,
        (false, false) => Kind::Nullable(push(graph, Kind::Enum(Choices::new(list)))),
    }
}

fn union(graph: &mut Graph, mut members: Vec<Id>) -> Kind {
    members.retain(|&id| !matches!(graph[id].kind, Kind::Never(_)));
    let count = members.len();
    members.retain(|&id| !matches!(graph[id].kind, Kind::Null));
    match members[..] {
        [] if count == 0 => Kind::Never("no value".into()),
        [] => Kind::Null,
        [only] if count > 1 => Kind::Nullable(only),
        _ if members.len() < count => {
            let inner = union(graph, members);
            Kind::Nullable(push(graph, inner))
        }
        _ => enum_of(graph, &members).unwrap_or_else(|| with_tagged_objects(graph, members)),
    }
}

/// schemars writes an enum whose variants have descriptions as a union of constants.
fn enum_of(graph: &mut Graph, members: &[Id]) -> Option<Kind> {
    let mut list = Vec::new();
    for &id in members {
        let Kind::Enum(choices) = &graph[id].kind else { return None };
        if !graph[id].unmodelled.is_empty() {
            return None;
        }
        let description = graph[id].description.clone().filter(|_| choices.list.len() == 1);
        list.extend(choices.list.iter().map(|choice| Choice {
            description: choice.description.clone().or(description.clone()),
            ..choice.clone()
        }));
    }
    Some(nullable_enum(graph, Choices::new(list)))
}

fn with_tagged_objects(graph: &mut Graph, members: Vec<Id>) -> Kind {
    let (objects, mut others): (Vec<Id>, Vec<Id>) =
        members.iter().partition(|&&id| matches!(graph[id].kind, Kind::Object(_)));
    let first = objects.first().map(|&id| &graph[id].kind);
    let Some(Kind::Object(first)) = first else { return Kind::Union(members) };
    let keys = [TYPE_KEY].into_iter().chain(first.fields.iter().map(|field| &field.name[..]));
    let keys: Vec<String> = keys.map(str::to_owned).collect();
    match keys.into_iter().find_map(|key| tagged(graph, &objects, key)) {
        Some(tagged) if others.is_empty() => tagged,
        Some(tagged) => {
            others.insert(0, push(graph, tagged));
            Kind::Union(others)
        }
        None => Kind::Union(members),
    }
}

fn tagged(graph: &mut Graph, objects: &[Id], key: String) -> Option<Kind> {
    let mut tags = Vec::new();
    let mut members = Vec::new();
    let mut required = true;
    let mut taken = HashSet::new();
    for &id in objects {
        let node = &graph[id];
        let Kind::Object(object) = &node.kind else { return None };
        let (field, choice) = tag(graph, object, &key)?;
        if !taken.insert(choice.value.as_str()) {
            return None;
        }
        required &= field.required;
        let aliases = [&choice.aliases[..], &node.aliases].concat();
        tags.push(Choice {
            value: choice.value.clone(),
            description: node.description.clone(),
            aliases,
        });
        let kind = Kind::Object(without(&without(object, &key), TYPE_KEY));
        members.push(Node { kind, ..node.clone() });
    }
    let members = members.into_iter().map(|member| push(graph, member)).collect();
    Some(Kind::Tagged(Tagged { key, required, tags: Choices::new(tags), members }))
}

/// The field `key`, where it can hold only one string.
fn tag<'g>(graph: &'g Graph, object: &'g Object, key: &str) -> Option<(&'g Field, &'g Choice)> {
    let field = object.fields.iter().find(|field| field.name == key)?;
    match &graph[field.node].kind {
        Kind::Enum(Choices { list, .. }) if list.len() == 1 && list[0].value.is_string() => {
            Some((field, &list[0]))
        }
        _ => None,
    }
}

fn without(object: &Object, key: &str) -> Object {
    let fields = object.fields.iter().filter(|field| field.name != key).cloned();
    Object { len: object.len, ..Object::new(fields.collect(), object.others) }
}
