//! CSV and TSV, as programs write them and as spreadsheets save them.

mod cell;
mod header;
mod number;
mod numpy;
mod records;

use bumpalo::Bump;

pub(super) use self::cell::{Conventions, Evidence};
use self::header::Header;
pub use self::number::DecimalMark;
use self::records::Record;
use super::columns::Plan;
use super::date::DateOrder;
use super::error::{LoadError, LoadResult};
use super::missing::Quoting;
use super::rows::Rows;
use crate::schema::read::excerpt;

/// How many rows may be the header or stand above it.
pub(super) const SEARCHED_ROWS: usize = 20;
pub(super) const REPEATED_HEADER: &str = "the row repeats the header; delete it";

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Options {
    pub separator: Option<u8>,
    pub header_line: Option<usize>,
    pub literal_quotes: bool,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

pub(super) fn read(text: &str, usual_separator: u8, rows: &mut Rows) -> LoadResult {
    let Some(header) = Header::find(text, usual_separator, rows)? else { return Ok(()) };
    let names: Vec<_> = header.record.cells.iter().collect();
    let plan = rows.plan(&names, [None; 2]);
    let plan = plan.map_err(|error| error.at_byte(text, header.record.start))?;
    header.check_titles(&plan, rows)?;

    let mut record = Record::default();
    let mut evidence = Evidence::new(&plan, rows);
    let mut records = header.body();
    while evidence.is_needed() && records.read(&mut record) {
        evidence.add_row(|index| record.cells.get(index));
    }
    let conventions = Conventions::new(&evidence, rows.loader, header.table.separator == b',');

    let is_padded = header.is_padded();
    let unquoted = if header.is_quoted() { Quoting::NotText } else { Quoting::Unknown };
    let mut first_width = None;
    let mut quoting = Vec::new();
    let mut records = header.body();
    while records.read(&mut record) {
        let first_width = *first_width.get_or_insert(record.cells.len());
        let mut add = || {
            records.check_quotes(&record)?;
            check_shape(&record, &header, first_width)?;
            quoting.clear();
            let quoted_cells = header.table.quoted_cells(&record);
            quoting
                .extend(quoted_cells.map(|quoted| if quoted { Quoting::Quoted } else { unquoted }));
            if is_padded {
                header.table.unpad(&mut record)?;
            }
            let arena = Bump::new();
            rows.push(&plan, record.end - record.start, |graph, column| {
                let cell = &record.cells[column.index];
                let value = conventions.read(graph, column, cell, quoting[column.index], &arena);
                value.map_err(|cause| LoadError::new(cause).in_column(&column.name))
            })
        };
        add().map_err(|error| error.at_byte(text, record.start))?;
    }
    Ok(())
}

/// Whether a row above the header has enough filled cells, in the right places, to be an example.
pub(super) fn may_be_example(
    plan: &Plan,
    header_width: usize,
    filled_cells: usize,
    is_filled: impl Fn(usize) -> bool,
) -> bool {
    filled_cells >= header_width.min(2)
        && plan.iter().flatten().all(|column| !column.required || is_filled(column.index))
}

pub(super) fn doubtful_title(header_line: usize) -> LoadError {
    LoadError::new(format!(
        "the header seems to be on line {header_line}, and this row above it may not be a title; \
         if it is one, skip it with `Loader::new().header_line({header_line})`"
    ))
}

/// A row of another width has values under the wrong names. Empty cells past the header's end are
/// harmless only if every row has them.
fn check_shape(record: &Record, header: &Header, first_width: usize) -> LoadResult {
    let cells = &record.cells;
    let names = &header.record.cells;
    let width = cells.len();
    let named = header.named_width;
    let advice = "put quotes around a cell that holds the separator or a line break";
    let cause = if let Some(extra) = cells.iter().skip(named).find(|cell| !cell.trim().is_empty()) {
        format!("{:?} is past the header's {named} columns; {advice}", excerpt(extra))
    } else if width < named {
        let cause = format!("the row ends after {width} of the header's {named} columns; {advice}");
        return Err(LoadError::new(cause).in_column(names[width].trim()));
    } else if width != first_width && width.max(first_width) > names.len() {
        format!("this row has {width} cells and the first has {first_width}; {advice}")
    } else if named > 1 && cells.iter().take(named).eq(names.iter().take(named)) {
        REPEATED_HEADER.into()
    } else {
        return Ok(());
    };
    Err(LoadError::new(cause))
}
