//! A table's rows of cells.

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::data::error::{LoadError, LoadResult};
use crate::schema::read::excerpt;

/// A table's text, and how its cells are written.
#[derive(Clone, Copy)]
pub(super) struct Table<'t> {
    pub text: &'t str,
    pub separator: u8,
    pub quoted: bool,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub cells: StringRecord,
    /// Where the row is in the text, in bytes.
    pub start: usize,
    pub end: usize,
}

pub(super) struct Records<'t> {
    table: Table<'t>,
    from: usize,
    reader: Reader<&'t [u8]>,
}

impl<'t> Table<'t> {
    /// The rows from this byte on. The separator has to be ASCII.
    pub fn records(self, from: usize) -> Records<'t> {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.separator)
            .quoting(self.quoted)
            .from_reader(&self.text.as_bytes()[from..]);
        Records { table: self, from, reader }
    }

    /// Whether each cell of a row is in quotes. The row's quoting has to be sound.
    pub fn quoted_cells(self, record: &Record) -> impl Iterator<Item = bool> {
        let mut rest = &self.text[record.start..record.end];
        record.cells.iter().map(move |cell| {
            let is_quoted = self.quoted && rest.starts_with('"');
            let marks = if is_quoted { 2 + cell.matches('"').count() } else { 0 };
            rest = rest.get(cell.len() + marks + 1..).unwrap_or_default();
            is_quoted
        })
    }

    /// Takes off the space that follows each separator, in a file typed as `a, b`. The row's
    /// quoting has to be sound.
    pub fn unpad(self, record: &mut Record) -> LoadResult {
        let mut cells = StringRecord::new();
        for (cell, is_quoted) in record.cells.iter().zip(self.quoted_cells(record)) {
            let text = cell.strip_prefix(' ').filter(|_| !is_quoted && !cells.is_empty());
            if self.quoted && text.is_some_and(|text| text.starts_with('"')) {
                return Err(LoadError::new(format!(
                    "{:?} has a space before its quotation mark, so it may be quoted or not; \
                     delete the space",
                    excerpt(cell)
                )));
            }
            cells.push_field(text.unwrap_or(cell));
        }
        record.cells = cells;
        Ok(())
    }
}

impl Record {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

impl Records<'_> {
    /// Reads the next row that is not empty, if there is one.
    pub fn read(&mut self, record: &mut Record) -> bool {
        loop {
            let rest = &self.table.text[self.offset()..];
            record.start = self.table.text.len() - rest.trim_start_matches(['\r', '\n']).len();
            // Text in memory, cut at ASCII bytes into rows of any width, cannot fail to be read.
            if !self.reader.read_record(&mut record.cells).unwrap_or(false) {
                return false;
            }
            record.end = self.offset();
            if record.filled() > 0 {
                return true;
            }
        }
    }

    fn offset(&self) -> usize {
        self.from + self.reader.position().byte() as usize
    }

    /// The `csv` crate accepts any quoting: it drops stray marks, and lets an open one swallow the
    /// rows below. So each quoted cell is compared with how it should have been written.
    pub fn check_quotes(&self, record: &Record) -> LoadResult {
        let mut rest = &self.table.text[record.start..record.end];
        if !self.table.quoted || !rest.contains('"') {
            return Ok(());
        }
        for cell in &record.cells {
            let mut len = cell.len();
            if rest.starts_with('"') {
                let written = format!("\"{}\"", cell.replace('"', "\"\""));
                if !rest.starts_with(&written) {
                    return Err(LoadError::new(format!(
                        "the quotation mark that opens {:?} does not close at the cell's end; \
                         quote the whole cell and double the marks inside it, or use \
                         `Loader::new().literal_quotes(true)` if the file never quotes cells",
                        excerpt(rest.lines().next().unwrap_or(rest))
                    )));
                }
                len = written.len();
            }
            rest = rest.get(len + 1..).unwrap_or_default();
        }
        self.check_not_merged(record)
    }

    /// In a tab-separated file that never quotes, a mark that starts one row's text and a mark that
    /// ends a later one's read as one sound cell. Only with tabs is this unlikely in real text.
    fn check_not_merged(&self, record: &Record) -> LoadResult {
        let width = record.cells.len();
        let lines = self.table.text[record.start..record.end].split(['\r', '\n']);
        let mut lines = lines.filter(|line| !line.is_empty());
        if self.table.separator == b'\t'
            && width > 1
            && lines.clone().nth(1).is_some()
            && lines.all(|line| line.split('\t').count() == width)
        {
            return Err(LoadError::new(
                "a quoted cell spans lines that could each be a row; if they are, use \
                 `Loader::new().literal_quotes(true)`, and if not, save the file as CSV",
            ));
        }
        Ok(())
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let mut record = Record::default();
        self.read(&mut record).then_some(record)
    }
}
