//! The figures of `docs/confidence.md`: `cargo bench -p dspy -F local --bench confidence -- MODE ..`.
//!
//! A file is JSON Lines, whose rows have a `text` and a `label` or an `intent`.
//!
//! - `scores TRAIN TEST`: plain decoding against scored and calibrated labels.
//! - `classifier TRAIN TEST`: a `Classifier`'s accuracy and calibration error.
//! - `distill FILE SEEDS [NOISE]`: the calls of `Distill`, with the labels as the teacher. That
//!   share of them is first replaced at random.
//! - `teacher FILE SAMPLE`: `Distill` with a real teacher, beside the teacher alone on some rows.
//! - `scale ROWS`: the time that `Distill` takes on made-up vectors.
//!
//! The model is `DSPY_MODEL`, or else the embedded one. `VECTORS` may name a JSON object with a
//! vector for each text and each label's name, to use in place of the embedded embedder.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;
use std::time::Instant;

use dspy::prelude::*;
use dspy::schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The labels of the file, which are known only at run time.
static LABELS: OnceLock<Vec<String>> = OnceLock::new();

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Intent(String);

impl dspy::Choice for Intent {}

impl JsonSchema for Intent {
    fn schema_name() -> Cow<'static, str> {
        "Intent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> dspy::schemars::Schema {
        json_schema!({"type": "string", "enum": LABELS.get()})
    }
}

sig!(
    /// What does the user want to do?
    Classify: text -> intent: Intent
);

type Row = ExampleOf<Classify>;

fn load(path: &str) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    struct Line {
        text: String,
        #[serde(alias = "intent")]
        label: String,
    }
    let mut rows = Vec::new();
    for line in std::fs::read_to_string(path)?.lines() {
        let Line { text, label } = serde_json::from_str(line)?;
        let intent = Intent(snake_case(&label));
        rows.push(Example::new(ClassifyInput::new(text), ClassifyOutput { intent }));
    }
    let labels: BTreeSet<_> = rows.iter().map(|row| row.expected.intent.0.clone()).collect();
    LABELS.get_or_init(|| labels.into_iter().collect());
    Ok(rows)
}

/// A label as `#[signature]` would name a variant.
fn snake_case(label: &str) -> String {
    let mut name = String::new();
    for letter in label.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

fn embedder() -> Result<Embedder> {
    let Ok(path) = std::env::var("VECTORS") else { return Embedder::new("local") };
    let vectors: HashMap<String, Vec<f32>> = serde_json::from_str(&std::fs::read_to_string(path)?)?;
    let look_up = move |texts: Vec<String>| {
        let vector = |text: &String| {
            vectors.get(text).cloned().ok_or_else(|| Error::other(format!("no vector: {text}")))
        };
        std::future::ready(texts.iter().map(vector).collect())
    };
    Embedder::custom("stored", look_up).build()
}

/// A teacher that looks its answers up.
#[derive(Parameters)]
struct Lookup {
    #[parameters(skip)]
    answers: HashMap<String, ClassifyOutput>,
}

impl Module for Lookup {
    type Input = ClassifyInput;
    type Output = ClassifyOutput;

    async fn forward(&self, _: &Context, input: ClassifyInput) -> Result<ClassifyOutput> {
        Ok(self.answers[&input.text].clone())
    }
}

async fn show(
    name: &str,
    cx: &Context,
    program: &impl Module<Input = ClassifyInput, Output = ClassifyOutput>,
    rows: &[Row],
) -> Result<()> {
    let evaluate = Evaluate::new(|row: &Row, out: &ClassifyOutput| row.expected == *out);
    let started = Instant::now();
    let report = evaluate.run(cx, program, rows).await?;
    let error = report.calibration_error().map_or("-".into(), |error| format!("{error:.3}"));
    println!("{name}: {}, calibration error {error}, {:.0?}", report.interval(), started.elapsed());
    report.save(std::env::temp_dir().join(format!("{name}.html")))
}

async fn scores(cx: &Context, train: &[Row], test: &[Row]) -> Result<()> {
    let mut predict = Predict::<Classify>::new().probabilities(true);
    show("scored", cx, &predict, test).await?;
    predict.calibrate(cx, train).await?;
    show("calibrated", cx, &predict, test).await?;
    show("plain", cx, &Predict::<Classify>::new(), test).await
}

async fn classifier(cx: &Context, train: &[Row], test: &[Row]) -> Result<()> {
    let mut student = Classifier::<Classify>::new(embedder()?);
    student.fit(cx, train).await?;
    show("classifier", cx, &student, test).await
}

fn job(embedder: &Embedder) -> Distill {
    Distill::new(embedder.clone(), Guarantee::agreement(0.95).risk(0.1))
}

async fn distill(
    cx: &Context,
    embedder: &Embedder,
    rows: &[Row],
    seeds: u64,
    noise: f64,
) -> Result<()> {
    let inputs: Vec<_> = rows.iter().map(|row| row.input.clone()).collect();
    let mut random = fastrand::Rng::with_seed(0);
    let answer = |row: &Row| {
        let label = if random.f64() < noise { &rows[random.usize(..rows.len())] } else { row };
        (row.input.text.clone(), label.expected.clone())
    };
    let teacher = Lookup { answers: rows.iter().map(answer).collect() };
    for seed in 0..seeds {
        let started = Instant::now();
        let job = job(embedder).seed(seed).run(cx, &teacher, &inputs).await?;
        let pairs = inputs.iter().zip(job.outputs());
        let agreeing = pairs
            .filter(|(input, output)| output.as_ref().ok() == teacher.answers.get(&input.text));
        let agreement = agreeing.count() as f64 / rows.len() as f64;
        let calls = job.teacher_calls();
        println!(
            "seed {seed}: {calls} calls for {} rows, agreement {agreement:.4}, {:.1?}",
            rows.len(),
            started.elapsed()
        );
        if seed == 0 {
            println!(
                "{:?}",
                job.cascade(cx, &teacher).await?.certificate(cx).map(ToString::to_string)
            );
        }
    }
    Ok(())
}

async fn teacher(cx: &Context, rows: &[Row], sample: usize) -> Result<()> {
    let inputs: Vec<_> = rows.iter().map(|row| row.input.clone()).collect();
    let teacher = Predict::<Classify>::new();
    let started = Instant::now();
    let job = job(&embedder()?).run(cx, &teacher, &inputs).await?;
    let right = rows
        .iter()
        .zip(job.outputs())
        .filter(|(row, output)| output.as_ref().ok() == Some(&row.expected));
    println!("{job}\nright: {} of {}, {:.0?}", right.count(), rows.len(), started.elapsed());
    // The job has cached its answers, which would make the teacher alone look faster than it is.
    show("teacher", &cx.without_cache(), &teacher, &rows[..sample.min(rows.len())]).await
}

/// Twenty overlapping clusters in 384 dimensions. A row's text is its number.
async fn scale(cx: &Context, count: usize) -> Result<()> {
    const CLUSTERS: usize = 20;
    let labels = LABELS.get_or_init(|| (0..CLUSTERS).map(|label| label.to_string()).collect());
    let vector = |text: &String| {
        let number: usize = text.parse().unwrap_or_default();
        let mut random = fastrand::Rng::with_seed(number as u64);
        let value = |dimension| {
            random.f32() + if dimension % CLUSTERS == number % CLUSTERS { 0.25 } else { 0.0 }
        };
        (0..384).map(value).collect()
    };
    let embed =
        move |texts: Vec<String>| std::future::ready(Ok(texts.iter().map(vector).collect()));
    let row = |number: usize| {
        let intent = Intent(labels[number % CLUSTERS].clone());
        Example::new(ClassifyInput::new(number.to_string()), ClassifyOutput { intent })
    };
    let rows: Vec<_> = (0..count).map(row).collect();
    distill(&cx.without_cache(), &Embedder::custom("clusters", embed).build()?, &rows, 1, 0.0).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = Lm::from_env().or_else(|_| Lm::new("local"))?;
    let model =
        model.to_builder().temperature(0.0).timeout(std::time::Duration::from_secs(600)).build()?;
    let cache = Cache::disk(std::env::temp_dir().join("dspy-confidence-bench"))?;
    let cx = &Context::new(model).with_cache(cache);
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let number = |text: &str| text.parse::<f64>().map_err(Error::other);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scores", train, test] => scores(cx, &load(train)?, &load(test)?).await,
        ["classifier", train, test] => classifier(cx, &load(train)?, &load(test)?).await,
        ["distill", file, seeds, ref noise @ ..] => {
            let noise = number(noise.first().unwrap_or(&"0"))?;
            let cx = if std::env::var("VECTORS").is_ok() { &cx.without_cache() } else { cx };
            distill(cx, &embedder()?, &load(file)?, number(seeds)? as u64, noise).await
        }
        ["teacher", file, sample] => teacher(cx, &load(file)?, number(sample)? as usize).await,
        ["scale", rows] => scale(cx, number(rows)? as usize).await,
        _ => {
            println!("skipped: see the top of benches/confidence.rs for the arguments");
            Ok(())
        }
    }
}
