//! Reads a workbook's sheets into memory, up to a limit.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::cell::Cell;
use crate::data::error::{LoadError, LoadResult, catch_damage, listing};

const FORMAT: &str = "an .xlsx workbook without a password";
/// Excel has no more columns than this.
const MAX_COLUMNS: u32 = 16_384;

pub(super) struct Workbook<'b> {
    reader: Xlsx<Cursor<&'b [u8]>>,
    /// Whether the program that wrote it left its formulas for Excel to work out.
    awaits_calculation: bool,
    limit: u64,
    /// The size of the cells read so far. Cells can share one long text, so it may pass the file's.
    cell_bytes: u64,
}

/// Only filled cells are kept, because a sheet with one cell in a far corner has billions.
pub(super) struct Sheet {
    pub name: String,
    pub rows: Vec<SheetRow>,
    /// The last row number of each merged range, by its column and its first row number.
    merged: BTreeMap<(usize, usize), usize>,
}

#[derive(Default)]
pub(super) struct SheetRow {
    /// The number that Excel shows, counted from 1.
    pub number: usize,
    pub cells: BTreeMap<usize, Cell>,
    /// The size of its cells in bytes.
    pub size: usize,
}

impl<'b> Workbook<'b> {
    pub fn open(bytes: &'b [u8], limit: u64) -> LoadResult<Self> {
        if catch_damage(FORMAT, || unpacked_size(bytes, limit))? > limit {
            return Err(LoadError::too_large(limit));
        }
        let reader = catch_damage(FORMAT, || Xlsx::new(Cursor::new(bytes)))?;
        let awaits_calculation = awaits_calculation(bytes).unwrap_or(false);
        Ok(Self { reader, awaits_calculation, limit, cell_bytes: 0 })
    }

    pub fn visible_sheet_names(&self) -> Vec<String> {
        let sheets = self.reader.sheets_metadata().iter();
        sheets
            .filter(|sheet| sheet.typ == SheetType::WorkSheet)
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.clone())
            .collect()
    }

    pub fn sheet(&mut self, name: &str) -> LoadResult<Sheet> {
        let names = self.reader.sheet_names();
        if !names.iter().any(|known| known == name) {
            let names = listing(names.iter().map(String::as_str));
            return Err(LoadError::new(format!(
                "it has no sheet `{name}` (the sheets are {names})"
            )));
        }
        let rows = self.rows(name)?;
        let ranges = catch_damage(FORMAT, || self.reader.merge_cells_by_sheet_name(name))?;
        let merged = ranges.iter().map(|range| {
            ((range.start.1 as usize, range.start.0 as usize + 1), range.end.0 as usize + 1)
        });
        Ok(Sheet { name: name.into(), rows, merged: merged.collect() })
    }

    fn rows(&mut self, sheet: &str) -> LoadResult<Vec<SheetRow>> {
        let reader = &mut self.reader;
        let mut cells = catch_damage(FORMAT, move || reader.worksheet_cells_reader(sheet))?;
        let mut rows = BTreeMap::<usize, SheetRow>::new();
        while let Some(found) = catch_damage(FORMAT, || cells.next_cell_with_formula_metadata())? {
            let has_formula = found.formula.is_some();
            let Some(cell) = Cell::new(found.value, has_formula, self.awaits_calculation) else {
                continue;
            };
            let (row_index, column) = found.pos;
            if column >= MAX_COLUMNS {
                return Err(LoadError::new("it has a cell past Excel's last column"));
            }
            let size = size_of::<Cell>() + cell.as_text().map_or(0, str::len);
            self.cell_bytes += size as u64;
            if self.cell_bytes > self.limit {
                return Err(LoadError::too_large(self.limit));
            }
            let number = row_index as usize + 1;
            let row =
                rows.entry(number).or_insert_with(|| SheetRow { number, ..SheetRow::default() });
            row.size += size;
            row.cells.insert(column as usize, cell);
        }
        Ok(rows.into_values().collect())
    }
}

impl Sheet {
    /// A row's cell. Cells that are merged down a column all have the value of the top one.
    pub fn cell<'s>(&'s self, row: &'s SheetRow, column: usize) -> Option<&'s Cell> {
        row.cells.get(&column).or_else(|| {
            let (&(_, first), &last) =
                self.merged.range((column, 0)..(column, row.number)).next_back()?;
            let top = self.rows.binary_search_by_key(&first, |row| row.number).ok()?;
            self.rows[top].cells.get(&column).filter(|_| row.number <= last)
        })
    }
}

impl SheetRow {
    /// The text of every cell up to the last that is filled.
    pub fn texts(&self) -> Vec<String> {
        let width = self.cells.last_key_value().map_or(0, |(column, _)| column + 1);
        (0..width)
            .map(|column| self.cells.get(&column).map(Cell::text).unwrap_or_default())
            .collect()
    }
}

/// Counts by unpacking, since the sizes that an archive states may be false. It stops past `limit`.
fn unpacked_size(bytes: &[u8], limit: u64) -> zip::result::ZipResult<u64> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut size = 0;
    for index in 0..archive.len() {
        let room = limit.saturating_add(1) - size;
        size += io::copy(&mut archive.by_index(index)?.take(room), &mut io::sink())?;
    }
    Ok(size)
}

fn awaits_calculation(bytes: &[u8]) -> zip::result::ZipResult<bool> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let settings = io::read_to_string(archive.by_name("xl/workbook.xml")?)?;
    Ok(settings.contains(r#"fullCalcOnLoad="1""#))
}
