//! Extraction with `Quote` and with `String`: `cargo bench -p dspy --bench extraction -- FOLDER ROWS`.
//!
//! The folder has `snips/test.jsonl`, `snips/labels.json` and `squad/test.jsonl`. The model is the
//! one in `DSPY_MODEL`. Each answer is printed as a line of JSON, which `extraction.py` scores
//! beside LangExtract's. With no arguments, it times `Chunked` on long texts and needs no model.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use dspy::prelude::*;
use dspy::serde_json::{Value, json};
use dspy::testing::Scripted;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[signature]
struct Slot<T> {
    slot: String,
    value: T,
}

/// Declares both tasks, with this type for the extracted text.
macro_rules! tasks {
    ($fill:ident, $answer:ident, $text:ty $(, $option:ident)?) => {
        /// Extract the slots that the text fills, in order of appearance.
        #[signature]
        struct $fill {
            #[input] slot_names: Vec<String>,
            #[input] text: String,
            #[output($($option = text)?)] slots: Vec<Slot<$text>>,
        }

        /// Extract the shortest span of the passage that answers the question.
        #[signature]
        struct $answer {
            #[input] passage: String,
            #[input] question: String,
            #[output($($option = passage)?)] answer: $text,
        }
    };
}

tasks!(FillQuotes, AnswerQuote, Quote, quotes);
tasks!(FillStrings, AnswerString, String);

#[derive(Deserialize)]
struct Utterance {
    text: String,
    intent: String,
}

#[derive(Deserialize)]
struct Question {
    passage: String,
    question: String,
}

fn rows<T: DeserializeOwned>(path: &Path, count: usize) -> Result<Vec<T>> {
    let text = std::fs::read_to_string(path)?;
    text.lines().take(count).map(|line| Ok(serde_json::from_str(line)?)).collect()
}

/// A value of the signature's own types, which are the same in JSON for quotes and for strings.
fn typed<T: DeserializeOwned>(value: &impl Serialize) -> Result<T> {
    Ok(serde_json::from_value(serde_json::to_value(value)?)?)
}

async fn run<S: Signature>(
    cx: &Context,
    [task, system]: [&str; 2],
    predict: Predict<S>,
    inputs: &[Value],
) -> Result<()> {
    for (row, input) in inputs.iter().enumerate() {
        let result = predict.call(cx, typed(input)?).await;
        let attempts = result.as_ref().map_or_else(Error::attempts, Prediction::attempts);
        let usage = result.as_ref().map_or_else(Error::usage, Prediction::usage);
        let line = json!({
            "task": task,
            "system": system,
            "row": row,
            "output": result.as_ref().ok(),
            "error": result.as_ref().err().map(Error::to_string),
            "attempts": attempts.len(),
            "tokens": usage.total_tokens(),
        });
        println!("{line}");
    }
    Ok(())
}

/// A predictor with the one example that LangExtract is given too.
fn with_demo<S: Signature>((input, output): &(Value, Value)) -> Result<Predict<S>> {
    Ok(Predict::new().demo(typed(input)?, typed(output)?))
}

async fn measure_quality(folder: &Path, count: usize) -> Result<()> {
    let lm = Lm::from_env()?.to_builder().temperature(0.0).max_tokens(200);
    let cx = Context::new(lm.timeout(Duration::from_secs(1800)).build()?);

    let slot_names: HashMap<String, Vec<String>> =
        serde_json::from_slice(&std::fs::read(folder.join("snips/labels.json"))?)?;
    let utterances: Vec<_> = rows::<Utterance>(&folder.join("snips/test.jsonl"), count)?
        .iter()
        .map(|row| json!({ "slot_names": slot_names[&row.intent], "text": row.text }))
        .collect();
    let demo = (
        json!({ "slot_names": ["city", "day", "vehicle"], "text": "Get me a taxi to New Velm" }),
        json!({ "slots": [
            { "slot": "vehicle", "value": "taxi" },
            { "slot": "city", "value": "New Velm" },
        ] }),
    );
    run(&cx, ["snips", "Quote"], with_demo::<FillQuotes>(&demo)?, &utterances).await?;
    run(&cx, ["snips", "String"], with_demo::<FillStrings>(&demo)?, &utterances).await?;

    let questions: Vec<_> = rows::<Question>(&folder.join("squad/test.jsonl"), count)?
        .iter()
        .map(|row| json!({ "passage": row.passage, "question": row.question }))
        .collect();
    let demo = (
        json!({
            "passage": "The ferry to Velm has run on batteries since 2019.",
            "question": "What powers the ferry?",
        }),
        json!({ "answer": "batteries" }),
    );
    run(&cx, ["squad", "Quote"], with_demo::<AnswerQuote>(&demo)?, &questions).await?;
    run(&cx, ["squad", "String"], with_demo::<AnswerString>(&demo)?, &questions).await
}

async fn measure_long_texts() -> Result<()> {
    sig!(Codes: text -> #[field(quotes = text)] codes: Vec<Quote>);
    let model = Scripted::new().keep_requests(0).stub_with::<Codes>(|input| {
        let codes = input.text.split(' ').filter(|word| word.starts_with('#'));
        CodesOutput { codes: codes.map(Quote::new).collect() }
    });
    let chunked = Chunked::new(Predict::<Codes>::new(), |input| &mut input.text);
    let filler = "The committee met on Tuesday, and agreed that more work was needed. ".repeat(14);
    for paragraphs in [1000, 10_000] {
        let text: String = (0..paragraphs)
            .map(|number| format!("{filler}See #{number} for the café's details.\n\n"))
            .collect();
        let megabytes = text.len() as f64 / 1e6;
        let started = Instant::now();
        let out = chunked.call(&model.context(), CodesInput::new(text)).await?;
        let pieces = out.attempts().len();
        assert_eq!(out.codes.len(), paragraphs);
        println!("{megabytes:.1} MB in {pieces} pieces: {:.2?}", started.elapsed());
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match &arguments[..] {
        [folder, rows] => {
            measure_quality(folder.as_ref(), rows.parse().map_err(Error::other)?).await
        }
        _ => measure_long_texts().await,
    }
}
