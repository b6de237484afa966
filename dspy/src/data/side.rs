//! One half of an example: its input or its label.

use crate::schema::node::{Field, Graph, Id, Kind, Object, Others};
use crate::schema::read::Raw;
use crate::schema::{Schema, fold};

pub(super) const INPUT: usize = 0;
pub(super) const LABEL: usize = 1;

/// How a type is spread over columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// `()`, which needs no column.
    Nothing,
    /// A struct, with a column for each field.
    Fields,
    /// A `Value`, a map or a union of structs, which takes whatever columns are left.
    Open,
    /// Anything else, which is one column.
    Single,
}

#[derive(Clone)]
pub(super) struct Side<'a> {
    pub schema: Schema,
    /// False for a run-time schema, whose defaults serde does not know.
    pub typed: bool,
    /// The side's key in a nested row.
    pub key: &'static str,
    /// The side's name in messages, which is also the `Loader` method that names its columns.
    pub noun: &'static str,
    /// The columns that the user gave to this side.
    pub named: &'a [String],
}

/// The field that `name` stands for, if the type `node` is a struct that has one.
pub(super) fn field_of<'g>(graph: &'g Graph, node: Id, name: &str) -> Option<&'g Field> {
    let Kind::Object(object) = &graph.non_null(node).kind else { return None };
    Some(&object.fields[object.names.find(name)?])
}

/// The type of the value under `key` in a struct or a map.
pub(super) fn entry_type(graph: &Graph, parent: Id, key: &str) -> Id {
    match &graph.non_null(parent).kind {
        Kind::Map(map) => map.value,
        _ => field_of(graph, parent, key).map_or(graph.any, |field| field.node),
    }
}

impl Side<'_> {
    pub fn graph(&self) -> &Graph {
        self.schema.graph()
    }

    pub fn kind(&self) -> &Kind {
        &self.graph().non_null(self.graph().root).kind
    }

    pub fn shape(&self) -> Shape {
        match self.kind() {
            Kind::Null => Shape::Nothing,
            Kind::Object(_) => Shape::Fields,
            Kind::Any | Kind::Map(_) | Kind::Tagged(_) => Shape::Open,
            _ => Shape::Single,
        }
    }

    fn object(&self) -> Option<&Object> {
        if let Kind::Object(object) = self.kind() { Some(object) } else { None }
    }

    pub fn fields(&self) -> &[Field] {
        self.object().map_or(&[], |object| &object.fields)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        field_of(self.graph(), self.graph().root, name)
    }

    /// The type of a column that names no field, if the side takes such columns.
    pub fn other_columns(&self) -> Option<Id> {
        match self.kind() {
            Kind::Object(Object { others: Others::Kept(node), .. }) => Some(*node),
            Kind::Map(map) => Some(map.value),
            Kind::Any | Kind::Tagged(_) => Some(self.graph().any),
            _ => None,
        }
    }

    /// The `text` of `expected.text`.
    pub fn unprefixed<'n>(&self, column: &'n str) -> Option<&'n str> {
        let (prefix, name) = column.split_once('.')?;
        (fold(prefix) == self.key).then_some(name)
    }

    /// Whether `value`, found under the side's key, is the whole side and not one field of it.
    pub fn is_whole(&self, value: &Raw) -> bool {
        let (Raw::Object(entries), Shape::Fields) = (value, self.shape()) else {
            return match self.shape() {
                Shape::Fields => *value == Raw::Null && self.graph().allows_null(self.graph().root),
                // Flat data sets often have a text column named `input`.
                Shape::Open => self.key != "input" || matches!(value, Raw::Object(_)),
                Shape::Nothing | Shape::Single => false,
            };
        };
        let Some(same_named) = self.field(self.key) else { return true };
        let holds_object = matches!(
            self.graph().non_null(same_named.node).kind,
            Kind::Any | Kind::Object(_) | Kind::Map(_) | Kind::Tagged(_) | Kind::Union(_)
        );
        !holds_object
            || entries.iter().any(|(key, _)| *key == self.key)
                && entries.iter().all(|(key, _)| self.field(key).is_some())
    }
}
