//! CSV and TSV, as programs write them and as spreadsheets save them.

mod cell;
mod date;
mod header;
mod number;
mod records;

use bumpalo::Bump;

use self::cell::Habits;
pub use self::date::DateOrder;
use self::header::Header;
pub use self::number::DecimalMark;
use self::records::Record;
use super::fault::{Fault, Outcome};
use super::rows::Rows;
use crate::schema::read::excerpt;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Options {
    pub separator: Option<u8>,
    pub header_line: Option<usize>,
    pub literal_quotes: bool,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

pub(super) fn read(text: &str, usual_separator: u8, rows: &mut Rows) -> Outcome {
    let Some(header) = Header::find(text, usual_separator, rows)? else { return Ok(()) };
    let names: Vec<_> = header.record.cells.iter().collect();
    let plan = rows.plan(&names, [None; 2]);
    let plan = plan.map_err(|fault| fault.at_byte(text, header.record.start))?;
    header.check_titles(&plan, rows)?;
    let habits = Habits::survey(&header, &plan, rows);

    let (mut records, mut record) = (header.body(), Record::default());
    let (is_padded, mut first_width) = (header.is_padded(), None);
    while records.read(&mut record) {
        let first_width = *first_width.get_or_insert(record.cells.len());
        let mut add = || {
            records.check_quotes(&record)?;
            check_shape(&record, &header, first_width)?;
            if is_padded {
                header.table.unpad(&mut record)?;
            }
            let arena = Bump::new();
            rows.push(&plan, record.end - record.start, |graph, slot| {
                let value = habits.read(graph, slot, &record.cells[slot.index], &arena);
                value.map_err(|cause| Fault::new(cause).in_column(&slot.column))
            })
        };
        add().map_err(|fault| fault.at_byte(text, record.start))?;
    }
    Ok(())
}

/// A row of another width has values under the wrong names. Empty cells past the header's end are
/// harmless only if every row has them.
fn check_shape(record: &Record, header: &Header, first_width: usize) -> Outcome {
    let (cells, names) = (&record.cells, &header.record.cells);
    let (width, named) = (cells.len(), header.named_width);
    let advice = "put quotes around a cell that holds the separator or a line break";
    let cause = if let Some(stray) = cells.iter().skip(named).find(|it| !it.trim().is_empty()) {
        format!("{:?} is past the header's {named} columns; {advice}", excerpt(stray))
    } else if width < named {
        let cause = format!("the row ends after {width} of the header's {named} columns; {advice}");
        return Err(Fault::new(cause).in_column(names[width].trim()));
    } else if width != first_width && width.max(first_width) > names.len() {
        format!("this row has {width} cells and the first has {first_width}; {advice}")
    } else if named > 1 && cells.iter().take(named).eq(names.iter().take(named)) {
        "the row repeats the header; delete it".into()
    } else {
        return Ok(());
    };
    Err(Fault::new(cause))
}
