//! A workbook written by openpyxl: see tests/python/write_workbook.py.

use dspy::data::{FileFormat, Loader};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::{Classify, Intent, assert_refused, example, fixture};

fn read(loader: Loader) -> Result<Vec<ExampleOf<Classify>>> {
    loader.load(fixture("sheets.xlsx"))
}

fn sheet(name: &str) -> Result<Vec<ExampleOf<Classify>>> {
    read(Loader::new().sheet(name))
}

#[test]
fn titles_gaps_and_merged_cells_give_the_rows_that_a_reader_sees() {
    let titled = [example("007", Intent::RateBook, 1.234), example("42", Intent::PlayMusic, 2.5)];
    assert_eq!(sheet("Titled").unwrap(), titled);
    assert_eq!(read(Loader::new().sheet("Titled").header_line(3)).unwrap(), titled);
    let merged = [example("a", Intent::RateBook, 1.0), example("b", Intent::RateBook, 2.0)];
    assert_eq!(sheet("Merged").unwrap(), merged);
}

#[test]
fn a_sheet_is_chosen_only_if_no_other_could_be_meant() {
    assert_refused(read(Loader::new()), &["the sheets `Titled`, `Merged`", ".sheet("]);
    assert_refused(sheet("Train"), &["no sheet `Train`", "`Read me`"]);
    let flags = Loader::new().label("flag").load::<(), bool>(fixture("sheets.xlsx")).unwrap();
    assert_eq!(flags, [Example::new((), true)]);
}

#[test]
fn a_cell_with_no_value_is_named() {
    assert_refused(sheet("Unlabelled"), &["sheet `Unlabelled`, row 3, column `intent`", "#N/A"]);
    assert_refused(sheet("Broken"), &["row 2, column `weight`", "#DIV/0!"]);
    assert_refused(sheet("Formula"), &["row 2, column `text`", "formula"]);
    assert_refused(sheet("Repeated"), &["row 3", "repeats the header"]);
}

#[test]
fn typed_cells_keep_their_values() {
    let cell = |column: &str, schema: Value| {
        let loader = Loader::new().label(column).label_schema(Schema::from_json(schema)?);
        Ok(loader.load::<(), Value>(fixture("sheets.xlsx"))?.remove(0).expected)
    };
    let text = || json!({"type": "string"});
    let formatted = |format: &str| json!({"type": "string", "format": format});
    assert_eq!(cell("day", formatted("date")).unwrap(), "2026-03-04");
    assert_eq!(cell("day", text()).unwrap(), "2026-03-04");
    assert_eq!(cell("day", formatted("partial-date-time")).unwrap(), "2026-03-04T00:00:00");
    assert_eq!(cell("moment", text()).unwrap(), "2026-03-04T13:30:05");
    assert_eq!(cell("clock", text()).unwrap(), "09:15:00");
    assert_refused(cell("moment", formatted("date")), &["13:30:05"]);
    assert_refused(cell("card", text()), &["15 digits"]);
    assert_refused(cell("span", json!({"type": "number"})), &["duration"]);
}

#[test]
fn a_huge_or_damaged_workbook_is_refused() {
    assert_refused(read(Loader::new().max_unpacked_bytes(1000)), &["more than 1000 bytes"]);
    let file = std::fs::read(fixture("sheets.xlsx")).unwrap();
    let parse = |bytes: &[u8]| -> Result<Vec<ExampleOf<Classify>>> {
        Loader::new().sheet("Merged").parse(bytes, FileFormat::Xlsx)
    };
    assert_refused(parse(&file[..file.len() / 2]), &["damaged"]);
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..50 {
        let mut bytes = file.clone();
        bytes[random.usize(..file.len())] ^= 1 << random.u8(..8);
        assert!(parse(&bytes).map_or(true, |examples| examples == parse(&file).unwrap()));
    }
}
