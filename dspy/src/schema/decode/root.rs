//! What the root of a schema may be, and how much a value looks like it.

use crate::schema::node::{Graph, Id, Kind, Object, Others};
use crate::schema::read::{Entry, Raw, Wanted};

/// The shapes that the answer may have.
pub(super) struct Root<'g> {
    kinds: Vec<&'g Kind>,
    /// The shapes that its items may have, where it is a list.
    item_kinds: Vec<&'g Kind>,
}

/// How much a value looks like an attempt at the answer.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
pub(super) enum Likeness {
    None,
    /// It has some of the fields.
    Part,
    /// It has every required field.
    Whole,
}

impl<'g> Root<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let forms = |id: Id| graph.forms_of(id).into_iter().map(|form| &graph[form].kind);
        let kinds: Vec<_> = forms(graph.root).collect();
        let lists = kinds.iter().filter(|kind| matches!(kind, Kind::List(_) | Kind::Tuple(_)));
        let item_kinds = lists.flat_map(|list| list.children()).flat_map(forms).collect();
        Self { kinds, item_kinds }
    }

    /// Whether the answer may be a string, a number or another value without brackets.
    pub fn may_be_scalar(&self) -> bool {
        let is_scalar = |kind: &&Kind| {
            !kind.is_container() && !matches!(kind, Kind::Nullable(_) | Kind::Union(_))
        };
        self.kinds.iter().any(is_scalar)
    }

    /// Whether the answer may be a list of numbers.
    pub fn may_list_numbers(&self) -> bool {
        let mut kinds = self.item_kinds.iter().chain(&self.kinds);
        kinds.any(|kind| match kind {
            Kind::Enum(choices) => choices.list.iter().any(|choice| choice.value.is_number()),
            kind => matches!(kind, Kind::Any | Kind::Integer(_) | Kind::Float(_)),
        })
    }

    /// Whether the object has a field of the answer's items.
    pub fn is_like_an_item(&self, entries: &[Entry]) -> bool {
        entries.iter().any(|(key, _)| has_field(&self.item_kinds, key))
    }

    pub fn is_scalar(&self) -> bool {
        !self.kinds.iter().any(|kind| kind.is_container() || matches!(kind, Kind::Any))
    }

    pub fn likeness(&self, raw: &Raw) -> Likeness {
        let of_kind = |kind: &&Kind| match (kind, raw) {
            (Kind::Object(object), Raw::Object(entries))
                if entries.iter().any(|(key, _)| object.names.find(key).is_some()) =>
            {
                if object.has_required(entries) { Likeness::Whole } else { Likeness::Part }
            }
            (Kind::Object(object), Raw::Object(entries))
                if matches!(object.others, Others::Kept(_)) && object.has_required(entries) =>
            {
                Likeness::Whole
            }
            (Kind::Tagged(union), Raw::Object(entries))
                if entries.iter().any(|entry| entry.0 == union.key) =>
            {
                Likeness::Whole
            }
            (Kind::Map(_) | Kind::Any, Raw::Object(_))
            | (Kind::List(_) | Kind::Tuple(_) | Kind::Any, Raw::List(_)) => Likeness::Whole,
            _ => Likeness::None,
        };
        self.kinds.iter().map(of_kind).max().unwrap_or(Likeness::None)
    }

    pub fn object(&self) -> Option<&'g Object> {
        if let [Kind::Object(object)] = self.kinds[..] { Some(object) } else { None }
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        let keys = text
            .split(':')
            .rev()
            .skip(1)
            .filter_map(|before_colon| before_colon.rsplit(['{', ',', '\n']).next());
        let mut keys = keys.map(|key| key.trim_matches(|c: char| !c.is_alphanumeric() && c != '_'));
        self.is_list() || keys.any(|key| self.has_field(key))
    }
}

impl Wanted for Root<'_> {
    fn has_field(&self, name: &str) -> bool {
        has_field(&self.kinds, name)
    }

    fn is_list(&self) -> bool {
        self.kinds.iter().any(|kind| matches!(kind, Kind::List(_) | Kind::Tuple(_)))
    }
}

fn has_field(kinds: &[&Kind], name: &str) -> bool {
    kinds.iter().any(|kind| match kind {
        Kind::Object(object) => object.names.find(name).is_some(),
        Kind::Tagged(union) => union.key == name,
        _ => false,
    })
}
