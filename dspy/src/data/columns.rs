//! Decides which columns make the input and which the label.

use super::error::{LoadError, LoadResult, listing};
use super::loader::Loader;
use super::side::{INPUT, LABEL, Shape, Side};
use crate::schema::node::{Id, Kind};
use crate::schema::{fold, is_misspelling};

pub(super) const PARTIAL_LABELS: &str =
    "load `Example<Input, Label>`, where `Label` is a `#[signature]` struct of just those fields";

/// A column, and the place that its values go to.
pub(super) struct MappedColumn {
    pub side: usize,
    pub index: usize,
    /// The column's name in the file.
    pub name: String,
    /// The field that it fills, or `None` if it holds the whole side.
    pub field: Option<String>,
    pub node: Id,
    pub required: bool,
}

/// The columns of the input, and those of the label.
pub(super) type Plan = [Vec<MappedColumn>; 2];

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a == b || fold(a) == fold(b)
}

/// Whether a column's name says that it only numbers or identifies the rows.
pub(super) fn is_identifier(name: &str) -> bool {
    const NAMES: [&str; 19] = [
        "id",
        "index",
        "idx",
        "uid",
        "uuid",
        "guid",
        "qid",
        "pk",
        "key",
        "row",
        "rowid",
        "rownumber",
        "rownum",
        "no",
        "no.",
        "nr",
        "#",
        "level0",
        "...1",
    ];
    let name = name.trim();
    let last_word = name.rsplit([' ', '_', '-', '.']).next().unwrap_or(name);
    NAMES.contains(&fold(name).as_str())
        || ["id", "index", "idx", "uuid"].contains(&fold(last_word).as_str())
        || name
            .strip_suffix("Id")
            .or(name.strip_suffix("ID"))
            .is_some_and(|rest| rest.ends_with(char::is_lowercase))
}

/// Whether a column's name says that it tells where or when a row came from.
fn is_provenance(name: &str) -> bool {
    const NAMES: [&str; 10] = [
        "split",
        "source",
        "dataset",
        "url",
        "file",
        "filename",
        "timestamp",
        "createdat",
        "updatedat",
        "annotator",
    ];
    NAMES.contains(&fold(name).as_str())
}

/// Whether a column has no name, or one that pandas made up for an index that had none.
pub(super) fn is_unnamed(name: &str) -> bool {
    let number = name.strip_prefix("Unnamed: ").or(name.strip_prefix("__index_level_"));
    name.trim().is_empty()
        || number.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Plans rows with these columns. `whole` has the column that holds all of a side, in a nested row.
pub(super) fn plan(
    loader: &Loader,
    sides: &[Side; 2],
    columns: &[&str],
    whole: [Option<usize>; 2],
) -> LoadResult<Plan> {
    let free = loader.names_of(columns);
    let mut planner = Planner { sides, columns, free, plan: Plan::default(), settled: [false; 2] };
    for side in [INPUT, LABEL] {
        planner.take_stated(side, whole[side])?;
    }
    planner.take_fields()?;
    for side in [LABEL, INPUT] {
        planner.take_single(side)?;
    }
    planner.take_rest()?;
    for side in [INPUT, LABEL] {
        planner.check_absent_fields(side)?;
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    sides: &'a [Side<'a>; 2],
    columns: &'a [&'a str],
    /// Each column's name after renaming, until it is taken.
    free: Vec<Option<&'a str>>,
    plan: Plan,
    /// Whether a side takes no more columns.
    settled: [bool; 2],
}

impl<'a> Planner<'a> {
    fn free(&self) -> Vec<(usize, &'a str)> {
        self.free.iter().enumerate().filter_map(|(index, name)| Some((index, (*name)?))).collect()
    }

    fn find(&self, wanted: &str) -> LoadResult<Option<(usize, &'a str)>> {
        let mut found = self.free();
        found.retain(|&(at, name)| same_name(name, wanted) || same_name(self.columns[at], wanted));
        if found.len() > 1 {
            return Err(LoadError::new(format!("{} columns are named `{wanted}`", found.len())));
        }
        Ok(found.pop())
    }

    fn take(&mut self, side: usize, index: usize, name: Option<&str>) {
        let target = &self.sides[side];
        let (field, node, required) = match name.map(|name| (name, target.field(name))) {
            None => (None, target.graph().root, true),
            Some((_, Some(field))) => (Some(field.name.clone()), field.node, field.required),
            Some((name, None)) => (
                Some(name.trim().into()),
                target.other_columns().unwrap_or(target.graph().any),
                true,
            ),
        };
        self.settled[side] |= field.is_none();
        self.free[index] = None;
        let name = self.columns[index].trim().into();
        self.plan[side].push(MappedColumn { side, index, name, field, node, required });
    }

    fn has(&self, side: usize, field: &str) -> bool {
        self.plan[side]
            .iter()
            .any(|column| column.field.as_deref().is_none_or(|name| name == field))
    }

    fn missing_column(&self, what: String, fix: String) -> LoadError {
        let columns =
            listing(self.columns.iter().map(|name| name.trim()).filter(|name| !name.is_empty()));
        LoadError::new(format!("{what} (the columns are {columns}); {fix}"))
    }

    /// Takes the columns that the row or the user says are this side's.
    fn take_stated(&mut self, side: usize, whole: Option<usize>) -> LoadResult {
        let target = &self.sides[side];
        self.settled[side] = target.shape() == Shape::Nothing;
        if self.settled[side] {
            return Ok(());
        }
        for wanted in target.named {
            let Some((index, name)) = self.find(wanted)? else {
                let fix = format!("check the name given to `Loader::{}`", target.noun);
                return Err(self.missing_column(format!("there is no column `{wanted}`"), fix));
            };
            let is_part = matches!(target.kind(), Kind::Any) || target.field(name).is_some();
            if target.named.len() > 1 && !is_part && target.other_columns().is_none() {
                let cause = format!("the {} type has no field for it", target.noun);
                return Err(LoadError::new(cause).in_column(wanted));
            }
            self.take(side, index, (is_part || target.named.len() > 1).then_some(name));
            self.settled[side] |= target.shape() != Shape::Fields;
        }
        if let Some(index) = whole.filter(|_| target.named.is_empty()) {
            self.take(side, index, None);
        }
        if !self.settled[side] && target.shape() != Shape::Single {
            for (index, name) in self.free() {
                let Some(name) = target.unprefixed(name) else { continue };
                self.take(side, index, Some(name));
                self.settled[side] |= target.shape() == Shape::Open;
            }
        }
        Ok(())
    }

    fn take_fields(&mut self) -> LoadResult {
        let mut claims = Vec::new();
        for (index, name) in self.free() {
            let wants = [INPUT, LABEL].map(|side| {
                let field = self.sides[side].field(name).filter(|_| !self.settled[side]);
                field.is_some_and(|field| !self.has(side, &field.name))
            });
            match wants {
                [true, true] => {
                    let cause = format!(
                        "both the input and the label have this field; name the columns \
                         `input.{name}` and `expected.{name}`, or write rows as \
                         {{\"input\": .., \"expected\": ..}}"
                    );
                    return Err(LoadError::new(cause).in_column(name));
                }
                [true, false] => claims.push((INPUT, index, name)),
                [false, true] => claims.push((LABEL, index, name)),
                [false, false] => {}
            }
        }
        claims.into_iter().for_each(|(side, index, name)| self.take(side, index, Some(name)));
        Ok(())
    }

    fn take_single(&mut self, side: usize) -> LoadResult {
        let target = &self.sides[side];
        if self.settled[side] || target.shape() != Shape::Single {
            return Ok(());
        }
        let only = match self.free()[..] {
            [(_, name)] if is_identifier(name) || is_provenance(name) => None,
            [only] => Some(only),
            _ => None,
        };
        let Some((index, _)) = self.find(target.key)?.or(self.find(target.noun)?).or(only) else {
            return Err(self.unnamed(side));
        };
        self.take(side, index, None);
        Ok(())
    }

    fn unnamed(&self, side: usize) -> LoadError {
        let noun = self.sides[side].noun;
        let fix = format!("name it with `Loader::new().{noun}(\"column\")`");
        self.missing_column(format!("nothing says which column is the {noun}"), fix)
    }

    fn take_rest(&mut self) -> LoadResult {
        let is_open =
            |side: usize| !self.settled[side] && self.sides[side].other_columns().is_some();
        let side = match [INPUT, LABEL].map(is_open) {
            [true, true] => return Err(self.unnamed(LABEL)),
            [true, false] => INPUT,
            [false, true] => LABEL,
            [false, false] => return Ok(()),
        };
        self.free().into_iter().for_each(|(index, name)| self.take(side, index, Some(name)));
        if self.plan[side].is_empty() && self.sides[side].shape() == Shape::Open {
            return Err(self.unnamed(side));
        }
        Ok(())
    }

    /// A required field needs a column. So does an optional one, if a column seems meant for it.
    fn check_absent_fields(&self, side: usize) -> LoadResult {
        let target = &self.sides[side];
        for field in target.fields().iter().filter(|field| !self.has(side, &field.name)) {
            let name = &field.name;
            let resembles = |column: &str| {
                is_misspelling(column, name)
                    || column.split_once('.').is_some_and(|(parent, _)| same_name(parent, name))
            };
            if field.required {
                let mut fix =
                    format!("map one with `Loader::new().rename(\"column\", \"{name}\")`");
                if side == LABEL {
                    fix += ", or, if the file labels only some outputs, ";
                    fix += PARTIAL_LABELS;
                }
                let what = format!("there is no column for the {}'s field `{name}`", target.noun);
                return Err(self.missing_column(what, fix));
            }
            if let Some((_, column)) = self.free().into_iter().find(|(_, column)| resembles(column))
            {
                let cause = format!(
                    "it is not a field, but resembles `{name}`, which has no column; settle it \
                     with `Loader::rename` or `Loader::ignore`"
                );
                return Err(LoadError::new(cause).in_column(column));
            }
        }
        Ok(())
    }
}
