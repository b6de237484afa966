//! Values from JSON and Parquet. They have types already, but a tool that lacks the field's type
//! writes the nearest that it has: a timestamp for a date, 1 for true, or `""` for no label.

use bumpalo::Bump;

use super::columns::MappedColumn;
use super::date::{self, Date, DateOrder};
use super::error::{LoadError, LoadResult};
use super::missing;
use super::side::LABEL;
use crate::schema::node::{Graph, Id, Kind};
use crate::schema::read::{Entry, Raw};

pub(super) struct Converter<'g, 'a> {
    pub graph: &'g Graph,
    pub date_order: Option<DateOrder>,
    pub arena: &'a Bump,
}

impl<'a> Converter<'_, 'a> {
    /// A column's value as its field takes it, or `None` for the field's default.
    pub fn read(&self, column: &MappedColumn, value: Raw<'a>) -> LoadResult<Option<Raw<'a>>> {
        let kind = &self.graph.non_null(column.node).kind;
        let converted = match (kind, value) {
            (_, Raw::Str(text)) if text.trim().is_empty() && !takes_blank(column, kind, text) => {
                missing::replacement(self.graph, column, text)
            }
            (Kind::Object(_), Raw::Object(entries)) if column.field.is_none() => {
                return self.read_fields(column, entries).map(Some);
            }
            _ => self.convert(column.node, value).map(Some),
        };
        converted.map_err(|cause| LoadError::new(cause).in_column(&column.name))
    }

    /// The fields of a nested row follow the same rules as the columns of a flat one.
    fn read_fields(&self, whole: &MappedColumn, entries: &[Entry<'a>]) -> LoadResult<Raw<'a>> {
        let mut kept = Vec::with_capacity(entries.len());
        for &(key, value) in entries {
            let Some(field) = super::side::field_of(self.graph, whole.node, key) else {
                kept.push((key, value));
                continue;
            };
            let column = MappedColumn {
                name: format!("{}.{key}", whole.name),
                field: Some(field.name.clone()),
                node: field.node,
                required: field.required,
                ..*whole
            };
            kept.extend(self.read(&column, value)?.map(|value| (key, value)));
        }
        Ok(Raw::Object(self.arena.alloc_slice_copy(&kept)))
    }

    /// What is not understood here is passed on unchanged, for the schema to read or refuse.
    fn convert(&self, node: Id, value: Raw<'a>) -> Result<Raw<'a>, String> {
        let kind = &self.graph.non_null(node).kind;
        if let Some(has_time) = date::has_time(kind) {
            let iso = match value {
                Raw::Number(digits) => Some(date::from_unix_millis(digits, kind)?),
                Raw::Str(text) => match Date::parse(text) {
                    Some(date) => date.to_iso(self.date_order, has_time)?,
                    None => None,
                },
                _ => None,
            };
            return Ok(iso.map_or(value, |iso| Raw::Str(self.arena.alloc_str(&iso))));
        }
        Ok(match (kind, value) {
            (Kind::Bool, Raw::Number("1" | "1.0")) => Raw::Bool(true),
            (Kind::Bool, Raw::Number("0" | "0.0")) => Raw::Bool(false),
            (Kind::List(list), Raw::List(items)) => {
                let items = items.iter().map(|item| self.convert(list.item, *item));
                Raw::List(self.arena.alloc_slice_try_fill_iter(items)?)
            }
            (Kind::Object(_) | Kind::Map(_), Raw::Object(entries)) => {
                let entries = entries.iter().map(|entry| self.convert_entry(node, *entry));
                Raw::Object(self.arena.alloc_slice_try_fill_iter(entries)?)
            }
            _ => value,
        })
    }

    fn convert_entry(&self, parent: Id, (key, value): Entry<'a>) -> Result<Entry<'a>, String> {
        let node = super::side::entry_type(self.graph, parent, key);
        Ok((key, self.convert(node, value)?))
    }
}

/// Blank text is a fair input, but as a label it means that nobody labelled the row.
fn takes_blank(column: &MappedColumn, kind: &Kind, blank: &str) -> bool {
    match kind {
        Kind::Enum(choices) => choices.names.exact(blank).is_some(),
        _ => column.side != LABEL && missing::takes_text(kind),
    }
}
