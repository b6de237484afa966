//! Merges the outputs of a text's pieces, value by value.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

use super::lists::{JoinedList, Unplaced};
use crate::error::{Error, ErrorKind, Result};
use crate::program::field_path;
use crate::record::Failure;
use crate::schema::node::{Graph, Id, Kind};
use crate::schema::read::excerpt;
use crate::util::canonical::{Tree, key_text};

/// What each piece gave for one value, with the piece's index.
type Parts = Vec<(usize, Tree)>;

pub(super) struct Merger<'a> {
    pub graph: &'a Graph,
    pub text: &'a str,
    pub pieces: &'a [Range<usize>],
}

impl Merger<'_> {
    /// `outputs` has one for each piece.
    pub fn merge_all(&self, outputs: Vec<Tree>) -> Result<Tree> {
        self.merge(self.graph.root, "", outputs.into_iter().enumerate().collect())
    }

    fn merge(&self, id: Id, path: &str, mut parts: Parts) -> Result<Tree> {
        parts.retain(|(_, part)| !matches!(part, Tree::Scalar(Value::Null)));
        let kind = &self.graph.non_null(id).kind;
        let are_objects = parts.iter().all(|(_, part)| matches!(part, Tree::Object(_)));
        let are_lists = parts.iter().all(|(_, part)| matches!(part, Tree::List(_) | Tree::Set(_)));
        match kind {
            _ if parts.is_empty() => Ok(Tree::Scalar(Value::Null)),
            Kind::Object(_) | Kind::Map(_) | Kind::Any if are_objects => {
                self.merge_fields(kind, path, parts)
            }
            // A list of a fixed length is one value, such as a point.
            Kind::List(list) if are_lists && list.len.max != Some(list.len.min) => {
                self.join(path, parts, list.unique)
            }
            Kind::Any if are_lists => self.join(path, parts, false),
            _ => self.agreed(path, parts),
        }
    }

    fn merge_fields(&self, kind: &Kind, path: &str, parts: Parts) -> Result<Tree> {
        let mut fields = IndexMap::<String, Parts>::new();
        for (piece, part) in parts {
            let Tree::Object(entries) = part else { continue };
            for (key, value) in entries {
                fields.entry(key_text(&key)).or_default().push((piece, value));
            }
        }
        let merged = fields.into_iter().map(|(name, parts)| {
            let id = match kind {
                Kind::Object(object) => object.names.exact(&name).map(|at| object.fields[at].node),
                Kind::Map(map) => Some(map.value),
                _ => None,
            };
            let value =
                self.merge(id.unwrap_or(self.graph.any), &field_path(path, &name), parts)?;
            Ok((name.into(), value))
        });
        merged.collect::<Result<_>>().map(Tree::Object)
    }

    fn join(&self, path: &str, parts: Parts, is_unique: bool) -> Result<Tree> {
        let mut joined = JoinedList::new(self.text, self.pieces);
        for (piece, part) in parts {
            if let Tree::List(items) | Tree::Set(items) = part {
                joined.add(piece, items).map_err(|Unplaced(item)| {
                    let item = excerpt(&item);
                    conflict(
                        "a list's items cannot be told from doubles; give them a `Quote`, or set \
                         `Chunked::overlap` to 0",
                        path,
                        format!("two pieces that overlap both repeat {item}"),
                    )
                })?;
            }
        }
        let mut items = joined.finish();
        if is_unique {
            let mut seen = HashSet::new();
            items.retain(|item| seen.insert(item.comparable().to_string()));
        }
        Ok(Tree::List(items))
    }

    /// The value that every piece gave. There is at least one.
    fn agreed(&self, path: &str, mut parts: Parts) -> Result<Tree> {
        let first = parts[0].1.comparable();
        let Some(other) = parts.iter().find(|(_, part)| part.comparable() != first) else {
            return Ok(parts.swap_remove(0).1);
        };
        let shown = |(piece, part): &(usize, Tree)| {
            let value = part.comparable().to_string();
            format!("{} for bytes {:?}", excerpt(&value), self.pieces[*piece])
        };
        Err(conflict(
            "the pieces disagree; say how to combine the field with `Chunked::merge`",
            path,
            format!("the pieces gave {} and {}", shown(&parts[0]), shown(other)),
        ))
    }
}

fn conflict(message: &str, path: &str, detail: String) -> Error {
    let failure = Failure { path: path.into(), ..Failure::rule(detail) };
    Error::new(ErrorKind::Contract, message).with_failures(vec![failure])
}
