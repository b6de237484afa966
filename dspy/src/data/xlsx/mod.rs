//! Excel workbooks. A sheet follows the rules of a table, but its cells have types.

mod cell;
mod workbook;

use std::cmp::Reverse;

use bumpalo::Bump;

use self::workbook::{Sheet, SheetRow, Workbook};
use super::error::{LoadError, LoadResult, listing};
use super::rows::Rows;
use super::table::{self, Conventions, Evidence, SEARCHED_ROWS};

pub(super) fn read(bytes: &[u8], rows: &mut Rows) -> LoadResult {
    let mut workbook = Workbook::open(bytes, rows.loader.unpacked_limit())?;
    let Some(sheet) = choose_sheet(&mut workbook, rows)? else { return Ok(()) };
    read_sheet(&sheet, rows)
}

/// The sheet that the user named, or else the only visible one that seems to hold the examples.
fn choose_sheet(workbook: &mut Workbook, rows: &Rows) -> LoadResult<Option<Sheet>> {
    if let Some(name) = &rows.loader.sheet {
        return workbook.sheet(name).map(Some);
    }
    let mut sheets = Vec::new();
    for name in workbook.visible_sheet_names() {
        sheets.push(workbook.sheet(&name)?);
    }
    sheets.retain(|sheet| !sheet.rows.is_empty());
    let known =
        |sheet: &Sheet| find_header(sheet, rows).map_or(0, |header| known_names(header, rows));
    if sheets.iter().any(|sheet| known(sheet) > 0) {
        sheets.retain(|sheet| known(sheet) > 0);
    }
    // A sheet of instructions may name a column too, but has no header that the types can use.
    let has_usable_header = |sheet: &Sheet| {
        find_header(sheet, rows).is_some_and(|header| rows.can_plan(&as_strs(&header.texts())))
    };
    if sheets.iter().any(has_usable_header) {
        sheets.retain(has_usable_header);
    }
    if sheets.len() > 1 {
        return Err(LoadError::new(format!(
            "the examples may be in any of the sheets {}; choose one with \
             `Loader::new().sheet(\"name\")`",
            listing(sheets.iter().map(|sheet| sheet.name.as_str()))
        )));
    }
    Ok(sheets.pop())
}

fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

fn known_names(row: &SheetRow, rows: &Rows) -> usize {
    row.cells.values().filter(|cell| rows.knows(&cell.text())).count()
}

/// The first row with the most names that are asked for. Failing that, a lone cell is a title.
fn find_header<'s>(sheet: &'s Sheet, rows: &Rows) -> Option<&'s SheetRow> {
    if let Some(number) = rows.loader.table.header_line {
        return sheet.rows.iter().find(|row| row.number >= number);
    }
    sheet.rows.iter().take(SEARCHED_ROWS).min_by_key(|row| {
        let known = known_names(row, rows);
        (Reverse(known), known == 0 && row.cells.len() == 1)
    })
}

fn read_sheet(sheet: &Sheet, rows: &mut Rows) -> LoadResult {
    let Some(header) = find_header(sheet, rows) else { return Ok(()) };
    let place = |row: &SheetRow| format!("sheet `{}`, row {}", sheet.name, row.number);
    let plan = rows.plan(&as_strs(&header.texts()), [None; 2]);
    let plan = plan.map_err(|error| error.at(place(header)))?;

    let is_certain = known_names(header, rows) > 0;
    let is_stated = rows.loader.table.header_line.is_some();
    for title in sheet.rows.iter().take_while(|row| !is_stated && row.number < header.number) {
        let is_filled = |index| title.cells.contains_key(&index);
        if !is_certain
            || table::may_be_example(&plan, header.cells.len(), title.cells.len(), is_filled)
        {
            return Err(table::doubtful_title(header.number).at(place(title)));
        }
    }

    let body = || sheet.rows.iter().filter(|row| row.number > header.number);
    let mut evidence = Evidence::new(&plan, rows);
    for row in body() {
        evidence.add_row(|index| row.cells.get(&index)?.as_text());
    }
    let conventions = Conventions::new(&evidence, rows.loader, false);
    for row in body() {
        if header.cells.len() > 1 && row.cells == header.cells {
            return Err(LoadError::new(table::REPEATED_HEADER).at(place(row)));
        }
        let arena = Bump::new();
        let pushed = rows.push(&plan, row.size, |graph, column| {
            let cell = sheet.cell(row, column.index);
            let value = cell::read(cell, &conventions, graph, column, &arena);
            value.map_err(|cause| LoadError::new(cause).in_column(&column.name))
        });
        pushed.map_err(|error| error.at(place(row)))?;
    }
    Ok(())
}
