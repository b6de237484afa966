//! JSON rows, and how columns become inputs and labels.

use dspy::data::{FileFormat, Loader, load};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::{Classify, ClassifyInput, Intent, assert_refused, example};

const ROW: &str = r#"{"id": 7, "text": "Five stars", "intent": "RateBook", "weight": 0.5}"#;

fn whole(text: &str) -> Result<Vec<ExampleOf<Classify>>> {
    Loader::new().parse(text, FileFormat::Json)
}

fn labels<Label>(loader: Loader, text: &str) -> Result<Vec<Label>>
where
    Label: dspy::serde::de::DeserializeOwned + dspy::schemars::JsonSchema,
{
    let examples = loader.parse::<ClassifyInput, Label>(text, FileFormat::Json)?;
    Ok(examples.into_iter().map(|example| example.expected).collect())
}

#[test]
fn lines_lists_and_nested_rows_give_the_same_examples() {
    let expected = vec![example("Five stars", Intent::RateBook, 0.5); 2];
    let nested = serde_json::to_string(&expected[0]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("a.jsonl", format!("{ROW}\n{ROW}\n")),
        ("a.JSONL", format!("\u{FEFF}{ROW}\r\n\r\n{nested}")),
        ("lines.json", format!("{ROW}\n{ROW}")),
        ("list.json", format!("[\n{ROW},\n{ROW}\n]")),
        ("pretty.json", serde_json::to_string_pretty(&expected).unwrap()),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let examples: Vec<ExampleOf<Classify>> = load(&path).unwrap();
        assert_eq!(examples, expected, "{name}");
    }
}

#[test]
fn a_bad_row_names_its_file_line_column_and_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("train.jsonl");
    let read = || load::<Value, super::ClassifyOutput>(&path);
    assert_eq!(read().unwrap_err().kind(), ErrorKind::Io);
    std::fs::write(&path, format!("{ROW}\n\n{}", ROW.replace("0.5", "-1"))).unwrap();
    assert_eq!(read().unwrap_err().kind(), ErrorKind::Load);
    assert_refused(read(), &["train.jsonl, line 3, column `weight`: expected", "found -1"]);
    assert_refused(whole(&format!("[{ROW},\n7]")), &["line 2", "JSON object"]);
    assert_refused(whole(" \n"), &["no rows"]);
    assert_refused(load::<Value, ()>("book.xls"), &["extension"]);
}

#[test]
fn a_file_is_not_repaired_as_a_reply_would_be() {
    for bad in [
        ROW.replace('"', "'"),
        ROW.replace('}', ",}"),
        ROW.replace('}', ""),
        ROW.replace("Five", r"C:\Maps"),
        ROW.replace("0.5", "Infinity"),
        ROW.replace('}', r#", "weight": 2}"#),
        format!("// {ROW}"),
    ] {
        assert_refused(whole(&format!("{ROW}\n{bad}\n{ROW}")), &["line 2"]);
    }
}

#[test]
fn any_text_survives_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["\"", "'", "\\", " ", "\n", "a", "u0041", ",", ":", "}", "#", "//", "é", "null"];
    for _ in 0..500 {
        let text: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        let row = json!({"text": text, "intent": "play_music", "weight": 1}).to_string();
        assert_eq!(whole(&row).unwrap()[0].input.text, text);
    }
}

#[test]
fn a_label_may_be_any_type() {
    #[signature]
    struct JustIntent {
        intent: Intent,
    }
    let plain = Loader::new;
    let named = || Loader::new().label("Intent");
    assert_eq!(labels::<JustIntent>(plain(), ROW).unwrap()[0].intent, Intent::RateBook);
    assert_eq!(labels::<Intent>(named(), ROW).unwrap(), [Intent::RateBook]);
    assert_eq!(labels::<()>(plain(), ROW).unwrap().len(), 1);
    assert_eq!(labels::<Value>(named(), ROW).unwrap(), [json!({"intent": "RateBook"})]);
    assert_eq!(labels::<u8>(plain(), r#"{"id": 1, "text": "a", "label": 2}"#).unwrap(), [2]);
    assert_eq!(labels::<u8>(plain(), r#"{"text": "a", "stars": 2}"#).unwrap(), [2]);
    let nested = r#"{"input": {"text": "a"}, "expected": ["x"]}"#;
    assert_eq!(labels::<Vec<String>>(plain(), nested).unwrap(), [["x"]]);
    assert_eq!(labels::<Value>(plain(), nested).unwrap(), [json!(["x"])]);
    assert_refused(labels::<Intent>(plain(), ROW), &["`intent`", ".label("]);
    assert_refused(labels::<u8>(plain(), r#"{"id": 1, "text": "a"}"#), &[".label("]);
}

#[test]
fn a_missing_output_points_to_partial_labels() {
    let nested = r#"{"input": {"text": "a"}, "expected": {"intent": "rate_book"}}"#;
    for row in [r#"{"text": "a", "intent": "rate_book"}"#, nested] {
        assert_refused(whole(row), &["line 1", "weight", "Example<Input, Label>"]);
    }
}

#[test]
fn optional_labels_never_hide_a_misnamed_column() {
    #[signature]
    struct Maybe {
        #[field(default)]
        answer: Option<String>,
    }
    let read = |loader, text| labels::<Maybe>(loader, text);
    let rows = r#"{"text": "a", "answer": "x"} {"text": "b", "answr": "y"}"#;
    assert_refused(read(Loader::new(), rows), &["`answr`", "resembles `answer`"]);
    assert_eq!(read(Loader::new().ignore("answr"), rows).unwrap()[1].answer, None);
    let renamed = read(Loader::new().rename("answr", "answer"), rows).unwrap();
    assert_eq!(renamed[1].answer.as_deref(), Some("y"));
    assert_refused(read(Loader::new(), ROW), &["no row has", "`answer`"]);
    assert_refused(read(Loader::new().rename("gold", "answer"), ROW), &["`gold` to rename"]);
}

#[test]
fn a_renamed_column_replaces_its_namesake() {
    let row = r#"{"text": "a", "label": 1, "label_text": "play music"}"#;
    let loader = Loader::new().rename("label_text", "label");
    assert_eq!(labels::<Intent>(loader, row).unwrap(), [Intent::PlayMusic]);
}

#[test]
fn a_name_on_both_sides_never_copies_the_input_into_the_label() {
    let read = |text| labels::<ClassifyInput>(Loader::new(), text);
    assert_refused(read(r#"{"text": "teh"}"#), &["`expected.text`"]);
    for row in [
        r#"{"input": {"text": "teh"}, "expected": {"text": "the"}}"#,
        r#"{"text": "teh", "expected.text": "the"}"#,
    ] {
        assert_eq!(read(row).unwrap()[0].text, "the");
    }
}

#[test]
fn fields_may_be_named_input_and_expected() {
    sig!(Echo: input -> expected);
    let rows = r#"{"input": "a", "expected": "b"}
        {"input": {"input": "a"}, "expected": {"expected": "b"}}"#;
    let examples: Vec<ExampleOf<Echo>> = Loader::new().parse(rows, FileFormat::Json).unwrap();
    let expected = Example::new(EchoInput::new("a"), EchoOutput { expected: "b".into() });
    assert_eq!(examples, [expected.clone(), expected]);
}

#[test]
fn run_time_signatures_load_as_values() {
    let read = |loader: Loader| loader.parse::<Value, Value>(ROW, FileFormat::Json);
    assert_refused(read(Loader::new()), &[".label("]);
    let named = read(Loader::new().ignore("id").label("intent").label("weight")).unwrap();
    let input = json!({"text": "Five stars"});
    assert_eq!(named, [Example::new(input.clone(), json!({"intent": "RateBook", "weight": 0.5}))]);
    let loader = Loader::new()
        .input_schema(Schema::of::<ClassifyInput>())
        .label_schema(Schema::of::<super::ClassifyOutput>());
    let expected = json!({"intent": "rate_book", "weight": 0.5});
    assert_eq!(read(loader).unwrap(), [Example::new(input, expected)]);
}

#[test]
#[ignore = "needs DSPY_TEST_DATA"]
fn public_data_sets_load() {
    sig!(Slots: text -> intent, slots: Vec<std::collections::BTreeMap<String, String>>);
    sig!(Sum: question -> answer: i64);
    let data = std::path::PathBuf::from(std::env::var("DSPY_TEST_DATA").unwrap()).join("datasets");
    let snips: Vec<ExampleOf<Slots>> = load(data.join("snips/train.jsonl")).unwrap();
    let sums: Vec<ExampleOf<Sum>> = load(data.join("gsm8k/train.jsonl")).unwrap();
    assert_eq!((snips.len(), sums.len(), sums[0].expected.answer), (300, 300, 59616));
    let banking: Vec<Example<ClassifyInput, String>> =
        load(data.join("banking77/original_slice.csv")).unwrap();
    let classes: std::collections::HashSet<_> = banking.iter().map(|row| &row.expected).collect();
    assert_eq!((banking.len(), classes.len()), (236, 77));
    assert!(banking.iter().any(|row| row.input.text.contains('\n')));
    assert!(banking.iter().any(|row| row.input.text.contains('"')));
}
