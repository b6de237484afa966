//! Reads a cell as its field's type asks.

use bumpalo::Bump;

use super::number::{self, DecimalMark};
use super::numpy;
use crate::data::columns::{MappedColumn, Plan};
use crate::data::date::{Date, DateOrder, has_time};
use crate::data::loader::Loader;
use crate::data::missing::{self, Quoting};
use crate::data::rows::Rows;
use crate::schema::node::{Graph, Kind};
use crate::schema::read::{Raw, excerpt};

// Spreadsheets write booleans in the user's language.
const TRUE: [&str; 9] = ["true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "vero"];
const FALSE: [&str; 8] = ["false", "no", "n", "0", "0.0", "falsch", "faux", "falso"];

/// The decimal marks and date orders that a table's cells prove by having only one reading.
#[derive(Default)]
pub(in crate::data) struct Evidence {
    number_columns: Vec<usize>,
    date_columns: Vec<usize>,
    marks: Vec<DecimalMark>,
    orders: Vec<DateOrder>,
}

impl Evidence {
    pub fn new(plan: &Plan, rows: &Rows) -> Self {
        let mut evidence = Self::default();
        for column in plan.iter().flatten() {
            match &rows.sides[column.side].graph().non_null(column.node).kind {
                Kind::Integer(_) | Kind::Float(_) => evidence.number_columns.push(column.index),
                kind if has_time(kind).is_some() => evidence.date_columns.push(column.index),
                _ => {}
            }
        }
        evidence
    }

    /// Whether any column holds numbers or dates.
    pub fn is_needed(&self) -> bool {
        !self.number_columns.is_empty() || !self.date_columns.is_empty()
    }

    pub fn add_row<'c>(&mut self, cell_at: impl Fn(usize) -> Option<&'c str>) {
        for cell in self.number_columns.iter().filter_map(|&index| cell_at(index)) {
            add_distinct(&mut self.marks, number::evident_mark(cell.trim()));
        }
        for cell in self.date_columns.iter().filter_map(|&index| cell_at(index)) {
            let order = Date::parse(cell.trim()).and_then(|date| date.evident_order());
            add_distinct(&mut self.orders, order);
        }
    }
}

fn add_distinct<T: PartialEq>(seen: &mut Vec<T>, value: Option<T>) {
    seen.extend(value.filter(|value| !seen.contains(value)));
}

/// The one value that was seen, if no other was.
fn agreed<T: Copy>(seen: &[T]) -> Option<T> {
    if let [only] = seen { Some(*only) } else { None }
}

/// How the file writes numbers and dates, where the user says so or its cells all agree.
pub(in crate::data) struct Conventions<'l> {
    decimal_mark: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    /// Whether `1.234` has a decimal point: commas separate the cells, and no number has one.
    plain_floats: bool,
    missing_values: Option<&'l [String]>,
}

impl<'l> Conventions<'l> {
    pub fn new(evidence: &Evidence, loader: &'l Loader, is_comma_separated: bool) -> Self {
        // Between commas, one `0,5` is more likely a slip than proof that `1.234` is a thousand.
        let evident_mark = agreed(&evidence.marks)
            .filter(|mark| !is_comma_separated || *mark == DecimalMark::Point);
        Self {
            decimal_mark: loader.table.decimal_mark.or(evident_mark),
            date_order: loader.table.date_order.or(agreed(&evidence.orders)),
            plain_floats: is_comma_separated && !evidence.marks.contains(&DecimalMark::Comma),
            missing_values: loader.missing_values.as_deref(),
        }
    }

    /// The cell's value, or `None` for the field's default. What is not understood here is passed
    /// on as text, for the schema to read or refuse.
    pub fn read<'c>(
        &self,
        graph: &Graph,
        column: &MappedColumn,
        cell: &'c str,
        quoting: Quoting,
        arena: &'c Bump,
    ) -> Result<Option<Raw<'c>>, String> {
        let kind = &graph.non_null(column.node).kind;
        if missing::is_missing(cell, quoting, kind, self.missing_values)? {
            return missing::replacement(graph, column, cell);
        }
        let text = if missing::takes_text(kind) { cell } else { cell.trim() };
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let respelt = match (kind, has_time(kind)) {
            (Kind::Bool, _) if is_one_of(&TRUE) => return Ok(Some(Raw::Bool(true))),
            (Kind::Bool, _) if is_one_of(&FALSE) => return Ok(Some(Raw::Bool(false))),
            (Kind::Integer(_), _) => self.integer(text)?,
            (Kind::Float(_), _) => self.number(text, self.plain_floats)?,
            (_, Some(has_time)) => match Date::parse(text) {
                Some(date) => date.to_iso(self.date_order, has_time)?,
                None => None,
            },
            _ if kind.is_container() && text.starts_with(['[', '{']) => numpy::to_json(text),
            _ => None,
        };
        Ok(Some(Raw::Str(respelt.map_or(text, |respelt| arena.alloc_str(&respelt)))))
    }

    fn integer(&self, text: &str) -> Result<Option<String>, String> {
        let digits = self.number(text, false)?;
        if digits.as_ref().is_some_and(|digits| digits.contains(['e', 'E'])) {
            return Err(format!(
                "{:?} may have been rounded by a spreadsheet; write the integer's digits in full",
                excerpt(text)
            ));
        }
        Ok(digits)
    }

    fn number(&self, text: &str, plain: bool) -> Result<Option<String>, String> {
        let [point, comma] = DecimalMark::BOTH.map(|mark| number::read(text, mark));
        match (point, comma, self.decimal_mark) {
            (Some(point), Some(comma), None) if point != comma && !(plain && point == text) => {
                Err(format!(
                    "{text:?} may be {point} or {comma}; say which with \
                     `Loader::new().decimal_mark(DecimalMark::Point)` or `DecimalMark::Comma`"
                ))
            }
            (Some(_), None, Some(DecimalMark::Comma))
            | (None, Some(_), Some(DecimalMark::Point)) => Err(format!(
                "{:?} does not have the `decimal_mark` that was set; correct one of them",
                excerpt(text)
            )),
            (_, comma, Some(DecimalMark::Comma)) => Ok(comma),
            (point, comma, _) => Ok(point.or(comma)),
        }
    }
}
