//! Finds a table's header, and with it the separator.

use std::cmp::Reverse;

use super::records::{Record, Records, Table};
use super::{SEARCHED_ROWS, doubtful_title, may_be_example};
use crate::data::columns::Plan;
use crate::data::error::{LoadError, LoadResult, line_of};
use crate::data::rows::Rows;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub(super) struct Header<'t> {
    pub table: Table<'t>,
    pub record: Record,
    /// The number of columns up to the last that has a name.
    pub named_width: usize,
    /// Where the search began.
    top: usize,
}

impl<'t> Header<'t> {
    /// The header is the first row with the most names that are asked for.
    pub fn find(text: &'t str, usual_separator: u8, rows: &Rows) -> LoadResult<Option<Self>> {
        let options = rows.loader.table;
        let (declared, top) = declared_separator(text);
        let separators = match options.separator.or(declared) {
            Some(byte) if !byte.is_ascii() || b"\"\r\n".contains(&byte) => {
                return Err(LoadError::new(
                    "the separator must be ASCII, and no quote or line break",
                ));
            }
            Some(separator) => vec![separator],
            None => [usual_separator].into_iter().chain(SEPARATORS).collect(),
        };
        let (top, searched) = match options.header_line {
            Some(line) => (start_of_line(text, line), 1),
            None => (top, SEARCHED_ROWS),
        };
        let candidates = separators.into_iter().flat_map(|separator| {
            let table = Table { text, separator, quoted: !options.literal_quotes };
            table.records(top).take(searched).map(move |record| (table, record))
        });
        let best = candidates.min_by_key(|(table, record)| {
            let known = record.cells.iter().filter(|cell| rows.knows(cell)).count();
            // With no name to go by, a title is a lone cell above rows that all have several.
            let is_lone = known == 0 && record.filled() == 1;
            let is_ragged = known == 0 && !is_even(*table, record);
            (Reverse(known), is_ragged, is_lone, record.start, Reverse(record.filled()))
        });
        let Some((table, record)) = best else { return Ok(None) };
        let unnamed = record.cells.iter().rev().take_while(|name| name.trim().is_empty()).count();
        Ok(Some(Self { table, named_width: record.cells.len() - unnamed, record, top }))
    }

    /// Whether a space follows every separator, so that it is no part of the cells below.
    pub fn is_padded(&self) -> bool {
        let mut names = self.record.cells.iter().take(self.named_width).skip(1);
        self.named_width > 1 && names.all(|name| name.starts_with(' '))
    }

    /// Whether every name is in quotes, which shows that the file's writer quotes all text.
    pub fn is_quoted(&self) -> bool {
        self.table.quoted_cells(&self.record).all(|is_quoted| is_quoted)
    }

    pub fn body(&self) -> Records<'t> {
        self.table.records(self.record.end)
    }

    /// Rows above the header are skipped, unless one could be an example or the real header.
    pub fn check_titles(&self, plan: &Plan, rows: &Rows) -> LoadResult {
        let is_certain = self.record.cells.iter().any(|name| rows.knows(name));
        let text = self.table.text;
        let mut records = self.table.records(self.top);
        while let Some(row) = records.next().filter(|row| row.start <= self.record.start) {
            records.check_quotes(&row).map_err(|error| error.at_byte(text, row.start))?;
            let is_filled =
                |index| row.cells.get(index).is_some_and(|cell| !cell.trim().is_empty());
            let is_title =
                is_certain && !may_be_example(plan, self.named_width, row.filled(), is_filled);
            if row.start < self.record.start && !is_title {
                return Err(
                    doubtful_title(line_of(text, self.record.start)).at_byte(text, row.start)
                );
            }
        }
        Ok(())
    }
}

/// Whether there are rows below this one, and the first few are as wide as it is.
fn is_even(table: Table, record: &Record) -> bool {
    let mut below = table.records(record.end).take(SEARCHED_ROWS).peekable();
    below.peek().is_some() && below.all(|row| row.cells.len() == record.cells.len())
}

/// The separator that Excel's `sep=;` line gives, and the length of that line.
fn declared_separator(text: &str) -> (Option<u8>, usize) {
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    match line.trim_start_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] => {
            (Some(*separator), line.len())
        }
        _ => (None, 0),
    }
}

fn start_of_line(text: &str, line: usize) -> usize {
    let ends = text.match_indices(['\r', '\n']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    let mut starts = [0].into_iter().chain(ends.map(|(at, _)| at + 1));
    starts.nth(line - 1).unwrap_or(text.len())
}
