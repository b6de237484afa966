//! Calls and their corrections as a data set.

use std::collections::HashSet;
use std::fs;

use dspy::DataRow;
use dspy::prelude::*;
use dspy::testing::Scripted;
use tempfile::tempdir;

sig!(Qa: question -> answer);

const FROZEN: &str = include_str!("../../fixtures/row_v1.jsonl");

#[tokio::test]
async fn a_row_waits_for_its_correction_and_keeps_its_format() {
    let cx = Scripted::always(r#"{"answer": "Bergen"}"#).context();
    let input = QaInput::new("Capital of Norway?");
    let out = Predict::<Qa>::new().call(&cx, input.clone()).await.unwrap();
    let stored = serde_json::to_string_pretty(&out.to_row(&input).unwrap()).unwrap();

    let mut row: DataRow = serde_json::from_str(&stored).unwrap();
    assert!(!row.is_corrected());
    for answer in ["Olso", "Oslo"] {
        row = row.corrected(&QaOutput { answer: answer.into() }).unwrap();
    }
    let folder = tempdir().unwrap();
    let path = folder.path().join("calls.jsonl");
    row.append_to(&path).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), FROZEN);
    let examples: Vec<ExampleOf<Qa>> = dspy::data::load(&path).unwrap();
    assert_eq!(examples, [Example::new(input, QaOutput { answer: "Oslo".into() })]);

    let newer = FROZEN.replace(r#""version":1"#, r#""version":2"#);
    fs::write(&path, &newer).unwrap();
    let error = dspy::data::load::<QaInput, QaOutput>(&path).unwrap_err();
    assert!(error.to_string().contains("upgrade"), "{error}");
    assert!(serde_json::from_str::<DataRow>(&newer).is_err());
}

#[tokio::test]
async fn every_value_loads_as_it_was_written() {
    // The fields have the names of a row's own keys.
    #[signature]
    struct Odd {
        #[input]
        input: String,
        #[input]
        format: u64,
        #[output]
        expected: String,
        #[output]
        trace: HashSet<String>,
        #[output]
        output: Option<f32>,
    }
    let replies = [
        r#"{"expected": "", "trace": [], "output": null}"#,
        r#"{"expected": "NA\n#N/A", "trace": ["b", "a"], "output": 0.1}"#,
    ];
    let cx = Scripted::replies(replies).context();
    let folder = tempdir().unwrap();
    let path = folder.path().join("calls.jsonl");
    let mut written = Vec::new();
    for text in ["", "two\nlines"] {
        let input = OddInput { input: text.into(), format: u64::MAX };
        let out = Predict::<Odd>::new().call(&cx, input.clone()).await.unwrap();
        out.to_row(&input).unwrap().append_to(&path).unwrap();
        assert_eq!(out.to_row(&f64::NAN).unwrap_err().kind(), ErrorKind::Input);
        written.push(Example::new(input, out.into_inner()));
        assert_eq!(dspy::data::load::<OddInput, OddOutput>(&path).unwrap(), written);
    }
}

#[tokio::test]
async fn a_label_of_another_type_loads_too() {
    let cx = Scripted::always(r#"{"answer": "Bergen"}"#).context();
    let out = Predict::<Qa>::new().call(&cx, QaInput::new("?")).await.unwrap();
    let folder = tempdir().unwrap();
    let path = folder.path().join("calls.jsonl");
    out.to_row(&"a text").unwrap().corrected(&false).unwrap().append_to(&path).unwrap();
    let examples = dspy::data::load::<String, bool>(&path).unwrap();
    assert_eq!(examples, [Example::new("a text".into(), false)]);
}
