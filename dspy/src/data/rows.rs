//! Turns rows into examples, whatever the file's format.

use std::collections::HashSet;

use bumpalo::Bump;
use indexmap::IndexSet;

use super::columns::{self, MappedColumn, Plan, is_identifier, same_name};
use super::error::{LoadError, LoadResult, listing};
use super::loader::Loader;
use super::side::{INPUT, LABEL, Shape, Side};
use super::typed::Converter;
use crate::error::Error;
use crate::program::ROW_HEADER;
use crate::record::Failure;
use crate::schema::node::Graph;
use crate::schema::read::{Entry, Raw};
use crate::schema::{Grounding, Mode};

/// Takes the JSON of an input and its label, or says which of the two serde refused.
pub(super) type RowHandler<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), (usize, Error)>;

pub(super) struct Rows<'a> {
    pub loader: &'a Loader,
    pub sides: [Side<'a>; 2],
    sink: RowHandler<'a>,
    count: usize,
    /// For each side, the fields that some row had a column for. `None` stands for the whole side.
    filled: [HashSet<Option<String>>; 2],
    /// The columns that went to no field, though they may hold data.
    unused_columns: IndexSet<String>,
    /// The renames whose new name no row has had.
    unused_renames: Vec<&'a (String, String)>,
    /// Most rows have the keys of the one before, and so its plan.
    last: Option<Layout>,
}

struct Layout {
    keys: Vec<String>,
    /// Where the keys `input` and `expected` are.
    nests: [Option<usize>; 2],
    whole: [Option<usize>; 2],
    plan: Plan,
}

impl<'a> Rows<'a> {
    pub fn new(loader: &'a Loader, sides: [Side<'a>; 2], sink: RowHandler<'a>) -> Self {
        Self {
            loader,
            sides,
            sink,
            count: 0,
            filled: Default::default(),
            unused_columns: IndexSet::new(),
            unused_renames: loader.renames.iter().collect(),
            last: None,
        }
    }

    /// Whether `read` gives a valid file. Its rows are not kept.
    pub fn accepts(&self, read: impl FnOnce(&mut Rows) -> LoadResult) -> bool {
        let mut discard = |_: &str, _: &str| Ok(());
        let mut trial = Rows::new(self.loader, self.sides.clone(), &mut discard);
        read(&mut trial).and_then(|()| trial.finish()).is_ok()
    }

    /// Whether the input or the label takes values of any shape.
    pub fn has_open_side(&self) -> bool {
        self.sides.iter().any(|side| side.shape() == Shape::Open)
    }

    /// Whether a table with this header has the columns that are needed.
    #[cfg(feature = "xlsx")]
    pub fn can_plan(&self, names: &[&str]) -> bool {
        columns::plan(self.loader, &self.sides, names, [None; 2]).is_ok()
    }

    /// Whether a column of this name is asked for, which marks a table's header.
    pub fn knows(&self, column: &str) -> bool {
        self.loader.renames.iter().any(|(from, _)| same_name(from, column))
            || self.sides.iter().any(|side| {
                let mut names = side.named.iter().map(String::as_str).chain([side.key, side.noun]);
                side.field(side.unprefixed(column).unwrap_or(column)).is_some()
                    || names.any(|name| same_name(name, column))
            })
    }

    pub fn plan(&mut self, columns: &[&str], whole: [Option<usize>; 2]) -> LoadResult<Plan> {
        let plan = columns::plan(self.loader, &self.sides, columns, whole)?;
        let names = self.loader.names_of(columns);
        self.unused_renames
            .retain(|(_, to)| !names.iter().flatten().any(|name| same_name(name, to)));
        let mut unused = names;
        for column in plan.iter().flatten() {
            self.filled[column.side].insert(column.field.clone());
            unused[column.index] = None;
        }
        let unused = unused.into_iter().flatten().filter(|name| !is_identifier(name));
        self.unused_columns.extend(unused.map(|name| name.trim().to_owned()));
        Ok(plan)
    }

    /// Plans rows that all have this one's keys and nesting.
    #[cfg(feature = "parquet")]
    pub fn plan_like(&mut self, entries: &[Entry]) -> LoadResult<Plan> {
        self.layout(entries).map(|layout| layout.plan)
    }

    /// Adds a row that names its own columns, and was read from `len` bytes.
    pub fn push_object(&mut self, entries: &[Entry], len: usize) -> LoadResult {
        let layout = self.layout(entries)?;
        let is_exact = is_data_row(entries)?;
        let arena = Bump::new();
        let date_order = self.loader.table.date_order;
        self.push(&layout.plan, len, |graph, column| {
            let value = entries[column.index].1;
            if is_exact {
                return Ok(Some(value));
            }
            Converter { graph, date_order, arena: &arena }.read(column, value)
        })?;
        self.last = Some(layout);
        Ok(())
    }

    fn layout(&mut self, entries: &[Entry]) -> LoadResult<Layout> {
        let keys = || entries.iter().map(|(key, _)| *key);
        let last = self.last.take().filter(|last| keys().eq(&last.keys));
        let nests = last.as_ref().map(|last| last.nests).unwrap_or_else(|| {
            let names = self.loader.names_of(&keys().collect::<Vec<_>>());
            self.sides.each_ref().map(|side| names.iter().position(|name| *name == Some(side.key)))
        });
        let whole = [INPUT, LABEL]
            .map(|side| nests[side].filter(|&at| self.sides[side].is_whole(&entries[at].1)));
        if let Some(last) = last.filter(|last| last.whole == whole) {
            return Ok(last);
        }
        for (key, _) in whole.into_iter().flatten().map(|at| &entries[at]) {
            if keys().filter(|other| other == key).count() > 1 {
                return Err(LoadError::new("the row has it twice").in_column(key));
            }
        }
        let plan = self.plan(&keys().collect::<Vec<_>>(), whole)?;
        Ok(Layout { keys: keys().map(str::to_owned).collect(), nests, whole, plan })
    }

    /// Adds a row. `value` gives what a column holds, or `None` to leave its field out.
    pub fn push<'v>(
        &mut self,
        plan: &'v Plan,
        len: usize,
        mut value: impl FnMut(&Graph, &MappedColumn) -> LoadResult<Option<Raw<'v>>>,
    ) -> LoadResult {
        let mut fit = |side: usize| {
            let target = &self.sides[side];
            let columns = &plan[side];
            let mut entries = Vec::with_capacity(columns.len());
            let raw = match &columns[..] {
                [] if target.graph().allows_null(target.graph().root) => Raw::Null,
                [whole @ MappedColumn { field: None, .. }] => {
                    value(target.graph(), whole)?.unwrap_or(Raw::Null)
                }
                _ => {
                    for column in columns {
                        let name = column.field.as_deref().unwrap_or_default();
                        entries.extend(value(target.graph(), column)?.map(|raw| (name, raw)));
                    }
                    Raw::Object(&entries)
                }
            };
            // Tools that keep rows in a table give every row every key, with null where it had none.
            let mode = Mode { typed: target.typed, null_omits: true, ..Mode::default() };
            target.schema.fit(&raw, len, mode).map_err(|failures| column_error(columns, &failures))
        };
        let input = fit(INPUT)?;
        let label = fit(LABEL)?;
        let label = Grounding::of_example(&self.sides[LABEL].schema, &input)
            .apply(&label)
            .map_err(|error| column_error(&plan[LABEL], error.failures()))?;
        self.count += 1;
        (self.sink)(&input, &label)
            .map_err(|(side, error)| column_error(&plan[side], error.failures()))
    }

    /// Refuses a file that would load only as defaults, or as nothing.
    pub fn finish(self) -> LoadResult {
        if self.count == 0 {
            return Err(LoadError::new("it has no rows"));
        }
        if let Some((from, _)) = self.unused_renames.first() {
            return Err(LoadError::new(format!("there is no column `{from}` to rename")));
        }
        [INPUT, LABEL].into_iter().try_for_each(|side| self.check_unfilled_fields(side))
    }

    /// A field that no row fills takes its default in all of them. Beside a column that goes to no
    /// field, that is more likely a difference in naming than what the user wants.
    fn check_unfilled_fields(&self, index: usize) -> LoadResult {
        let side = &self.sides[index];
        let filled = &self.filled[index];
        let names = || side.fields().iter().map(|field| field.name.as_str());
        if side.fields().is_empty() || filled.contains(&None) {
            return Ok(());
        }
        if filled.is_empty() {
            return Err(LoadError::new(format!(
                "no row has any of the {}'s fields ({}); map columns with `Loader::rename`",
                side.noun,
                listing(names())
            )));
        }
        let unfilled: Vec<_> = names()
            .filter(|&name| !filled.contains(&Some(name.to_owned())) && !self.loader.ignores(name))
            .collect();
        if unfilled.is_empty() || self.unused_columns.is_empty() {
            return Ok(());
        }
        Err(LoadError::new(format!(
            "no column fills the {}'s {}, and no field takes {}; map a column with \
             `Loader::new().rename(\"column\", \"{field}\")`, or keep the default with \
             `ignore(\"{field}\")`",
            side.noun,
            listing(unfilled.iter().copied()),
            listing(self.unused_columns.iter().map(String::as_str)),
            field = unfilled[0]
        )))
    }
}

/// Whether a [`DataRow`](crate::DataRow) wrote the row. Its values are then just what they say, so
/// that an empty text is a label, and not the lack of one.
fn is_data_row(entries: &[Entry]) -> LoadResult<bool> {
    let find = |name: &str| entries.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
    if find("format") != Some(Raw::Str(ROW_HEADER.format)) {
        return Ok(false);
    }
    let version = match find("version") {
        Some(Raw::Number(digits)) => digits.parse().ok(),
        _ => None,
    };
    ROW_HEADER.check_version(version).map(|()| true).map_err(LoadError::new)
}

/// The first failure, under the name that its column has in the file.
fn column_error(columns: &[MappedColumn], failures: &[Failure]) -> LoadError {
    let Some(failure) = failures.first() else { return LoadError::new("the row does not fit") };
    let within = |column: &MappedColumn| {
        let path = &failure.path[..];
        let Some(field) = &column.field else { return Some(path) };
        let rest =
            path.strip_prefix(field).or_else(|| path.strip_prefix(&format!("[{field:?}]")))?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then(|| rest.trim_start_matches('.'))
    };
    let Some((column, path)) = columns.iter().find_map(|column| Some((column, within(column)?)))
    else {
        return LoadError::new(failure.to_string());
    };
    let mut cause = Failure { path: path.into(), ..failure.clone() }.to_string();
    if column.side == LABEL && column.field.is_none() && failure.found.as_deref() == Some("nothing")
    {
        cause += "; if the file labels only some outputs, ";
        cause += columns::PARTIAL_LABELS;
    }
    LoadError::new(cause).in_column(&column.name)
}
