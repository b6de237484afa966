//! Decides which columns make the input and which the label.

use super::fault::{Fault, Outcome, listing};
use super::loader::Loader;
use super::side::{INPUT, LABEL, Shape, Side};
use crate::schema::node::{Id, Kind};
use crate::schema::{fold, is_misspelling};

pub(super) const PARTIAL_LABELS: &str =
    "load `Example<Input, Label>`, where `Label` is a `#[signature]` struct of just those fields";

/// A column, and the place that its values go to.
pub(super) struct Slot {
    pub side: usize,
    pub index: usize,
    /// The column's name in the file.
    pub column: String,
    /// The field that it fills, or `None` if it holds the whole side.
    pub field: Option<String>,
    pub node: Id,
    pub required: bool,
}

/// The columns of the input, and those of the label.
pub(super) type Plan = [Vec<Slot>; 2];

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a == b || fold(a) == fold(b)
}

/// Plans rows with these columns. `whole` has the column that holds all of a side, in a nested row.
pub(super) fn plan(
    loader: &Loader,
    sides: &[Side; 2],
    columns: &[&str],
    whole: [Option<usize>; 2],
) -> Outcome<Plan> {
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

    fn find(&self, wanted: &str) -> Outcome<Option<(usize, &'a str)>> {
        let mut found = self.free();
        found.retain(|&(at, name)| same_name(name, wanted) || same_name(self.columns[at], wanted));
        if found.len() > 1 {
            return Err(Fault::new(format!("{} columns are named `{wanted}`", found.len())));
        }
        Ok(found.pop())
    }

    fn take(&mut self, side: usize, index: usize, name: Option<&str>) {
        let of = &self.sides[side];
        let (field, node, required) = match name.map(|name| (name, of.field(name))) {
            None => (None, of.graph().root, true),
            Some((_, Some(field))) => (Some(field.name.clone()), field.node, field.required),
            Some((name, None)) => {
                (Some(name.trim().into()), of.other_columns().unwrap_or(of.graph().any), true)
            }
        };
        self.settled[side] |= field.is_none();
        self.free[index] = None;
        let column = self.columns[index].trim().into();
        self.plan[side].push(Slot { side, index, column, field, node, required });
    }

    fn has(&self, side: usize, field: &str) -> bool {
        self.plan[side].iter().any(|slot| slot.field.as_deref().is_none_or(|name| name == field))
    }

    fn lacks(&self, what: String, fix: String) -> Fault {
        let columns = listing(self.columns.iter().map(|it| it.trim()).filter(|it| !it.is_empty()));
        Fault::new(format!("{what} (the columns are {columns}); {fix}"))
    }

    /// Takes the columns that the row or the user says are this side's.
    fn take_stated(&mut self, side: usize, whole: Option<usize>) -> Outcome {
        let of = &self.sides[side];
        self.settled[side] = of.shape() == Shape::Nothing;
        if self.settled[side] {
            return Ok(());
        }
        for wanted in of.named {
            let Some((index, name)) = self.find(wanted)? else {
                let fix = format!("check the name given to `Loader::{}`", of.noun);
                return Err(self.lacks(format!("there is no column `{wanted}`"), fix));
            };
            let is_part = matches!(of.kind(), Kind::Any) || of.field(name).is_some();
            if of.named.len() > 1 && !is_part && of.other_columns().is_none() {
                let cause = format!("the {} type has no field for it", of.noun);
                return Err(Fault::new(cause).in_column(wanted));
            }
            self.take(side, index, (is_part || of.named.len() > 1).then_some(name));
            self.settled[side] |= of.shape() != Shape::Fields;
        }
        if let Some(index) = whole.filter(|_| of.named.is_empty()) {
            self.take(side, index, None);
        }
        if !self.settled[side] && of.shape() != Shape::Single {
            for (index, name) in self.free() {
                let Some(name) = of.unprefixed(name) else { continue };
                self.take(side, index, Some(name));
                self.settled[side] |= of.shape() == Shape::Open;
            }
        }
        Ok(())
    }

    fn take_fields(&mut self) -> Outcome {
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
                    return Err(Fault::new(cause).in_column(name));
                }
                [true, false] => claims.push((INPUT, index, name)),
                [false, true] => claims.push((LABEL, index, name)),
                [false, false] => {}
            }
        }
        claims.into_iter().for_each(|(side, index, name)| self.take(side, index, Some(name)));
        Ok(())
    }

    fn take_single(&mut self, side: usize) -> Outcome {
        let of = &self.sides[side];
        if self.settled[side] || of.shape() != Shape::Single {
            return Ok(());
        }
        let only = match self.free()[..] {
            [(_, name)] if same_name(name, "id") => None,
            [only] => Some(only),
            _ => None,
        };
        let Some((index, _)) = self.find(of.key)?.or(self.find(of.noun)?).or(only) else {
            return Err(self.unnamed(side));
        };
        self.take(side, index, None);
        Ok(())
    }

    fn unnamed(&self, side: usize) -> Fault {
        let noun = self.sides[side].noun;
        let fix = format!("name it with `Loader::new().{noun}(\"column\")`");
        self.lacks(format!("nothing says which column is the {noun}"), fix)
    }

    fn take_rest(&mut self) -> Outcome {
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
    fn check_absent_fields(&self, side: usize) -> Outcome {
        let of = &self.sides[side];
        for field in of.fields().iter().filter(|field| !self.has(side, &field.name)) {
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
                let what = format!("there is no column for the {}'s field `{name}`", of.noun);
                return Err(self.lacks(what, fix));
            }
            if let Some((_, column)) = self.free().into_iter().find(|(_, it)| resembles(it)) {
                let cause = format!(
                    "it is not a field, but resembles `{name}`, which has no column; settle it \
                     with `Loader::rename` or `Loader::ignore`"
                );
                return Err(Fault::new(cause).in_column(column));
            }
        }
        Ok(())
    }
}
