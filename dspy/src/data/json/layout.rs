//! JSON files that hold a whole table in one object, as pandas and web APIs write them.

use std::collections::HashMap;

use crate::data::error::{LoadError, LoadResult, listing};
use crate::data::rows::Rows;
use crate::schema::read::{Entry, Raw};

/// How one object holds many rows.
pub(super) enum TableLayout<'a> {
    /// `{"data": [{"a": 1}, {"a": 2}]}`, under any of these keys.
    Wrapped(Vec<(&'a str, &'a [Raw<'a>])>),
    /// `{"a": [1, 2]}`
    ColumnLists(&'a [Entry<'a>]),
    /// `{"a": {"0": 1, "1": 2}}`, which is pandas' default.
    ColumnMaps(&'a [Entry<'a>]),
    /// `{"0": {"a": 1}, "1": {"a": 2}}`
    RowsById(&'a [Entry<'a>]),
    /// `{"columns": ["a"], "data": [[1], [2]]}`
    NamesAndValues { names: Vec<&'a str>, values: &'a [Raw<'a>] },
}

impl<'a> TableLayout<'a> {
    /// The layout that an object seems to have. It may still be just one row.
    pub fn detect(entries: &'a [Entry<'a>], rows: &Rows) -> Option<Self> {
        if let Some(layout) = Self::names_and_values(entries) {
            return Some(layout);
        }
        let (_, first) = entries.first()?;
        let has_known_key = |entries: &[Entry]| entries.iter().any(|(key, _)| rows.knows(key));
        let is_known_row = |row: &Raw| as_object(row).is_some_and(has_known_key);
        let mut lists: Vec<_> = entries
            .iter()
            .filter(|(key, _)| !rows.knows(key))
            .filter_map(|(key, value)| Some((*key, as_list(value)?)))
            .filter(|(_, list)| list.first().and_then(as_object).is_some())
            .collect();
        if has_known_key(entries) || lists.iter().any(|(_, list)| is_known_row(&list[0])) {
            lists.retain(|(_, list)| is_known_row(&list[0]));
        }
        if !lists.is_empty() {
            return Some(Self::Wrapped(lists));
        }
        if entries.iter().all(|(_, value)| as_list(value).is_some()) {
            return Some(Self::ColumnLists(entries));
        }
        if entries.iter().any(|(_, value)| as_object(value).is_none()) {
            return None;
        }
        if are_numbered(entries) || !has_known_key(entries) && is_known_row(first) {
            return Some(Self::RowsById(entries));
        }
        let is_nested_row = entries.iter().any(|(key, _)| matches!(*key, "input" | "expected"));
        let is_table =
            as_object(first).is_some_and(are_numbered) || has_known_key(entries) && !is_nested_row;
        is_table.then_some(Self::ColumnMaps(entries))
    }

    /// The list of rows under the key that the user named.
    pub fn under_key(entries: &'a [Entry<'a>], key: &'a str) -> LoadResult<Self> {
        match get(entries, key).and_then(as_list) {
            Some(list) => Ok(Self::Wrapped(vec![(key, list)])),
            None => Err(LoadError::new(format!(
                "it has no list under `{key}` (the keys are {}); check `Loader::rows_key`",
                listing(entries.iter().map(|(key, _)| *key))
            ))),
        }
    }

    fn names_and_values(entries: &'a [Entry<'a>]) -> Option<Self> {
        let names = as_list(get(entries, "columns")?)?.iter().map(Raw::text);
        let names = names.collect::<Option<_>>()?;
        let values = as_list(get(entries, "data")?)?;
        as_list(values.first()?).map(|_| Self::NamesAndValues { names, values })
    }

    pub fn read(&self, rows: &mut Rows) -> LoadResult {
        match self {
            Self::Wrapped(lists) => match lists[..] {
                [(_, list)] => push_each(list.iter().map(row_entries), rows),
                _ => Err(LoadError::new(format!(
                    "it has rows under {}; choose one with `Loader::new().rows_key(\"key\")`",
                    listing(lists.iter().map(|(key, _)| *key))
                ))),
            },
            Self::RowsById(entries) => {
                push_each(entries.iter().map(|(_, row)| row_entries(row)), rows)
            }
            Self::NamesAndValues { names, values } => {
                push_each(values.iter().map(|row| name_values(names, row)), rows)
            }
            Self::ColumnLists(columns) => {
                let lists = columns.iter().filter_map(|(name, list)| Some((*name, as_list(list)?)));
                push_columns(&lists.collect::<Vec<_>>(), rows)
            }
            Self::ColumnMaps(columns) => push_columns(&in_row_order(columns)?, rows),
        }
    }
}

fn get<'a>(entries: &'a [Entry<'a>], wanted: &str) -> Option<&'a Raw<'a>> {
    entries.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value)
}

fn as_list<'a>(value: &Raw<'a>) -> Option<&'a [Raw<'a>]> {
    if let Raw::List(items) = value { Some(items) } else { None }
}

fn as_object<'a>(value: &Raw<'a>) -> Option<&'a [Entry<'a>]> {
    if let Raw::Object(entries) = value { Some(entries) } else { None }
}

fn are_numbered(entries: &[Entry]) -> bool {
    !entries.is_empty() && entries.iter().all(|(key, _)| key.parse::<u64>().is_ok())
}

fn row_entries<'a>(row: &Raw<'a>) -> LoadResult<Vec<Entry<'a>>> {
    super::expect_object(row).map(<[Entry]>::to_vec)
}

fn name_values<'a>(names: &[&'a str], row: &Raw<'a>) -> LoadResult<Vec<Entry<'a>>> {
    match as_list(row) {
        Some(values) if values.len() == names.len() => {
            Ok(names.iter().copied().zip(values.iter().copied()).collect())
        }
        _ => Err(LoadError::new(format!(
            "expected a list of {} values, found {}",
            names.len(),
            row.summary()
        ))),
    }
}

/// Each column's values, in the order of the first column's row ids.
fn in_row_order<'a>(columns: &[Entry<'a>]) -> LoadResult<Vec<(&'a str, Vec<Raw<'a>>)>> {
    let first = columns.first().and_then(|(_, cells)| as_object(cells)).unwrap_or_default();
    let mut ordered = Vec::new();
    for (name, cells) in columns {
        let cells = as_object(cells).unwrap_or_default();
        let mut by_id: HashMap<_, _> = cells.iter().copied().collect();
        let values: Option<Vec<_>> = first.iter().map(|(id, _)| by_id.remove(id)).collect();
        let Some(values) = values.filter(|values| values.len() == cells.len()) else {
            let cause = "its row ids repeat, or are not those of the first column";
            return Err(LoadError::new(cause).in_column(name));
        };
        ordered.push((*name, values));
    }
    Ok(ordered)
}

fn push_columns<'a>(columns: &[(&'a str, impl AsRef<[Raw<'a>]>)], rows: &mut Rows) -> LoadResult {
    let height = columns.first().map_or(0, |(_, values)| values.as_ref().len());
    if let Some((name, values)) = columns.iter().find(|(_, values)| values.as_ref().len() != height)
    {
        let cause = format!("it has {} values, and the first has {height}", values.as_ref().len());
        return Err(LoadError::new(cause).in_column(name));
    }
    let row = |index: usize| {
        Ok(columns.iter().map(|(name, values)| (*name, values.as_ref()[index])).collect())
    };
    push_each((0..height).map(row), rows)
}

fn push_each<'a>(
    table: impl Iterator<Item = LoadResult<Vec<Entry<'a>>>>,
    rows: &mut Rows,
) -> LoadResult {
    for (index, entries) in table.enumerate() {
        let pushed =
            entries.and_then(|entries| rows.push_object(&entries, size(&Raw::Object(&entries))));
        pushed.map_err(|error| error.at(format!("row {}", index + 1)))?;
    }
    Ok(())
}

/// About how many bytes a value takes as JSON.
fn size(value: &Raw) -> usize {
    4 + match value {
        Raw::List(items) => items.iter().map(size).sum(),
        Raw::Object(entries) => entries.iter().map(|(key, value)| key.len() + size(value)).sum(),
        Raw::Number(digits) => digits.len(),
        other => other.text().map_or(0, str::len),
    }
}
