//! Files as pandas, NumPy, Hugging Face and gzip write them.

use dspy::data::{FileFormat, Loader, load};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::{assert_refused, fixture};

#[signature]
enum Kind {
    Bug,
    FeatureRequest,
    Question,
}

#[signature]
struct Text {
    text: String,
}

#[signature]
struct Ticket {
    kind: Kind,
    count: u32,
    price: f64,
    #[schemars(extend("format" = "date"))]
    due: String,
    urgent: bool,
    tags: Vec<String>,
    note: Option<String>,
}

sig!(Qa: question -> answer);

fn qa(loader: Loader, json: &str) -> Result<Value> {
    let examples: Vec<ExampleOf<Qa>> = loader.parse(json, FileFormat::Json)?;
    Ok(examples.iter().map(|row| json!([row.input.question, row.expected.answer])).collect())
}

fn label(schema: Value, content: String, format: FileFormat) -> Result<Value> {
    let loader = Loader::new().label_schema(Schema::from_json(schema)?);
    Ok(loader.parse::<(), Value>(content, format)?.remove(0).expected)
}

#[test]
fn every_tool_gives_the_same_tickets() {
    let clean: Vec<Example<Text, Ticket>> = load(fixture("ticket_pandas.csv")).unwrap();
    assert_eq!(clean.len(), 3);
    assert_eq!(
        json!(clean[1].expected),
        json!({"kind": "feature_request", "count": 3, "price": 0.25, "due": "2026-11-25", "urgent": false, "tags": ["ui"], "note": null})
    );
    let mut names = vec!["gz.jsonl.gz", "nan.jsonl", "pandas_default.json", "pandas_iso.jsonl"];
    if cfg!(feature = "parquet") {
        names.extend(["gzip.parquet", "lz4.parquet", "pandas.parquet"]);
    }
    if cfg!(feature = "xlsx") {
        names.push("excel.xlsx");
    }
    for name in names {
        assert_eq!(
            load(fixture(&format!("ticket_{name}"))).as_ref().map_err(Error::to_string),
            Ok(&clean),
            "{name}"
        );
    }
}

#[test]
fn a_table_in_one_object_gives_its_rows() {
    for json in [
        r#"{"question": {"0": "q1", "1": "q2"}, "answer": {"1": "b", "0": "a"}}"#,
        r#"{"question": {"x": "q1", "y": "q2"}, "answer": {"x": "a", "y": "b"}}"#,
        r#"{"question": ["q1", "q2"], "answer": ["a", "b"]}"#,
        r#"{"7": {"question": "q1", "answer": "a"}, "3": {"question": "q2", "answer": "b"}}"#,
        r#"{"columns": ["question", "answer"], "index": [0, 1], "data": [["q1", "a"], ["q2", "b"]]}"#,
        r#"{"version": 1, "authors": [{"name": "x"}], "data": [{"question": "q1", "answer": "a"}, {"question": "q2", "answer": "b"}]}"#,
    ] {
        assert_eq!(qa(Loader::new(), json).unwrap(), json!([["q1", "a"], ["q2", "b"]]), "{json}");
    }
    for (json, cause) in [
        (r#"{"question": ["q1", "q2"], "answer": ["a"]}"#, "has 1 values"),
        (r#"{"question": {"0": "q1"}, "answer": {"0": "a", "1": "b"}}"#, "row ids"),
        (r#"{"question": {"0": "q1", "0": "q2"}, "answer": {"0": "a", "0": "b"}}"#, "row ids"),
        (r#"{"data": [{"question": "q1", "answer": "a"}, {"question": "q2"}]}"#, "row 2"),
    ] {
        assert_refused(qa(Loader::new(), json), &[cause]);
    }
}

#[test]
fn an_object_with_two_readings_is_refused() {
    let parts = r#"{"train": [{"question": "q1", "answer": "a"}], "test": [{"question": "q2", "answer": "b"}]}"#;
    assert_refused(qa(Loader::new(), parts), &["`train`, `test`", "rows_key"]);
    assert_eq!(qa(Loader::new().rows_key("test"), parts).unwrap(), json!([["q2", "b"]]));
    assert_refused(qa(Loader::new().rows_key("dev"), parts), &["no list under `dev`"]);

    let untyped = |json| Loader::new().parse::<Value, ()>(json, FileFormat::Json);
    assert_refused(untyped(r#"{"data": [{"a": 1}, {"a": 2}]}"#), &["single row or a whole table"]);
    assert_eq!(untyped(r#"{"input": {"a": 1}, "expected": {"a": 2}}"#).unwrap().len(), 1);

    sig!(Tag: tokens: Vec<String> -> tags: Vec<String>);
    let row = r#"{"tokens": ["a", "b"], "tags": ["x", "y"]}"#;
    let examples: Vec<ExampleOf<Tag>> = Loader::new().parse(row, FileFormat::Json).unwrap();
    assert_eq!(examples[0].expected.tags, ["x", "y"]);
}

#[test]
fn nested_nulls_and_classes_are_read() {
    #[signature]
    struct Entity {
        name: String,
        kind: Kind,
        #[field(default)]
        score: f64,
        #[field(default)]
        aliases: Vec<String>,
    }
    sig!(Extract: text -> entities: Vec<Entity>);
    let entities = |name| {
        json!(load::<ExtractInput, ExtractOutput>(fixture(name)).unwrap()[0].expected.entities)
    };
    let expected = json!([
        {"name": "x", "kind": "bug", "score": 0.5, "aliases": []},
        {"name": "y", "kind": "question", "score": 0.0, "aliases": ["z"]},
    ]);
    assert_eq!(entities("nest_hf.jsonl"), expected);
    if cfg!(feature = "parquet") {
        assert_eq!(entities("nest_hf_classlabel.parquet")[0]["kind"], "question");
    }
}

#[test]
fn a_timestamp_is_a_date_only_at_midnight_and_in_a_known_unit() {
    let read = |format: &str, value: Value| {
        let schema = json!({"type": "array", "items": {"type": "string", "format": format}});
        let row = json!([{"label": [value]}]).to_string();
        label(schema, row, FileFormat::Json).map(|list| list[0].clone())
    };
    for (value, date) in [
        (json!(1_709_164_800_000_i64), "2024-02-29"),
        (json!(-2_203_891_200_000_i64), "1900-03-01"),
        (json!("2026-03-04T00:00:00.000Z"), "2026-03-04"),
        (json!("2026-03-04 00:00:00+01:00"), "2026-03-04"),
    ] {
        assert_eq!(read("date", value).unwrap(), date);
    }
    assert_eq!(
        read("date-time", json!(1_772_631_005_250_i64)).unwrap(),
        "2026-03-04T13:30:05.250Z"
    );
    assert_refused(read("date", json!(1_772_631_005_250_i64)), &["13:30:05"]);
    assert_refused(read("date", json!("2026-03-04T00:00:00.001")), &["00.001"]);
    for other_unit in [20_260_304, 1_728_000_000, 1_772_582_400_000_000_i64] {
        assert_refused(read("date", json!(other_unit)), &["which unit"]);
    }
}

fn list_cell(cell: &str) -> Result<Value> {
    let csv = format!("id,label\n1,\"{}\"\n", cell.replace('"', "\"\""));
    label(json!({"type": "array"}), csv, FileFormat::Csv)
}

#[test]
fn numpy_arrays_are_lists() {
    for (cell, expected) in [
        ("['red' 'blue']", json!(["red", "blue"])),
        ("['a b' \"it's\"\n 'c\\'] \\\\']", json!(["a b", "it's", "c'] \\"])),
        ("['a\\xa0b' 'c\\nd' '\\U0001f600']", json!(["a\u{a0}b", "c\nd", "😀"])),
        ("['a', \"it's\\xa0hot\"]", json!(["a", "it's\u{a0}hot"])),
        ("[ 1 -2 30]", json!([1, -2, 30])),
        ("[0.5 1.e-02 2.]", json!([0.5, 0.01, 2])),
        ("[[ True False]\n [False  True]]", json!([[true, false], [false, true]])),
        (
            "[{'a': array(['x', 'y'], dtype=object)}\n {'a': None}]",
            json!([{"a": ["x", "y"]}, {"a": null}]),
        ),
        ("[np.str_('a'), np.float64(0.5)]", json!(["a", 0.5])),
    ] {
        assert_eq!(list_cell(cell).map_err(|error| error.to_string()), Ok(expected), "{cell}");
    }
    for cell in ["[1 2 ... 9]", "[1, 2, ..., 9]", "['a' 'b', 'c']", "['a' 'b'", "[New York]"] {
        assert_refused(list_cell(cell), &["line 2"]);
    }
}

#[test]
fn any_words_survive_numpy_and_nan() {
    let mut random = fastrand::Rng::with_seed(6);
    let pieces = ["NaN", " ", "'", "\"", "\\", ",", "]", "[", "é", "array("];
    for _ in 0..300 {
        let mut word =
            || (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
        let words = [word(), word()];
        let quoted = words
            .each_ref()
            .map(|word| format!("'{}'", word.replace('\\', "\\\\").replace('\'', "\\'")));
        assert_eq!(list_cell(&format!("[{}]", quoted.join(" "))).unwrap(), json!(words));
        let row = format!(r#"[{{"label": [{}, NaN, {}]}}]"#, json!(words[0]), json!(words[1]));
        let list = label(json!({"type": "array"}), row, FileFormat::Json).unwrap();
        assert_eq!(list, json!([words[0], null, words[1]]));
        // Whatever this gives, it must not panic.
        let _ = list_cell(&format!("[{}", words.concat()));
    }
}

#[test]
fn gzip_is_read_whole_and_up_to_a_limit() {
    let file = std::fs::read(fixture("ticket_gz.jsonl.gz")).unwrap();
    let read = |loader: Loader, bytes: &[u8]| loader.parse::<Text, Ticket>(bytes, FileFormat::Json);
    assert_eq!(read(Loader::new(), &file.repeat(2)).unwrap().len(), 6);
    assert_refused(read(Loader::new(), &file[..file.len() - 4]), &["gzip", "cut off"]);
    let small = Loader::new().max_unpacked_bytes(100);
    assert_refused(read(small, &file), &["more than 100 bytes", "max_unpacked_bytes"]);
}
