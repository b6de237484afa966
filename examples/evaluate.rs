//! Scores a model on a data file, and writes the report as a page: `report.html`.
//!
//! `cargo run --release --example evaluate -- [FILE INPUT_COLUMNS LABEL_COLUMN [ROWS]]`
//!
//! For instance `test.jsonl passage,question answer 50`. With no file it uses a few rows of its own.

use std::collections::BTreeSet;

use dspy::data::{FileFormat, Loader};
use dspy::metrics::{exact_match, token_f1};
use dspy::prelude::*;
use dspy::serde_json::{Map, Value, json};

const DEFAULT_ROWS: usize = 20;
const MOST_CLASSES: usize = 100;
const PAGE: &str = "report.html";
const REVIEWS: &str = "review,sentiment
The kettle boils in a minute and looks lovely.,positive
It leaked on the second day.,negative
I wanted to hate it and could not.,positive
\"Wonderful, if you enjoy lukewarm tea.\",negative
Worth every penny.,positive
The lid came off in my hand.,negative";

type Row = Example<Value, Value>;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (file, inputs, label, rows) = match &arguments[..] {
        [] => (None, "review", "sentiment", DEFAULT_ROWS),
        [file, inputs, label] => (Some(file), &inputs[..], &label[..], DEFAULT_ROWS),
        [file, inputs, label, rows] => {
            (Some(file), &inputs[..], &label[..], rows.parse().map_err(Error::other)?)
        }
        _ => return Err(Error::other("usage: evaluate [FILE INPUT_COLUMNS LABEL_COLUMN [ROWS]]")),
    };
    let loader = inputs.split(',').fold(Loader::new().label(label), Loader::input);
    let mut data: Vec<Row> = match file {
        Some(file) => loader.load(file)?,
        None => loader.parse(REVIEWS, FileFormat::Csv)?,
    };

    let label_schema = schema_of(data.iter().map(|row| &row.expected[label]).collect());
    let is_free_text = label_schema["type"] == "string";
    let input_schema = |name: &str| match data.iter().all(|row| row.input[name].is_string()) {
        true => json!({"type": "string"}),
        false => json!({}),
    };
    let program = Predict::from_schemas(
        object(inputs.split(',').map(|name| (name, input_schema(name))))?,
        object([(label, label_schema)])?,
    )?;
    let metric = |row: &Row, out: &Value| match (&row.expected[label], &out[label]) {
        (Value::String(expected), Value::String(actual)) => {
            if is_free_text {
                token_f1(expected, actual)
            } else {
                exact_match(expected, actual)
            }
        }
        (expected, actual) => exact_match(expected, actual),
    };

    data.truncate(rows);
    let lm = dspy_examples::least_random(&dspy_examples::lm()?).max_tokens(64).build()?;
    let cx = Context::new(lm);
    let report = Evaluate::new(metric).concurrency(2).run(&cx, &program, &data).await?;
    report.save(PAGE)?;
    println!("{report}\n\nwrote {PAGE}");
    Ok(())
}

/// Whole numbers, a choice among labels that repeat, or else free text.
fn schema_of(labels: Vec<&Value>) -> Value {
    let classes: BTreeSet<_> = labels.iter().filter_map(|label| label.as_str()).collect();
    if labels.iter().all(|label| label.is_i64()) {
        json!({"type": "integer"})
    } else if (1..=MOST_CLASSES.min(labels.len() / 2)).contains(&classes.len()) {
        json!({"enum": classes})
    } else {
        json!({"type": "string"})
    }
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Schema> {
    let fields: Map<_, _> =
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let names: Vec<_> = fields.keys().collect();
    Schema::from_json(json!({"type": "object", "properties": fields, "required": names}))
}
