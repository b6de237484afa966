//! A file written by pyarrow: see tests/python/write_parquet.py.

use dspy::data::{FileFormat, Loader};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::{Classify, ClassifyInput, Intent, assert_refused, example};

const FILE: &[u8] = include_bytes!("../../fixtures/rows.parquet");

fn column<Label>(name: &str) -> Result<Vec<Label>>
where
    Label: dspy::serde::de::DeserializeOwned + dspy::schemars::JsonSchema,
{
    let examples = Loader::new().label(name).parse::<(), Label>(FILE, FileFormat::Parquet)?;
    Ok(examples.into_iter().map(|example| example.expected).collect())
}

#[test]
fn rows_load_across_row_groups_and_codecs() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/rows.parquet");
    let examples: Vec<ExampleOf<Classify>> = dspy::data::load(path).unwrap();
    let expected = [
        example("Café \"5\"", Intent::RateBook, 0.1),
        example("007", Intent::PlayMusic, 2.0),
        example("", Intent::RateBook, 0.0),
    ];
    assert_eq!(examples, expected);
    let nested = Loader::new().rename("pair", "input").parse(FILE, FileFormat::Parquet);
    let nested: Vec<Example<ClassifyInput, ()>> = nested.unwrap();
    assert_eq!(nested[2].input.text, "nested");
}

#[test]
fn class_numbers_become_names_only_where_names_are_asked_for() {
    assert_eq!(column::<u8>("intent").unwrap(), [0, 1, 0]);
    assert_eq!(column::<String>("intent").unwrap(), ["RateBook", "PlayMusic", "RateBook"]);
    assert_eq!(column::<Vec<Intent>>("intents").unwrap()[0], [Intent::PlayMusic, Intent::RateBook]);
}

#[test]
fn every_type_keeps_its_value() {
    for (name, expected) in [
        ("big", json!([u64::MAX, 0, null])),
        ("price", json!(["-0.05", "12.50", null])),
        ("day", json!(["2026-03-04", "1969-12-31", null])),
        ("local", json!(["2026-03-04T12:00:00.25", "1969-12-31T23:59:59", null])),
        ("utc", json!(["2026-03-04T12:00:00.25Z", null, null])),
        ("slots", json!([[{"slot": "a", "at": 1}], [], null])),
        ("counts", json!([{"a": 1}, {}, null])),
    ] {
        let values: Value =
            column::<Value>(name).unwrap().iter().map(|row| row[name].clone()).collect();
        assert_eq!(values, expected);
    }
    assert_eq!(column::<Option<f64>>("price").unwrap(), [Some(-0.05), Some(12.5), None]);
}

#[test]
fn a_null_leaves_a_defaulted_field_out() {
    #[signature]
    struct Big {
        #[field(default = 7)]
        big: u64,
    }
    assert_eq!(column::<Big>("big").unwrap()[2].big, 7);
}

#[test]
fn bad_values_and_damaged_files_are_refused() {
    assert_eq!(column::<Option<f64>>("gap").unwrap()[1], None);
    assert_refused(column::<f64>("gap"), &["row 2, column `gap`"]);
    assert_refused(column::<u64>("big"), &["row 3, column `big`", "null"]);
    assert_refused(column::<String>("image"), &["row 1, column `image`", "bytes"]);
    let read = |bytes: &[u8]| -> Result<Vec<ExampleOf<Classify>>> {
        Loader::new().parse(bytes, FileFormat::Parquet)
    };
    assert_refused(read(&FILE[..FILE.len() - 1]), &["damaged"]);
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..100 {
        let mut bytes = FILE.to_vec();
        bytes[random.usize(..FILE.len())] ^= 1 << random.u8(..8);
        assert!(read(&bytes).map_or(true, |examples| examples.len() == 3));
    }
}
