//! The compiled form of a schema: a graph of nodes that refer to each other by index.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Bound, Index, RangeBounds};

use serde_json::Value;

use super::names::Names;
use super::pattern::Pattern;
use super::rule::Rule;
use super::{format, number};

pub(crate) type Id = usize;

/// The key that tells union members apart.
pub(crate) const TYPE_KEY: &str = "_type";

pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub root: Id,
    /// A node that accepts any JSON.
    pub any: Id,
    pub origin: Origin,
    /// Whether two JSON values that differ may be one value of their type, as two UUIDs may.
    pub has_several_spellings: bool,
    /// Whether values go on to a server, to which a null may not mean what an omitted field does.
    pub is_sent_as_written: bool,
    /// Whether any part of it is a quote or a `one_of` label, or names the input of one.
    pub refers_to_inputs: bool,
}

/// Where a schema comes from, which decides what has the last word on a value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// It describes a Rust type, whose `Deserialize` has the last word.
    Derived,
    /// It was given as JSON, and a value has to be valid as the JSON Schema standard says.
    RunTime,
}

/// A constraint that a node's kind does not express, so that only the validator checks it.
#[derive(Clone, PartialEq)]
pub(crate) enum Unmodelled {
    /// The value must fit just one member of the union, and the members may overlap.
    OneOf,
    /// The value must fit this schema too.
    Schema(Value),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub kind: Kind,
    pub name: Option<String>,
    pub description: Option<String>,
    /// Other spellings of the variant that this node is.
    pub aliases: Vec<String>,
    pub rules: Vec<Rule>,
    pub unmodelled: Vec<Unmodelled>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Any,
    /// Accepts nothing, for the reason given.
    Never(String),
    Null,
    Bool,
    Integer(Integer),
    Float(Float),
    Text(Text),
    Enum(Choices),
    List(List),
    Tuple(Vec<Id>),
    Map(Map),
    Object(Object),
    Tagged(Tagged),
    Union(Vec<Id>),
    Nullable(Id),
    /// An attachment, which travels beside the prompt's text.
    Media,
    /// Earlier turns of a conversation, which become messages of their own.
    History,
}

#[derive(Clone)]
pub(crate) struct Integer {
    pub min: i128,
    pub max: i128,
    /// The range of the type itself, which is checked but not worth a model's attention.
    pub natural: (i128, i128),
    pub multiple_of: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct Float {
    pub min: Bound<f64>,
    pub max: Bound<f64>,
    pub multiple_of: Option<f64>,
    pub single_precision: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Text {
    pub len: Length,
    pub patterns: Vec<Pattern>,
    pub format: Option<String>,
    pub refers_to: Option<Reference>,
    /// The range of an exact decimal. It travels as a string, so that no float rounds it.
    pub decimal: Option<Float>,
}

/// What a string has to do with the inputs of its call.
#[derive(Clone)]
pub(crate) enum Reference {
    /// It is copied from one of these inputs: the one that the output around it names.
    Quote(Vec<String>),
    /// It is one of the labels that this input lists.
    Label(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Length {
    pub min: usize,
    pub max: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Choice {
    pub value: Value,
    pub description: Option<String>,
    pub aliases: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Choices {
    pub list: Vec<Choice>,
    pub names: Names,
}

#[derive(Clone)]
pub(crate) struct List {
    pub item: Id,
    pub len: Length,
    pub unique: bool,
    /// Whether a server's grammar may hold the list to its length (`x-enforce-length`).
    pub enforce_length: bool,
}

#[derive(Clone)]
pub(crate) struct Map {
    pub key: Id,
    pub value: Id,
    pub len: Length,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub fields: Vec<Field>,
    pub names: Names,
    pub others: Others,
    /// How many keys it may have. A map with enum keys is an object with a length.
    pub len: Length,
}

/// What becomes of keys that name no field.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Others {
    Dropped,
    Refused,
    Kept(Id),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    /// The name in quotes and a colon, ready to be written.
    pub label: String,
    pub node: Id,
    pub required: bool,
    pub default: Option<Value>,
    /// The input that the quotes inside it are copied from.
    pub quotes: Option<String>,
    /// The input that lists its labels.
    pub one_of: Option<String>,
    pub description: Option<String>,
    pub aliases: Vec<String>,
}

/// A union of objects that one key tells apart. The members do not list that key as a field.
#[derive(Clone)]
pub(crate) struct Tagged {
    pub key: String,
    /// False for serde's untagged enums, whose members have a `_type` that serde never reads.
    pub required: bool,
    pub tags: Choices,
    pub members: Vec<Id>,
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        Self {
            kind,
            name: None,
            description: None,
            aliases: Vec::new(),
            rules: Vec::new(),
            unmodelled: Vec::new(),
        }
    }
}

impl Choices {
    pub fn new(list: Vec<Choice>) -> Self {
        let names = list.iter().enumerate();
        let names = names
            .filter_map(|(at, choice)| Some((at, choice.value.as_str()?, &choice.aliases[..])));
        Self { names: Names::new(names), list }
    }
}

impl Object {
    pub fn new(fields: Vec<Field>, others: Others) -> Self {
        let names =
            fields.iter().enumerate().map(|(at, field)| (at, &field.name[..], &field.aliases[..]));
        Self { names: Names::new(names), fields, others, len: Length::default() }
    }
}

impl Float {
    #[inline]
    pub fn allows(&self, value: f64) -> bool {
        // An `f32` bound is the nearest `f32`, so the value is compared as one too.
        let held =
            |number: f64| if self.single_precision { f64::from(number as f32) } else { number };
        (self.min.map(held), self.max.map(held)).contains(&held(value))
            && self.multiple_of.is_none_or(|step| number::is_multiple(value, step))
    }
}

impl Text {
    /// Whether it fits the patterns and the format.
    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        self.patterns.iter().all(|pattern| pattern.is_match(text))
            && self.format.as_deref().is_none_or(|name| format::fits(name, text))
    }
}

impl Length {
    pub fn allows(self, len: usize) -> bool {
        len >= self.min && self.max.is_none_or(|max| len <= max)
    }
}

impl Kind {
    pub fn children(&self) -> Vec<Id> {
        match self {
            Self::List(List { item: id, .. }) | Self::Nullable(id) => vec![*id],
            Self::Map(map) => vec![map.key, map.value],
            Self::Tuple(ids) | Self::Union(ids) | Self::Tagged(Tagged { members: ids, .. }) => {
                ids.clone()
            }
            Self::Object(object) => {
                let others = if let Others::Kept(id) = object.others { Some(id) } else { None };
                object.fields.iter().map(|field| field.node).chain(others).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn is_container(&self) -> bool {
        matches!(
            self,
            Self::List(_) | Self::Tuple(_) | Self::Map(_) | Self::Object(_) | Self::Tagged(_)
        )
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    /// The node with any `Nullable` around it taken off.
    pub fn non_null(&self, id: Id) -> &Node {
        match self[id].kind {
            Kind::Nullable(inner) => self.non_null(inner),
            _ => &self[id],
        }
    }

    pub fn allows_null(&self, id: Id) -> bool {
        match &self[id].kind {
            Kind::Any | Kind::Null | Kind::Nullable(_) => true,
            Kind::Union(members) => members.iter().any(|&member| self.allows_null(member)),
            _ => false,
        }
    }

    /// Whether some field may be omitted or be null, with nothing to say that the two are the same.
    pub fn tells_null_from_omitted(&self) -> bool {
        let is_doubtful = |field: &Field| {
            !field.required && field.default.is_none() && self.allows_null(field.node)
        };
        self.is_sent_as_written
            && self.nodes.iter().any(|node| {
                matches!(&node.kind, Kind::Object(object) if object.fields.iter().any(is_doubtful))
            })
    }

    /// The root, and what it may be if it is a union.
    pub fn forms_of_root(&self) -> Vec<Id> {
        self.forms_of(self.root)
    }

    /// The node, and what it may be if it is a union.
    pub fn forms_of(&self, id: Id) -> Vec<Id> {
        let mut ids = vec![id];
        let mut seen = 0;
        while let Some(kind) = ids.get(seen).map(|&id| &self[id].kind) {
            if matches!(kind, Kind::Nullable(_) | Kind::Union(_) | Kind::Tagged(_)) {
                let fresh: Vec<_> =
                    kind.children().into_iter().filter(|child| !ids.contains(child)).collect();
                ids.extend(fresh);
            }
            seen += 1;
        }
        ids
    }

    /// The fields of the root, where it is an object.
    pub fn fields(&self) -> &[Field] {
        match &self[self.root].kind {
            Kind::Object(object) => &object.fields,
            _ => &[],
        }
    }

    pub fn field_names(&self) -> String {
        self.fields().iter().map(|field| &field.name[..]).collect::<Vec<_>>().join(", ")
    }

    /// Whether [`fields`](Self::fields) lists every key that the root can have.
    pub fn has_only_named_fields(&self) -> bool {
        matches!(&self[self.root].kind, Kind::Object(object) if !matches!(object.others, Others::Kept(_)))
    }

    /// Every node that the root reaches, with the number of places that use it.
    pub fn uses(&self) -> HashMap<Id, usize> {
        self.uses_under(self.root)
    }

    /// The same for the part of the graph that begins at `start`.
    pub fn uses_under(&self, start: Id) -> HashMap<Id, usize> {
        let mut uses = HashMap::new();
        let mut pending = vec![start];
        while let Some(id) = pending.pop() {
            let count = uses.entry(id).or_insert(0);
            *count += 1;
            if *count == 1 {
                pending.extend(self[id].kind.children());
            }
        }
        uses
    }

    /// The quotes and labels that a value of the node can hold.
    pub fn references_under(&self, id: Id) -> Vec<&Reference> {
        let references = self.uses_under(id).into_keys().filter_map(|id| match &self[id].kind {
            Kind::Text(text) => text.refers_to.as_ref(),
            _ => None,
        });
        references.collect()
    }

    /// Distinct names for the nodes that are written once and referred to: those that recur or
    /// are used twice.
    pub fn shared(&self) -> BTreeMap<Id, String> {
        let worth_naming = |id: Id| match &self[id].kind {
            Kind::Enum(choices) => choices.list.len() > 3,
            kind => !kind.children().is_empty(),
        };
        let uses = self.uses();
        let ids = (0..self.nodes.len()).filter(|id| uses.get(id) > Some(&1) && worth_naming(*id));
        let mut shared = BTreeMap::new();
        let mut names = HashSet::new();
        for id in ids {
            let name = self[id].name.as_deref().unwrap_or("Type");
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let name = if names.contains(&name) { format!("{name}_{id}") } else { name };
            names.insert(name.clone());
            shared.insert(id, name);
        }
        shared
    }
}
