//! Reads a cell as its field's type asks.

use bumpalo::Bump;

use super::date::{Date, DateOrder};
use super::header::Header;
use super::number::{self, DecimalMark};
use super::records::Record;
use crate::data::columns::{Plan, Slot};
use crate::data::rows::Rows;
use crate::data::side::INPUT;
use crate::schema::node::{Graph, Kind, Text};
use crate::schema::read::{Raw, excerpt};

// Spreadsheets write booleans in the user's language.
const TRUE: [&str; 8] = ["true", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero"];
const FALSE: [&str; 7] = ["false", "no", "n", "0", "falsch", "faux", "falso"];

/// How the file writes numbers and dates, where the user says so or its cells all agree.
pub(super) struct Habits {
    decimal_mark: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    /// Whether `1.234` is what it is to a program: commas part the cells, and no number has one.
    plain_floats: bool,
}

/// The one value that was seen, if no other was.
fn agreed<T: Copy>(seen: &[T]) -> Option<T> {
    if let [only] = seen { Some(*only) } else { None }
}

fn note<T: PartialEq>(seen: &mut Vec<T>, value: Option<T>) {
    seen.extend(value.filter(|value| !seen.contains(value)));
}

fn is_number(kind: &Kind) -> bool {
    matches!(kind, Kind::Integer(_) | Kind::Float(_))
}

/// For a date's type, whether it has a time of day too.
fn has_time(kind: &Kind) -> Option<bool> {
    let Kind::Text(Text { format: Some(format), .. }) = kind else { return None };
    match &format[..] {
        "date" => Some(false),
        "date-time" | "partial-date-time" => Some(true),
        _ => None,
    }
}

/// A table cannot tell empty text from a value that nobody filled in, so the type has to say.
fn blank(graph: &Graph, slot: &Slot) -> Result<Option<Raw<'static>>, String> {
    let fix = match graph[slot.node].kind {
        _ if !slot.required => return Ok(None),
        Kind::Nullable(_) => return Ok(Some(Raw::Null)),
        Kind::Any if slot.side == INPUT => return Ok(Some(Raw::Str(""))),
        Kind::Any => "leave the column out with `Loader::ignore`, or give the label a type",
        _ => "if it may be empty, make its type an `Option` or give the field a `default`",
    };
    Err(format!("the cell is empty; fill it in or delete the row, or {fix}"))
}

impl Habits {
    pub fn survey(header: &Header, plan: &Plan, rows: &Rows) -> Self {
        let slots = rows.sides.iter().zip(plan).flat_map(|(side, slots)| {
            slots.iter().map(|slot| (slot.index, &side.graph().non_null(slot.node).kind))
        });
        let telling: Vec<_> =
            slots.filter(|(_, kind)| is_number(kind) || has_time(kind).is_some()).collect();
        let (mut marks, mut orders) = (Vec::new(), Vec::new());
        let (mut records, mut record) = (header.body(), Record::default());
        while !telling.is_empty() && records.read(&mut record) {
            for (index, kind) in &telling {
                let cell = record.cells.get(*index).unwrap_or_default().trim();
                if is_number(kind) {
                    note(&mut marks, number::evident_mark(cell));
                } else {
                    note(&mut orders, Date::parse(cell).and_then(|date| date.evident_order()));
                }
            }
        }
        let options = rows.loader.table;
        let commas_part_cells = header.table.separator == b',';
        // There, one `0,5` is more likely a slip than proof that every `1.234` is a thousand.
        let evident = agreed(&marks).filter(|it| !commas_part_cells || *it == DecimalMark::Point);
        Self {
            decimal_mark: options.decimal_mark.or(evident),
            date_order: options.date_order.or(agreed(&orders)),
            plain_floats: commas_part_cells && !marks.contains(&DecimalMark::Comma),
        }
    }

    /// The cell's value, or `None` for the field's default. What is not understood here is passed
    /// on as text, for the schema to read or refuse.
    pub fn read<'c>(
        &self,
        graph: &Graph,
        slot: &Slot,
        cell: &'c str,
        arena: &'c Bump,
    ) -> Result<Option<Raw<'c>>, String> {
        let kind = &graph.non_null(slot.node).kind;
        if cell.trim().is_empty() {
            return blank(graph, slot);
        }
        let is_verbatim = matches!(kind, Kind::Text(_) | Kind::Any) && has_time(kind).is_none();
        let text = if is_verbatim { cell } else { cell.trim() };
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
            (Kind::Union(_), _) => Some(cell.into()),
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
