//! Finds the quotes and labels in a value.

use serde_json::Value;

use crate::schema::align::{Aligner, Mode};
use crate::schema::node::{Graph, Id, Kind, Object, Others, Reference};

/// A string that refers to an input.
pub(super) struct Leaf<'g, 'v> {
    pub reference: &'g Reference,
    pub position: Position<'g>,
    pub value: &'v mut Value,
}

/// Where a value is in the output.
#[derive(Clone, Default)]
pub(super) struct Position<'g> {
    /// As in `findings[2].evidence`.
    pub path: String,
    /// The path without the positions in lists.
    pub field: String,
    /// The input that the quotes here come from.
    pub source: Option<&'g str>,
}

impl Position<'_> {
    fn key(&self, key: &str) -> Self {
        let field = format!("{}.{key}", self.field);
        Self { path: key_path(&self.path, key), field, source: self.source }
    }

    fn index(&self, index: usize) -> Self {
        Self { path: format!("{}[{index}]", self.path), ..self.clone() }
    }
}

pub(crate) fn key_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.into() } else { format!("{parent}.{key}") }
}

/// The leaves of a value that has been aligned, in the order that they were written in.
pub(super) fn leaves<'g, 'v>(graph: &'g Graph, value: &'v mut Value) -> Vec<Leaf<'g, 'v>> {
    let mut walk = Walk { graph, leaves: Vec::new() };
    walk.visit(graph.root, value, Position::default());
    walk.leaves
}

struct Walk<'g, 'v> {
    graph: &'g Graph,
    leaves: Vec<Leaf<'g, 'v>>,
}

impl<'g, 'v> Walk<'g, 'v> {
    fn visit(&mut self, id: Id, value: &'v mut Value, position: Position<'g>) {
        let graph = self.graph;
        match (&graph.non_null(id).kind, value) {
            (_, Value::Null) => {}
            (Kind::Text(text), value) => {
                let reference = text.refers_to.as_ref();
                self.leaves.extend(reference.map(|reference| Leaf { reference, position, value }));
            }
            (Kind::List(list), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(list.item, item, position.index(index));
                }
            }
            (Kind::Tuple(ids), Value::Array(items)) => {
                for (index, (id, item)) in ids.iter().zip(items).enumerate() {
                    self.visit(*id, item, position.index(index));
                }
            }
            (Kind::Map(map), Value::Object(entries)) => {
                for (key, entry) in entries {
                    self.visit(map.value, entry, position.key(key));
                }
            }
            (Kind::Object(object), value) => self.visit_fields(object, value, &position),
            (Kind::Tagged(union), value) => {
                let tag = value[&union.key].as_str().and_then(|tag| union.tags.names.exact(tag));
                let tagged = tag.map(|index| union.members[index]);
                if let Some(member) = tagged.or_else(|| self.first_fit(&union.members, value)) {
                    self.visit(member, value, position);
                }
            }
            (Kind::Union(members), value) => {
                if let Some(member) = self.first_fit(members, value) {
                    self.visit(member, value, position);
                }
            }
            _ => {}
        }
    }

    fn visit_fields(&mut self, object: &'g Object, value: &'v mut Value, parent: &Position<'g>) {
        for (key, entry) in value.as_object_mut().into_iter().flatten() {
            let mut position = parent.key(key);
            match (object.names.exact(key), object.others) {
                (Some(index), _) => {
                    let field = &object.fields[index];
                    position.source = position.source.or(field.quotes.as_deref());
                    self.visit(field.node, entry, position);
                }
                (None, Others::Kept(id)) => self.visit(id, entry, position),
                (None, _) => {}
            }
        }
    }

    /// The member of an untagged union that serde will read the value as.
    fn first_fit(&self, members: &[Id], value: &Value) -> Option<Id> {
        let mode = Mode { exact: true, typed: true, skip_rules: true, ..Mode::default() };
        let fits = |member: &Id| Aligner::fit_value(self.graph, *member, value, mode).is_some();
        members.iter().copied().find(fits)
    }
}
