//! A reply that is still being written, fitted to its schema as far as it goes.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::align::{Aligner, Mode};
use super::grounding::{Grounding, key_path};
use super::node::{Graph, Id, Kind, Object};

/// The keys and list positions that lead to the value being written. The root and every value on
/// the way are open. `None` where the value at hand has been closed.
pub(crate) type OpenPath<'a> = Option<&'a [String]>;

/// What has been written of an output, in the schema's spelling and without what does not fit.
pub(crate) struct Snapshot {
    value: Value,
    /// The paths of the values that are open, or that break their contract.
    unfinished: HashSet<String>,
}

impl Snapshot {
    /// `written` is the reply so far, with its open strings, lists and objects closed up.
    pub fn new(grounding: &Grounding, written: &Value, open: OpenPath) -> Self {
        let graph = grounding.call_schema().graph();
        let mut fitter = Fitter { graph, unfinished: HashSet::new() };
        let mut value = fitter.fit(graph.root, written, open, "").unwrap_or_default();
        let mut unfinished = fitter.unfinished;
        for failure in grounding.locate(&mut value) {
            let path = failure.path;
            let parents = path.match_indices(['.', '[']).map(|(end, _)| path[..end].to_owned());
            unfinished.extend(parents);
            unfinished.extend([String::new(), path]);
        }
        Self { value, unfinished }
    }

    pub fn root(&self) -> Draft<'_> {
        Draft { value: &self.value, path: String::new(), unfinished: &self.unfinished }
    }
}

struct Fitter<'g> {
    graph: &'g Graph,
    unfinished: HashSet<String>,
}

impl Fitter<'_> {
    fn fit(&mut self, id: Id, written: &Value, open: OpenPath, path: &str) -> Option<Value> {
        let graph = self.graph;
        let mode = Mode { typed: true, null_omits: true, ..Mode::default() };
        if open.is_none()
            && let Some(value) = Aligner::fit_value(graph, id, written, mode)
        {
            return Some(value);
        }
        self.unfinished.insert(path.into());
        match (&graph.non_null(id).kind, written) {
            (Kind::Any, _) => Some(written.clone()),
            (Kind::Text(text), Value::String(_)) if text.decimal.is_none() => Some(written.clone()),
            (Kind::List(list), Value::Array(items)) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    let open = inside(open, &index.to_string());
                    self.fit(list.item, item, open, &format!("{path}[{index}]")).unwrap_or_default()
                });
                Some(items.collect())
            }
            (Kind::Map(map), Value::Object(entries)) => {
                let entries = entries.iter().filter_map(|(key, entry)| {
                    let entry = self.fit(map.value, entry, inside(open, key), &key_path(path, key));
                    Some((key.clone(), entry?))
                });
                Some(entries.collect())
            }
            (Kind::Object(object), Value::Object(entries)) => {
                Some(self.fit_fields(object, entries, open, path).into())
            }
            (Kind::Tagged(union), Value::Object(entries)) => {
                let tag = entries.get(&union.key).filter(|_| inside(open, &union.key).is_none())?;
                let index = union.tags.names.find(tag.as_str()?)?;
                let Kind::Object(member) = &graph[union.members[index]].kind else { return None };
                let mut fields = self.fit_fields(member, entries, open, path);
                fields.insert(union.key.clone(), union.tags.list[index].value.clone());
                Some(fields.into())
            }
            _ => None,
        }
    }

    fn fit_fields(
        &mut self,
        object: &Object,
        entries: &Map<String, Value>,
        open: OpenPath,
        path: &str,
    ) -> Map<String, Value> {
        let fields = entries.iter().filter_map(|(key, entry)| {
            let field = &object.fields[object.names.find(key)?];
            let value =
                self.fit(field.node, entry, inside(open, key), &key_path(path, &field.name));
            Some((field.name.clone(), value?))
        });
        fields.collect()
    }
}

/// The open path as the child at `step` sees it.
fn inside<'a>(open: OpenPath<'a>, step: &str) -> OpenPath<'a> {
    let (first, rest) = open?.split_first()?;
    (first == step).then_some(rest)
}

/// One value of a reply in progress, from which a partial type reads itself.
#[derive(Debug)]
pub struct Draft<'a> {
    value: &'a Value,
    path: String,
    unfinished: &'a HashSet<String>,
}

impl<'a> Draft<'a> {
    /// The value of a field, which is null until the field has begun.
    #[must_use]
    pub fn field(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: key_path(&self.path, name), ..*self }
    }

    /// Whether an object has begun here.
    pub fn is_object(&self) -> bool {
        self.value.is_object()
    }

    /// The name of a union's variant, once it is known.
    pub fn tag(&self, key: &str) -> Option<&'a str> {
        self.value[key].as_str()
    }

    /// The value, once it is complete and meets its contract.
    pub fn whole<T: DeserializeOwned>(&self) -> Option<T> {
        // A field that has not begun is null too, and must not be read as `None`.
        self.complete().filter(|_| !self.value.is_null())
    }

    /// The same for a value that is known to have begun, which may be null.
    pub(crate) fn complete<T: DeserializeOwned>(&self) -> Option<T> {
        if self.unfinished.contains(&self.path) { None } else { self.so_far() }
    }

    pub(crate) fn so_far<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.value).ok()
    }

    pub(crate) fn items(&self) -> Option<impl Iterator<Item = Self>> {
        let items = self.value.as_array()?.iter().enumerate();
        Some(items.map(|(index, value)| Self {
            value,
            path: format!("{}[{index}]", self.path),
            ..*self
        }))
    }

    pub(crate) fn entries(&self) -> Option<impl Iterator<Item = (&'a String, Self)>> {
        Some(self.value.as_object()?.keys().map(|key| (key, self.field(key))))
    }
}
