//! Finds the `oneOf` unions whose members cannot overlap. Those mean the same as `anyOf`, so they
//! need no validator.

use std::collections::HashSet;

use super::scalar::type_name;
use crate::schema::node::{Graph, Id, Kind, Object, Others, Unmodelled};

/// How many pairs of nodes or constants are compared in one schema. A union that would take more
/// is left to the validator.
const MAX_COMPARISONS: usize = 5_000_000;
const MAX_DEPTH: usize = 6;

/// `untyped` holds the nodes whose schema has no `type`, and so allows more than their kind does.
pub(super) fn settle(graph: &mut Graph, untyped: &HashSet<Id>) {
    let mut comparer = Comparer { graph, untyped, comparisons_left: MAX_COMPARISONS };
    let mut settled = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Kind::Union(members) = &node.kind
            && node.unmodelled.contains(&Unmodelled::OneOf)
            && comparer.all_disjoint(members)
        {
            settled.push(id);
        }
    }
    for id in settled {
        graph.nodes[id].unmodelled.retain(|constraint| *constraint != Unmodelled::OneOf);
    }
}

struct Comparer<'g> {
    graph: &'g Graph,
    untyped: &'g HashSet<Id>,
    comparisons_left: usize,
}

impl Comparer<'_> {
    fn all_disjoint(&mut self, members: &[Id]) -> bool {
        members.iter().enumerate().all(|(index, &member)| {
            members[..index].iter().all(|&earlier| self.disjoint(member, earlier, 0))
        })
    }

    fn spend(&mut self, comparisons: usize) -> bool {
        self.comparisons_left = self.comparisons_left.saturating_sub(comparisons);
        self.comparisons_left > 0
    }

    /// Whether it is certain that no value fits both nodes.
    fn disjoint(&mut self, a: Id, b: Id, depth: usize) -> bool {
        let graph = self.graph;
        if depth > MAX_DEPTH || !self.spend(1) {
            return false;
        }
        match (&graph[a].kind, &graph[b].kind) {
            (Kind::Never(_), _) | (_, Kind::Never(_)) => true,
            (Kind::Union(members), _) => {
                members.iter().all(|&member| self.disjoint(member, b, depth + 1))
            }
            (_, Kind::Union(_)) => self.disjoint(b, a, depth),
            (Kind::Enum(first), Kind::Enum(second)) => {
                self.spend(first.list.len() * second.list.len())
                    && first
                        .list
                        .iter()
                        .all(|one| second.list.iter().all(|other| differ(&one.value, &other.value)))
            }
            // Where neither has a type, a value of any other type fits both.
            _ if self.untyped.contains(&a) && self.untyped.contains(&b) => false,
            (Kind::Object(first), Kind::Object(second)) => {
                self.requires_what_is_ruled_out(first, second, depth)
                    || self.requires_what_is_ruled_out(second, first, depth)
            }
            _ if self.untyped.contains(&a) || self.untyped.contains(&b) => false,
            (Kind::Enum(choices), other) | (other, Kind::Enum(choices)) => json_type(other)
                .is_some_and(|name| choices.list.iter().all(|one| type_name(&one.value) != name)),
            (first, second) => json_type(first).zip(json_type(second)).is_some_and(|(a, b)| a != b),
        }
    }

    /// Whether `first` requires a field that `second` forbids, or wants other values in.
    fn requires_what_is_ruled_out(
        &mut self,
        first: &Object,
        second: &Object,
        depth: usize,
    ) -> bool {
        let mut required = first.fields.iter().filter(|field| field.required);
        required.any(|field| match second.names.exact(&field.name) {
            Some(index) => self.disjoint(field.node, second.fields[index].node, depth + 1),
            None => second.others == Others::Refused,
        })
    }
}

fn differ(a: &serde_json::Value, b: &serde_json::Value) -> bool {
    match type_name(a) {
        name if name != type_name(b) => true,
        "number" => a.as_f64() != b.as_f64(),
        // `[1]` and `[1.0]` are equal in JSON Schema, though not as `Value`s.
        "array" | "object" => false,
        _ => a != b,
    }
}

fn json_type(kind: &Kind) -> Option<&'static str> {
    match kind {
        Kind::Null => Some("null"),
        Kind::Bool => Some("boolean"),
        Kind::Integer(_) | Kind::Float(_) => Some("number"),
        Kind::Text(_) => Some("string"),
        Kind::List(_) | Kind::Tuple(_) => Some("array"),
        Kind::Map(_) | Kind::Object(_) => Some("object"),
        _ => None,
    }
}
