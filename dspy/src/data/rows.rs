//! Turns rows into examples, whatever the file's format.

use super::columns::{self, Plan, Slot, same_name};
use super::fault::{Fault, Outcome, listing};
use super::loader::Loader;
use super::side::{INPUT, LABEL, Side};
use crate::error::Error;
use crate::record::Failure;
use crate::schema::Mode;
use crate::schema::node::Graph;
use crate::schema::read::{Entry, Raw};

/// Takes the JSON of an input and its label, or says which of the two serde refused.
pub(super) type Keep<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), (usize, Error)>;

pub(super) struct Rows<'a> {
    pub loader: &'a Loader,
    pub sides: [Side<'a>; 2],
    /// Whether null is the format's only way to leave a value out.
    pub null_omits: bool,
    keep: Keep<'a>,
    count: usize,
    /// Whether any row had a column for each side.
    filled: [bool; 2],
    /// The renames whose new name no row has had.
    unmet: Vec<&'a (String, String)>,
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
    pub fn new(loader: &'a Loader, sides: [Side<'a>; 2], keep: Keep<'a>) -> Self {
        let unmet = loader.renames.iter().collect();
        let (count, filled) = (0, [false; 2]);
        Self { loader, sides, null_omits: false, keep, count, filled, unmet, last: None }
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

    pub fn plan(&mut self, columns: &[&str], whole: [Option<usize>; 2]) -> Outcome<Plan> {
        let plan = columns::plan(self.loader, &self.sides, columns, whole)?;
        let names = self.loader.names_of(columns);
        self.unmet.retain(|(_, to)| !names.iter().flatten().any(|name| same_name(name, to)));
        Ok(plan)
    }

    /// Plans rows that all have this one's keys and nesting.
    #[cfg(feature = "parquet")]
    pub fn plan_like(&mut self, entries: &[Entry]) -> Outcome<Plan> {
        self.layout(entries).map(|layout| layout.plan)
    }

    /// Adds a row that names its own columns, and was read from `len` bytes.
    pub fn push_object(&mut self, entries: &[Entry], len: usize) -> Outcome {
        let layout = self.layout(entries)?;
        self.push(&layout.plan, len, |_, slot| Ok(Some(entries[slot.index].1)))?;
        self.last = Some(layout);
        Ok(())
    }

    fn layout(&mut self, entries: &[Entry]) -> Outcome<Layout> {
        let keys = || entries.iter().map(|(key, _)| *key);
        let last = self.last.take().filter(|last| keys().eq(&last.keys));
        let nests = last.as_ref().map(|last| last.nests).unwrap_or_else(|| {
            let names = self.loader.names_of(&keys().collect::<Vec<_>>());
            self.sides.each_ref().map(|side| names.iter().position(|it| *it == Some(side.key)))
        });
        let whole = [INPUT, LABEL]
            .map(|side| nests[side].filter(|&at| self.sides[side].is_whole(&entries[at].1)));
        if let Some(last) = last.filter(|last| last.whole == whole) {
            return Ok(last);
        }
        for (key, _) in whole.into_iter().flatten().map(|at| &entries[at]) {
            if keys().filter(|other| other == key).count() > 1 {
                return Err(Fault::new("the row has it twice").in_column(key));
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
        mut value: impl FnMut(&Graph, &Slot) -> Outcome<Option<Raw<'v>>>,
    ) -> Outcome {
        let mut fit = |side: usize| {
            let (of, slots) = (&self.sides[side], &plan[side]);
            let mut entries = Vec::with_capacity(slots.len());
            let raw = match &slots[..] {
                [] if of.graph().allows_null(of.graph().root) => Raw::Null,
                [whole @ Slot { field: None, .. }] => {
                    value(of.graph(), whole)?.unwrap_or(Raw::Null)
                }
                _ => {
                    for slot in slots {
                        let name = slot.field.as_deref().unwrap_or_default();
                        entries.extend(value(of.graph(), slot)?.map(|raw| (name, raw)));
                    }
                    Raw::Object(&entries)
                }
            };
            self.filled[side] |= !slots.is_empty();
            let mode = Mode { typed: of.typed, null_omits: self.null_omits, ..Mode::default() };
            of.schema.fit(&raw, len, mode).map_err(|failures| blame(slots, &failures))
        };
        let (input, label) = (fit(INPUT)?, fit(LABEL)?);
        self.count += 1;
        (self.keep)(&input, &label).map_err(|(side, error)| blame(&plan[side], error.failures()))
    }

    /// Refuses a file that would load only as defaults, or as nothing.
    pub fn finish(self) -> Outcome {
        if self.count == 0 {
            return Err(Fault::new("it has no rows"));
        }
        if let Some((from, _)) = self.unmet.first() {
            return Err(Fault::new(format!("there is no column `{from}` to rename")));
        }
        let is_unfilled = |(side, filled): &(&Side, bool)| !filled && !side.fields().is_empty();
        match self.sides.iter().zip(self.filled).find(is_unfilled) {
            Some((side, _)) => Err(Fault::new(format!(
                "no row has any of the {}'s fields ({}); map columns with `Loader::rename`",
                side.noun,
                listing(side.fields().iter().map(|field| &field.name[..]))
            ))),
            None => Ok(()),
        }
    }
}

/// The first failure, under the name that its column has in the file.
fn blame(slots: &[Slot], failures: &[Failure]) -> Fault {
    let Some(failure) = failures.first() else { return Fault::new("the row does not fit") };
    let within = |slot: &Slot| {
        let path = &failure.path[..];
        let Some(field) = &slot.field else { return Some(path) };
        let rest =
            path.strip_prefix(field).or_else(|| path.strip_prefix(&format!("[{field:?}]")))?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then(|| rest.trim_start_matches('.'))
    };
    let Some((slot, path)) = slots.iter().find_map(|slot| Some((slot, within(slot)?))) else {
        return Fault::new(failure.to_string());
    };
    let mut cause = Failure { path: path.into(), ..failure.clone() }.to_string();
    if slot.side == LABEL && slot.field.is_none() && failure.found.as_deref() == Some("nothing") {
        cause += "; if the file labels only some outputs, ";
        cause += columns::PARTIAL_LABELS;
    }
    Fault::new(cause).in_column(&slot.column)
}
