//! The optimizers on public data, with real models.
//!
//! `cargo bench -p dspy -F finetune --bench real_tasks -- DATASETS CACHE MODEL PROPOSER TASK OPTIMIZER [CALLS]`
//!
//! A model is a `local` one, or `NAME@URL` for an OpenAI-compatible server. `DATASETS` has the folders
//! `snips` and `banking77`, each with `train.jsonl`, `val.jsonl` and `test.jsonl`. Replies and adapters
//! are kept in the folder `CACHE`. The variable `SEED` sets the optimizer's seed, and `EPOCHS` the
//! length of fine-tuning.
//!
//! The tasks `snips` and `banking77` are classifications, and `slots` is SNIPS's slot extraction. In
//! `queues`, SNIPS's messages go to queues whose names only the feedback and the labels give away.
//! `real_tasks.py` runs Python DSPy's GEPA on that task.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use dspy::lm::LmBuilder;
use dspy::optimize::BoxAlgorithm;
use dspy::prelude::*;
use dspy::serde_json::{Value, json};
use dspy::{Dynamic, Optimizer};

const USAGE: &str = "usage: real_tasks DATASETS CACHE MODEL PROPOSER \
                     snips|banking77|slots|queues none|mipro|knn|gepa|copro|finetune [CALLS]";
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

fn slots(folder: &Path) -> Result<Task> {
    let split = |name, size| -> Result<Vec<Ex>> {
        let example =
            |(text, slots)| Example::new(json!({ "text": text }), json!({ "slots": slots }));
        Ok(rows(folder, name, "slots")?.into_iter().take(size).map(example).collect())
    };
    let by_intent: BTreeMap<String, Vec<String>> =
        dspy::serde_json::from_str(&std::fs::read_to_string(folder.join("labels.json"))?)?;
    let names: BTreeSet<_> = by_intent.into_values().flatten().collect();
    let object = |properties: Value| {
        let required =
            Vec::from_iter(properties.as_object().into_iter().flat_map(|all| all.keys()));
        json!({ "type": "object", "properties": properties, "required": required })
    };
    let slot = object(json!({ "slot": { "enum": names }, "value": { "type": "string" } }));
    let input = Schema::from_json(object(json!({ "text": { "type": "string" } })))?;
    let output = Schema::from_json(object(json!({ "slots": { "type": "array", "items": slot } })))?;
    Ok(Task {
        program: Predict::from_schemas(input, output)?.instruction("Extract the slots."),
        train: split("train", 300)?,
        val: split("val", 100)?,
        test: split("test", 150)?,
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
    if let (Some(expected), Some(given)) =
        (example.expected["slots"].as_array(), out["slots"].as_array())
    {
        let right = expected.iter().filter(|slot| given.contains(slot)).count();
        return Score::new(2.0 * right as f64 / (expected.len() + given.len()).max(1) as f64);
    }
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
    cache: &Path,
) -> Result<Optimizer<'static, BoxAlgorithm, Value, Value, Value>> {
    Ok(match name {
        "mipro" => Mipro::new(metric).proposer_lm(proposer).boxed(),
        "gepa" => Gepa::new(metric).proposer_lm(proposer).boxed(),
        "copro" => Copro::new(metric).proposer_lm(proposer).boxed(),
        "knn" => KnnFewShot::new(metric).boxed(),
        "finetune" => {
            let mut finetune = Finetune::new(metric).folder(cache.join("adapters"));
            if let Ok(epochs) = std::env::var("EPOCHS") {
                finetune = finetune.epochs(epochs.parse().map_err(Error::other)?);
            }
            finetune.boxed()
        }
        _ => return Err(Error::other(USAGE)),
    })
}

fn model(name_and_url: &str) -> Result<LmBuilder> {
    let Some((name, url)) = name_and_url.split_once('@') else {
        return Ok(Lm::builder(name_and_url).seed(0));
    };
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
        "slots" => slots(&datasets.join("snips"))?,
        "queues" => queues(&datasets.join("snips"))?,
        _ => return Err(Error::other(USAGE)),
    };
    let reply_tokens = if task == "slots" { 150 } else { 40 };
    let task_lm = model(task_model)?.temperature(0.0).max_tokens(reply_tokens).build()?;
    let cx = Context::new(task_lm).with_cache(Cache::disk(cache)?);
    // The smallest models ramble, and their instructions are not what wins the classifications.
    let proposal_tokens = if task == "queues" { 700 } else { 120 };
    let proposer = model(proposer_model)?.max_tokens(proposal_tokens).build()?;
    if name == "none" {
        return test_on(&cx, &program, &test).await;
    }
    let mut optimizer = optimizer(name, proposer, Path::new(cache))?;
    if let Ok(seed) = std::env::var("SEED") {
        optimizer = optimizer.seed(seed.parse().map_err(Error::other)?);
    }
    if let Some(calls) = calls.first() {
        optimizer = optimizer.budget(Budget::calls(calls.parse().map_err(Error::other)?));
    }

    let started = Instant::now();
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
    let (best, runs) = (run.best, run.runs);
    println!("{run}\nTrial {best} was returned, after {runs} runs and {:.0?}", started.elapsed());
    test_on(&cx, &program, &test).await
}

async fn test_on(cx: &Context, program: &Predict<Dynamic>, test: &[Ex]) -> Result<()> {
    let started = Instant::now();
    let report = Evaluate::new(metric).run(&cx.without_cache(), program, test).await?;
    let prompt_tokens = report.summary().spend.usage.input_tokens / test.len() as u64;
    let (rows, time) = (test.len(), started.elapsed());
    println!(
        "On {rows} test rows: {}, {prompt_tokens} prompt tokens a row, {time:.0?}",
        report.interval()
    );
    Ok(())
}
