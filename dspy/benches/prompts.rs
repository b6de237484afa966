//! How well a prompt format does on SNIPS, and how many tokens it takes. prompts.py runs Python
//! DSPy on the same tasks.
//!
//! `cargo bench --bench prompts -- SERVER SNIPS_FILE intent|slots ROWS [SCHEMA_FORMAT]`
//!
//! `SERVER` is an address such as `http://127.0.0.1:8080/v1`, or `local` with that feature. A row is
//! `{"text": ..., "intent": ..., "slots": [{"slot": ..., "value": ...}]}`, and a `labels.json` beside
//! the file lists the slots of each intent. It prints the totals after each row, so a slow run can
//! be stopped early.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::Path;

use dspy::Dynamic;
use dspy::prelude::*;
use serde_json::{Value, json};

const USAGE: &str = "usage: prompts SERVER SNIPS_FILE intent|slots ROWS [SCHEMA_FORMAT]";

#[derive(Debug, Default)]
struct Totals {
    rows: usize,
    failed: usize,
    right: usize,
    given: usize,
    expected: usize,
    prompt_tokens: u64,
}

impl Totals {
    fn add(&mut self, given: &[String], mut expected: Vec<String>) {
        self.rows += 1;
        self.given += given.len();
        self.expected += expected.len();
        for item in given {
            if let Some(index) = expected.iter().position(|wanted| wanted == item) {
                expected.swap_remove(index);
                self.right += 1;
            }
        }
    }

    fn f1(&self) -> f64 {
        2.0 * self.right as f64 / (self.given + self.expected) as f64
    }
}

/// An object that requires all of these fields.
fn object(fields: Value) -> Value {
    let names: Vec<_> = fields.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    json!({"type": "object", "properties": fields, "required": names})
}

fn predictor(task: &str, labels: &Path) -> Result<Predict<Dynamic>> {
    let slots_by_intent: BTreeMap<String, Vec<String>> =
        serde_json::from_str(&read_to_string(labels)?)?;
    let intents: Vec<_> = slots_by_intent.keys().collect();
    let slot_names: BTreeSet<_> = slots_by_intent.values().flatten().collect();
    let slot = object(json!({"slot": {"enum": slot_names}, "value": {"type": "string"}}));
    let (instruction, output) = match task {
        "intent" => ("What does the user want to do?", json!({"intent": {"enum": intents}})),
        "slots" => (
            "Extract the slots that the request mentions. Copy each value from the text.",
            json!({"slots": {"type": "array", "items": slot}}),
        ),
        _ => return Err(Error::other(USAGE)),
    };
    let input = Schema::from_json(object(json!({"text": {"type": "string"}})))?;
    let output = Schema::from_json(object(output))?;
    Ok(Predict::<Dynamic>::from_schemas(input, output)?.instruction(instruction))
}

/// What is scored of an answer: its intent, or its pairs of slot and value.
fn items(task: &str, answer: &Value) -> Vec<String> {
    match &answer[task] {
        Value::Array(slots) => {
            let pair = |slot: &Value| format!("{} {}", slot["slot"], slot["value"]).to_lowercase();
            slots.iter().map(pair).collect()
        }
        intent => vec![intent.to_string()],
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let [server, file, task, row_count, format @ ..] = &args[..] else {
        println!("{USAGE}");
        return Ok(());
    };
    let format = serde_json::from_value(format.first().map_or("auto", String::as_str).into())?;
    let labels = Path::new(file).with_file_name("labels.json");
    let predict = predictor(task, &labels)?.schema_format(format);
    let lm = match &server[..] {
        "local" => Lm::builder("local"),
        url => Lm::builder("openai-compatible/model").base_url(url),
    };
    let cx = Context::new(lm.temperature(0.0).max_tokens(200).build()?);

    let mut totals = Totals::default();
    for line in read_to_string(file)?.lines().take(row_count.parse().map_err(Error::other)?) {
        let row: Value = serde_json::from_str(line)?;
        let (given, usage) = match predict.call(&cx, json!({"text": row["text"]})).await {
            Ok(answer) => (items(task, &answer), answer.usage()),
            Err(error) if error.raw_reply().is_some() => {
                eprintln!("{}: {error}", row["text"]);
                totals.failed += 1;
                (Vec::new(), error.usage())
            }
            Err(error) => return Err(error),
        };
        totals.add(&given, items(task, &row));
        totals.prompt_tokens += usage.input_tokens;
        println!("F1 {:.2} {totals:?}", totals.f1());
    }
    Ok(())
}
