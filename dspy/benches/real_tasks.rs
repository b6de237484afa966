//! The optimizers on public data, with real models behind OpenAI-compatible servers.
//!
//! `cargo bench -p dspy --bench real_tasks -- DATASETS CACHE MODEL PROPOSER TASK OPTIMIZER [CALLS]`
//!
//! A model is given as `NAME@URL`. `DATASETS` has the folders `snips` and `banking77`, each with `train.jsonl`, `val.jsonl` and
//! `test.jsonl`. Replies are kept in the folder `CACHE`. The task is `snips`, `banking77` or `queues`.
//! In `queues`, SNIPS's messages go to queues whose names only the feedback and the labels give away.
//! `real_tasks.py` runs Python DSPy's GEPA on that task.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use dspy::lm::LmBuilder;
use dspy::optimize::BoxAlgorithm;
use dspy::prelude::*;
use dspy::serde_json::{Value, json};
use dspy::{Dynamic, Optimizer};

const USAGE: &str = "usage: real_tasks DATASETS CACHE MODEL PROPOSER \
                     snips|banking77|queues mipro|knn|gepa|copro [CALLS]";
const QUEUES: [(&str, &str); 5] = [
    ("GetWeather", "forecast"),
    ("BookRestaurant", "dining"),
    ("PlayMusic", "jukebox"),
    ("RateBook", "reviews"),
    ("SearchScreeningEvent", "cinema"),
];

type Ex = Example<Value, Value>;

struct Task {
    program: Predict<Dynamic>,
    train: Vec<Ex>,
    val: Vec<Ex>,
    test: Vec<Ex>,
}

/// The text and the label of each row of a split.
fn rows(folder: &Path, split: &str, label: &str) -> Result<Vec<(Value, Value)>> {
    let text = std::fs::read_to_string(folder.join(format!("{split}.jsonl")))?;
    let mut rows = Vec::new();
    for line in text.lines() {
        let mut row: Value = dspy::serde_json::from_str(line)?;
        rows.push((row["text"].take(), row[label].take()));
    }
    Ok(rows)
}

/// A choice among the labels, with the first rows of each split.
fn classification(folder: &Path, label: &str, sizes: [usize; 3]) -> Result<Task> {
    let split = |name, size| -> Result<Vec<Ex>> {
        let example =
            |(text, label)| Example::new(json!({ "text": text }), json!({ "intent": label }));
        Ok(rows(folder, name, label)?.into_iter().take(size).map(example).collect())
    };
    let all_rows = rows(folder, "train", label)?;
    let labels: BTreeSet<_> = all_rows.iter().filter_map(|(_, label)| label.as_str()).collect();
    let choices: Vec<_> = labels.iter().map(|label| format!("'{label}'")).collect();
    let program = Predict::parse(&format!("text -> intent: Literal[{}]", choices.join(", ")))?;
    Ok(Task {
        program: program.instruction("What does the user want to do?"),
        train: split("train", sizes[0])?,
        val: split("val", sizes[1])?,
        test: split("test", sizes[2])?,
    })
}

fn queues(folder: &Path) -> Result<Task> {
    let example = |(text, intent): (Value, Value)| {
        let (_, queue) = QUEUES.into_iter().find(|(known, _)| intent == *known)?;
        Some(Example::new(json!({ "text": text }), json!({ "queue": queue })))
    };
    let split = |name, size| -> Result<Vec<Ex>> {
        Ok(rows(folder, name, "intent")?.into_iter().filter_map(example).take(size).collect())
    };
    let program = Predict::parse("text -> queue")?;
    Ok(Task {
        program: program.instruction("Name the queue that handles this message."),
        train: split("train", 30)?,
        val: split("val", 30)?,
        test: split("test", 40)?,
    })
}

fn metric(example: &Ex, out: &Value) -> Score {
    let Some(queue) = example.expected["queue"].as_str() else {
        return Score::from(example.expected == *out);
    };
    if out["queue"].as_str().is_some_and(|given| given.trim().eq_ignore_ascii_case(queue)) {
        Score::new(1.0).feedback("Right.")
    } else {
        Score::new(0.0).feedback(format!("Wrong. The queue is \"{queue}\"."))
    }
}

fn optimizer(
    name: &str,
    proposer: Lm,
) -> Result<Optimizer<'static, BoxAlgorithm, Value, Value, Value>> {
    Ok(match name {
        "mipro" => Mipro::new(metric).proposer_lm(proposer).boxed(),
        "gepa" => Gepa::new(metric).proposer_lm(proposer).boxed(),
        "copro" => Copro::new(metric).proposer_lm(proposer).boxed(),
        "knn" => KnnFewShot::new(metric).boxed(),
        _ => return Err(Error::other(USAGE)),
    })
}

fn model(name_and_url: &str) -> Result<LmBuilder> {
    let (name, url) = name_and_url.split_once('@').ok_or_else(|| Error::other(USAGE))?;
    let builder = Lm::builder(format!("openai-compatible/{name}")).base_url(url);
    Ok(builder.timeout(Duration::from_secs(1800)).seed(0))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [datasets, cache, task_model, proposer_model, task, name, calls @ ..] = &arguments[..]
    else {
        println!("{USAGE}");
        return Ok(());
    };
    let datasets = Path::new(datasets);
    let Task { mut program, train, val, test } = match task.as_str() {
        "snips" => classification(&datasets.join("snips"), "intent", [70, 70, 140])?,
        "banking77" => classification(&datasets.join("banking77"), "label", [300, 40, 100])?,
        "queues" => queues(&datasets.join("snips"))?,
        _ => return Err(Error::other(USAGE)),
    };
    let task_lm = model(task_model)?.temperature(0.0).max_tokens(40).build()?;
    let cx = Context::new(task_lm).with_cache(Cache::disk(cache)?);
    // The smallest models ramble, and their instructions are not what wins the classifications.
    let proposal_tokens = if task == "queues" { 700 } else { 120 };
    let proposer = model(proposer_model)?.max_tokens(proposal_tokens).build()?;
    let mut optimizer = optimizer(name, proposer)?.concurrency(1);
    if let Some(calls) = calls.first() {
        optimizer = optimizer.budget(Budget::calls(calls.parse().map_err(Error::other)?));
    }

    let run = optimizer.compile(&cx, &mut program, &train, &val).await?;
    for (index, trial) in run.trials.iter().enumerate() {
        let Some(tuning) = trial.state.get("self") else { continue };
        let score = trial.score.mean;
        let demos = tuning.nearest.as_ref().map_or(tuning.demos.len(), |nearest| nearest.k);
        let kind = if tuning.nearest.is_some() { "nearest" } else { "fixed" };
        let instruction = &tuning.instruction;
        println!(
            "{index}: {score:.2} on {}, {demos} {kind} demos, {instruction:?}",
            trial.examples
        );
    }
    println!("{run}\nTrial {} was returned, after {} runs", run.best, run.runs);
    let report = Evaluate::new(metric).concurrency(1).run(&cx, &program, &test).await?;
    println!("On {} test rows: {:.1}%", test.len(), 100.0 * report.score());
    Ok(())
}
